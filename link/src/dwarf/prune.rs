//! Drops what only dead functions needed. A skeleton is written before anyone knows which those are.

use super::skeleton::Skeletons;
use super::tree::{Id, Tree, Value, is_open};

/// Returns, for each unit, whether anything in it is left.
pub fn prune(tree: &mut Tree, skeletons: &Skeletons, functions: Vec<Id>) -> Vec<bool> {
    let mut parents = Vec::new();
    for unit in &skeletons.units {
        tree.note_parents(unit.root, &mut parents);
    }
    let mut is_attached: Vec<bool> = parents.iter().map(Option::is_some).collect();
    for unit in &skeletons.units {
        is_attached[unit.root.index()] = true;
    }

    let mut stack = functions;
    stack.extend(&skeletons.roots);
    let mut kept = vec![false; tree.entries.len()];
    while let Some(id) = stack.pop() {
        if std::mem::replace(&mut kept[id.index()], true) {
            continue;
        }
        let entry = &mut tree[id];
        // An array's bound may be a variable whose block has no code left.
        entry.attributes.retain(|(_, value)| !matches!(value, Value::Reference(to) if !is_attached[to.index()]));
        stack.extend(entry.references().chain(parents[id.index()]));
        if !is_open(entry.tag) {
            stack.extend(&entry.children);
        }
    }
    for entry in tree.entries.iter_mut().filter(|entry| is_open(entry.tag)) {
        entry.children.retain(|child| kept[child.index()]);
    }
    skeletons.units.iter().map(|unit| kept[unit.root.index()]).collect()
}
