//! Reads the blocks of types, attributes, constants and metadata into [`Tables`].

use optd_jobs::Digest;

use super::codes::{attribute, constant, metadata, types};
use super::tables::{Draft, Entry, Identity, Table, Tables};
use optd_jobs::bitstream::{Bits, Block, Record};

/// What it takes to step through a call's operands.
pub enum Shape {
    Void,
    Metadata,
    Label,
    Function { has_result: bool, parameters: Vec<Table> },
    Other,
}

#[derive(Default)]
pub struct Entries<'a> {
    pub tables: Tables,
    /// By type.
    pub shapes: Vec<Shape>,
    pub draft: Draft,
    pub record: Record<'a>,
}

/// Splits off an `llvm::ConstantRange` of integers with this many bits.
fn take_range<'r>(operands: &mut &'r [u64], bits: u64) -> Option<&'r [u64]> {
    let words = *operands.first()?;
    operands.split_off(..if bits > 64 { 1 + (words & 0xffff_ffff) + (words >> 32) } else { 2 } as usize)
}

impl<'a> Entries<'a> {
    pub fn read_types(&mut self, block: Block<'a>) -> Option<()> {
        let Self { tables, shapes, draft, record } = self;
        block.each(record, |record| {
            use types::*;
            let operands = record.plain()?;
            let mut shape = Shape::Other;
            // A struct's name is in no encoding.
            if matches!(record.code, NUMENTRY | STRUCT_NAME) {
                return Some(());
            }
            draft.text.number(record.code);
            match (record.code, operands) {
                (VOID, _) => shape = Shape::Void,
                (METADATA, _) => shape = Shape::Metadata,
                (LABEL, _) => shape = Shape::Label,
                (HALF | BFLOAT | FLOAT | DOUBLE | X86_FP80 | FP128 | PPC_FP128 | TOKEN | X86_AMX | OPAQUE, _) => {}
                (INTEGER | OPAQUE_POINTER, _) => draft.text.numbers(operands),
                (ARRAY | VECTOR, &[length, element, ref scalable @ ..]) => {
                    draft.text.number(length);
                    draft.refer(tables, Table::Types, element);
                    draft.text.numbers(scalable);
                }
                (STRUCT_ANON | STRUCT_NAMED | FUNCTION, &[flag, ref parts @ ..]) => {
                    draft.text.number(flag);
                    draft.refer_to_all(tables, Table::Types, parts);
                    if record.code == FUNCTION {
                        shape = function_shape(shapes, parts)?;
                    }
                }
                _ => return None,
            }
            let is_named = matches!(record.code, OPAQUE | STRUCT_NAMED);
            tables[Table::Types].push(draft.finish(if is_named { Identity::Own } else { Identity::Content }));
            shapes.push(shape);
            Some(())
        })
    }

    pub fn read_attribute_groups(&mut self, block: Block<'a>) -> Option<()> {
        let Self { tables, draft, record, .. } = self;
        block.each(record, |record| {
            let (attribute::GROUP, &[id, position, ref attributes @ ..]) = (record.code, record.plain()?) else {
                return None;
            };
            (id == tables[Table::AttributeGroups].len() as u64 + 1).then_some(())?;
            draft.text.number(position);
            let mut rest = attributes;
            while !rest.is_empty() {
                let whole = rest;
                let typed = take_attribute(&mut rest)?;
                draft.text.numbers(&whole[..whole.len() - rest.len() - typed.len()]);
                draft.refer_to_all(tables, Table::Types, typed);
            }
            tables[Table::AttributeGroups].push(draft.finish(Identity::Content));
            Some(())
        })
    }

    pub fn read_attribute_lists(&mut self, block: Block<'a>) -> Option<()> {
        let Self { tables, draft, record, .. } = self;
        block.each(record, |record| {
            for &group in record.plain().filter(|_| record.code == attribute::LIST)? {
                draft.refer_optionally(tables, Table::AttributeGroups, group);
            }
            tables[Table::AttributeLists].push(draft.finish(Identity::Content));
            Some(())
        })
    }

    /// Gives up on a label's address, which ties two bodies together.
    pub fn read_constants(&mut self, block: Block<'a>) -> Option<()> {
        let Self { tables, draft, record, .. } = self;
        let mut current_type = 0;
        block.each(record, |record| {
            use constant::*;
            let operands = record.plain()?;
            if record.code == SETTYPE {
                current_type = operands.first()?.checked_add(1)?;
                return Some(());
            }
            draft.text.number(record.code);
            draft.refer_optionally(tables, Table::Types, current_type);
            let mut typed_values: &[u64] = &[];
            match (record.code, operands) {
                (NULL | UNDEF | POISON | INTEGER | WIDE_INTEGER | FLOAT | STRING | CSTRING | DATA, _) => {
                    draft.text.numbers(operands);
                }
                (AGGREGATE, _) => draft.refer_to_all(tables, Table::Values, operands),
                (CE_BINOP, &[opcode, left, right, ref flags @ ..]) => {
                    draft.text.number(opcode);
                    draft.refer_to_all(tables, Table::Values, &[left, right]);
                    draft.text.numbers(flags);
                }
                (CE_CAST, &[opcode, _, _]) => {
                    draft.text.number(opcode);
                    typed_values = &operands[1..];
                }
                (DSO_LOCAL_EQUIVALENT | NO_CFI_VALUE, [_, _]) => typed_values = operands,
                (CE_GEP | CE_GEP_WITH_INRANGE, &[source, flags, ref rest @ ..]) => {
                    draft.refer(tables, Table::Types, source);
                    draft.text.number(flags);
                    typed_values = rest;
                    if record.code == CE_GEP_WITH_INRANGE {
                        let bits = *typed_values.split_off_first()?;
                        draft.text.number(bits);
                        draft.text.numbers(take_range(&mut typed_values, bits)?);
                    }
                }
                (INLINEASM, _) => {}
                _ => return None,
            }
            let (pairs, []) = typed_values.as_chunks() else { return None };
            for &[its_type, value] in pairs {
                draft.refer(tables, Table::Types, its_type);
                draft.refer(tables, Table::Values, value);
            }
            let identity = if record.code == INLINEASM { Identity::Assembly } else { Identity::Content };
            tables[Table::Values].push(draft.finish(identity));
            Some(())
        })
    }

    /// Gives up on debug info. `other` gets the records that define no node.
    pub fn read_metadata(
        &mut self,
        block: Block<'a>,
        mut other: impl FnMut(&Record<'a>, &Tables) -> Option<()>,
    ) -> Option<()> {
        let Self { tables, draft, record, .. } = self;
        block.each(record, |record| {
            use metadata::*;
            if let (STRINGS, &[count, offset], Some(blob)) = (record.code, &record.operands[..], record.blob) {
                let (lengths, mut letters) = blob.split_at_checked(offset as usize)?;
                (count <= offset * 8).then_some(())?;
                let mut lengths = Bits::new(lengths);
                for _ in 0..count {
                    draft.text.number(STRINGS);
                    draft.text.bytes(letters.split_off(..lengths.variable(6)? as usize)?);
                    tables[Table::Metadata].push(draft.finish(Identity::Content));
                }
                return Some(());
            }
            match (record.code, record.plain()?) {
                (VALUE, &[its_type, value]) => {
                    draft.text.number(VALUE);
                    draft.refer(tables, Table::Types, its_type);
                    draft.refer(tables, Table::Values, value);
                }
                (NODE | DISTINCT_NODE, operands) => {
                    draft.text.number(record.code);
                    for &operand in operands {
                        draft.refer_optionally(tables, Table::Metadata, operand);
                    }
                }
                _ => return other(record, tables),
            }
            let identity = if record.code == DISTINCT_NODE { Identity::Own } else { Identity::Content };
            tables[Table::Metadata].push(draft.finish(identity));
            Some(())
        })
    }

    /// Adds a function's arguments to the values.
    pub fn add_arguments(&mut self, function_type: u64) -> Option<()> {
        let Shape::Function { parameters, .. } = self.shapes.get(function_type as usize)? else { return None };
        for position in 0..parameters.len() as u64 {
            // No hash comes out this small.
            let mut digest = Digest::default();
            digest.0[..8].copy_from_slice(&position.to_le_bytes());
            let argument = Entry { digest, links: Vec::new(), identity: Identity::Content, last_mention: (0, 0) };
            self.tables[Table::Values].push(argument);
        }
        Some(())
    }
}

fn function_shape(shapes: &[Shape], parts: &[u64]) -> Option<Shape> {
    let (&result, parameters) = parts.split_first()?;
    // Only a named struct is mentioned before it is defined.
    let table = |&parameter: &u64| match shapes.get(parameter as usize) {
        Some(Shape::Metadata) => Some(Table::Metadata),
        Some(Shape::Label) => None,
        _ => Some(Table::Values),
    };
    let has_result = !matches!(shapes.get(result as usize), Some(Shape::Void));
    Some(Shape::Function { has_result, parameters: parameters.iter().map(table).collect::<Option<_>>()? })
}

/// Splits off one attribute, and returns the type that it ends in, if any.
fn take_attribute<'r>(rest: &mut &'r [u64]) -> Option<&'r [u64]> {
    let take_string = |rest: &mut &[u64]| rest.split_off(..=rest.iter().position(|&letter| letter == 0)?).map(drop);
    // LLVM has no names for these forms.
    match *rest.split_off_first()? {
        // A key, with or without a number.
        0 | 5 => _ = rest.split_off(..1)?,
        1 => _ = rest.split_off(..2)?,
        3 => take_string(rest)?,
        4 => take_string(rest).and_then(|()| take_string(rest))?,
        6 => return Some(&rest.split_off(..2)?[1..]),
        // A key with one range, or with a list of them.
        7 => {
            let bits = rest.split_off(..2)?[1];
            take_range(rest, bits)?;
        }
        8 => {
            let &[_, count, bits] = rest.split_off(..3)? else { return None };
            for _ in 0..count {
                take_range(rest, bits)?;
            }
        }
        _ => return None,
    }
    Some(&[])
}
