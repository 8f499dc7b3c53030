//! Walks the module block.

use optd_jobs::{Block as Body, Digest};

use super::body::{self, Function};
use super::codes::{block, metadata, module, symtab};
use super::entries::Entries;
use super::tables::{Draft, Identity, Table, Transcript};
use optd_jobs::bitstream::{Block, BlockInfo, Item, Record};

/// The version of the module block whose names are in a string table.
const VERSION: u64 = 2;

pub struct Scan<'a> {
    /// Those of all symbols, in the order of their records.
    pub names: Vec<&'a [u8]>,
    /// Covers what bears on every body: the producer, the target, the module flags and the names of kinds and scopes.
    pub surroundings: Digest,
    /// Those without inline assembly.
    pub bodies: Vec<Body>,
}

pub fn scan(file: &[u8]) -> Option<Scan<'_>> {
    let mut blocks = Block::top_level(file)?;
    blocks.retain(|it| it.id != block::SYMTAB);
    let [identification, module, strings] = blocks.try_into().ok()?;
    let is_as_written =
        [identification.id, module.id, strings.id] == [block::IDENTIFICATION, block::MODULE, block::STRTAB];
    is_as_written.then_some(())?;

    let mut reader = Reader::default();
    strings.each(&mut Record::default(), |record| {
        reader.strings = record.blob?;
        Some(())
    })?;
    reader.read_surroundings(identification)?;
    reader.read(module)
}

#[derive(Default)]
struct Reader<'a> {
    strings: &'a [u8],
    info: BlockInfo,
    entries: Entries<'a>,
    surroundings: Transcript,
    names: Vec<&'a [u8]>,
    sections: Vec<Vec<u64>>,
    comdats: Vec<(&'a [u8], u64)>,
    /// Those that have a body, in the order of their blocks.
    functions: Vec<Function>,
    /// Where the module says that its table of the blocks' positions is, in words.
    index_position: Option<u64>,
}

impl<'a> Reader<'a> {
    fn read(mut self, mut module: Block<'a>) -> Option<Scan<'a>> {
        let (mut record, mut blocks, mut index) = (Record::default(), Vec::new(), None);
        loop {
            match module.next(&mut record)? {
                Item::End => break,
                Item::Record if record.code == module::HASH => {}
                Item::Block(inner) if inner.id == block::FUNCTION => blocks.push(inner),
                Item::Block(inner) if inner.id == block::VALUE_SYMTAB && index.is_none() => index = Some(inner),
                Item::Block(inner)
                    if matches!(inner.id, block::GLOBALVAL_SUMMARY | block::FULL_LTO_GLOBALVAL_SUMMARY) => {}
                // LLVM's lazy reader stops at the first function block.
                _ if !blocks.is_empty() => return None,
                Item::Record => self.read_record(&record)?,
                Item::Block(inner) => self.read_table(inner.with(&self.info))?,
            }
        }
        self.check_index(index?, &blocks)?;

        let (mut scanner, mut bodies) = (body::Body::new(self.names.len()), Vec::with_capacity(blocks.len()));
        for (function, block) in self.functions.iter().zip(blocks) {
            let found = scanner.fingerprint(function, block.with(&self.info), &self.info, &mut self.entries)?;
            if !found.has_assembly {
                bodies.push(Body { fingerprint: found.digest, symbols: found.symbols });
            }
        }
        Some(Scan { names: self.names, surroundings: self.surroundings.finish(), bodies })
    }

    /// LLVM finds a body through the index, so that must lead to the block which is fingerprinted.
    fn check_index(&self, index: Block<'a>, blocks: &[Block<'a>]) -> Option<()> {
        let is_at = |block: &Block<'a>, word: u64| word.checked_mul(32) == Some(block.start as u64);
        (blocks.len() == self.functions.len() && is_at(&index, self.index_position?)).then_some(())?;
        let mut is_listed = vec![false; blocks.len()];
        index.with(&self.info).each(&mut Record::default(), |record| {
            let (symtab::FNENTRY, &[symbol, word]) = (record.code, record.plain()?) else { return None };
            let position = self.position_of(symbol)?;
            is_listed[position] = true;
            is_at(&blocks[position], word).then_some(())
        })?;
        (!is_listed.contains(&false)).then_some(())
    }

    fn position_of(&self, symbol: u64) -> Option<usize> {
        self.functions.binary_search_by_key(&symbol, |function| function.symbol.into()).ok()
    }

    fn read_table(&mut self, table: Block<'a>) -> Option<()> {
        match table.id {
            block::BLOCKINFO => self.info = table.into_info()?,
            block::TYPE => self.entries.read_types(table)?,
            block::PARAMATTR_GROUP => self.entries.read_attribute_groups(table)?,
            block::PARAMATTR => self.entries.read_attribute_lists(table)?,
            block::CONSTANTS => self.entries.read_constants(table)?,
            block::METADATA => self.read_metadata(table)?,
            block::METADATA_KIND | block::OPERAND_BUNDLE_TAGS | block::SYNC_SCOPE_NAMES => {
                self.read_surroundings(table)?
            }
            block::USELIST => {}
            _ => return None,
        }
        Some(())
    }

    fn read_surroundings(&mut self, table: Block<'a>) -> Option<()> {
        let id = table.id;
        table.each(&mut Record::default(), |record| {
            self.surroundings.numbers(&[id, record.code]);
            self.surroundings.numbers(record.plain()?);
            Some(())
        })
    }

    fn read_metadata(&mut self, table: Block<'a>) -> Option<()> {
        let (mut are_flags, mut annotated) = (false, Vec::new());
        self.entries.read_metadata(table, |record, tables| {
            match (record.code, &record.operands[..]) {
                (metadata::NAME, name) => are_flags = name.iter().copied().eq(b"llvm.module.flags".map(u64::from)),
                (metadata::NAMED_NODE, flags) if are_flags => {
                    for &flag in flags {
                        self.surroundings.numbers(&[block::METADATA]);
                        self.surroundings.digest(tables[Table::Metadata].get(flag as usize)?.digest);
                    }
                }
                (metadata::GLOBAL_DECL_ATTACHMENT, &[symbol, ..]) => annotated.push(symbol),
                (metadata::NAMED_NODE | metadata::INDEX_OFFSET | metadata::INDEX, _) => {}
                _ => return None,
            }
            Some(())
        })?;
        // A definition's attachments belong in its block.
        annotated.into_iter().all(|symbol| self.position_of(symbol).is_none()).then_some(())
    }

    fn string(&self, offset: u64, length: u64) -> Option<&'a [u8]> {
        self.strings.get(offset as usize..)?.get(..length as usize)
    }

    fn read_record(&mut self, record: &Record<'a>) -> Option<()> {
        match (record.code, record.plain()?) {
            (module::VERSION, [VERSION]) | (module::ASM | module::SOURCE_FILENAME, _) => {}
            (module::TRIPLE | module::DATALAYOUT, text) => {
                self.surroundings.numbers(&[block::MODULE, record.code]);
                self.surroundings.numbers(text);
            }
            (module::VSTOFFSET, &[word]) => self.index_position = Some(word),
            (module::SECTIONNAME, name) => self.sections.push(name.into()),
            (module::COMDAT, &[offset, length, selection]) => {
                self.comdats.push((self.string(offset, length)?, selection))
            }
            (
                module::GLOBALVAR | module::FUNCTION | module::ALIAS | module::IFUNC,
                &[offset, length, ref rest @ ..],
            ) => {
                self.read_symbol(record.code, self.string(offset, length)?, rest)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// A symbol's entry holds what may bear on a body that mentions it. Only an intrinsic's name does.
    fn read_symbol(&mut self, code: u64, name: &'a [u8], fields: &[u64]) -> Option<()> {
        let Entries { tables, draft, .. } = &mut self.entries;
        (tables[Table::Values].len() == self.names.len()).then_some(())?;
        draft.text.numbers(&[block::MODULE, code]);
        draft.text.bytes(if name.starts_with(b"llvm.") { name } else { b"" });
        draft.refer(tables, Table::Types, *fields.first()?);
        let mut has_body = false;
        match (code, &fields[1..]) {
            (module::GLOBALVAR, &[flags, _initializer, linkage, alignment, ..]) => {
                draft.text.numbers(&[flags, linkage, alignment]);
            }
            (module::FUNCTION, &[convention, is_prototype, linkage, attributes, alignment, ..]) => {
                let address_space = *fields.get(16)?;
                draft.text.numbers(&[convention, linkage, alignment, address_space]);
                draft.refer_optionally(tables, Table::AttributeLists, attributes);
                has_body = is_prototype == 0;
            }
            (module::ALIAS | module::IFUNC, &[address_space, _target, linkage, ..]) => {
                draft.text.numbers(&[address_space, linkage]);
            }
            _ => return None,
        }
        tables[Table::Values].push(draft.finish(Identity::Own));
        if has_body {
            self.functions.push(self.function(name, fields)?);
        }
        self.names.push(name);
        Some(())
    }

    /// What a function's record says beyond its entry.
    fn function(&self, name: &[u8], fields: &[u64]) -> Option<Function> {
        let (&[function_type, _, _, _, _, _], rest) = fields.split_first_chunk()?;
        let (&[section, visibility, collector, unnamed_address, prologue, dll], rest) = rest.split_first_chunk()?;
        let &[comdat, prefix, personality, dso_local, _, _, partition_length] = rest else { return None };
        (collector == 0 && partition_length == 0).then_some(())?;

        let mut draft = Draft::default();
        draft.text.bytes(name);
        draft.text.numbers(&[visibility, unnamed_address, dll, dso_local, comdat.min(1)]);
        draft.text.numbers(if section == 0 { &[] } else { self.sections.get(section as usize - 1)? });
        if comdat != 0 {
            let &(name, selection) = self.comdats.get(comdat as usize - 1)?;
            draft.text.bytes(name);
            draft.text.number(selection);
        }
        for value in [prologue, prefix, personality] {
            draft.refer_optionally(&self.entries.tables, Table::Values, value);
        }
        let entry = draft.finish(Identity::Own);
        Some(Function { symbol: self.names.len() as u32, function_type, declaration: entry.digest, links: entry.links })
    }
}
