//! What any assembly, self-contained or not, may share with other assembly and with the definitions around it.
//!
//! Macros are not expanded and conditions are not decided, so each list may have too much.

use rustc_hash::FxHashSet;

use super::lexer::{Lines, OPERAND, SYMBOL, Token, UNIQUE};
use super::statement::{DATA, STRINGS, spelled};

/// They change how the code of every function is assembled.
const FILE_WIDE: [&str; 5] = [".cfi_sections", ".bundle_align_mode", ".lto_discard", ".aeabi_subsection", ".end"];
const BINDINGS: [&str; 7] = [".globl", ".global", ".weak", ".hidden", ".protected", ".internal", ".symver"];
const ASSIGNMENTS: [&str; 5] = [".set", ".equ", ".equiv", ".eqv", ".lto_set_conditional"];
const ALIGNMENTS: [&str; 3] = [".align", ".balign", ".p2align"];

#[derive(Default)]
pub struct Survey {
    /// Every word that may be the name of a symbol, a section or a macro.
    pub words: Vec<String>,
    /// The names that it defines, or that must be defined in the same file for what it does with them.
    pub bound: Vec<String>,
    /// The names whose binding or visibility it sets.
    pub published: Vec<String>,
    /// The names that it makes stand for one other name, with that name.
    pub synonyms: Vec<(String, String)>,
    /// The names that it gives a version, or makes a weak reference of.
    pub renamed: Vec<String>,
    pub labels: Vec<String>,
    /// The names that it defines in another way.
    pub assigned: Vec<String>,
    pub sections: Vec<String>,
    pub expands_macros: bool,
}

/// Whether a macro's argument or an operand is part of the name.
pub fn is_computed(name: &str) -> bool {
    name.contains(['\\', OPERAND, SYMBOL])
}

pub fn macros(lines: &Lines) -> impl Iterator<Item = &str> {
    lines.iter().filter_map(|line| match without_labels(line) {
        [Token::Word(first), Token::Word(name) | Token::Text(name), ..] if first.eq_ignore_ascii_case(".macro") => {
            Some(&**name)
        }
        _ => None,
    })
}

fn without_labels(mut line: &[Token]) -> &[Token] {
    while let [Token::Word(_) | Token::Text(_), Token::Mark(':'), rest @ ..] = line {
        line = rest;
    }
    line
}

fn names(tokens: &[Token]) -> impl Iterator<Item = String> {
    tokens.iter().filter_map(|token| match token {
        Token::Word(name) | Token::Text(name) => Some(name.clone()),
        Token::Mark(_) => None,
    })
}

/// Makes one word of the parts that a macro joins with `\()`, or numbers with `\@` or `\+`.
fn glued(line: &[Token]) -> Vec<Token> {
    let (mut tokens, mut is_open) = (Vec::<Token>::new(), false);
    for token in line {
        match (tokens.last_mut(), token) {
            (Some(Token::Word(word)), Token::Mark(mark @ ('(' | ')' | '@' | '+')))
                if word.ends_with('\\') || word.ends_with("\\(") =>
            {
                word.push(*mark);
                is_open = true;
                continue;
            }
            (Some(Token::Word(word)), Token::Word(rest)) if is_open => word.push_str(rest),
            _ => tokens.push(token.clone()),
        }
        is_open = false;
    }
    tokens
}

impl Survey {
    /// Fails, with words that complete "has assembly that", if it reaches code that has no assembly.
    pub fn of(lines: &Lines, macros: &FxHashSet<&str>) -> Result<Self, String> {
        let mut survey = Self::default();
        for line in lines.iter().map(|line| glued(line)) {
            let statement = without_labels(&line);
            for label in names(&line[..line.len() - statement.len()]) {
                survey.words.push(label.clone());
                survey.bound.push(label.clone());
                survey.labels.push(label);
            }
            survey.follow(statement, macros)?;
        }
        Ok(survey)
    }

    fn follow(&mut self, line: &[Token], macros: &FxHashSet<&str>) -> Result<(), String> {
        let (first, arguments) = match line {
            [Token::Word(_) | Token::Text(_), Token::Mark('='), ..] => (".set".into(), line),
            [Token::Word(first), arguments @ ..] if macros.contains(&**first) => {
                self.expands_macros = true;
                self.words.push(first.clone());
                (".irp".into(), arguments)
            }
            [Token::Word(first) | Token::Text(first), arguments @ ..] => (first.to_ascii_lowercase(), arguments),
            _ => (String::new(), line),
        };
        match &*first {
            wide if FILE_WIDE.contains(&wide) => return Err(format!("uses {wide}")),
            text if STRINGS.contains(&text) || matches!(text, ".ident" | ".file" | ".error" | ".warning") => {}
            ".macro" => self.bind(&arguments[..arguments.len().min(1)]),
            ".section" | ".pushsection" => self.enter(arguments),
            data if DATA.contains(&data) || ALIGNMENTS.contains(&data) || data.starts_with(".cfi_") => {
                self.words.extend(names(arguments));
            }
            directive if directive.starts_with(['.', OPERAND, SYMBOL]) => self.apply(directive, arguments),
            // An instruction, or a label in a form that is not recognized above.
            _ if line.last() == Some(&Token::Mark(':')) => self.bind(line),
            _ => self.words.extend(names(line)),
        }
        match names(line).find(|word| word.contains(SYMBOL) && word.chars().count() > 1) {
            Some(word) if !STRINGS.contains(&&*first) && !first.ends_with("section") => {
                Err(format!("makes the name {} out of an operand", spelled(&word)))
            }
            _ => Ok(()),
        }
    }

    fn bind(&mut self, tokens: &[Token]) {
        self.words.extend(names(tokens));
        self.bound.extend(names(tokens));
    }

    fn apply(&mut self, directive: &str, arguments: &[Token]) {
        self.bind(arguments);
        let subject = names(arguments).next();
        match (directive, arguments) {
            (".symver" | ".weakref", _) => self.renamed.extend(subject.clone()),
            (_, [Token::Word(name) | Token::Text(name), _, Token::Word(other) | Token::Text(other)])
                if ASSIGNMENTS.contains(&directive) =>
            {
                self.synonyms.push((name.clone(), other.clone()));
            }
            _ => {}
        }
        if ASSIGNMENTS.contains(&directive) || matches!(directive, ".comm" | ".lcomm") {
            self.assigned.extend(subject);
        } else if directive == ".symver" {
            self.published.extend(subject);
        } else if BINDINGS.contains(&directive) {
            self.published.extend(names(arguments));
        }
    }

    /// After the flags may come a symbol that the section is linked to, or its group's.
    fn enter(&mut self, arguments: &[Token]) {
        let mut parts = arguments.split(|token| *token == Token::Mark(','));
        self.sections.push(parts.next().unwrap_or_default().iter().map(Token::spelling).collect());
        for part in parts.skip(2) {
            self.bind(part);
        }
    }

    /// Whether a label's meaning depends on the number that `%=` comes to stand for.
    pub fn mixes_numbered_labels(&self) -> bool {
        let is_numeric = |label: &&String| label.chars().all(|it| it == UNIQUE || it.is_ascii_digit());
        let mut kinds = self.labels.iter().filter(is_numeric).map(|label| label.contains(UNIQUE));
        kinds.next().is_some_and(|first| kinds.any(|kind| kind != first))
    }
}
