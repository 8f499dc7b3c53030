//! Reads an `asm` statement as LLVM's printer and then its assembler would.

use std::iter::Peekable;
use std::str::Chars;

use optd_jobs::{InlineAssembly, Syntax};

// What the printer fills in is marked with characters for private use, which count as letters.
/// The number that `%=` stands for.
pub const UNIQUE: char = '\u{E000}';
/// An operand that is a register or a number.
pub const OPERAND: char = '\u{E001}';
/// An operand that may be spelled with a symbol's name.
pub const SYMBOL: char = '\u{E002}';

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Word(String),
    /// What stands between a pair of quotes.
    Text(String),
    Mark(char),
}

impl Token {
    pub fn spelling(&self) -> String {
        match self {
            Self::Word(text) | Self::Text(text) => text.clone(),
            Self::Mark(mark) => mark.to_string(),
        }
    }
}

/// The tokens up to each line end or `;`.
pub type Lines = Vec<Vec<Token>>;

/// One reading for each dialect that the statement has an alternative for. `None` if a quote is not closed.
pub fn read(assembly: &InlineAssembly, syntax: Syntax) -> Option<Vec<Lines>> {
    let dialects = if assembly.template.contains("$(") { 2 } else { 1 };
    (0..dialects).map(|dialect| tokenize(&expand(assembly, syntax, dialect), syntax)).collect()
}

fn expand(assembly: &InlineAssembly, syntax: Syntax, dialect: usize) -> String {
    let constraints: Vec<&str> = assembly.constraints.split(',').collect();
    let operand = |number: &str| {
        let constraint = number.parse().ok().and_then(|number: usize| constraints.get(number));
        if constraint.is_some_and(|constraint| !may_be_symbol(constraint)) { OPERAND } else { SYMBOL }
    };
    let (mut text, mut alternative) = (String::new(), None);
    let mut rest = assembly.template.chars().peekable();
    while let Some(character) = rest.next() {
        let before = text.len();
        match (character, if character == '$' { rest.next() } else { None }) {
            (_, None | Some('$')) => text.push(character),
            (_, Some('(')) => alternative = Some(0),
            (_, Some('|')) => alternative = alternative.map(|number| number + 1),
            (_, Some(')')) => alternative = None,
            (_, Some('{')) => match &*rest.by_ref().take_while(|&character| character != '}').collect::<String>() {
                ":uid" => text.push(UNIQUE),
                ":private" => text.push_str(".L"),
                ":comment" => text.push_str(if syntax == Syntax::X86 { "#" } else { "//" }),
                other => text.push(operand(other.split(':').next().unwrap_or(other))),
            },
            (_, Some(digit)) => text.push(operand(&run_of(digit, &mut rest, char::is_ascii_digit))),
        }
        if alternative.is_some_and(|number| number != dialect) {
            text.truncate(before);
        }
    }
    text
}

/// Immediates, memory and labels may be. A constraint in braces names one register, and `n` asks for a number.
fn may_be_symbol(constraint: &str) -> bool {
    let mut letters = constraint.split('{').map(|part| part.rsplit('}').next().unwrap_or(part));
    letters.any(|letters| letters.contains(['i', 's', 'X', 'm', 'o', 'V', 'p', 'g', 'S', '<', '>']))
}

fn run_of(first: char, rest: &mut Peekable<Chars<'_>>, belongs: impl Fn(&char) -> bool) -> String {
    std::iter::once(first).chain(std::iter::from_fn(|| rest.next_if(&belongs))).collect()
}

pub fn is_in_word(character: &char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$' | '\\') || !character.is_ascii()
}

pub fn tokenize(text: &str, syntax: Syntax) -> Option<Lines> {
    let (mut lines, mut line) = (Vec::new(), Vec::new());
    let mut rest = text.chars().peekable();
    let skip_line =
        |rest: &mut Peekable<Chars<'_>>| while rest.next_if(|next| !matches!(next, '\n' | '\r')).is_some() {};
    while let Some(character) = rest.next() {
        match character {
            '\n' | '\r' | ';' => lines.push(std::mem::take(&mut line)),
            '#' if syntax == Syntax::X86 || line.is_empty() => skip_line(&mut rest),
            '/' if rest.next_if_eq(&'/').is_some() => skip_line(&mut rest),
            '/' if rest.next_if_eq(&'*').is_some() => while rest.next()? != '*' || rest.next_if_eq(&'/').is_none() {},
            '"' => line.push(Token::Text(quoted(&mut rest)?)),
            '\'' => {
                rest.next_if_eq(&'\\');
                rest.nth(1).filter(|&closing| closing == '\'')?;
                line.push(Token::Mark('\''));
            }
            // Alone at the start it is AT&T's sign for an immediate, and no part of the name that follows.
            _ if is_in_word(&character) && character != '$' => {
                line.push(Token::Word(run_of(character, &mut rest, is_in_word)));
            }
            _ if character.is_ascii_whitespace() => {}
            _ => line.push(Token::Mark(character)),
        }
    }
    lines.push(line);
    Some(lines)
}

fn quoted(rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut text = String::new();
    loop {
        match rest.next()? {
            '"' => return Some(text),
            '\\' => text.extend(['\\', rest.next()?]),
            other => text.push(other),
        }
    }
}
