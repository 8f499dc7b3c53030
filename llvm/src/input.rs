//! Turns the bytes of a user's file into a module, or into an error that says what is wrong and where.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use optd_jobs::{Failure, Level, Options, is_bitcode};

use crate::ir::Ir;
use crate::nesting::ends_line;
use crate::shim;

const IF_SOURCE: &str = "if this is source code, compile it with optd-cc, or write IR for it with -emit-llvm";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verify {
    Everything,
    /// Leaves the bodies in bitcode to `analyze`, which only sees the ones that are new.
    AllButBodies,
}

pub fn load(input: &[u8], verify: Verify) -> Result<Ir, Failure> {
    load_sibling(&Ir::empty(), input, verify)
}

/// Loads it into the context of `other`.
pub fn load_sibling(other: &Ir, input: &[u8], verify: Verify) -> Result<Ir, Failure> {
    if is_bitcode(input) { load_bitcode(other, input, verify) } else { load_text(other, input) }
}

/// Sound bitcode with its bodies left unread, if those can be read one at a time. Bitcode of another release cannot:
/// upgrading it adds and removes symbols, and is finished only once every body has been seen.
pub fn load_lazily(input: &[u8]) -> Option<Ir> {
    let mut ir = (is_bitcode(input) && shim::is_from_this_release(input)).then(|| Ir::parse(input).ok())??;
    ir.verify().is_ok().then_some(ir)
}

/// Every job that takes an input apart must do this, since they have to agree on its variables. Before an LTO link the
/// compiler has done it. False if a body can only be read together with all the others.
pub fn evaluate_constructors(ir: &mut Ir, options: &Options) -> bool {
    let optimizes = options.level != Level::O0 && options.passes.is_none();
    !optimizes || options.postlink || options.keep_constructors || shim::evaluate_constructors(ir.changing())
}

fn invalid(message: impl Into<String>) -> Failure {
    Failure::Invalid { input: 0, message: message.into(), line: None, column: None }
}

fn load_bitcode(other: &Ir, input: &[u8], verify: Verify) -> Result<Ir, Failure> {
    let mut ir = other.parse_sibling(input).map_err(|error| unreadable(&error.message))?;
    // Broken debug info is dropped from the whole module or not at all, so every body has a say.
    let early = verify == Verify::AllButBodies && !shim::has_debug_info(ir.native());
    let sound_so_far = early && ir.verify().is_ok();
    ir.materialize().map_err(|message| unreadable(&message))?;
    if !sound_so_far {
        ir.verify_forgivingly().map_err(|report| invalid(describe_violation(&report)))?;
    }
    Ok(ir)
}

fn unreadable(cause: &str) -> Failure {
    let major_after = |label| {
        let version = cause.split_once(label)?.1.trim_start_matches(|character: char| !character.is_ascii_digit());
        version.split('.').next()?.parse::<u32>().ok()
    };
    let too_new =
        matches!((major_after("Producer: "), major_after("Reader: ")), (Some(theirs), Some(ours)) if theirs > ours);
    invalid(if too_new || cause.contains("Incompatible epoch") {
        format!("the bitcode is from a newer LLVM: {cause}; write it with LLVM 22 or older")
    } else {
        format!("the bitcode is truncated or damaged: {cause}; generate it again")
    })
}

/// A string in IR holds bytes, so text without a byte-order mark is taken as it is, even if it is not UTF-8.
fn load_text(other: &Ir, input: &[u8]) -> Result<Ir, Failure> {
    let mut text = Vec::with_capacity(input.len());
    let mut reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    reader.read_to_end(&mut text).map_err(|error| invalid(error.to_string()))?;
    parse_text(other, &text)
}

fn parse_text(other: &Ir, text: &[u8]) -> Result<Ir, Failure> {
    // LLVM takes both of these for an empty module. They are what a file looks like while it is being written.
    let text_only = text.trim_ascii();
    if text_only.is_empty() || text_only.starts_with(b"; ModuleID") && !text_only.iter().any(ends_line) {
        return Err(invalid("the file is empty; generate it again"));
    }
    if text.contains(&0) {
        return Err(invalid(
            "the file has NUL bytes, so it is neither LLVM bitcode nor text IR; \
             generate it with -emit-llvm, or if it is text, save it as UTF-8",
        ));
    }
    crate::nesting::check(text)?;
    let mut ir = other.parse_sibling(text).map_err(|error| Failure::Invalid {
        input: 0,
        message: match error.message.as_str() {
            "expected top-level entity" => format!("{}; {IF_SOURCE}", error.message),
            _ => error.message,
        },
        line: (error.line > 0).then_some(error.line),
        column: (error.line > 0).then_some(error.column),
    })?;
    ir.verify_forgivingly().map_err(|report| Failure::Invalid {
        input: 0,
        message: describe_violation(&report),
        line: locate_violation(&report, &String::from_utf8_lossy(text)),
        column: None,
    })?;
    Ok(ir)
}

/// The verifier prints a complaint, then the values concerned, and goes on to the next complaint.
fn describe_violation(report: &str) -> String {
    let lines: Vec<&str> = report.lines().take(4).collect();
    format!("invalid IR: {}", lines.join("\n"))
}

/// The verifier knows no positions, so this looks in the text for the first value that it printed.
fn locate_violation(report: &str, text: &str) -> Option<u32> {
    // Printing adds alignments and renumbers attributes and metadata, so only the start of a line is compared.
    fn gist(line: &str) -> String {
        let line = line.split([';', '#', '!']).next().unwrap_or(line);
        line.split(", align").next().unwrap_or(line).split_whitespace().collect::<String>().trim_end_matches(',').into()
    }
    let position = |matches: &dyn Fn(&str) -> bool| text.lines().position(matches).map(|index| index as u32 + 1);
    let instruction = |printed: &str| {
        let wanted = gist(printed);
        position(&|line| !wanted.is_empty() && gist(line) == wanted)
    };
    let symbol = |printed: &str| {
        let name = printed.split_once('@').map(|(_, name)| name).or_else(|| printed.split('\'').nth(1))?;
        let name = name.split([' ', '(', ',']).next()?;
        let (function, variable) = (format!("@{name}("), format!("@{name} ="));
        position(&|line| line.starts_with(&variable) || line.starts_with("de") && line.contains(&function))
    };
    report.lines().skip(1).take(3).find_map(instruction).or_else(|| report.lines().take(4).find_map(symbol))
}
