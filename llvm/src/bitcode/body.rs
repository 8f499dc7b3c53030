//! Fingerprints one function block.
//!
//! Each record is written down as it is, but for its references into tables. An entry is spelled out where the
//! function first mentions it, and is numbered in that order, so nothing depends on what else the module holds.

use optd_jobs::Digest;

use super::codes::{block, instruction, metadata, symtab, uselist};
use super::entries::{Entries, Shape};
use super::tables::{Identity, Link, Table, Tables, Transcript};
use optd_jobs::bitstream::{Block, BlockInfo, Item, Record};

/// Bits of a call's second operand.
const CALL_HAS_FAST_MATH: u64 = 1 << 17;
const CALL_HAS_TYPE: u64 = 1 << 15;
const INVOKE_HAS_TYPE: u64 = 1 << 13;

/// In an operand bundle, this precedes metadata.
const BUNDLED_METADATA: u64 = 0x8000_0000;

/// A function as the module block declares it.
pub struct Function {
    /// Its number among the symbols, which is also its number among the values.
    pub symbol: u32,
    pub function_type: u64,
    /// Covers all of its record.
    pub declaration: Digest,
    pub links: Vec<Link>,
}

pub struct Fingerprint {
    pub digest: Digest,
    /// The symbols that the digest knows only by their order, beginning with the function itself.
    pub symbols: Vec<u32>,
    pub has_assembly: bool,
}

/// Outlives a function only to save allocations.
#[derive(Default)]
pub struct Body {
    text: Transcript,
    /// How many symbols the module has.
    symbol_count: u64,
    /// How many functions have been begun, and how many entries the current one has mentioned.
    function: u32,
    mentioned: u32,
    /// The number of the value that the next instruction defines.
    next_value: u64,
    block_count: u64,
    unspelled: Vec<Link>,
    symbols: Vec<u32>,
    has_assembly: bool,
}

impl Body {
    pub fn new(symbol_count: usize) -> Self {
        Self { symbol_count: symbol_count as u64, ..Self::default() }
    }

    pub fn fingerprint<'a>(
        &mut self,
        function: &Function,
        mut block: Block<'a>,
        info: &BlockInfo,
        entries: &mut Entries<'a>,
    ) -> Option<Fingerprint> {
        (self.function, self.mentioned, self.block_count) = (self.function + 1, 0, 0);
        let shared = [Table::Values, Table::Metadata].map(|table| (table, entries.tables[table].len()));
        entries.add_arguments(function.function_type)?;
        self.next_value = entries.tables[Table::Values].len() as u64;
        self.text.digest(function.declaration);
        for &Link(table, index) in [Link(Table::Values, function.symbol.into())].iter().chain(&function.links) {
            self.mention(&mut entries.tables, table, index)?;
        }

        let mut has_begun = false;
        loop {
            match block.next(&mut entries.record)? {
                Item::Record => {
                    has_begun |= entries.record.code != instruction::DECLAREBLOCKS;
                    self.instruction(&entries.record, &mut entries.tables, &entries.shapes)?;
                }
                Item::Block(inner) => self.inner_block(inner.with(info), has_begun, entries)?,
                Item::End => break,
            }
        }

        // What no instruction mentions can still be something that LLVM rejects.
        for (table, length) in shared {
            for index in length..entries.tables[table].len() {
                if entries.tables[table][index].last_mention.0 != self.function {
                    self.text.number(0);
                    self.mention(&mut entries.tables, table, index as u64)?;
                }
            }
        }
        for (table, length) in shared {
            entries.tables[table].truncate(length);
        }
        let (symbols, has_assembly) = (std::mem::take(&mut self.symbols), std::mem::take(&mut self.has_assembly));
        Some(Fingerprint { digest: self.text.finish(), symbols, has_assembly })
    }

    fn inner_block<'a>(&mut self, inner: Block<'a>, has_begun: bool, entries: &mut Entries<'a>) -> Option<()> {
        let Entries { tables, record, .. } = entries;
        match inner.id {
            block::CONSTANTS if !has_begun => {
                entries.read_constants(inner)?;
                self.next_value = entries.tables[Table::Values].len() as u64;
                Some(())
            }
            block::METADATA if !has_begun => entries.read_metadata(inner, |_, _| None),
            block::METADATA_ATTACHMENT => self.enclosed(inner, record, |body, record| body.attachment(record, tables)),
            block::VALUE_SYMTAB => self.enclosed(inner, record, |body, record| body.name(record, tables)),
            // The order of uses is in no encoding. That of a symbol changes whenever any function's use of it does.
            block::USELIST => inner.each(record, |record| match (record.code, record.plain()?) {
                (uselist::DEFAULT, &[_, _, .., value]) => (value < self.next_value).then_some(()),
                (uselist::BB, &[_, _, .., block]) => (block < self.block_count).then_some(()),
                _ => None,
            }),
            _ => None,
        }
    }

    /// Marks where the block begins and ends with numbers that are no record's code.
    #[inline(always)]
    fn enclosed<'a>(
        &mut self,
        inner: Block<'a>,
        record: &mut Record<'a>,
        mut take: impl FnMut(&mut Self, &Record<'a>) -> Option<()>,
    ) -> Option<()> {
        let mark = 0x80 + inner.id;
        self.text.number(mark);
        inner.each(record, |record| take(self, record))?;
        self.text.number(mark);
        Some(())
    }

    /// Pairs of a kind and a node, after the instruction's number unless they belong to the function.
    #[inline(always)]
    fn attachment(&mut self, record: &Record<'_>, tables: &mut Tables) -> Option<()> {
        let (holder, pairs) = record.plain().filter(|_| record.code == metadata::ATTACHMENT)?.as_rchunks();
        self.text.number(record.code);
        self.text.number(record.operands.len() as u64);
        if let Some(&instruction) = holder.first() {
            self.text.number(instruction);
        }
        for &[kind, node] in pairs {
            self.text.number(kind);
            self.mention(tables, Table::Metadata, node)?;
        }
        Some(())
    }

    fn name(&mut self, record: &Record<'_>, tables: &mut Tables) -> Option<()> {
        let (&named, name) = record.plain()?.split_first()?;
        self.text.number(record.code);
        match record.code {
            symtab::ENTRY if named >= self.symbol_count => self.mention(tables, Table::Values, named)?,
            symtab::BBENTRY => self.text.number(named),
            _ => return None,
        }
        self.text.numbers(name);
        Some(())
    }

    /// Follows `BitcodeReader::parseFunctionBody`. What is left after the last reference is plain numbers.
    #[inline(always)]
    fn instruction(&mut self, record: &Record<'_>, tables: &mut Tables, shapes: &[Shape]) -> Option<()> {
        use instruction::*;
        self.text.number(record.code);
        self.text.number(record.operands.len() as u64);
        let mut fields = Fields { rest: record.plain()?, body: self, tables };
        let mut has_result = true;
        match record.code {
            LOAD | LOADATOMIC | CAST => fields.typed_value()?.a_type()?,
            STORE | STOREATOMIC | ATOMICRMW | EXTRACTELT | INSERTVAL => {
                has_result = !matches!(record.code, STORE | STOREATOMIC);
                fields.typed_value()?.typed_value()?
            }
            BINOP | CMP2 => fields.typed_value()?.value()?,
            UNOP | FREEZE | EXTRACTVAL => fields.typed_value()?,
            VSELECT | INSERTELT | SHUFFLEVEC => fields.typed_value()?.value()?.typed_value()?,
            CMPXCHG => fields.typed_value()?.typed_value()?.value()?,
            GEP => fields.number()?.a_type()?.repeat(Fields::typed_value)?,
            ALLOCA => fields.a_type()?.a_type()?.absolute_value()?,
            VAARG => fields.a_type()?.value()?.a_type()?,
            LANDINGPAD => fields.a_type()?.number()?.number()?.repeat(|clause| clause.number()?.typed_value())?,
            PHI => fields.a_type()?.incoming_values()?,
            CALL | INVOKE => {
                has_result = fields.call(record.code, shapes)?;
                &mut fields
            }
            code => {
                has_result = false;
                match (code, record.operands.len()) {
                    (BR, 3) => fields.number()?.number()?.value()?,
                    (BR, 1) | (RET | UNREACHABLE, 0) | (FENCE, _) => &mut fields,
                    (RET | RESUME, _) => fields.typed_value()?,
                    (SWITCH, _) => fields.a_type()?.value()?.number()?.repeat(|it| it.absolute_value()?.number())?,
                    (OPERAND_BUNDLE, _) if !record.operands.contains(&BUNDLED_METADATA) => {
                        fields.number()?.repeat(Fields::typed_value)?
                    }
                    (DECLAREBLOCKS, 1) => {
                        fields.body.block_count = record.operands[0];
                        &mut fields
                    }
                    _ => return None,
                }
            }
        }
        .repeat(Fields::number)?;
        self.next_value += u64::from(has_result);
        Some(())
    }

    /// Writes an odd number for an instruction, 0 for a new entry, and otherwise twice the entry's number.
    #[inline(always)]
    fn refer(&mut self, tables: &mut Tables, table: Table, index: u64) -> Option<()> {
        let Some(entry) = tables[table].get_mut(index as usize) else {
            let distance = (self.next_value as u32).wrapping_sub(u32::try_from(index).ok()?);
            return (table == Table::Values).then(|| self.text.number(u64::from(distance) << 1 | 1));
        };
        if entry.last_mention.0 == self.function {
            self.text.number(u64::from(entry.last_mention.1) << 1);
            return Some(());
        }
        self.mentioned += 1;
        entry.last_mention = (self.function, self.mentioned);
        self.text.number(0);
        self.text.digest(entry.digest);
        self.unspelled.extend_from_slice(&entry.links);
        self.has_assembly |= entry.identity == Identity::Assembly;
        if table == Table::Values && index < self.symbol_count {
            self.symbols.push(index as u32);
        }
        Some(())
    }

    #[inline(always)]
    fn mention(&mut self, tables: &mut Tables, table: Table, index: u64) -> Option<()> {
        self.refer(tables, table, index)?;
        if self.unspelled.is_empty() { Some(()) } else { self.spell_links(tables) }
    }

    #[inline(never)]
    fn spell_links(&mut self, tables: &mut Tables) -> Option<()> {
        while let Some(Link(table, index)) = self.unspelled.pop() {
            self.refer(tables, table, index)?;
        }
        Some(())
    }
}

/// The operands of an instruction that have yet to be written down.
struct Fields<'f> {
    rest: &'f [u64],
    body: &'f mut Body,
    tables: &'f mut Tables,
}

impl Fields<'_> {
    #[inline(always)]
    fn take(&mut self) -> Option<u64> {
        self.rest.split_off_first().copied()
    }

    #[inline(always)]
    fn mention(&mut self, table: Table, index: u64) -> Option<&mut Self> {
        self.body.mention(self.tables, table, index)?;
        Some(self)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<&mut Self> {
        let number = self.take()?;
        self.body.text.number(number);
        Some(self)
    }

    #[inline(always)]
    fn a_type(&mut self) -> Option<&mut Self> {
        let index = self.take()?;
        self.mention(Table::Types, index)
    }

    fn absolute_value(&mut self) -> Option<&mut Self> {
        let index = self.take()?;
        self.mention(Table::Values, index)
    }

    /// Most operands count back from the instruction, in 32 bits.
    #[inline(always)]
    fn take_relative(&mut self) -> Option<u64> {
        Some((self.body.next_value as u32).wrapping_sub(self.take()? as u32).into())
    }

    #[inline(always)]
    fn value(&mut self) -> Option<&mut Self> {
        let index = self.take_relative()?;
        self.mention(Table::Values, index)
    }

    /// A value, and its type if it is defined only later.
    #[inline(always)]
    fn typed_value(&mut self) -> Option<&mut Self> {
        let index = self.take_relative()?;
        self.mention(Table::Values, index)?;
        if index < self.body.next_value { Some(self) } else { self.a_type() }
    }

    #[inline(always)]
    fn repeat(&mut self, mut group: impl FnMut(&mut Self) -> Option<&mut Self>) -> Option<&mut Self> {
        while !self.rest.is_empty() {
            group(self)?;
        }
        Some(self)
    }

    /// Pairs of a distance, with its sign in the lowest bit, and a block. Flags may follow.
    fn incoming_values(&mut self) -> Option<&mut Self> {
        while self.rest.len() > 1 {
            let signed = self.take()?;
            let (next, distance) = (self.body.next_value, signed >> 1);
            let index = if signed & 1 == 0 { next.checked_sub(distance) } else { next.checked_add(distance) };
            self.mention(Table::Values, index?)?.number()?;
        }
        Some(self)
    }

    /// Returns whether the call has a result.
    fn call(&mut self, code: u64, shapes: &[Shape]) -> Option<bool> {
        match self.take()?.checked_sub(1) {
            Some(list) => _ = self.mention(Table::AttributeLists, list)?,
            None => self.body.text.number(1),
        }
        let flags = *self.rest.first()?;
        self.number()?;
        match code {
            instruction::INVOKE if flags & INVOKE_HAS_TYPE != 0 => self.number()?.number()?,
            instruction::INVOKE => return None,
            _ if flags & CALL_HAS_TYPE == 0 => return None,
            _ if flags & CALL_HAS_FAST_MATH != 0 => self.number()?,
            _ => &mut *self,
        };
        let Shape::Function { has_result, parameters } = shapes.get(*self.rest.first()? as usize)? else { return None };
        self.a_type()?.typed_value()?;
        for &table in parameters {
            let index = self.take_relative()?;
            self.mention(table, index)?;
        }
        self.repeat(Self::typed_value)?;
        Some(*has_result)
    }
}
