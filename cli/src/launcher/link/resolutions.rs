//! Reads the file in which LLVM's LTO notes what the linker has told it.
//!
//! For each module that the linker has loaded, it has a line with the module's identifier and then one for each symbol:
//! `-r=IDENTIFIER,NAME,FLAGS`.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use optd_engine::Verdict;

use super::stubs::Stubs;
use crate::launcher::refusal::{Reason, Refusal};

/// A module that is part of the program.
pub struct Loaded {
    /// Its stub's number.
    pub number: usize,
    /// What the linker calls its stub.
    pub identifier: OsString,
    /// For each of its symbols.
    pub verdicts: Vec<Verdict>,
}

/// The modules in the order in which the linker has loaded them. `inputs` is the folder of the stubs.
pub fn read(mut text: &[u8], stubs: &Stubs<'_>, inputs: &Path) -> Result<Vec<Loaded>, Refusal> {
    let mut modules = Vec::new();
    while let Some(identifier) = line(&mut text) {
        let name = || String::from_utf8_lossy(identifier);
        let number = identify(identifier, stubs, inputs)
            .ok_or_else(|| Reason::Linker.because(format!("the command does not name the bitcode in {}", name())))?;
        let verdicts = stubs.modules[number].bitcode.symbols.iter().map(|symbol| {
            text = [b"-r=", identifier, b",", symbol.name, b","]
                .iter()
                .try_fold(text, |rest, it| rest.strip_prefix(*it))?;
            line(&mut text)?.iter().map(|&letter| verdict(letter)).collect::<Option<Verdict>>()
        });
        let ignored = || Reason::LlvmVersion.because("the linker's LLVM is not the one that wrote the bitcode");
        let verdicts = verdicts.collect::<Option<_>>().ok_or_else(ignored)?;
        modules.push(Loaded { number, identifier: OsStr::from_bytes(identifier).into(), verdicts });
    }

    // LLVM does not internalize what assembly refers to, or what IR knows by two names.
    let symbols = |number: usize| stubs.modules[number].bitcode.symbols.iter();
    let all = modules.iter().flat_map(|module| symbols(module.number));
    let kept: HashSet<&[u8]> = all.filter(|it| it.is_used || it.ir_name != it.name).map(|it| it.name).collect();
    for Loaded { number, verdicts, .. } in &mut modules {
        for (_, verdict) in symbols(*number).zip(verdicts).filter(|(symbol, _)| kept.contains(symbol.name)) {
            *verdict |= Verdict::VISIBLE;
        }
    }
    Ok(modules)
}

fn line<'t>(text: &mut &'t [u8]) -> Option<&'t [u8]> {
    let (line, rest) = text.split_at(text.iter().position(|&byte| byte == b'\n')?);
    *text = &rest[1..];
    Some(line)
}

fn verdict(letter: u8) -> Option<Verdict> {
    match letter {
        b'p' => Some(Verdict::PREVAILING),
        b'l' => Some(Verdict::FINAL),
        b'x' => Some(Verdict::VISIBLE),
        b'r' => Some(Verdict::REDEFINED),
        _ => None,
    }
}

/// lld calls a member `ARCHIVE(NAME at OFFSET)`, and the plugin `ARCHIVE.llvm.OFFSET.SOURCE`. The one offset is that of
/// the header, and the other that of the contents.
fn identify(identifier: &[u8], stubs: &Stubs<'_>, inputs: &Path) -> Option<usize> {
    let number = |digits: Option<&[u8]>| str::from_utf8(digits?).ok()?.parse::<usize>().ok();
    let folder = identifier.strip_prefix(inputs.as_os_str().as_bytes())?.split(|&byte| byte == b'/').nth(1);
    let file = number(folder)?;
    let member = identifier.strip_prefix(stubs.files.get(file)?.1.as_os_str().as_bytes())?;
    let offset = match member.strip_prefix(b".llvm.") {
        _ if member.is_empty() => 0,
        Some(rest) => number(rest.split(|&byte| byte == b'.').next())?,
        None => number(member.strip_suffix(b")")?.rsplit(|&byte| byte == b' ').next())?,
    };
    let found =
        stubs.modules.partition_point(|module| (module.file, module.offset) <= (file, offset)).checked_sub(1)?;
    (stubs.modules[found].file == file).then_some(found)
}
