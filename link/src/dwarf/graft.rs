//! Attaches the pieces' functions to the skeleton.
//!
//! Each function, block and variable of a piece first becomes an instance of its abstract form in the skeleton. The
//! two are then made one wherever nothing else needs the abstract form, which is what LLVM writes for a whole module.

use gimli::DwAt;
use optd_jobs::SourceMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::piece::Piece;
use super::skeleton::Skeleton;
use super::tree::{Id, Tree, Value};
use super::{Result, unexpected};

/// What a piece says about a stand-in itself, as opposed to its code.
const MADE_UP: [DwAt; 10] = [
    gimli::DW_AT_name,
    gimli::DW_AT_linkage_name,
    gimli::DW_AT_decl_file,
    gimli::DW_AT_decl_line,
    gimli::DW_AT_decl_column,
    gimli::DW_AT_type,
    gimli::DW_AT_external,
    gimli::DW_AT_artificial,
    gimli::DW_AT_prototyped,
    gimli::DW_AT_abstract_origin,
];

#[derive(Default)]
pub struct Grafts {
    /// Each function with code, and its abstract form.
    functions: Vec<(Id, Id)>,
    /// How many instances each abstract subprogram has, inlined or not.
    instances: FxHashMap<Id, u32>,
    /// Each call site, with the attribute that names its callee.
    calls: Vec<(Id, DwAt)>,
}

/// The entry that has a stand-in's name and number: the instance itself, or its abstract form in the piece.
fn stand_in(tree: &Tree, id: Id) -> Id {
    tree[id].reference(gimli::DW_AT_abstract_origin).unwrap_or(id)
}

fn name(tree: &Tree, id: Id) -> Result<&[u8]> {
    tree[stand_in(tree, id)].name().ok_or_else(|| unexpected("a subprogram without a name"))
}

impl Grafts {
    pub fn add(&mut self, tree: &mut Tree, root: Id, piece: &Piece<'_>) -> Result<()> {
        for function in std::mem::take(&mut tree[root].children) {
            if [gimli::DW_AT_low_pc, gimli::DW_AT_ranges].iter().any(|&code| tree[function].get(code).is_some()) {
                let form = self.frame(tree, function, piece)?;
                self.functions.push((function, form));
            }
        }
        Ok(())
    }

    /// Translates a function, or an inlined copy of one. Returns its abstract form.
    fn frame(&mut self, tree: &mut Tree, id: Id, piece: &Piece<'_>) -> Result<Id> {
        let legend = piece.origin(name(tree, id)?)?;
        let form = piece.skeleton.subprogram(legend.subprogram)?;
        self.children(tree, id, legend, piece)?;
        instantiate(tree, id, Some(form))?;
        *self.instances.entry(form).or_default() += 1;
        Ok(form)
    }

    /// Returns the abstract form of the scope that holds the variables among them.
    fn children(&mut self, tree: &mut Tree, parent: Id, legend: &SourceMap, piece: &Piece<'_>) -> Result<Option<Id>> {
        let (mut scope, mut kept) = (None, Vec::new());
        for id in std::mem::take(&mut tree[parent].children) {
            match tree[id].tag {
                _ if tree[id].is_local() => {
                    let form = piece.local(legend, tree[stand_in(tree, id)].number(gimli::DW_AT_decl_line))?;
                    instantiate(tree, id, Some(form))?;
                    // LLVM moves a label out of a block that has no variable.
                    if tree[id].tag != gimli::DW_TAG_label {
                        scope = piece.skeleton.parents[form.index()];
                    }
                }
                gimli::DW_TAG_lexical_block => {
                    let form = self.children(tree, id, legend, piece)?;
                    instantiate(tree, id, form.filter(|&form| tree[form].tag == gimli::DW_TAG_lexical_block))?;
                }
                gimli::DW_TAG_inlined_subroutine => {
                    self.frame(tree, id, piece)?;
                    place_call(tree, id, legend, piece)?;
                }
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => {
                    if !self.call_site(tree, id, piece)? {
                        continue;
                    }
                }
                gimli::DW_TAG_unspecified_parameters => {}
                other => return Err(unexpected(format!("{other} in a function"))),
            }
            kept.push(id);
        }
        tree[parent].children = kept;
        Ok(scope)
    }

    /// False if the callee has no subprogram. LLVM describes no such call.
    fn call_site(&mut self, tree: &mut Tree, id: Id, piece: &Piece<'_>) -> Result<bool> {
        for attribute in [gimli::DW_AT_call_origin, gimli::DW_AT_abstract_origin] {
            if let Some(target) = tree[id].reference(attribute) {
                let Some(callee) = piece.callee(name(tree, target)?)? else { return Ok(false) };
                tree[id].set(attribute, Value::Reference(callee));
                self.calls.push((id, attribute));
            }
        }
        Ok(true)
    }

    /// Returns the functions that have code.
    pub fn finish(self, tree: &mut Tree, skeleton: &Skeleton) -> Result<Vec<Id>> {
        let described_first = skeleton.described_first(tree);
        let mut absorber = Absorber { tree, skeleton, filled: FxHashSet::default() };
        let (mut functions, mut with_code) = (Vec::new(), FxHashMap::default());
        for (mut function, form) in self.functions {
            if self.instances[&form] == 1 {
                function = absorber.absorb(function)?;
            } else {
                let tree = &mut *absorber.tree;
                tree[skeleton.root].children.push(function);
                // LLVM puts these here. From the abstract form they would hide globals in inlined frames too.
                let own: Vec<Id> =
                    tree[form].children.extract_if(.., |child| described_first.contains(child)).collect();
                tree[function].children.splice(..0, own);
            }
            functions.push(function);
            with_code.insert(form, function);
        }
        // A debugger compares a call's target with the address of the function that it finds itself in.
        for (call, attribute) in self.calls {
            if let Some(&function) = tree[call].reference(attribute).and_then(|form| with_code.get(&form)) {
                tree[call].set(attribute, Value::Reference(function));
            }
        }
        Ok(functions)
    }
}

fn instantiate(tree: &mut Tree, id: Id, form: Option<Id>) -> Result<()> {
    let entry = &mut tree[id];
    entry.remove(&MADE_UP);
    let leads_to_stand_in =
        |(name, value): &&(DwAt, Value)| matches!(value, Value::Reference(_)) && *name != gimli::DW_AT_object_pointer;
    if let Some((name, _)) = entry.attributes.iter().find(leads_to_stand_in) {
        return Err(unexpected(format!("{name} on a stand-in")));
    }
    entry.attributes.extend(form.map(|form| (gimli::DW_AT_abstract_origin, Value::Reference(form))));
    Ok(())
}

/// Says where in `caller` a call was inlined.
fn place_call(tree: &mut Tree, id: Id, caller: &SourceMap, piece: &Piece<'_>) -> Result<()> {
    let entry = &mut tree[id];
    let Some(line) = entry.number(gimli::DW_AT_call_line).filter(|&line| line != 0) else {
        entry.set(gimli::DW_AT_call_file, Value::unsigned(piece.skeleton.file(caller.file)?));
        return Ok(());
    };
    let position = piece.position(line, entry.number(gimli::DW_AT_call_column).unwrap_or(0))?;
    entry.set(gimli::DW_AT_call_file, Value::unsigned(position.file));
    entry.set(gimli::DW_AT_call_line, Value::unsigned(position.line));
    if position.column != 0 {
        entry.set(gimli::DW_AT_call_column, Value::unsigned(position.column));
    }
    Ok(())
}

/// Moves instances into their abstract forms, so that whatever refers to those goes on doing so: the bound of a
/// variable-length array, the object pointer, the users of a local type.
struct Absorber<'a> {
    tree: &'a mut Tree,
    skeleton: &'a Skeleton,
    filled: FxHashSet<Id>,
}

impl Absorber<'_> {
    /// Returns the entry that takes the instance's place.
    fn absorb(&mut self, instance: Id) -> Result<Id> {
        let is_scope = matches!(self.tree[instance].tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_lexical_block);
        if !is_scope && !self.tree[instance].is_local() {
            return Ok(instance);
        }
        let children = std::mem::take(&mut self.tree[instance].children);
        let children = children.into_iter().map(|child| self.absorb(child)).collect::<Result<Vec<_>>>()?;
        let Some(form) = self.tree[instance].reference(gimli::DW_AT_abstract_origin) else {
            self.tree[instance].children = children;
            return Ok(instance);
        };
        if !self.filled.insert(form) {
            return Err(unexpected("a variable or block twice in one function"));
        }
        let mut declarations = Vec::new();
        self.take_declarations(form, &mut declarations);
        self.tree[form].children = [declarations, children].concat();
        self.tree[instance].remove(&[gimli::DW_AT_object_pointer]);
        let attributes = std::mem::take(&mut self.tree[instance].attributes);
        self.tree[form].attributes.extend(attributes);
        self.tree[form].remove(&[gimli::DW_AT_abstract_origin, gimli::DW_AT_inline]);
        Ok(form)
    }

    /// Takes what a scope declares besides variables and labels, also from its blocks that have no code left.
    fn take_declarations(&mut self, scope: Id, into: &mut Vec<Id>) {
        for child in std::mem::take(&mut self.tree[scope].children) {
            if self.tree[child].tag != gimli::DW_TAG_lexical_block {
                into.extend(Some(child).filter(|child| !self.skeleton.numbered_locals.contains(child)));
            } else if !self.filled.contains(&child) {
                self.take_declarations(child, into);
            }
        }
    }
}
