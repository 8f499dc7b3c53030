//! The assembly that depends on every function of its module, so that no group will do.

use optd_jobs::{Linkage, PLACEHOLDER_PREFIX, Split, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lexer::{SYMBOL, UNIQUE};
use super::sections::is_standard_section;
use super::statement::spelled;
use super::survey::{Survey, is_computed};

/// The beginnings of the names of sections whose contents are rewritten when pieces are merged.
const REWRITTEN: [&str; 4] = [".debug", ".eh_frame", ".llvm", ".zdebug"];

/// The name by which assembly knows a symbol. A private one has a label of the compiler's making.
pub fn assembly_name(symbol: &Symbol) -> Option<&str> {
    symbol.name.strip_prefix('\u{1}').or((symbol.binding.linkage != Linkage::Private).then_some(&symbol.name))
}

pub fn is_number(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit())
}

pub struct Limits<'s> {
    symbols: FxHashMap<&'s str, &'s Symbol>,
    /// What some assembly may define.
    labels: FxHashSet<&'s str>,
    has_computed_labels: bool,
    /// Whether some macro sets the binding of a name that it is given.
    publishes_arguments: bool,
    /// Names with digits in them, without those digits.
    numbered: FxHashSet<String>,
}

impl<'s> Limits<'s> {
    pub fn new(split: &'s Split, surveys: impl Iterator<Item = &'s Survey> + Clone) -> Self {
        let symbols = split.symbols.iter().filter_map(|symbol| Some((assembly_name(symbol)?, symbol))).collect();
        let assigned = surveys.clone().flat_map(|survey| survey.labels.iter().chain(&survey.assigned));
        let expanded = split.assembly_symbols.iter().filter(|symbol| symbol.is_defined).map(|symbol| &*symbol.name);
        let labels: FxHashSet<&str> = assigned.map(String::as_str).chain(expanded).collect();

        let has_computed_labels = labels.iter().any(|label| is_computed(label));
        let publishes_arguments = surveys.clone().flat_map(|survey| &survey.published).any(|name| is_computed(name));

        let mut numbered = FxHashSet::default();
        if labels.iter().any(|label| label.contains(UNIQUE)) {
            let words = surveys.flat_map(|survey| &survey.words).map(String::as_str);
            let names = split.symbols.iter().map(|symbol| &*symbol.name).chain(words);
            let has_digit = |name: &&str| name.contains(|it: char| it.is_ascii_digit()) && !name.contains(UNIQUE);
            numbered.extend(names.filter(|name| !is_number(name)).filter(has_digit).map(letters));
        }
        Self { symbols, labels, has_computed_labels, publishes_arguments, numbered }
    }

    /// Returns the outside symbols that it renames. Fails with words that complete "has assembly that".
    pub fn check(&self, survey: &Survey) -> Result<Vec<String>, String> {
        let is_rewritten = |section: &&String| {
            REWRITTEN.iter().any(|prefix| section.starts_with(prefix)) && *section != ".debug_gdb_scripts"
        };
        if let Some(section) = survey.sections.iter().find(is_rewritten) {
            return Err(format!("adds to a section that LLVM writes, {section}"));
        }
        for word in &survey.words {
            self.check_word(word, survey)?;
        }
        self.check_numbers(survey)?;
        self.check_bindings(survey)?;
        self.check_renamings(survey)
    }

    fn check_word(&self, word: &str, survey: &Survey) -> Result<(), String> {
        let is_own_label = self.labels.contains(word) || self.has_computed_labels || word.contains(UNIQUE);
        if word.contains(PLACEHOLDER_PREFIX) {
            Err("has a name that is reserved for placeholders".into())
        } else if is_standard_section(word) && !survey.expands_macros {
            Err(format!("refers to the start of {word}"))
        } else if word.starts_with(".L") && !is_own_label && !is_computed(word) {
            Err(format!("refers to the private label {word}"))
        } else {
            Ok(())
        }
    }

    /// A piece counts `%=` from zero. Whatever the number, a label must not come out as a name with another meaning.
    fn check_numbers(&self, survey: &Survey) -> Result<(), String> {
        let mut labels = survey.labels.iter().filter(|label| label.contains(UNIQUE));
        match labels.find(|label| self.numbered.contains(&letters(label))) {
            Some(label) => Err(format!("may take another name for the label {}", spelled(label))),
            None if survey.mixes_numbered_labels() => Err("has numbered labels both with and without %=".into()),
            None => Ok(()),
        }
    }

    /// A static is local in the object, whatever its piece says.
    fn check_bindings(&self, survey: &Survey) -> Result<(), String> {
        let through_macro = survey.expands_macros || survey.published.iter().any(|name| is_computed(name));
        let suspects = if through_macro && self.publishes_arguments { &survey.bound } else { &survey.published };
        let is_static = |name: &&String| {
            name.contains(SYMBOL) || self.symbols.get(&***name).is_some_and(|it| it.binding.linkage.is_local())
        };
        match suspects.iter().find(is_static) {
            Some(name) => Err(format!("may export the static {}", spelled(name))),
            None => Ok(()),
        }
    }

    /// To rename an outside symbol takes all its users, and the code generator can make any function one of a
    /// library's. A name that the IR does not list may be such a name.
    fn check_renamings(&self, survey: &Survey) -> Result<Vec<String>, String> {
        let is_inside = |name: &str| {
            self.labels.contains(name) || self.symbols.get(name).is_some_and(|symbol| symbol.definition.is_some())
        };
        let leads_outside = |other: &str| !is_inside(other) && !is_number(other) && !is_computed(other) && other != ".";
        let synonyms = survey.synonyms.iter().filter(|(_, other)| leads_outside(other)).map(|(name, _)| name);
        let renamed = synonyms.chain(survey.renamed.iter().filter(|name| !is_inside(name)));
        match renamed.clone().find(|name| self.symbols.get(&***name).is_none_or(|symbol| symbol.is_library)) {
            Some(name) => Err(format!("renames {}, which generated code may call", spelled(name))),
            None => Ok(renamed.cloned().collect()),
        }
    }
}

fn letters(name: &str) -> String {
    name.replace(|character: char| character.is_ascii_digit() || character == UNIQUE, "")
}
