//! Divides a unit as DWARF 5's split form has it. All that needs a relocation stays in the object, with a *skeleton
//! unit*, which is not the skeleton of an input. The rest goes into the `.dwo` sections.

use super::tables::Addresses;
use super::tree::{Entry, Expression, Hole, Id, Tree, Value};

/// Takes the attributes of the skeleton unit out of `root`, and returns that unit.
pub fn take_skeleton_unit(tree: &mut Tree, root: Id, file: &[u8]) -> Id {
    let stays =
        |(name, _): &mut (gimli::DwAt, Value)| matches!(*name, gimli::DW_AT_comp_dir | gimli::DW_AT_GNU_pubnames);
    let attributes = tree[root].attributes.extract_if(.., stays).collect();
    let skeleton = tree.add(Entry { tag: gimli::DW_TAG_skeleton_unit, attributes, children: Vec::new() });
    for unit in [root, skeleton] {
        tree[unit].set(gimli::DW_AT_dwo_name, Value::Text(file.into()));
    }
    skeleton
}

/// Makes the expressions below `root` take their addresses from the table.
pub fn index_addresses(tree: &mut Tree, root: Id, addresses: &mut Addresses) {
    let mut stack = vec![root];
    while let Some(id) = stack.pop() {
        stack.extend(tree[id].children.iter().rev());
        for (_, value) in &mut tree[id].attributes {
            match value {
                Value::Expression(expression) => index_operands(expression, addresses),
                Value::Locations(all) => all.iter_mut().for_each(|(_, it)| index_operands(it, addresses)),
                _ => {}
            }
        }
    }
}

/// An index is padded to the width of the address, so that no branch has to change.
fn index_operands(Expression { bytes, holes }: &mut Expression, addresses: &mut Addresses) {
    for &(place, hole) in &*holes {
        if let Hole::Address(address, kind) = hole {
            let is_address = bytes[place - 1] == gimli::DW_OP_addr.0;
            // gdb 13 does not know DW_OP_constx.
            bytes[place - 1] = if is_address { gimli::DW_OP_addrx } else { gimli::DW_OP_GNU_const_index }.0;
            super::buffer::pad_number(&mut bytes[place..place + 8], addresses.add_operand(address, kind));
        }
    }
    *holes = holes.iter().copied().filter(|(_, hole)| !matches!(hole, Hole::Address(..))).collect();
}
