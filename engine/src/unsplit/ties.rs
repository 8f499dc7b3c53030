//! What must be in one piece with what, as a directed graph.

use optd_jobs::{Fallback, Inlining, Kind, Linkage, Reason, Reference, Symbol, Uses};
use rustc_hash::{FxHashMap, FxHashSet};

/// Something that the group may have. The nodes that are no definitions keep the number of edges linear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node<'s> {
    TopLevelAssembly,
    Definition(u32),
    /// A function's body, inlined because it must be.
    Inlined(u32),
    /// All that refers to a symbol.
    Users(u32),
    /// A name that means something only to the assembler that has seen it defined: a label, a constant or a macro.
    Name(&'s str),
    EveryName,
    Section(&'s str),
    EverySection,
}

/// Why the group has a node.
pub struct Cause {
    pub node: Node<'static>,
    pub fallback: Fallback,
}

impl Cause {
    pub fn new(reason: Reason, symbols: &[Symbol], symbol: u32, why: &str) -> Self {
        let fallback = Fallback::new(reason, format!("@{} {why}", symbols[symbol as usize].name));
        Self { node: Node::Definition(symbol), fallback }
    }
}

pub fn references(symbol: &Symbol) -> &[Reference] {
    symbol.definition.as_ref().map_or(&[], |definition| &definition.references)
}

/// An `available_externally` body is only there to be inlined.
pub fn is_emitted(symbol: &Symbol) -> bool {
    symbol.definition.is_some() && symbol.binding.linkage != Linkage::AvailableExternally
}

/// These instruct the compiler, and are no data.
pub fn is_used_list(symbol: &Symbol) -> bool {
    matches!(&*symbol.name, "llvm.used" | "llvm.compiler.used")
}

/// Whether a program may read the section as a whole, and so see the order and the padding of its contents.
fn is_table(section: &str) -> bool {
    !matches!(section, ".text" | ".data" | ".bss" | ".rodata" | ".tdata" | ".tbss" | "llvm.metadata")
        && !section.starts_with(".text.")
}

pub struct Ties<'s> {
    symbols: &'s [Symbol],
    edges: FxHashMap<Node<'s>, Vec<Node<'s>>>,
}

impl<'s> Ties<'s> {
    /// Those that IR shows.
    pub fn among(symbols: &'s [Symbol]) -> Self {
        let mut ties = Self { symbols, edges: FxHashMap::default() };
        for (symbol, index) in symbols.iter().zip(0..).filter(|(symbol, _)| !is_used_list(symbol)) {
            for reference in references(symbol) {
                ties.add_reference(index, reference);
            }
            for section in symbol.sections.iter().filter(|_| is_emitted(symbol)) {
                ties.add_to_section(Node::Definition(index), section);
            }
        }
        ties
    }

    fn add_reference(&mut self, user: u32, &Reference { symbol: used, uses, .. }: &Reference) {
        let (from, to) = (Node::Definition(user), Node::Definition(used));
        let target = &self.symbols[used as usize];
        let is_alias = matches!(self.symbols[user as usize].kind, Kind::Alias | Kind::Ifunc);
        if is_alias || uses.contains(Uses::LABEL) || uses.contains(Uses::KEY) && is_emitted(target) {
            self.add(from, to);
            self.add(to, from);
        }
        // Nothing outside the group can inline what is in it.
        let is_always_inlined = target.definition.as_ref().is_some_and(|it| it.inlining == Inlining::Always);
        if is_always_inlined || uses.contains(Uses::FORCED_INLINE) {
            self.add(to, from);
            self.add(from, Node::Inlined(used));
            self.add(Node::Inlined(user), Node::Inlined(used));
        }
    }

    pub fn add(&mut self, from: Node<'s>, to: Node<'s>) {
        self.edges.entry(from).or_default().push(to);
    }

    pub fn add_to_section(&mut self, resident: Node<'s>, section: &'s str) {
        if is_table(section) {
            self.add(resident, Node::Section(section));
            self.add(Node::Section(section), resident);
            self.add(Node::EverySection, resident);
        }
    }

    /// Lets [`Node::Users`] lead somewhere, for these symbols.
    pub fn add_users_of(&mut self, wanted: &FxHashSet<u32>) {
        let users = self.symbols.iter().zip(0..).filter(|(symbol, _)| !wanted.is_empty() && !is_used_list(symbol));
        for (symbol, user) in users {
            for reference in references(symbol).iter().filter(|it| wanted.contains(&it.symbol)) {
                self.add(Node::Users(reference.symbol), Node::Definition(user));
            }
        }
    }

    /// The definitions that `start` leads to, without going through a node that has been seen.
    pub fn reach(&self, start: Node<'s>, seen: &mut FxHashSet<Node<'s>>) -> Vec<u32> {
        let (mut reached, mut stack) = (Vec::new(), vec![start]);
        while let Some(node) = stack.pop() {
            let symbol = if let Node::Definition(symbol) = node { Some(symbol) } else { None };
            let is_declaration = symbol.is_some_and(|symbol| self.symbols[symbol as usize].definition.is_none());
            if !is_declaration && seen.insert(node) {
                reached.extend(symbol);
                stack.extend(self.edges.get(&node).into_iter().flatten());
            }
        }
        reached
    }
}
