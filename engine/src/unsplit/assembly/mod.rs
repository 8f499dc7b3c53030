//! An input's assembly: which of it is entangled, what that takes into the group, and which names it spells.
//!
//! One thing shows only after inlining: whether an operand that is spelled into a string names a static. The merging
//! of pieces catches that.

mod entangled;
mod lexer;
mod limits;
mod sections;
mod statement;
mod survey;
#[cfg(test)]
mod tests;

use optd_jobs::{Fallback, Name, Reason, Split, Syntax, Uses};
use rustc_hash::FxHashSet;

use self::lexer::{Lines, OPERAND, SYMBOL, UNIQUE};
use self::limits::{Limits, assembly_name, is_number};
use self::survey::{Survey, is_computed};
use super::ties::{Cause, Node, Ties, references};

const OPEN_QUOTE: &str = "leaves a quote or a comment open";

#[derive(Default)]
pub struct Assembly {
    /// One for the top-level assembly, and one for each statement, with its function.
    surveys: Vec<(Option<u32>, Survey)>,
    /// The outside symbols that it gives another name.
    renamed: FxHashSet<String>,
}

fn refusal(split: &Split, function: Option<u32>, problem: &str) -> Fallback {
    let why = format!("has assembly that {problem}");
    match function {
        Some(function) => Cause::new(Reason::InlineAsm, &split.symbols, function, &why).fallback,
        None => Fallback::new(Reason::ModuleAsm, format!("the module {why}")),
    }
}

impl Assembly {
    pub fn read(split: &Split, causes: &mut Vec<Cause>) -> Result<Self, Fallback> {
        if !split.assembly.is_empty() {
            let fallback = Fallback::new(Reason::ModuleAsm, "the module has top-level assembly");
            causes.push(Cause { node: Node::TopLevelAssembly, fallback });
        }
        let Some(syntax) = split.syntax else { return Ok(Self::of_whole_module(split)) };
        let top_level = lexer::tokenize(&split.assembly, syntax).ok_or_else(|| refusal(split, None, OPEN_QUOTE))?;
        let statements = statements(split, syntax)?;
        if statements.is_empty() && split.assembly.is_empty() {
            return Ok(Self::default());
        }
        entangled::find(&split.symbols, &statements, syntax, causes);

        let texts = statements.iter().map(|(function, lines)| (Some(*function), lines));
        let texts = [(None, &top_level)].into_iter().chain(texts);
        let macros = texts.clone().flat_map(|(_, lines)| survey::macros(lines)).collect();
        let mut surveys = Vec::new();
        for (owner, lines) in texts {
            surveys.push((owner, Survey::of(lines, &macros).map_err(|problem| refusal(split, owner, &problem))?));
        }
        let limits = Limits::new(split, surveys.iter().map(|(_, survey)| survey));
        let mut renamed = FxHashSet::default();
        for (owner, survey) in &surveys {
            renamed.extend(limits.check(survey).map_err(|problem| refusal(split, *owner, &problem))?);
        }
        Ok(Self { surveys, renamed })
    }

    /// Where code is never generated in pieces, only the words matter.
    fn of_whole_module(split: &Split) -> Self {
        let definitions = split.symbols.iter().flat_map(|symbol| &symbol.definition);
        let templates = definitions.flat_map(|definition| &definition.assembly).map(|statement| &statement.template);
        let words = templates.flat_map(|template| template.split(|character| !lexer::is_in_word(&character)));
        let survey = Survey { words: words.map(str::to_owned).collect(), ..Survey::default() };
        Self { surveys: vec![(None, survey)], ..Self::default() }
    }

    /// The symbols that it may name, and the other words that may be names.
    pub fn names(&self, split: &Split) -> (Vec<u32>, Vec<Name>) {
        let words = self.surveys.iter().flat_map(|(_, survey)| &survey.words);
        let words = words.flat_map(|word| word.split('$').chain([&**word]));
        let mut words: FxHashSet<&str> = words.chain(split.assembly_symbols.iter().map(|it| &*it.name)).collect();
        words.retain(|word| !word.is_empty() && !is_number(word) && !is_computed(word) && !word.contains(UNIQUE));
        if words.is_empty() {
            return Default::default();
        }
        let mut spelled = Vec::new();
        for (symbol, index) in split.symbols.iter().zip(0..) {
            let name = assembly_name(symbol).or(split.syntax.is_none().then_some(&symbol.name));
            spelled.extend(name.filter(|name| words.contains(name)).map(|name| (index, name)));
        }
        for (_, name) in &spelled {
            words.remove(name);
        }
        let mut words: Vec<Name> = words.into_iter().map(Name::from).collect();
        words.sort_unstable();
        (spelled.into_iter().map(|(index, _)| index).collect(), words)
    }

    pub fn tie<'s>(&'s self, split: &'s Split, ties: &mut Ties<'s>) {
        for symbol in split.assembly_symbols.iter().filter(|symbol| symbol.is_defined) {
            ties.add(Node::TopLevelAssembly, Node::Name(&symbol.name));
        }
        let is_made_up = |name: &String| name.rfind('\\').is_some_and(|last| last > 0) && !name.contains("\\@");
        let makes_up_names = self.surveys.iter().any(|(_, survey)| survey.bound.iter().any(is_made_up));
        for (function, survey) in &self.surveys {
            let owner = function.map_or(Node::TopLevelAssembly, Node::Definition);
            tie_survey(survey, owner, ties);
            let Some(function) = *function else { continue };
            // LLVM has said what the top-level assembly defines.
            if makes_up_names && survey.expands_macros || survey.bound.iter().any(is_made_up) {
                ties.add(owner, Node::EveryName);
            }
            if survey.bound.iter().any(|name| name.contains(SYMBOL)) {
                let operands = references(&split.symbols[function as usize]).iter();
                for operand in operands.filter(|it| it.uses.contains(Uses::ESCAPES)) {
                    ties.add(owner, Node::Definition(operand.symbol));
                }
            }
            for section in &survey.sections {
                ties.add(Node::Inlined(function), Node::Section(section));
            }
        }
        self.tie_symbols(split, ties);
    }

    /// The linker finds a label for any piece that uses it. It knows nothing of a name that is not in a symbol table.
    fn tie_symbols<'s>(&'s self, split: &'s Split, ties: &mut Ties<'s>) {
        let bound: FxHashSet<&str> = self.surveys.iter().flat_map(|(_, it)| &it.bound).map(String::as_str).collect();
        let mut unlinkable = FxHashSet::default();
        for (symbol, index) in split.symbols.iter().zip(0..) {
            let Some(name) = assembly_name(symbol).filter(|name| bound.contains(name)) else { continue };
            if symbol.definition.is_some() {
                ties.add(Node::Name(name), Node::Definition(index));
            } else if self.renamed.contains(name) || name.starts_with(".L") {
                ties.add(Node::Name(name), Node::Users(index));
                unlinkable.insert(index);
            }
        }
        ties.add_users_of(&unlinkable);
    }
}

fn tie_survey<'s>(survey: &'s Survey, owner: Node<'s>, ties: &mut Ties<'s>) {
    ties.add(Node::EveryName, owner);
    let is_shared = |name: &&String| !is_number(name) && *name != "." && !name.contains([UNIQUE, OPERAND, SYMBOL]);
    for name in survey.bound.iter().filter(is_shared) {
        ties.add(owner, Node::Name(name));
    }
    for word in survey.words.iter().filter(is_shared) {
        ties.add(Node::Name(word), owner);
        ties.add(owner, Node::Section(word));
    }
    for section in &survey.sections {
        ties.add_to_section(owner, section);
        if (is_computed(section) || section.contains(UNIQUE)) && !section.starts_with(".text.") {
            ties.add(owner, Node::EverySection);
        }
    }
}

/// One for each reading of each `asm` statement, with its function.
fn statements(split: &Split, syntax: Syntax) -> Result<Vec<(u32, Lines)>, Fallback> {
    let mut statements = Vec::new();
    for (symbol, function) in split.symbols.iter().zip(0..) {
        for assembly in symbol.definition.iter().flat_map(|definition| &definition.assembly) {
            let readings = lexer::read(assembly, syntax).ok_or_else(|| refusal(split, Some(function), OPEN_QUOTE))?;
            statements.extend(readings.into_iter().map(|lines| (function, lines)));
        }
    }
    Ok(statements)
}
