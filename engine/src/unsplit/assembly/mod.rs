//! Decides whether a module's assembly still means the same when each function is assembled alone.
//!
//! One thing shows only after inlining: whether an operand that is spelled into a string names a static. The
//! [linker](optd_link) catches that.

mod lexer;
mod sections;
mod statement;
#[cfg(test)]
mod tests;

use optd_jobs::{Fallback, InlineAssembly, Linkage, PLACEHOLDER_PREFIX, Reason, Split, Symbol, Syntax};
use rustc_hash::{FxHashMap, FxHashSet};

use self::sections::Chunk;
use self::statement::{Effects, spelled};

const STANDARD_SECTIONS: [&str; 6] = [".bss", ".data", ".rodata", ".tbss", ".tdata", ".text"];

/// Returns the words that may be naming symbols.
pub fn check(split: &Split) -> Result<FxHashSet<String>, Fallback> {
    let symbols = &split.symbols;
    check_top_level(symbols, &split.assembly)?;

    let mut statements = Vec::new();
    let mut words = FxHashSet::default();
    for symbol in symbols {
        for assembly in symbol.definition.iter().flat_map(|definition| &definition.assembly) {
            let found = effects(assembly, split.syntax).map_err(|problem| refuse(symbol, &problem))?;
            for word in found.iter().flat_map(|effects| &effects.words) {
                words.extend(word.split('$').chain([&**word]).map(str::to_owned));
            }
            statements.extend(found.into_iter().map(|effects| (symbol, effects)));
        }
    }
    if !statements.is_empty() {
        check_sections(symbols, &statements)?;
        check_unique_labels(symbols, &statements, &words)?;
    }
    words.remove("");
    Ok(words)
}

fn refuse(function: &Symbol, problem: &str) -> Fallback {
    Fallback::new(Reason::InlineAsm, format!("@{} has assembly that {problem}", function.name))
}

fn check_top_level(symbols: &[Symbol], assembly: &str) -> Result<(), Fallback> {
    // libstdc++'s headers pull in the library's initializer with a lone `.globl`.
    let only_declares = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [".globl" | ".global", name] => {
            name.chars().all(|character| lexer::is_in_word(&character))
                && symbols.iter().all(|symbol| *symbol.name != *name)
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

fn check_sections(symbols: &[Symbol], statements: &[(&Symbol, Effects)]) -> Result<(), Fallback> {
    let mut residents: FxHashMap<&str, Vec<&Symbol>> = FxHashMap::default();
    for symbol in
        symbols.iter().filter(|it| it.definition.is_some() && it.binding.linkage != Linkage::AvailableExternally)
    {
        for section in &symbol.sections {
            residents.entry(section).or_default().push(symbol);
        }
    }
    let mut first_chunks: FxHashMap<&str, &Chunk> = FxHashMap::default();
    for (function, effects) in statements {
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
            checked.map_err(|problem| refuse(function, &problem))?;
        }
    }
    // As a symbol, a section's name means its start, which in a piece is that of the piece's part.
    let is_section =
        |word: &str| is_standard_section(word) || first_chunks.contains_key(word) || residents.contains_key(word);
    for (function, effects) in statements {
        if let Some(section) = effects.words.iter().find(|word| is_section(word)) {
            return Err(refuse(function, &format!("refers to the start of {section}")));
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
    symbols: &[Symbol],
    statements: &[(&Symbol, Effects)],
    words: &FxHashSet<String>,
) -> Result<(), Fallback> {
    let mut labels = statements
        .iter()
        .flat_map(|(function, effects)| effects.unique_labels.iter().map(move |label| (*function, label)))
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
    let names = symbols.iter().map(|symbol| &*symbol.name).chain(words.iter().map(String::as_str));
    let taken: FxHashSet<String> = names.filter(is_numbered).map(letters).collect();
    match labels.find(|(_, label)| taken.contains(&letters(label))) {
        Some((function, label)) => {
            Err(refuse(function, &format!("may take another name for the label {}", spelled(label))))
        }
        None => Ok(()),
    }
}
