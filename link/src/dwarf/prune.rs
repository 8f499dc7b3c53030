//! Drops what only dead functions needed. The skeleton is written before anyone knows which those are.

use gimli::DwTag;

use super::skeleton::Skeleton;
use super::tree::{Id, Tree, Value};

/// Anything else is kept with all of its children or not at all.
fn is_open(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_compile_unit | gimli::DW_TAG_namespace | gimli::DW_TAG_module)
}

/// Whether an entry is written for its own sake: a variable with static storage, or an import outside functions.
fn is_root(tree: &Tree, skeleton: &Skeleton, id: Id, parent: Id) -> bool {
    match tree[id].tag {
        gimli::DW_TAG_variable => skeleton.is_static(tree, id),
        gimli::DW_TAG_imported_declaration | gimli::DW_TAG_imported_module | gimli::DW_TAG_imported_unit => {
            is_open(tree[parent].tag)
        }
        _ => false,
    }
}

pub fn prune(tree: &mut Tree, skeleton: &Skeleton, functions: Vec<Id>) {
    let parents = tree.parents(skeleton.root);
    let mut stack = functions;
    stack.extend(&skeleton.retained);
    for (id, parent) in (0..).map(Id).zip(&skeleton.parents) {
        stack.extend(parent.filter(|&parent| is_root(tree, skeleton, id, parent)).map(|_| id));
    }

    let mut kept = vec![false; tree.entries.len()];
    while let Some(id) = stack.pop() {
        if std::mem::replace(&mut kept[id.index()], true) {
            continue;
        }
        let entry = &mut tree[id];
        // An array's bound may be a variable whose block has no code left.
        entry.attributes.retain(|(_, value)| match *value {
            Value::Reference(target) if target != skeleton.root => {
                parents[target.index()].inspect(|_| stack.push(target)).is_some()
            }
            _ => true,
        });
        stack.extend(parents[id.index()]);
        if !is_open(entry.tag) {
            stack.extend(&entry.children);
        }
    }
    for entry in tree.entries.iter_mut().filter(|entry| is_open(entry.tag)) {
        entry.children.retain(|child| kept[child.index()]);
    }
}
