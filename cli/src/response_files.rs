//! `@FILE` stands for the arguments in that file, quoted as for gcc, clang and the linkers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use optd_daemon::text::PathText;
use optd_daemon::{Error, Result, files};

/// Well below what any kernel takes.
const MAX_COMMAND_BYTES: usize = 100 << 10;

/// The arguments as they are, or if they are too long for a command, one that names `file` with them in it.
pub fn fit(arguments: Vec<OsString>, file: &Path) -> std::io::Result<Vec<OsString>> {
    if arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() <= MAX_COMMAND_BYTES {
        return Ok(arguments);
    }
    let mut text = Vec::new();
    for argument in arguments {
        let escaped = |&byte: &u8| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        text.push(b'"');
        text.extend(argument.as_bytes().iter().flat_map(escaped));
        text.extend(b"\"\n");
    }
    std::fs::write(file, text).map(|()| vec![["@".as_ref(), file.as_os_str()].into_iter().collect()])
}

/// Expands `arguments`, except for those that follow an option which `takes_value`.
pub fn expand(arguments: Vec<OsString>, takes_value: &dyn Fn(&OsStr) -> bool) -> Result<Vec<OsString>> {
    let mut expansion = Expansion { takes_value, expanded: Vec::new(), open: Vec::new() };
    expansion.add(arguments)?;
    Ok(expansion.expanded)
}

struct Expansion<'a> {
    takes_value: &'a dyn Fn(&OsStr) -> bool,
    expanded: Vec<OsString>,
    /// The files that are being expanded, the outermost first.
    open: Vec<PathBuf>,
}

impl Expansion<'_> {
    fn add(&mut self, arguments: Vec<OsString>) -> Result<()> {
        for argument in arguments {
            match self.file_named_by(&argument) {
                Some(path) => self.add_file(path)?,
                None => self.expanded.push(argument),
            }
        }
        Ok(())
    }

    fn file_named_by<'a>(&self, argument: &'a OsStr) -> Option<&'a Path> {
        let path = Path::new(OsStr::from_bytes(argument.as_bytes().strip_prefix(b"@")?));
        let is_value = self.expanded.last().is_some_and(|option| (self.takes_value)(option));
        // The name of an input may start with @ too.
        (!is_value && !Path::new(argument).exists()).then_some(path)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let resolved = files::resolve(path);
        if self.open.contains(&resolved) {
            return Err(Error(format!("the response file {0} includes itself; take @{0} out", path.shown())));
        }
        let arguments = split(path, &files::read_input(path)?)?;
        self.open.push(resolved);
        self.add(arguments)?;
        self.open.pop();
        Ok(())
    }
}

fn split(path: &Path, bytes: &[u8]) -> Result<Vec<OsString>> {
    // Without a byte order mark nothing is decoded, because a path need not be UTF-8.
    let decoded = Encoding::for_bom(bytes).map(|_| UTF_8.decode(bytes).0);
    let text = decoded.as_deref().map_or(bytes, str::as_bytes);
    if text.contains(&0) {
        let path = path.shown();
        return Err(Error(format!("the response file {path} is not text; list one input on each line, in UTF-8")));
    }
    let mut arguments = Vec::new();
    for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
        for line in line.split(|&byte| byte == b'\r') {
            let words = words(line.trim_ascii()).ok_or_else(|| {
                let place = format!("{}:{}", path.shown(), index + 1);
                Error(format!("{place}: a quote is not closed; close it, or put a backslash before it"))
            })?;
            arguments.extend(words.into_iter().map(OsString::from_vec));
        }
    }
    Ok(arguments)
}

fn words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    // `find` and `ls` write one name on each line, and quote nothing.
    let needs_quotes = line.starts_with(b"#") || line.iter().any(|byte| b" \t'\"\\".contains(byte));
    if !line.is_empty() && (!needs_quotes || Path::new(OsStr::from_bytes(line)).is_file()) {
        return Some(vec![line.into()]);
    }
    // A line that was copied from a shell may end with a backslash.
    shlex::bytes::split(line).or_else(|| shlex::bytes::split(line.strip_suffix(b"\\")?))
}
