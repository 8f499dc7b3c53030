//! The line table: the skeleton's header, which lists the files, and each piece's rows with today's positions.

use gimli::{ColumnType, LineEncoding, LineRow, SectionId};

use super::buffer::Buffer;
use super::load::{Loaded, Unit};
use super::piece::{Piece, Position};
use super::{Result, unexpected};

const NO_FILE: u64 = u64::MAX;

pub struct LineTable {
    program: Buffer,
    strings: Buffer,
    encoding: LineEncoding,
    opcode_base: u8,
    /// The state of a reader at the end of `program`. `None` between sequences.
    last: Option<Row>,
}

#[derive(Clone, Copy)]
struct Row {
    /// As it is in the piece.
    address: u64,
    position: Position,
    is_statement: bool,
}

impl LineTable {
    pub fn new(skeleton: &Loaded<'_>, unit: Unit<'_>) -> Result<Self> {
        let header = unit.line_program.as_ref().ok_or_else(|| unexpected("no line table"))?.header();
        let whole = skeleton.section(SectionId::DebugLine);
        let (mut program, mut strings) = (Buffer::default(), Buffer::default());
        program.put(&whole[..4 + header.unit_length() - header.raw_program_buf().len()]);
        for &(place, offset) in &skeleton.line_strings {
            program.point(place, SectionId::DebugLineStr, offset);
        }
        strings.put(skeleton.section(SectionId::DebugLineStr));
        Ok(Self { program, strings, encoding: header.line_encoding(), opcode_base: header.opcode_base(), last: None })
    }

    pub fn add(&mut self, loaded: &Loaded<'_>, unit: Unit<'_>, piece: &Piece<'_>) -> Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row()? {
            let last = match self.last.take() {
                Some(last) => last,
                None => self.start(loaded, row.address())?,
            };
            let advance = (row.address() - last.address) / u64::from(self.encoding.minimum_instruction_length);
            if row.end_sequence() {
                self.instruction(gimli::DW_LNS_advance_pc, advance);
                self.extended(gimli::DW_LNE_end_sequence, 0);
                continue;
            }
            let column = if let ColumnType::Column(column) = row.column() { column.get() } else { 0 };
            let position = match row.line() {
                Some(line) => piece.position(line.get(), column)?,
                // Code from no line is in its subprogram's file. LLVM saves room by keeping the column.
                None => {
                    let name = row.file(header).map(|file| unit.attr_string(file.path_name())).transpose()?;
                    let name = name.ok_or_else(|| unexpected("a row without a file"))?;
                    let file = piece.skeleton.file(piece.origin(name.slice())?.file)?;
                    Position { file, line: 0, column: if column == 0 { 0 } else { last.position.column } }
                }
            };
            self.flags(row, last, position);
            self.step(advance, position.line as i64 - last.position.line as i64);
            self.last = Some(Row { address: row.address(), position, is_statement: row.is_stmt() });
        }
        self.last.map_or(Ok(()), |_| Err(unexpected("a line table without an end")))
    }

    fn start(&mut self, loaded: &Loaded<'_>, address: u64) -> Result<Row> {
        self.extended(gimli::DW_LNE_set_address, 8);
        self.program.address(loaded.address(address).ok_or_else(|| unexpected("a line without an address"))?);
        // The file is always set, because binutils 2.40 starts a DWARF 5 sequence in the wrong one.
        let position = Position { file: NO_FILE, line: 1, column: 0 };
        Ok(Row { address, position, is_statement: self.encoding.default_is_stmt })
    }

    fn instruction(&mut self, opcode: gimli::DwLns, operand: u64) {
        self.program.byte(opcode.0);
        self.program.unsigned(operand);
    }

    fn extended(&mut self, opcode: gimli::DwLne, operand_length: u8) {
        self.program.put(&[0, operand_length + 1, opcode.0]);
    }

    /// Sets all of a row but its address and its line.
    fn flags(&mut self, row: &LineRow, last: Row, position: Position) {
        if position.file != last.position.file {
            self.instruction(gimli::DW_LNS_set_file, position.file);
        }
        if position.column != last.position.column {
            self.instruction(gimli::DW_LNS_set_column, position.column);
        }
        if row.discriminator() != 0 {
            let length = gimli::leb128::write::uleb128_size(row.discriminator());
            self.extended(gimli::DW_LNE_set_discriminator, length as u8);
            self.program.unsigned(row.discriminator());
        }
        let flags = [
            (row.is_stmt() != last.is_statement, gimli::DW_LNS_negate_stmt),
            (row.basic_block(), gimli::DW_LNS_set_basic_block),
            (row.prologue_end(), gimli::DW_LNS_set_prologue_end),
            (row.epilogue_begin(), gimli::DW_LNS_set_epilogue_begin),
        ];
        flags.into_iter().filter(|(is_set, _)| *is_set).for_each(|(_, opcode)| self.program.byte(opcode.0));
    }

    /// Ends a row with a special opcode, after whatever it takes to bring the distances within one's reach.
    fn step(&mut self, mut advance: u64, mut lines: i64) {
        let (base, range) = (i64::from(self.encoding.line_base), u64::from(self.encoding.line_range));
        if !(base..base + range as i64).contains(&lines) {
            self.program.byte(gimli::DW_LNS_advance_line.0);
            self.program.signed(std::mem::take(&mut lines));
        }
        let opcode = u64::from(self.opcode_base) + (lines - base) as u64;
        let (reach, constant_step) = ((255 - opcode) / range, (255 - u64::from(self.opcode_base)) / range);
        if advance > reach + constant_step {
            self.instruction(gimli::DW_LNS_advance_pc, std::mem::take(&mut advance));
        } else if advance > reach {
            self.program.byte(gimli::DW_LNS_const_add_pc.0);
            advance -= constant_step;
        }
        self.program.byte((opcode + advance * range) as u8);
    }

    pub fn finish(self) -> [(SectionId, Buffer); 2] {
        [(SectionId::DebugLine, self.program.closed()), (SectionId::DebugLineStr, self.strings)]
    }
}
