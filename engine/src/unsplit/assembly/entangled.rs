//! Finds the `asm` statements that would not mean the same if each function were assembled alone.

use optd_jobs::{Reason, Symbol, Syntax};
use rustc_hash::FxHashMap;

use super::lexer::Lines;
use super::sections::{Chunk, is_standard_section};
use super::statement::{self, Effects};
use crate::unsplit::ties::{Cause, is_emitted};

pub fn find(symbols: &[Symbol], statements: &[(u32, Lines)], syntax: Syntax, causes: &mut Vec<Cause>) {
    let mut blame = |function: u32, problem: String| {
        causes.push(Cause::new(Reason::InlineAsm, symbols, function, &format!("has assembly that {problem}")));
    };
    let mut contained: Vec<(u32, Effects)> = Vec::new();
    for (function, lines) in statements {
        match statement::effects(lines, syntax) {
            Ok(effects) => contained.push((*function, effects)),
            Err(problem) => blame(*function, problem),
        }
    }

    let mut residents: FxHashMap<&str, Vec<&Symbol>> = FxHashMap::default();
    for symbol in symbols.iter().filter(|symbol| is_emitted(symbol)) {
        for section in &symbol.sections {
            residents.entry(section).or_default().push(symbol);
        }
    }
    let mut first_chunks: FxHashMap<&str, &Chunk> = FxHashMap::default();
    for (function, effects) in &contained {
        for chunk in &effects.chunks {
            let checked = match first_chunks.get(&*chunk.section) {
                Some(first) => chunk.check_beside(first),
                None => {
                    first_chunks.insert(&chunk.section, chunk);
                    let residents = residents.get(&*chunk.section).map_or(&[][..], Vec::as_slice);
                    // Inlining can put a chunk after a copy of itself.
                    chunk.check_beside(chunk).and_then(|()| chunk.check_among(residents))
                }
            };
            if let Err(problem) = checked {
                blame(*function, problem);
            }
        }
    }

    // As a symbol, a section's name means its start, which in a piece is that of the piece's part.
    let is_section =
        |word: &str| is_standard_section(word) || first_chunks.contains_key(word) || residents.contains_key(word);
    for (function, effects) in &contained {
        if let Some(section) = effects.words.iter().find(|word| is_section(word)) {
            blame(*function, format!("refers to the start of {section}"));
        }
    }
}
