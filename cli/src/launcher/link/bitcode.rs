//! What a linker reads of a bitcode file, which is its symbol table, and the stub that has nothing else.

use optd_jobs::bitstream::{Block, Item, Record};

const MODULE_BLOCK: u64 = 8;
const IDENTIFICATION_BLOCK: u64 = 13;
const THIN_SUMMARY_BLOCK: u64 = 20;
const STRTAB_BLOCK: u64 = 23;
const SYMTAB_BLOCK: u64 = 25;

const MODULE_VERSION: u64 = 1;
const MODULE_TRIPLE: u64 = 2;
const MODULE_SOURCE_FILENAME: u64 = 16;
const MODULE_HASH: u64 = 17;
const SUMMARY_VERSION: u64 = 10;

/// The layout of `llvm/Object/IRSymtab.h`, in words.
mod layout {
    pub const VERSION: u32 = 3;
    pub const PRODUCER: usize = 1;
    pub const SYMBOLS: usize = 7;
    pub const TRIPLE: usize = 11;

    pub const SYMBOL_SIZE: usize = 6;
    pub const NAME: usize = 0;
    pub const IR_NAME: usize = 2;
    pub const FLAGS: usize = 5;

    pub const USED: u32 = 1 << 7;
    pub const GLOBAL: u32 = 1 << 10;
    pub const FORMAT_SPECIFIC: u32 = 1 << 11;
}

/// What the source of a stub is called, before its number. The linker's object of that stub has the name too.
pub const STUB_SOURCE: &str = "optd-stub-";

pub struct Bitcode<'b> {
    /// The release of LLVM that wrote it. Any other ignores the symbol table, and looks into the module.
    pub producer: &'b [u8],
    pub symbols: Vec<Symbol<'b>>,
    pub is_thin: bool,
    triple: &'b [u8],
    /// What a stub takes over from before and after the module.
    around: [&'b [u8]; 2],
}

pub struct Symbol<'b> {
    pub name: &'b [u8],
    /// Empty for a symbol of top-level assembly.
    pub ir_name: &'b [u8],
    /// LLVM keeps it whatever the linker says.
    pub is_used: bool,
}

impl<'b> Bitcode<'b> {
    /// The error completes "the file ...".
    pub fn read(bytes: &'b [u8]) -> Result<Self, &'static str> {
        let blocks = Block::top_level(bytes).ok_or("is damaged")?;
        let ids: Vec<u64> = blocks.iter().map(|block| block.id).collect();
        if ids.iter().filter(|&&id| id == MODULE_BLOCK).count() > 1 {
            return Err("has several modules, as for CFI or whole-program devirtualization");
        }
        let is_usual = ids == [IDENTIFICATION_BLOCK, MODULE_BLOCK, SYMTAB_BLOCK, STRTAB_BLOCK];
        let blocks = blocks.try_into().ok().filter(|_| is_usual).ok_or("has no symbol table")?;
        Self::from_blocks(bytes, blocks).ok_or("has a symbol table that optd cannot read")
    }

    fn from_blocks(bytes: &'b [u8], [_, module, symtab, strtab]: [Block<'b>; 4]) -> Option<Self> {
        let around = [&bytes[..module.start / 8], &bytes[symtab.start / 8..]];
        let (table, strings) = (blob(symtab)?, blob(strtab)?);
        let word = |index: usize| Some(u32::from_le_bytes(*table.get(index.checked_mul(4)?..)?.first_chunk()?));
        let string = |index: usize| strings.get(word(index)? as usize..)?.get(..word(index + 1)? as usize);
        (word(0)? == layout::VERSION).then_some(())?;

        let (first, count) = (word(layout::SYMBOLS)? as usize / 4, word(layout::SYMBOLS + 1)? as usize);
        let mut symbols = Vec::new();
        for start in (first..).step_by(layout::SYMBOL_SIZE).take(count) {
            let flags = word(start + layout::FLAGS)?;
            if flags & (layout::GLOBAL | layout::FORMAT_SPECIFIC) == layout::GLOBAL {
                let (name, ir_name) = (string(start + layout::NAME)?, string(start + layout::IR_NAME)?);
                symbols.push(Symbol { name, ir_name, is_used: flags & layout::USED != 0 });
            }
        }
        let (producer, triple) = (string(layout::PRODUCER)?, string(layout::TRIPLE)?);
        Some(Self { producer, symbols, is_thin: has_thin_summary(module)?, triple, around })
    }

    /// An empty ThinLTO module with the same symbol table. Its key in a ThinLTO cache follows from its `number`.
    pub fn stub(&self, number: usize) -> Vec<u8> {
        let letters = |text: &[u8]| text.iter().map(|&letter| letter.into()).collect::<Vec<u64>>();
        let mut summary = Writer::default();
        summary.record(SUMMARY_VERSION, &[1]);
        let mut module = Writer::default();
        module.record(MODULE_VERSION, &[2]);
        module.record(MODULE_TRIPLE, &letters(self.triple));
        module.record(MODULE_SOURCE_FILENAME, &letters(format!("{STUB_SOURCE}{number}").as_bytes()));
        module.block(THIN_SUMMARY_BLOCK, summary);
        // A hash of zeros would mean that it has none, and is never cached.
        module.record(MODULE_HASH, &[1, 0, 0, 0, number as u64]);
        let mut file = Writer::default();
        file.block(MODULE_BLOCK, module);
        [self.around[0], &file.bytes, self.around[1]].concat()
    }
}

fn blob<'b>(mut block: Block<'b>) -> Option<&'b [u8]> {
    let mut record = Record::default();
    block.next(&mut record)?;
    record.blob
}

fn has_thin_summary(mut module: Block<'_>) -> Option<bool> {
    let mut record = Record::default();
    loop {
        match module.next(&mut record)? {
            Item::Block(block) if block.id == THIN_SUMMARY_BLOCK => return Some(true),
            Item::End => return Some(false),
            Item::Block(_) | Item::Record => {}
        }
    }
}

/// Writes a bitstream without abbreviations.
#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    bits: usize,
}

impl Writer {
    const WIDTH: u32 = 2;
    const END_BLOCK: u64 = 0;
    const ENTER_BLOCK: u64 = 1;
    const UNABBREVIATED: u64 = 3;

    fn fixed(&mut self, value: u64, width: u32) {
        for bit in 0..width {
            self.bytes.resize(self.bits / 8 + 1, 0);
            self.bytes[self.bits / 8] |= ((value >> bit & 1) as u8) << (self.bits % 8);
            self.bits += 1;
        }
    }

    fn variable(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    fn align(&mut self) {
        self.fixed(0, (self.bits.next_multiple_of(32) - self.bits) as u32);
    }

    fn record(&mut self, code: u64, operands: &[u64]) {
        self.fixed(Self::UNABBREVIATED, Self::WIDTH);
        for &number in [code, operands.len() as u64].iter().chain(operands) {
            self.variable(number, 6);
        }
    }

    fn block(&mut self, id: u64, mut contents: Self) {
        contents.fixed(Self::END_BLOCK, Self::WIDTH);
        contents.align();
        self.fixed(Self::ENTER_BLOCK, Self::WIDTH);
        self.variable(id, 8);
        self.variable(Self::WIDTH.into(), 4);
        self.align();
        self.fixed(contents.bits as u64 / 32, 32);
        self.bytes.extend(contents.bytes);
        self.bits += contents.bits;
    }
}
