//! Decides whether a module's assembly still means the same when each function is assembled alone.
//!
//! One thing shows only after inlining: whether an operand that is spelled into a string names a static. The
//! [assembler](crate::assemble) catches that.

mod lexer;
mod sections;
mod statement;
#[cfg(test)]
mod tests;

use optd_jobs::{Fallback, InlineAssembly, PLACEHOLDER_PREFIX, Reason, Symbol, Syntax};
use rustc_hash::{FxHashMap, FxHashSet};

use self::sections::Chunk;
use self::statement::{Effects, spelled};
use super::program::{Form, Program, SymbolId};

const STANDARD_SECTIONS: [&str; 6] = [".bss", ".data", ".rodata", ".tbss", ".tdata", ".text"];

/// Also pins the symbols that inline assembly may be naming.
pub fn check(program: &mut Program, module_assembly: &str, syntax: Option<Syntax>) -> Result<(), Fallback> {
    check_top_level(program, module_assembly)?;

    let mut statements = Vec::new();
    let mut words = FxHashSet::default();
    for id in program.ids() {
        for assembly in program[id].at(Form::Input).into_iter().flat_map(|input| &input.definition.assembly) {
            let found = effects(assembly, syntax).map_err(|problem| refuse(program, id, &problem))?;
            for word in found.iter().flat_map(|effects| &effects.words) {
                words.extend(word.split('$').chain([&**word]).map(str::to_owned));
            }
            statements.extend(found.into_iter().map(|effects| (id, effects)));
        }
    }
    if statements.is_empty() {
        return Ok(());
    }
    check_sections(program, &statements)?;
    check_unique_labels(program, &statements, &words)?;

    words.remove("");
    for id in program.ids() {
        if program[id].is_defined() && words.contains(program[id].symbol.name.trim_start_matches('\u{1}')) {
            program[id].pinned = true;
        }
    }
    Ok(())
}

fn refuse(program: &Program, function: SymbolId, problem: &str) -> Fallback {
    program.refuse(Reason::InlineAsm, function, &format!("has assembly that {problem}"))
}

fn check_top_level(program: &Program, assembly: &str) -> Result<(), Fallback> {
    // libstdc++'s headers pull in the library's initializer with a lone `.globl`.
    let only_declares = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [".globl" | ".global", name] => {
            name.chars().all(|character| lexer::is_in_word(&character))
                && program.ids().all(|id| *program[id].symbol.name != *name)
        }
        _ => false,
    };
    match assembly.lines().all(only_declares) {
        true => Ok(()),
        false => Err(Fallback::new(Reason::ModuleAsm, "the module has top-level assembly")),
    }
}

/// The effects of each reading of a statement. Without a `syntax` the module is assembled whole, so any will do.
fn effects(assembly: &InlineAssembly, syntax: Option<Syntax>) -> Result<Vec<Effects>, String> {
    let Some(syntax) = syntax else {
        let words = assembly.template.split(|character| !lexer::is_in_word(&character));
        return Ok(vec![Effects { words: words.map(str::to_owned).collect(), ..Effects::default() }]);
    };
    if assembly.template.contains(PLACEHOLDER_PREFIX) {
        return Err("has a name that is reserved for placeholders".into());
    }
    let readings = lexer::read(assembly, syntax).ok_or("leaves a quote or a comment open")?;
    readings.iter().map(|lines| statement::effects(lines, syntax)).collect()
}

fn check_sections(program: &Program, statements: &[(SymbolId, Effects)]) -> Result<(), Fallback> {
    let mut residents: FxHashMap<&str, Vec<&Symbol>> = FxHashMap::default();
    for id in program.ids().filter(|&id| program[id].is_emittable()) {
        for section in &program[id].symbol.sections {
            residents.entry(section).or_default().push(&program[id].symbol);
        }
    }
    let mut first_chunks: FxHashMap<&str, &Chunk> = FxHashMap::default();
    for (id, effects) in statements {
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
            checked.map_err(|problem| refuse(program, *id, &problem))?;
        }
    }
    // As a symbol, a section's name means its start, which in a piece is that of the piece's part.
    let is_section =
        |word: &str| is_standard_section(word) || first_chunks.contains_key(word) || residents.contains_key(word);
    for (id, effects) in statements {
        if let Some(section) = effects.words.iter().find(|word| is_section(word)) {
            return Err(refuse(program, *id, &format!("refers to the start of {section}")));
        }
    }
    Ok(())
}

fn is_standard_section(name: &str) -> bool {
    STANDARD_SECTIONS
        .iter()
        .filter_map(|stem| name.strip_prefix(stem))
        .any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// With the number filled in, a label must not come out as a name that means something else.
fn check_unique_labels(
    program: &Program,
    statements: &[(SymbolId, Effects)],
    words: &FxHashSet<String>,
) -> Result<(), Fallback> {
    let mut labels = statements
        .iter()
        .flat_map(|(id, effects)| effects.unique_labels.iter().map(move |label| (*id, label)))
        .peekable();
    if labels.peek().is_none() {
        return Ok(());
    }
    let letters =
        |name: &str| name.replace(|character: char| character.is_ascii_digit() || character == lexer::UNIQUE, "");
    let is_numbered = |name: &&str| {
        !name.starts_with(|first: char| first.is_ascii_digit())
            && name.contains(|character: char| character.is_ascii_digit())
            && !name.contains(lexer::UNIQUE)
    };
    let names = program.ids().map(|id| &*program[id].symbol.name).chain(words.iter().map(String::as_str));
    let taken: FxHashSet<String> = names.filter(is_numbered).map(letters).collect();
    match labels.find(|(_, label)| taken.contains(&letters(label))) {
        Some((id, label)) => {
            Err(refuse(program, id, &format!("may take another name for the label {}", spelled(label))))
        }
        None => Ok(()),
    }
}
