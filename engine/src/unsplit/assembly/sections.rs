//! The sections that assembly adds to. In one file the assembler has one section of each name, with the flags that it
//! was first given and with padding that depends on all that came before. Each piece starts it afresh.

use optd_jobs::Symbol;

use super::lexer::{OPERAND, SYMBOL, Token, UNIQUE};

/// The beginnings of the names of sections that the engine writes or rewrites itself.
const RESERVED: [&str; 7] = [".comment", ".debug", ".eh_frame", ".llvm", ".note.GNU-stack", ".note.gnu.", ".zdebug"];

const STANDARD: [&str; 6] = [".bss", ".data", ".rodata", ".tbss", ".tdata", ".text"];

/// Whether the compiler may put something there of its own accord.
pub fn is_standard_section(name: &str) -> bool {
    STANDARD.iter().filter_map(|stem| name.strip_prefix(stem)).any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// What one statement puts into a section between entering and leaving it.
#[derive(Debug)]
pub struct Chunk {
    pub section: String,
    /// The flags, the type and the entry size, as they were given.
    attributes: Vec<Token>,
    /// What it aligns to before anything else.
    first_alignment: u64,
    greatest_alignment: u64,
    is_empty: bool,
}

impl Chunk {
    fn new(arguments: &[Token]) -> Result<Self, String> {
        let mut parts = arguments.splitn(2, |token| *token == Token::Mark(','));
        let section: String = parts.next().unwrap_or_default().iter().map(Token::spelling).collect();
        let attributes = parts.next().unwrap_or_default().to_vec();
        if arguments.iter().any(|token| token.spelling().contains([UNIQUE, OPERAND, SYMBOL, '\\'])) {
            return Err("computes a section's name or flags".into());
        }
        let problem = match attributes.first() {
            _ if RESERVED.iter().any(|prefix| section.starts_with(prefix)) => "that LLVM writes",
            _ if attributes.contains(&Token::Word("unique".into())) => "with a unique id",
            Some(Token::Text(flags)) if flags.chars().all(|flag| "aewxlyMSTR".contains(flag)) => "",
            Some(Token::Text(_)) => "that is in a group or linked to another",
            Some(_) => "by subsection",
            None => "",
        };
        if problem.is_empty() {
            Ok(Self { section, attributes, first_alignment: 1, greatest_alignment: 1, is_empty: true })
        } else {
            Err(format!("adds to a section {problem}, {section}"))
        }
    }

    /// Fails unless this chunk, laid out by itself, comes out as it would after `other`.
    pub fn check_beside(&self, other: &Self) -> Result<(), String> {
        if self.attributes != other.attributes {
            Err(format!("gives {} other flags than the rest of the module", self.section))
        } else if [self.greatest_alignment, other.first_alignment] != [self.first_alignment; 2] {
            Err(format!("pads {} according to what comes before", self.section))
        } else {
            Ok(())
        }
    }

    /// The same for the functions and variables that the program has put into this chunk's section.
    pub fn check_among(&self, residents: &[&Symbol]) -> Result<(), String> {
        // The variables are one piece, which comes last and is aligned as the most demanding of them.
        let variables = residents.iter().filter(|symbol| symbol.kind == optd_jobs::Kind::Variable);
        let alignments: Vec<u64> = variables.map(|variable| variable.alignment).collect();
        if !residents.is_empty() && self.attributes.is_empty() {
            Err(format!("leaves the flags of {} to the rest of the module", self.section))
        } else if alignments.windows(2).any(|pair| pair[0] != pair[1] || pair[0] == 0) {
            Err(format!("adds to {}, whose variables differ in alignment", self.section))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    /// The section of the function itself.
    #[default]
    Home,
    Chunk(usize),
}

#[derive(Clone, Copy, Default)]
struct Level {
    current: Place,
    /// Where `.previous` leads, unless that depends on earlier statements.
    previous: Option<Place>,
}

/// Follows one statement from section to section.
#[derive(Default)]
pub struct SectionStack {
    top: Level,
    below: Vec<Level>,
    chunks: Vec<Chunk>,
}

const UNBALANCED: &str = "does not end in the section where it began";

impl SectionStack {
    pub fn switch(&mut self, arguments: &[Token]) -> Result<(), String> {
        self.top = Level { current: Place::Chunk(self.chunks.len()), previous: Some(self.top.current) };
        self.chunks.push(Chunk::new(arguments)?);
        Ok(())
    }

    pub fn push(&mut self, arguments: &[Token]) -> Result<(), String> {
        self.below.push(self.top);
        self.switch(arguments)
    }

    pub fn go_back(&mut self) -> Result<(), String> {
        self.top = Level { current: self.top.previous.ok_or(UNBALANCED)?, previous: Some(self.top.current) };
        Ok(())
    }

    pub fn pop(&mut self) -> Result<(), String> {
        self.top = self.below.pop().ok_or(UNBALANCED)?;
        Ok(())
    }

    fn chunk(&mut self) -> Option<&mut Chunk> {
        match self.top.current {
            Place::Home => None,
            Place::Chunk(index) => self.chunks.get_mut(index),
        }
    }

    /// Notes that something is put where the statement now is.
    pub fn fill(&mut self) {
        if let Some(chunk) = self.chunk() {
            chunk.is_empty = false;
        }
    }

    /// `bytes` says what the directive means by its number.
    pub fn align(&mut self, arguments: &[Token], bytes: impl Fn(u64) -> Option<u64>) -> Result<(), String> {
        let Some(chunk) = self.chunk() else { return Ok(()) };
        // A leading zero would make it octal.
        let number = match arguments {
            [Token::Word(number)] if number == "0" || !number.starts_with('0') => number.parse().ok(),
            _ => None,
        };
        let alignment =
            number.and_then(bytes).ok_or_else(|| format!("aligns {} by more than a number", chunk.section))?;
        if chunk.is_empty {
            chunk.first_alignment = alignment.max(1);
        }
        chunk.greatest_alignment = chunk.greatest_alignment.max(alignment);
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Chunk>, String> {
        if self.below.is_empty() && self.top.current == Place::Home { Ok(self.chunks) } else { Err(UNBALANCED.into()) }
    }
}
