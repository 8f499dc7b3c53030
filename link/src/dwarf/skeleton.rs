//! Reads and removes the markers that `llvm/shim/catalog.cpp` put into the skeleton.

use rustc_hash::{FxHashMap, FxHashSet};

use super::tree::{Id, Tree, Value, decimal};
use super::{Result, unexpected};

const MARKER: u8 = 1;

fn is_class(tag: gimli::DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
}

pub struct Skeleton {
    pub root: Id,
    pub version: u16,
    /// By number: the entries of subprograms, and of their variables and labels.
    subprograms: FxHashMap<usize, Id>,
    locals: FxHashMap<usize, Id>,
    /// By number: the file's index in the line table.
    files: FxHashMap<usize, u64>,
    /// Tells a function's variables from its statics.
    pub numbered_locals: FxHashSet<Id>,
    /// The types that the front end wants kept even if nothing uses them.
    pub retained: Vec<Id>,
    pub parents: Vec<Option<Id>>,
}

impl Skeleton {
    pub fn new(tree: &mut Tree, root: Id, version: u16) -> Result<Self> {
        let (subprograms, locals, files, numbered_locals, retained, parents) = Default::default();
        let mut skeleton = Self { root, version, subprograms, locals, files, numbered_locals, retained, parents };
        let mut children = Vec::new();
        for child in std::mem::take(&mut tree[root].children) {
            let entry = &tree[child];
            // The one function with code is only there to have the others inlined into it.
            let is_host = entry.get(gimli::DW_AT_high_pc).is_some();
            match entry.name().filter(|_| entry.tag == gimli::DW_TAG_imported_declaration) {
                Some([MARKER, kind, number @ ..]) => {
                    let target = entry.reference(gimli::DW_AT_import);
                    match (kind, decimal(number), target, entry.number(gimli::DW_AT_decl_file)) {
                        (b's', Some(number), Some(target), _) => _ = skeleton.subprograms.insert(number, target),
                        (b'f', Some(number), _, Some(index)) => _ = skeleton.files.insert(number, index),
                        (b'k', _, Some(target), _) => skeleton.retained.push(target),
                        _ => return Err(unexpected("an unknown marker")),
                    }
                }
                _ if is_host => {}
                _ => children.push(child),
            }
        }
        tree[root].children = children;
        tree[root].remove(&[gimli::DW_AT_low_pc, gimli::DW_AT_high_pc, gimli::DW_AT_ranges]);

        for (entry, id) in tree.entries.iter_mut().zip((0..).map(Id)).filter(|(entry, _)| entry.is_local()) {
            let Some([MARKER, rest @ ..]) = entry.name() else { continue };
            let mut parts = rest.splitn(2, |&byte| byte == b' ');
            let (Some(number), Some(name)) = (parts.next().and_then(decimal), parts.next()) else { continue };
            skeleton.locals.insert(number, id);
            skeleton.numbered_locals.insert(id);
            match name {
                [] => entry.remove(&[gimli::DW_AT_name]),
                name => entry.set(gimli::DW_AT_name, Value::Text(name.into())),
            }
        }
        skeleton.parents = tree.parents(root);
        Ok(skeleton)
    }

    /// Whether the entry is a variable with static storage, and not a member that declares one.
    pub fn is_static(&self, tree: &Tree, id: Id) -> bool {
        let is_member = self.parents[id.index()].is_some_and(|parent| is_class(tree[parent].tag));
        tree[id].tag == gimli::DW_TAG_variable && !is_member && !self.numbered_locals.contains(&id)
    }

    /// What LLVM describes before any function: statics, retained types, and the types that those are made of.
    pub fn described_first(&self, tree: &Tree) -> FxHashSet<Id> {
        let mut stack: Vec<Id> =
            (0..self.parents.len() as u32).map(Id).filter(|&id| self.is_static(tree, id)).collect();
        stack.extend(&self.retained);
        let mut found = FxHashSet::default();
        while let Some(id) = stack.pop() {
            let entry = &tree[id];
            if entry.tag == gimli::DW_TAG_subprogram || self.numbered_locals.contains(&id) || !found.insert(id) {
                continue;
            }
            stack.extend(entry.references().chain(entry.children.iter().copied()));
            stack.extend(self.parents[id.index()].filter(|&parent| is_class(tree[parent].tag)));
        }
        found
    }

    pub fn subprogram(&self, number: u32) -> Result<Id> {
        self.subprograms.get(&(number as usize)).copied().ok_or_else(|| unexpected("an unmarked subprogram"))
    }

    pub fn local(&self, number: u32) -> Result<Id> {
        self.locals.get(&(number as usize)).copied().ok_or_else(|| unexpected("an unmarked variable"))
    }

    pub fn file(&self, number: u32) -> Result<u64> {
        self.files.get(&(number as usize)).copied().ok_or_else(|| unexpected("an unmarked file"))
    }
}
