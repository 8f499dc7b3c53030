//! LLVM's bitstream container: nested blocks of records, each a code and a list of numbers.

use std::rc::Rc;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const UNABBREVIATED: u64 = 3;

const SET_BLOCK_ID: u64 = 1;
const TOP_LEVEL_WIDTH: u32 = 2;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

#[derive(Clone, Copy)]
enum Scalar {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Char6,
}

enum Tail {
    Nothing,
    Array(Scalar),
    Blob,
}

struct Abbreviation {
    code: Scalar,
    operands: Vec<Scalar>,
    tail: Tail,
}

/// A position among bits. Past the end it reads zeros, so that only whole records need be checked.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// At least 56 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = rest.first_chunk().map_or_else(|| padded(rest), |word| u64::from_le_bytes(*word));
        word >> (self.position % 8)
    }

    #[inline(always)]
    fn fixed(&mut self, width: u32) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.position += width as usize;
        value
    }

    /// A number in chunks whose highest bit says that another follows.
    #[inline(always)]
    pub fn variable(&mut self, width: u32) -> Option<u64> {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        while shift < u64::BITS {
            let chunk = self.fixed(width);
            value |= (chunk & (more - 1)) << shift;
            if chunk < more {
                return Some(value);
            }
            shift += width - 1;
        }
        None
    }

    #[inline(always)]
    fn scalar(&mut self, form: Scalar) -> Option<u64> {
        match form {
            Scalar::Literal(value) => Some(value),
            Scalar::Fixed(width) => Some(self.fixed(width)),
            Scalar::Variable(width) => self.variable(width),
            Scalar::Char6 => Some(CHAR6[self.fixed(6) as usize].into()),
        }
    }

    /// How many there are of something that takes at least a bit.
    #[inline(always)]
    fn count(&mut self, width: u32) -> Option<usize> {
        let count = usize::try_from(self.variable(width)?).ok()?;
        (count <= (self.bytes.len() * 8).saturating_sub(self.position)).then_some(count)
    }

    fn align(&mut self) {
        self.position = self.position.next_multiple_of(32);
    }

    fn abbreviation(&mut self) -> Option<Abbreviation> {
        let (mut scalars, mut tail) = (Vec::new(), Tail::Nothing);
        let mut is_array = false;
        for left in (0..self.count(5)?).rev() {
            if self.fixed(1) == 1 {
                scalars.push(Scalar::Literal(self.variable(8)?));
                continue;
            }
            match (self.fixed(3), left) {
                (encoding @ (1 | 2), _) => scalars.push(match (encoding, self.variable(5)?) {
                    (_, 0) => Scalar::Literal(0),
                    (1, width @ 1..=32) => Scalar::Fixed(width as u32),
                    (2, width @ 2..=32) => Scalar::Variable(width as u32),
                    _ => return None,
                }),
                (3, 1) => is_array = true,
                (4, _) => scalars.push(Scalar::Char6),
                (5, 0) if !is_array => tail = Tail::Blob,
                _ => return None,
            }
        }
        if is_array {
            tail = Tail::Array(scalars.pop().filter(|element| !matches!(element, Scalar::Literal(_)))?);
        }
        let (&code, operands) = scalars.split_first()?;
        Some(Abbreviation { code, operands: operands.into(), tail })
    }
}

#[cold]
fn padded(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

#[derive(Default)]
pub struct Record<'a> {
    pub code: u64,
    pub operands: Vec<u64>,
    pub blob: Option<&'a [u8]>,
}

impl Record<'_> {
    /// The operands, unless it has a blob too.
    #[inline(always)]
    pub fn plain(&self) -> Option<&[u64]> {
        self.blob.is_none().then_some(&self.operands)
    }
}

pub enum Item<'a> {
    /// It is in the [`Record`] that was passed.
    Record,
    Block(Block<'a>),
    End,
}

/// The abbreviations that every block with a certain id starts out with.
#[derive(Default)]
pub struct BlockInfo(Vec<(u64, Vec<Rc<Abbreviation>>)>);

pub struct Block<'a> {
    pub id: u64,
    /// The position of its header in the file, in bits.
    pub start: usize,
    bits: Bits<'a>,
    end: usize,
    width: u32,
    abbreviations: Vec<Rc<Abbreviation>>,
}

impl<'a> Block<'a> {
    /// The blocks of a bitcode file.
    pub fn top_level(file: &'a [u8]) -> Option<Vec<Self>> {
        let magic = b"BC\xC0\xDE";
        let mut bits = Bits { bytes: file, position: file.starts_with(magic).then_some(magic.len() * 8)? };
        let mut blocks = Vec::new();
        // Some writers pad the file.
        while bits.position / 8 + 8 < file.len() {
            let start = bits.position;
            (bits.fixed(TOP_LEVEL_WIDTH) == ENTER_BLOCK).then_some(())?;
            blocks.push(Self::step_over(&mut bits, start)?);
        }
        Some(blocks)
    }

    fn step_over(outer: &mut Bits<'a>, start: usize) -> Option<Self> {
        let id = outer.variable(8)?;
        let width = outer.variable(4).filter(|width| (2..=32).contains(width))? as u32;
        outer.align();
        let length = outer.fixed(32) as usize * 32;
        let (bits, end) = (*outer, outer.position + length);
        outer.position = end;
        (end <= outer.bytes.len() * 8).then_some(Self { id, start, bits, end, width, abbreviations: Vec::new() })
    }

    /// Call it before reading the block.
    pub fn with(mut self, info: &BlockInfo) -> Self {
        if let Some((_, shared)) = info.0.iter().find(|(id, _)| *id == self.id) {
            self.abbreviations.clone_from(shared);
        }
        self
    }

    /// `None` if the block is damaged. A block within this one is stepped over, whether or not it is then read.
    #[inline(always)]
    pub fn next(&mut self, record: &mut Record<'a>) -> Option<Item<'a>> {
        loop {
            let start = self.bits.position;
            (start < self.end).then_some(())?;
            match self.bits.fixed(self.width) {
                END_BLOCK => return (self.bits.position.next_multiple_of(32) == self.end).then_some(Item::End),
                ENTER_BLOCK => return Self::step_over(&mut self.bits, start).map(Item::Block),
                DEFINE_ABBREVIATION => self.abbreviations.push(Rc::new(self.bits.abbreviation()?)),
                form => return self.record(form, record).map(|()| Item::Record),
            }
        }
    }

    /// For a block that holds only records.
    #[inline(always)]
    pub fn each(mut self, record: &mut Record<'a>, mut take: impl FnMut(&Record<'a>) -> Option<()>) -> Option<()> {
        loop {
            match self.next(record)? {
                Item::Record => take(record)?,
                Item::Block(_) => return None,
                Item::End => return Some(()),
            }
        }
    }

    #[inline(always)]
    fn record(&mut self, form: u64, record: &mut Record<'a>) -> Option<()> {
        let mut bits = self.bits;
        let Record { code, operands, blob } = record;
        operands.clear();
        *blob = None;
        if form == UNABBREVIATED {
            *code = bits.variable(6)?;
            for _ in 0..bits.count(6)? {
                operands.push(bits.variable(6)?);
            }
        } else {
            let abbreviation = self.abbreviations.get((form - UNABBREVIATED - 1) as usize)?;
            *code = bits.scalar(abbreviation.code)?;
            for &operand in &abbreviation.operands {
                operands.push(bits.scalar(operand)?);
            }
            match abbreviation.tail {
                Tail::Nothing => {}
                Tail::Array(element) => {
                    for _ in 0..bits.count(6)? {
                        operands.push(bits.scalar(element)?);
                    }
                }
                Tail::Blob => {
                    let length = bits.count(6)?;
                    bits.align();
                    *blob = Some(bits.bytes.get(bits.position / 8..)?.get(..length)?);
                    bits.position += length * 8;
                    bits.align();
                }
            }
        }
        self.bits = bits;
        Some(())
    }

    /// Reads this as the block that defines abbreviations for the others.
    pub fn into_info(mut self) -> Option<BlockInfo> {
        let (mut info, mut record) = (BlockInfo::default(), Record::default());
        while self.bits.position < self.end {
            match self.bits.fixed(self.width) {
                END_BLOCK => return Some(info),
                DEFINE_ABBREVIATION => info.0.last_mut()?.1.push(Rc::new(self.bits.abbreviation()?)),
                UNABBREVIATED => {
                    self.record(UNABBREVIATED, &mut record)?;
                    let (SET_BLOCK_ID, &[id]) = (record.code, &record.operands[..]) else { return None };
                    // No writer comes back to a block, and only a few have abbreviations here.
                    (info.0.len() < 64 && info.0.iter().all(|(known, _)| *known != id)).then_some(())?;
                    info.0.push((id, Vec::new()));
                }
                _ => return None,
            }
        }
        None
    }
}
