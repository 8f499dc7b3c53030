//! One piece, as LLVM wrote it.

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionTable, SymbolTable};
use object::{Endianness, SectionIndex};

use crate::placeholders::Statics;
use crate::plan::Role;

type Elf = FileHeader64<Endianness>;
pub type Header = SectionHeader64<Endianness>;

pub struct Input<'a> {
    /// Its place among the pieces.
    pub number: usize,
    pub role: Role,
    pub statics: Statics<'a>,
    pub endian: Endianness,
    pub data: &'a [u8],
    pub header: &'a Elf,
    pub sections: SectionTable<'a, Elf>,
    pub symbols: SymbolTable<'a, Elf>,
    /// By section.
    pub holds: Vec<Holds>,
    pub has_function: bool,
}

/// The strongest symbol that a section defines. Statics count as strong.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holds {
    Nothing,
    Label,
    Weak,
    Strong,
}

impl<'a> Input<'a> {
    pub fn parse(number: usize, role: Role, statics: Statics<'a>, data: &'a [u8]) -> object::Result<Self> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let symbols = sections.symbols(endian, data, elf::SHT_SYMTAB)?;
        let holds = vec![Holds::Nothing; sections.len()];
        let mut input =
            Self { number, role, statics, endian, data, header, sections, symbols, holds, has_function: false };
        for (index, symbol) in symbols.enumerate().skip(1) {
            let Some(SectionIndex(section)) = symbols.symbol_section(endian, symbol, index)? else { continue };
            let held = match symbol.st_bind() {
                _ if input.is_mapping_symbol(symbol) => Holds::Nothing,
                elf::STB_LOCAL if input.statics.symbol(symbols.symbol_name(endian, symbol)?).is_none() => Holds::Label,
                elf::STB_WEAK => Holds::Weak,
                _ => Holds::Strong,
            };
            if let Some(strongest) = input.holds.get_mut(section) {
                *strongest = held.max(*strongest);
            }
            input.has_function |= symbol.st_type() == elf::STT_FUNC;
        }
        Ok(input)
    }

    /// On AArch64, these say where code and data start.
    pub fn is_mapping_symbol(&self, symbol: &Sym64<Endianness>) -> bool {
        self.header.e_machine(self.endian) == elf::EM_AARCH64
            && symbol.st_bind() == elf::STB_LOCAL
            && matches!(self.symbols.symbol_name(self.endian, symbol), Ok(b"$x" | b"$d"))
    }

    pub fn section_name(&self, index: SectionIndex) -> object::Result<&'a [u8]> {
        self.sections.section_name(self.endian, self.sections.section(index)?)
    }
}
