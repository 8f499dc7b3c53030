//! Attaches the pieces' functions to the skeletons.
//!
//! Each function, block and variable of a piece first becomes an instance of its abstract form in a skeleton. The
//! two are then made one wherever nothing else needs the abstract form, which is what LLVM writes for a whole module.

use std::collections::BTreeMap;

use gimli::DwAt;
use rustc_hash::{FxHashMap, FxHashSet};

use super::error::{Result, unexpected};
use super::piece::{Origin, Piece};
use super::skeleton::Skeletons;
use super::tree::{Entry, Id, Tree, Value, decimal};

/// What a piece says about a stand-in itself, as opposed to its code.
const MADE_UP: [DwAt; 11] = [
    gimli::DW_AT_name,
    gimli::DW_AT_linkage_name,
    gimli::DW_AT_decl_file,
    gimli::DW_AT_decl_line,
    gimli::DW_AT_decl_column,
    gimli::DW_AT_type,
    gimli::DW_AT_external,
    gimli::DW_AT_artificial,
    gimli::DW_AT_prototyped,
    gimli::DW_AT_APPLE_optimized,
    gimli::DW_AT_abstract_origin,
];

#[derive(Default)]
pub struct Grafts {
    functions: Vec<Function>,
    /// How many instances each abstract subprogram has, inlined or not.
    instances: BTreeMap<Id, u32>,
    calls: Vec<Call>,
}

/// One with code.
struct Function {
    id: Id,
    /// `None` for one that the code generator made, as the machine outliner does.
    form: Option<Id>,
    unit: usize,
}

/// A call site whose callee is a function of the program.
struct Call {
    id: Id,
    /// The one that names the callee.
    attribute: DwAt,
    subprogram: Option<Id>,
    symbol: Option<Box<[u8]>>,
    unit: usize,
}

/// The entry that has a stand-in's name and number: the instance itself, or its abstract form in the piece.
fn stand_in(tree: &Tree, id: Id) -> Id {
    tree[id].reference(gimli::DW_AT_abstract_origin).unwrap_or(id)
}

fn name(tree: &Tree, id: Id) -> Result<&[u8]> {
    tree[stand_in(tree, id)].name().ok_or_else(|| unexpected("a subprogram without a name"))
}

fn has_code(entry: &Entry) -> bool {
    entry.get(gimli::DW_AT_low_pc).or(entry.get(gimli::DW_AT_ranges)).is_some()
}

/// Stand-ins with code have numbers for names.
fn is_generated(entry: &Entry) -> bool {
    has_code(entry) && entry.name().is_some_and(|name| decimal::<u32>(name).is_none())
}

impl Grafts {
    pub fn add(&mut self, tree: &mut Tree, root: Id, unit: usize, piece: &Piece<'_>) -> Result<()> {
        for id in std::mem::take(&mut tree[root].children) {
            let entry = &mut tree[id];
            if is_generated(entry) {
                entry.remove(&[gimli::DW_AT_decl_file, gimli::DW_AT_decl_line]);
                if !entry.children.is_empty() || entry.references().next().is_some() {
                    return Err(unexpected("stand-ins in a function that the code generator made"));
                }
                self.functions.push(Function { id, form: None, unit });
            } else if has_code(entry) {
                let form = Some(self.frame(tree, id, piece)?);
                self.functions.push(Function { id, form, unit });
            }
        }
        Ok(())
    }

    /// Translates a function, or an inlined copy of one. Returns its abstract form.
    fn frame(&mut self, tree: &mut Tree, id: Id, piece: &Piece<'_>) -> Result<Id> {
        let origin = piece.origin(name(tree, id)?)?;
        let form = origin.subprogram()?;
        self.children(tree, id, origin, piece)?;
        instantiate(tree, id, Some(form))?;
        *self.instances.entry(form).or_default() += 1;
        Ok(form)
    }

    /// Returns the abstract form of the scope that holds the variables among them.
    fn children(&mut self, tree: &mut Tree, parent: Id, origin: Origin<'_>, piece: &Piece<'_>) -> Result<Option<Id>> {
        let (mut scope, mut kept) = (None, Vec::new());
        for id in std::mem::take(&mut tree[parent].children) {
            match tree[id].tag {
                _ if tree[id].is_local() => {
                    let form = origin.local(tree[stand_in(tree, id)].number(gimli::DW_AT_decl_line))?;
                    instantiate(tree, id, Some(form))?;
                    // LLVM moves a label out of a block that has no variable.
                    if tree[id].tag != gimli::DW_TAG_label {
                        scope = piece.skeletons.parent(form);
                    }
                }
                gimli::DW_TAG_lexical_block => {
                    let form = self.children(tree, id, origin, piece)?;
                    instantiate(tree, id, form.filter(|&form| tree[form].tag == gimli::DW_TAG_lexical_block))?;
                }
                gimli::DW_TAG_inlined_subroutine => {
                    self.frame(tree, id, piece)?;
                    place_call(tree, id, origin, piece)?;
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

    /// False if the call is not to be described. LLVM describes none whose callee has no subprogram.
    fn call_site(&mut self, tree: &mut Tree, id: Id, piece: &Piece<'_>) -> Result<bool> {
        for attribute in [gimli::DW_AT_call_origin, gimli::DW_AT_abstract_origin] {
            let Some(target) = tree[id].reference(attribute).filter(|&target| !is_generated(&tree[target])) else {
                continue;
            };
            let (subprogram, symbol) = callee(tree, target, piece)?;
            if subprogram.is_none() && !symbol.is_some_and(|symbol| piece.may_be_described_elsewhere(symbol)) {
                return Ok(false);
            }
            self.calls.push(Call { id, attribute, subprogram, symbol: symbol.map(Box::from), unit: piece.unit()? });
        }
        Ok(true)
    }

    /// Returns the functions that have code.
    pub fn finish(self, tree: &mut Tree, skeletons: &Skeletons) -> Result<Vec<Id>> {
        let described_first = skeletons.described_first(tree);
        // LLVM puts these into the function. From its abstract form they would hide globals in inlined frames too.
        let take_statics = |tree: &mut Tree, form: Id| -> Vec<Id> {
            tree[form].children.extract_if(.., |child| described_first.contains(child)).collect()
        };
        let mut absorber = Absorber { tree, skeletons, filled: FxHashSet::default() };
        let (mut functions, mut with_code) = (Vec::new(), FxHashMap::default());
        for Function { mut id, form, unit } in self.functions {
            match form {
                Some(form) if self.instances[&form] == 1 && skeletons.unit_of(form)? == unit => {
                    id = absorber.absorb(id)?;
                }
                _ => {
                    let tree = &mut *absorber.tree;
                    tree[skeletons.units[unit].root].children.push(id);
                    let statics = form.map(|form| take_statics(tree, form)).unwrap_or_default();
                    tree[id].children.splice(..0, statics);
                }
            }
            functions.push(id);
            with_code.extend(form.map(|form| (form, id)));
        }

        // Another input's function is in its own partition. Here is one without code, for the types that may be needed.
        for &form in self.instances.keys().filter(|form| !with_code.contains_key(form)) {
            let unit = &skeletons.units[skeletons.unit_of(form)?];
            if !unit.is_own {
                let statics = take_statics(tree, form);
                let function =
                    add_subprogram(tree, unit.root, [(gimli::DW_AT_abstract_origin, Value::Reference(form))]);
                tree[function].children = statics;
            }
        }
        point_at_callees(tree, skeletons, self.calls, &with_code)?;
        Ok(functions)
    }
}

/// The subprogram and the symbol of the function that `target` stands in for, as far as they are known.
fn callee<'a>(tree: &'a Tree, target: Id, piece: &Piece<'a>) -> Result<(Option<Id>, Option<&'a [u8]>)> {
    let name = name(tree, target)?;
    let Some(member) = name.strip_prefix(b"@").and_then(decimal) else {
        return Ok((Some(piece.origin(name)?.subprogram()?), None));
    };
    let symbol = piece.static_name(member).or(tree[target].text(gimli::DW_AT_linkage_name));
    Ok((piece.callee(member)?, symbol))
}

/// A debugger compares a call's target with the address of the function that it finds itself in. So the target must
/// have code, or be a declaration, whose symbol it looks up.
fn point_at_callees(
    tree: &mut Tree,
    skeletons: &Skeletons,
    calls: Vec<Call>,
    with_code: &FxHashMap<Id, Id>,
) -> Result<()> {
    let mut declared = FxHashMap::<Box<[u8]>, Id>::default();
    for Call { id, attribute, subprogram, symbol, unit } in calls {
        let function = subprogram.and_then(|form| with_code.get(&form).copied());
        let declaration = subprogram.filter(|&id| tree[id].get(gimli::DW_AT_declaration).is_some());
        let declare = || {
            Some(*declared.entry(symbol?).or_insert_with_key(|symbol| {
                let name = (gimli::DW_AT_linkage_name, Value::Text(symbol.clone()));
                add_subprogram(tree, skeletons.units[unit].root, [name, (gimli::DW_AT_declaration, Value::PRESENT)])
            }))
        };
        let target = function.or(declaration).or_else(declare).or(subprogram);
        tree[id].set(attribute, Value::Reference(target.ok_or_else(|| unexpected("a call of nothing"))?));
    }
    Ok(())
}

fn add_subprogram(tree: &mut Tree, parent: Id, attributes: impl Into<Vec<(DwAt, Value)>>) -> Id {
    let id = tree.add(Entry { tag: gimli::DW_TAG_subprogram, attributes: attributes.into(), children: Vec::new() });
    tree[parent].children.push(id);
    id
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
fn place_call(tree: &mut Tree, id: Id, caller: Origin<'_>, piece: &Piece<'_>) -> Result<()> {
    let entry = &mut tree[id];
    let Some(line) = entry.number(gimli::DW_AT_call_line).filter(|&line| line != 0) else {
        entry.set(gimli::DW_AT_call_file, Value::File(caller.file()?));
        return Ok(());
    };
    let position = piece.position(line, entry.number(gimli::DW_AT_call_column).unwrap_or(0))?;
    entry.set(gimli::DW_AT_call_file, Value::File(position.file));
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
    skeletons: &'a Skeletons,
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
                into.extend(Some(child).filter(|child| !self.skeletons.numbered_locals.contains(child)));
            } else if !self.filled.contains(&child) {
                self.take_declarations(child, into);
            }
        }
    }
}
