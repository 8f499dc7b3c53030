//! What a linker's command says about LTO, and where in it bitcode can come from.
//!
//! Which files the linker opens, and what it makes of their symbols, is left to the linker.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use optd_jobs::{Level, Options, Relocation};

use crate::launcher::refusal::{Reason, Refusal};

/// Options that take a value, of those that matter here. Each may have one dash or two.
const WITH_VALUE: [&str; 15] = [
    "wrap",
    "o",
    "output",
    "l",
    "library",
    "L",
    "library-path",
    "Map",
    "dependency-file",
    "exclude-libs",
    "mllvm",
    "plugin",
    "plugin-opt",
    "thinlto-cache-policy",
    "sysroot",
];
/// With these the linker writes something other than a program, keeps its inputs, or takes bitcode for data.
const UNSUPPORTED: [&str; 14] = [
    "r",
    "relocatable",
    "i",
    "Ur",
    "b",
    "format",
    "reproduce",
    "repro",
    "save-temps",
    "time-trace",
    "remap-inputs",
    "remap-inputs-file",
    "load-pass-plugin",
    "fat-lto-objects",
];
/// LTO's options that decide only how it goes about its work.
const ONLY_ABOUT_WORK: [&str; 11] = [
    "thinlto",
    "jobs",
    "cache-dir",
    "cache-policy",
    "lto-partitions",
    "disable-verify",
    "thinlto-jobs",
    "thinlto-cache-dir",
    "thinlto-cache-policy",
    "no-lto-whole-program-visibility",
    "no-fat-lto-objects",
];

pub enum Argument {
    /// An input, or the value of an option that is not looked into.
    Path(PathBuf),
    /// `-L`.
    Folder(PathBuf),
    Other(OsString),
}

/// A file in which the linker names its inputs.
pub struct Report {
    path: PathBuf,
    pub is_makefile: bool,
}

impl Report {
    /// GNU ld takes a folder for a map too.
    pub fn file(&self, output: &Path) -> PathBuf {
        let name = || [output.file_name().unwrap_or_default(), ".map".as_ref()].into_iter().collect::<OsString>();
        if self.path.is_dir() { self.path.join(name()) } else { self.path.clone() }
    }
}

pub struct Command {
    /// Without the output, and without what is [only about LTO's work](ONLY_ABOUT_WORK).
    pub arguments: Vec<Argument>,
    pub output: PathBuf,
    /// The files that `-l` can mean.
    pub libraries: Vec<OsString>,
    pub reports: Vec<Report>,
    pub wrapped: Vec<Vec<u8>>,
    pub has_plugin: bool,
    pub options: Options,
    /// The first thing that optd cannot honour. It matters only if there is bitcode.
    pub objection: Option<Refusal>,
}

/// The name of an option without its dashes, and the value that is joined to it.
fn split(word: &OsStr) -> Option<(String, Option<&OsStr>)> {
    let word = word.as_bytes().strip_prefix(b"-")?;
    let (name, value) = match word {
        [b'L' | b'l', rest @ ..] if !rest.is_empty() && !word.starts_with(b"lto-") => (&word[..1], Some(rest)),
        _ => {
            let mut parts = word.strip_prefix(b"-").unwrap_or(word).splitn(2, |&byte| byte == b'=');
            (parts.next()?, parts.next())
        }
    };
    Some((String::from_utf8_lossy(name).into(), value.map(OsStr::from_bytes)))
}

impl Command {
    /// The linker's arguments, with response files expanded.
    pub fn read(words: &[OsString]) -> Self {
        let relocation = Some(Relocation::Static);
        let options = Options { function_sections: true, data_sections: true, relocation, ..Options::default() };
        let (arguments, libraries, reports, wrapped, has_plugin, objection) = Default::default();
        let mut command =
            Self { arguments, output: "a.out".into(), libraries, reports, wrapped, has_plugin, options, objection };
        let (mut words, mut is_shared) = (words.iter(), false);
        while let Some(word) = words.next() {
            let Some((name, joined)) = split(word) else {
                command.arguments.push(Argument::Path(word.into()));
                continue;
            };
            let separate = (joined.is_none() && WITH_VALUE.contains(&&*name)).then(|| words.next()).flatten();
            is_shared |= matches!(&*name, "shared" | "Bshareable");
            if command.take(&name, joined.or(separate.map(|it| &**it)).unwrap_or_default()) {
                command.arguments.extend([word].into_iter().chain(separate).cloned().map(Argument::Other));
            }
        }
        let options = &mut command.options;
        options.relocation = options.relocation.filter(|_| !is_shared).or(Some(Relocation::Pic));
        let vectorizes = Some(options.level != Level::O1);
        (options.vectorize_loops, options.vectorize_slp, options.unroll_loops) = (vectorizes, vectorizes, Some(true));
        command
    }

    /// Returns whether the option is passed on as it is.
    fn take(&mut self, name: &str, value: &OsStr) -> bool {
        match name {
            "o" | "output" => self.output = value.into(),
            "L" | "library-path" => self.arguments.push(Argument::Folder(value.into())),
            "l" | "library" => {
                let exact = value.as_bytes().strip_prefix(b":").map(|file| OsStr::from_bytes(file).into());
                self.libraries
                    .push(exact.unwrap_or_else(|| OsString::from_iter(["lib".as_ref(), value, ".a".as_ref()])));
            }
            "Map" | "why-extract" | "print-archive-stats" | "dependency-file" => {
                self.reports.push(Report { path: value.into(), is_makefile: name == "dependency-file" });
            }
            "pie" | "pic-executable" => self.options.relocation = Some(Relocation::Pic),
            "no-pie" => self.options.relocation = Some(Relocation::Static),
            "wrap" => self.wrapped.push(value.as_bytes().into()),
            "plugin" => self.has_plugin = true,
            "plugin-opt" | "mllvm" => return self.take_for_lto(&value.to_string_lossy()),
            _ if name.trim_start_matches("no-").starts_with("lto") || name.starts_with("thinlto") => {
                return self.take_for_lto(name);
            }
            _ if UNSUPPORTED.contains(&name) => self.object(Reason::Option, &format!("the linker's -{name}")),
            _ => {}
        }
        !matches!(name, "o" | "output" | "L" | "library-path")
    }

    fn take_for_lto(&mut self, option: &str) -> bool {
        let (name, value) = option.split_once('=').unwrap_or((option, "1"));
        let switch = [("1", true), ("true", true), ("0", false), ("false", false)].iter().find(|it| it.0 == value);
        match (name, switch.map(|it| it.1)) {
            _ if ONLY_ABOUT_WORK.contains(&name) => return false,
            ("mcpu", _) => self.options.cpu = Some(value.into()),
            ("O0" | "lto-O0", _) => self.object(Reason::Unoptimized, "-O0"),
            ("O1" | "lto-O1", _) => self.options.level = Level::O1,
            ("O2" | "lto-O2", _) => self.options.level = Level::O2,
            ("O3" | "lto-O3", _) => self.options.level = Level::O3,
            ("-function-sections" | "-data-sections", Some(true)) => {}
            ("-enable-tlsdesc", Some(on)) => self.options.tls_descriptors = on,
            ("-debugger-tune", _) if value == "gdb" => {}
            _ if name.contains("whole-program") => self.object(Reason::Lto, option),
            _ if name.contains("profile") => self.object(Reason::Profile, option),
            _ => self.object(Reason::Option, &format!("LTO's {option}")),
        }
        true
    }

    fn object(&mut self, reason: Reason, detail: &str) {
        self.objection.get_or_insert_with(|| reason.because(detail));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Command {
        Command::read(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn code_is_position_independent_where_the_output_is() {
        let is_pic = |line| read(line).options.relocation == Some(Relocation::Pic);
        assert_eq!(["a.o", "-pie", "-pie --no-pie", "-shared -no-pie"].map(is_pic), [false, true, false, true]);
    }

    #[test]
    fn values_may_be_joined_or_separate() {
        for line in
            ["-o p -lz -l:x.a -Ld -Map=m --lto-O3", "--output=p -l z --library=:x.a -L d --Map m -plugin-opt O3"]
        {
            let command = read(line);
            assert_eq!((command.output.to_str(), command.options.level), (Some("p"), Level::O3));
            assert_eq!(command.libraries, ["libz.a", "x.a"]);
            assert_eq!(command.reports[0].path.to_str(), Some("m"));
            assert!(command.arguments.iter().all(|argument| !matches!(argument, Argument::Path(_))));
        }
    }

    #[test]
    fn an_unknown_option_of_lto_is_an_objection() {
        let reason = |line| read(line).objection.map(|refusal| refusal.reason);
        assert_eq!(reason("--thinlto-cache-dir=c -plugin-opt=jobs=4 --gc-sections"), None);
        assert_eq!(reason("-mllvm -inline-threshold=1"), Some(Reason::Option));
        assert_eq!(reason("--lto-whole-program-visibility"), Some(Reason::Lto));
    }
}
