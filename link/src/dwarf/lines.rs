//! One unit's line table: each piece's rows with today's positions.

use gimli::{ColumnType, LineRow};

use super::buffer::Buffer;
use super::error::{Result, unexpected};
use super::files::FileTable;
use super::load::{Loaded, Unit};
use super::piece::{Piece, Position};
use super::tables::Strings;
use super::tree::File;

// As LLVM encodes rows.
const LINE_BASE: i8 = -5;
const LINE_RANGE: u8 = 14;
/// How many operands each standard opcode has.
const OPERANDS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: u8 = OPERANDS.len() as u8 + 1;

pub struct LineTable {
    pub files: FileTable,
    program: Buffer,
}

/// The state of one who reads the program so far.
#[derive(Clone, Copy)]
struct Row {
    /// As it is in the piece.
    address: u64,
    file: Option<u64>,
    line: u64,
    column: u64,
    is_statement: bool,
}

impl LineTable {
    pub fn new(files: FileTable) -> Self {
        Self { files, program: Buffer::default() }
    }

    pub fn add(&mut self, files: &[File], loaded: &Loaded<'_>, unit: Unit<'_>, piece: &Piece<'_>) -> Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let (mut rows, mut sequence) = (program.rows(), None);
        while let Some((header, row)) = rows.next_row()? {
            let last = match sequence.take() {
                Some(last) => last,
                None => self.start(loaded, row.address())?,
            };
            let advance = row.address() - last.address;
            if row.end_sequence() {
                self.instruction(gimli::DW_LNS_advance_pc, advance);
                self.extended(gimli::DW_LNE_end_sequence, 0);
                continue;
            }
            let column = if let ColumnType::Column(column) = row.column() { column.get() } else { 0 };
            let Position { file, line, column } = match row.line() {
                Some(line) => piece.position(line.get(), column)?,
                // Code from no line is in its subprogram's file. LLVM saves room by keeping the column.
                None => {
                    let name = row.file(header).map(|file| unit.attr_string(file.path_name())).transpose()?;
                    let name = name.ok_or_else(|| unexpected("a row without a file"))?;
                    let file = piece.origin(name.slice())?.file()?;
                    Position { file, line: 0, column: if column == 0 { 0 } else { last.column } }
                }
            };
            let file = Some(self.files.index(files, file));
            let next = Row { address: row.address(), file, line, column, is_statement: row.is_stmt() };
            self.flags(row, last, next);
            self.step(advance, line as i64 - last.line as i64);
            sequence = Some(next);
        }
        sequence.map_or(Ok(()), |_| Err(unexpected("a line table without an end")))
    }

    fn start(&mut self, loaded: &Loaded<'_>, address: u64) -> Result<Row> {
        self.extended(gimli::DW_LNE_set_address, 8);
        self.program.address(loaded.address(address).ok_or_else(|| unexpected("a line without an address"))?);
        // The file is always set, because binutils 2.40 starts a DWARF 5 sequence in the wrong one.
        Ok(Row { address, file: None, line: 1, column: 0, is_statement: true })
    }

    fn instruction(&mut self, opcode: gimli::DwLns, operand: u64) {
        self.program.byte(opcode.0);
        self.program.unsigned(operand);
    }

    fn extended(&mut self, opcode: gimli::DwLne, operand_length: u8) {
        self.program.put(&[0, operand_length + 1, opcode.0]);
    }

    /// Sets all of a row but its address and its line.
    fn flags(&mut self, row: &LineRow, last: Row, next: Row) {
        if let Some(file) = next.file.filter(|_| next.file != last.file) {
            self.instruction(gimli::DW_LNS_set_file, file);
        }
        if next.column != last.column {
            self.instruction(gimli::DW_LNS_set_column, next.column);
        }
        if row.discriminator() != 0 {
            let length = gimli::leb128::write::uleb128_size(row.discriminator());
            self.extended(gimli::DW_LNE_set_discriminator, length as u8);
            self.program.unsigned(row.discriminator());
        }
        for (is_set, opcode) in [
            (next.is_statement != last.is_statement, gimli::DW_LNS_negate_stmt),
            (row.basic_block(), gimli::DW_LNS_set_basic_block),
            (row.prologue_end(), gimli::DW_LNS_set_prologue_end),
            (row.epilogue_begin(), gimli::DW_LNS_set_epilogue_begin),
        ] {
            if is_set {
                self.program.byte(opcode.0);
            }
        }
    }

    /// Ends a row with a special opcode, after whatever it takes to bring the distances within one's reach.
    fn step(&mut self, mut advance: u64, mut lines: i64) {
        let (base, range) = (i64::from(LINE_BASE), u64::from(LINE_RANGE));
        if !(base..base + range as i64).contains(&lines) {
            self.program.byte(gimli::DW_LNS_advance_line.0);
            self.program.signed(std::mem::take(&mut lines));
        }
        let opcode = u64::from(OPCODE_BASE) + (lines - base) as u64;
        let (reach, constant_step) = ((255 - opcode) / range, (255 - u64::from(OPCODE_BASE)) / range);
        if advance > reach + constant_step {
            self.instruction(gimli::DW_LNS_advance_pc, std::mem::take(&mut advance));
        } else if advance > reach {
            self.program.byte(gimli::DW_LNS_const_add_pc.0);
            advance -= constant_step;
        }
        self.program.byte((opcode + advance * range) as u8);
    }

    /// The whole table, with its header.
    pub fn write<'a>(&'a self, files: &'a [File], version: u16, strings: &mut Strings<'a>) -> Buffer {
        let mut header = Buffer::default();
        // Addresses count in bytes, an instruction has one operation, and rows start out as statements.
        header.put(&[1, 1, 1, LINE_BASE as u8, LINE_RANGE, OPCODE_BASE]);
        header.put(&OPERANDS);
        let mut table = Buffer::opened(version);
        if version >= 5 {
            table.put(&[8, 0]);
            self.files.write_version_5(files, &mut header, strings);
        } else {
            self.files.write_version_4(files, &mut header);
        }
        table.fixed(header.bytes.len() as u64, 4);
        table.append(&header);
        table.append(&self.program);
        table.closed()
    }
}
