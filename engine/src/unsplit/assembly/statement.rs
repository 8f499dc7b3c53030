//! What one `asm` statement does outside itself. Whatever is not known to be harmless is refused, with words that
//! complete "has assembly that".

use optd_jobs::Syntax;
use rustc_hash::FxHashSet;

use super::lexer::{Lines, OPERAND, SYMBOL, Token, UNIQUE};
use super::sections::{Chunk, SectionStack};

/// Directives that only put bytes where they stand, or whose effect ends with the statement.
#[rustfmt::skip]
pub const DATA: [&str; 21] = [
    ".2byte", ".4byte", ".8byte", ".att_syntax", ".byte", ".fill", ".hword", ".inst", ".int", ".intel_syntax", ".long",
    ".nops", ".octa", ".quad", ".short", ".skip", ".space", ".value", ".word", ".xword", ".zero",
];
pub const STRINGS: [&str; 3] = [".ascii", ".asciz", ".string"];

/// Those of the `.cfi_` directives that reach beyond the function's own frame description.
const BEYOND_THE_FRAME: [&str; 4] = [".cfi_startproc", ".cfi_endproc", ".cfi_sections", ".cfi_label"];

const STRAY_NUMBER: &str = "uses %= other than in a label of its own";

#[derive(Default)]
pub struct Effects {
    /// What it adds to other sections than its function's.
    pub chunks: Vec<Chunk>,
    /// Every word that may be the name of a symbol.
    pub words: Vec<String>,
}

pub fn effects(lines: &Lines, syntax: Syntax) -> Result<Effects, String> {
    let mut walk = Walk::default();
    for line in lines {
        let mut rest = &line[..];
        while let [Token::Word(label) | Token::Text(label), Token::Mark(':'), after @ ..] = rest {
            walk.define(label)?;
            rest = after;
        }
        walk.follow(rest, syntax)?;
    }
    walk.finish()
}

#[derive(Default)]
struct Walk {
    sections: SectionStack,
    open_repeats: u32,
    has_numeric_label: bool,
    unique_labels: Vec<String>,
    words: Vec<String>,
}

impl Walk {
    fn define(&mut self, label: &str) -> Result<(), String> {
        self.sections.fill();
        if label.contains(UNIQUE) && !label.contains(SYMBOL) {
            self.unique_labels.push(label.into());
        } else if label.bytes().all(|byte| byte.is_ascii_digit()) {
            self.has_numeric_label = true;
        } else {
            // Another function could use it, or get a second copy of it by inlining.
            return Err(format!("defines the label {}", spelled(label)));
        }
        Ok(())
    }

    fn follow(&mut self, line: &[Token], syntax: Syntax) -> Result<(), String> {
        let (first, arguments) = match line {
            [] => return Ok(()),
            [_, Token::Mark('='), ..] => return Err("sets a symbol".into()),
            [_, Token::Word(second), ..] if second.eq_ignore_ascii_case(".req") => return Err("uses .req".into()),
            [_, Token::Mark('@' | '?'), ..] => return Err("may define a label with @ or ? in it".into()),
            [Token::Word(first), arguments @ ..] => (first.to_ascii_lowercase(), arguments),
            // As in `{vex} vpdpbusd`.
            [Token::Mark('{'), arguments @ ..] => (String::new(), arguments),
            [Token::Mark(mark), ..] => return Err(format!("begins a line with {mark}")),
            [Token::Text(_), ..] => return Err("quotes a directive".into()),
        };
        match &*first {
            ".section" | ".pushsection" | ".previous" | ".popsection" if self.open_repeats > 0 => {
                return Err("switches sections in a repeat".into());
            }
            ".section" => return self.sections.switch(arguments),
            ".pushsection" => return self.sections.push(arguments),
            ".previous" => return self.sections.go_back(),
            ".popsection" => return self.sections.pop(),
            ".balign" => self.sections.align(arguments, Some)?,
            ".align" if syntax == Syntax::X86 => self.sections.align(arguments, Some)?,
            ".align" | ".p2align" => {
                self.sections.align(arguments, |power| 1u64.checked_shl(power.try_into().ok()?))?
            }
            ".rept" | ".irp" => self.open_repeats += 1,
            ".endr" => self.open_repeats = self.open_repeats.saturating_sub(1),
            known if DATA.contains(&known) || STRINGS.contains(&known) => {}
            frame if frame.starts_with(".cfi_") && !BEYOND_THE_FRAME.contains(&frame) && !frame.contains('\\') => {}
            other if other.starts_with(['.', '\\', OPERAND, SYMBOL]) => return Err(format!("uses {}", spelled(other))),
            _ => {}
        }
        self.sections.fill();
        self.note_words(line, STRINGS.contains(&&*first))
    }

    /// Quotes hold a symbol's name, except after a directive that takes strings.
    fn note_words(&mut self, line: &[Token], takes_strings: bool) -> Result<(), String> {
        for (index, token) in line.iter().enumerate() {
            match token {
                Token::Text(text) if takes_strings && text.contains(UNIQUE) => return Err(STRAY_NUMBER.into()),
                Token::Text(_) if takes_strings => {}
                // It counts the macro expansions of the whole file.
                Token::Word(word) if word.ends_with('\\') && line.get(index + 1) == Some(&Token::Mark('@')) => {
                    return Err(r"uses \@".into());
                }
                Token::Word(word) | Token::Text(word) if word.contains(SYMBOL) && word.chars().count() > 1 => {
                    return Err("makes a name out of an operand".into());
                }
                Token::Word(word) | Token::Text(word) => self.words.push(word.clone()),
                Token::Mark(_) => {}
            }
        }
        Ok(())
    }

    /// A piece counts `%=` from zero, and numbers its private labels in its own way.
    fn finish(self) -> Result<Effects, String> {
        let is_numeric = |label: &str| label.chars().all(|character| character == UNIQUE || character.is_ascii_digit());
        if self.has_numeric_label && self.unique_labels.iter().any(|label| is_numeric(label)) {
            return Err("has numbered labels both with and without %=".into());
        }
        let labels: FxHashSet<&str> = self.unique_labels.iter().map(|label| &**label).collect();
        for word in &self.words {
            let label = word.strip_suffix(['b', 'f']).filter(|label| is_numeric(label)).unwrap_or(word);
            if word.contains(UNIQUE) && !labels.contains(label) {
                return Err(STRAY_NUMBER.into());
            } else if word.starts_with(".L") && !labels.contains(label) {
                return Err(format!("refers to the private label {}", spelled(word)));
            }
        }
        Ok(Effects { chunks: self.sections.finish()?, words: self.words })
    }
}

/// A word much as the source has it.
pub fn spelled(word: &str) -> String {
    word.replace(UNIQUE, "%=").replace([OPERAND, SYMBOL], "%N")
}
