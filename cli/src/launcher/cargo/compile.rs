//! What one command of rustc's asks for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use optd_jobs::{Level, Options, Relocation};

use super::settings::variable;
use crate::launcher::refusal::{Reason, Refusal};

/// As many as cargo's incremental builds have, so that rustc writes little again after an edit.
const INCREMENTAL_UNITS: u32 = 256;
/// Codegen options that tell LLVM something that is not in the IR.
const UNSUPPORTED: [(&str, Reason); 9] = [
    ("instrument-coverage", Reason::Coverage),
    ("profile-generate", Reason::Profile),
    ("profile-use", Reason::Profile),
    ("save-temps", Reason::SideFile),
    ("remark", Reason::SideFile),
    ("llvm-args", Reason::Option),
    ("passes", Reason::Option),
    ("no-prepopulate-passes", Reason::Option),
    ("link-dead-code", Reason::Option),
];
/// Unstable options that end with the front end. Any other could concern LLVM.
const FRONT_END_ONLY: [&str; 5] =
    ["threads", "unstable-options", "share-generics", "macro-backtrace", "force-unstable-if-unmarked"];

/// rustc's options with their values, however they were spelled. A codegen option goes by its own name.
pub struct Compile(Vec<(String, OsString)>);

impl Compile {
    pub fn read(arguments: &[OsString]) -> Self {
        let expand = |word: &OsString| {
            let file = word.to_str().and_then(|word| std::fs::read_to_string(word.strip_prefix('@')?).ok());
            file.map_or_else(|| vec![word.clone()], |text| text.lines().map(OsString::from).collect())
        };
        let mut words = arguments.iter().flat_map(expand).peekable();
        let mut options = Vec::new();
        while let Some(word) = words.next() {
            let (name, joined) = match word.as_bytes() {
                [b'-', b'-', ..] => split(&word),
                [b'-', letter, rest @ ..] => {
                    (format!("-{}", *letter as char), (!rest.is_empty()).then(|| OsStr::from_bytes(rest).into()))
                }
                _ => continue,
            };
            // An option without a value can swallow the source's name, which is of no interest.
            let value = joined.or_else(|| words.next_if(|word| !word.as_bytes().starts_with(b"-"))).unwrap_or_default();
            options.push(match &*name {
                "-C" | "--codegen" => {
                    let (name, value) = split(&value);
                    (name.replace('_', "-"), value.unwrap_or_else(|| "yes".into()))
                }
                "-O" => ("opt-level".into(), "3".into()),
                "-g" => ("debuginfo".into(), "2".into()),
                _ => (name, value),
            });
        }
        Self(options)
    }

    fn all<'c>(&'c self, name: &'c str) -> impl Iterator<Item = &'c OsStr> {
        self.0.iter().filter(move |option| option.0 == name).map(|option| &*option.1)
    }

    fn last<'c>(&'c self, name: &'c str) -> Option<&'c OsStr> {
        self.all(name).last()
    }

    fn text<'c>(&'c self, name: &'c str) -> Option<&'c str> {
        self.last(name)?.to_str()
    }

    /// The items of all of an option's lists.
    fn items<'c>(&'c self, name: &'c str) -> impl Iterator<Item = &'c str> {
        self.all(name).filter_map(OsStr::to_str).flat_map(|list| list.split(','))
    }

    fn is_on(&self, name: &str) -> bool {
        self.last(name).is_some_and(|value| !["no", "n", "off", "false", "none", "0"].iter().any(|off| value == *off))
    }

    pub fn target(&self) -> Option<&str> {
        self.text("--target")
    }

    pub fn linker(&self) -> &OsStr {
        self.last("linker").unwrap_or("cc".as_ref())
    }

    pub fn is_fat_lto(&self) -> bool {
        self.is_on("lto") && self.text("lto") != Some("thin")
    }

    pub fn is_linked(&self) -> bool {
        let mut types = self.items("--crate-type").peekable();
        self.last("--test").is_some()
            || types.peek().is_none()
            || types.any(|kind| !matches!(kind, "lib" | "rlib" | "staticlib"))
    }

    /// It is never part of LTO. Only `-Z build-std` compiles it.
    pub fn is_compiler_builtins(&self) -> bool {
        self.text("--crate-name") == Some("compiler_builtins")
    }

    /// cargo also runs rustc to ask it questions.
    pub fn writes_files(&self) -> bool {
        self.last("--out-dir").is_some()
    }

    /// `None` for an unoptimized crate, as build scripts and proc macros are.
    pub fn level(&self) -> Option<Level> {
        self.text("opt-level")?.parse().ok().filter(|&level| level != Level::O0)
    }

    /// Why rustc must optimize this crate itself.
    pub fn objection(&self) -> Option<Refusal> {
        let is_among = |known: &[&str], option: &str| known.contains(&option.split('=').next().unwrap_or_default());
        let codegen = UNSUPPORTED.iter().find(|(name, _)| self.is_on(name)).map(|(name, why)| (*why, "-C", *name));
        let is_split = self.is_on("split-debuginfo") && self.is_on("debuginfo");
        let split = is_split.then_some((Reason::SideFile, "-C", "split-debuginfo"));
        let emitted = self.items("--emit").find(|kind| !is_among(&["link", "metadata", "dep-info"], kind));
        let unstable = self.all("-Z").filter_map(OsStr::to_str).find(|option| !is_among(&FRONT_END_ONLY, option));
        let (reason, option, value) = (codegen.or(split))
            .or(emitted.map(|kind| (Reason::SideFile, "--emit", kind)))
            .or(unstable.map(|option| (Reason::Option, "-Z", option)))?;
        Some(reason.because(format!("rustc's {option} {value}")))
    }

    /// They go after cargo's, since the last of each kind counts.
    pub fn for_bitcode(&self) -> Vec<OsString> {
        // A `#![no_builtins]` crate is always compiled to an object, so its bitcode has to be embedded.
        let always = ["-Clto=off", "-Cembed-bitcode=yes", "-Clinker-plugin-lto", "-Cno-prepopulate-passes"];
        let mut options = Vec::from(always.map(OsString::from));
        // cargo caps the lints of the packages that nobody edits.
        let is_edited = self.last("--cap-lints").is_none();
        let is_wanted = is_edited && variable("CARGO_INCREMENTAL").is_none_or(|wanted| wanted != "0");
        if is_wanted && self.last("incremental").is_none() {
            let folder = self.folder().with_file_name("incremental");
            options.push(["-Cincremental=".as_ref(), folder.as_os_str()].into_iter().collect());
        }
        // Each unit has its own copy of every `#[inline]` function that it calls.
        options.push(format!("-Ccodegen-units={}", if is_wanted { INCREMENTAL_UNITS } else { 1 }).into());
        options
    }

    fn folder(&self) -> &Path {
        self.last("--out-dir").unwrap_or_default().as_ref()
    }

    fn has_type(&self, kind: &str) -> bool {
        self.items("--crate-type").any(|found| found == kind)
    }

    pub fn static_library(&self) -> Option<PathBuf> {
        let (name, suffix) = (self.text("--crate-name")?, self.text("extra-filename").unwrap_or_default());
        let is_written = self.has_type("staticlib") && self.items("--emit").any(|kind| kind == "link");
        is_written.then(|| self.folder().join(format!("lib{name}{suffix}.a")))
    }

    /// The folder and the name that cargo gives the finished program or library. Tests stay where they are.
    pub fn final_path(&self, target_folder: &Path) -> Option<PathBuf> {
        let profile = self.folder().parent()?.file_name().filter(|_| self.last("--test").is_none())?;
        let folder = target_folder.join(self.last("--target").unwrap_or_default()).join(profile);
        let folder = if self.folder().ends_with("examples") { folder.join("examples") } else { folder };
        let library = || Some(format!("lib{}.so", self.text("--crate-name")?).into());
        Some(folder.join(variable("CARGO_BIN_NAME").or_else(library)?))
    }

    /// What rustc would tell LLVM. The CPU and its features are in the IR.
    pub fn options(&self, profile_level: Level) -> Options {
        let level = self.level().unwrap_or(profile_level);
        let is_static = matches!(self.text("relocation-model"), Some("static" | "dynamic-no-pic"));
        Options {
            level,
            function_sections: true,
            data_sections: true,
            relocation: Some(if is_static { Relocation::Static } else { Relocation::Pic }),
            vectorize_loops: Some(matches!(level, Level::O2 | Level::O3) && !self.is_on("no-vectorize-loops")),
            vectorize_slp: Some(level == Level::O3 && !self.is_on("no-vectorize-slp")),
            unroll_loops: Some(!matches!(level, Level::Os | Level::Oz)),
            // It is the linker that strips, so a static library keeps what it has.
            strip_debug_info: self.is_on("strip") && !(self.has_type("staticlib") && self.is_on("debuginfo")),
            keep_large_apart: true,
            merge_functions: level != Level::O1,
            ..Options::default()
        }
    }
}

fn split(option: &OsStr) -> (String, Option<OsString>) {
    let mut parts = option.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default().to_string_lossy().into(), parts.next().map(OsString::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Compile {
        Compile::read(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_last_of_an_option_counts_however_it_is_spelled() {
        let compile = read("a.rs -C opt-level=3 -Clto --codegen opt_level=s --codegen=linker=/x=y/gcc --target=t");
        assert_eq!((compile.level(), compile.target()), (Some(Level::Os), Some("t")));
        assert!(compile.is_fat_lto() && compile.linker() == "/x=y/gcc");
        assert!(!read("-Clto -C lto=off").is_fat_lto() && read("-O -Copt-level=0").level().is_none());
    }

    #[test]
    fn what_only_rustc_can_tell_llvm_is_an_objection() {
        let reason = |line| read(line).objection().map(|refusal| refusal.reason);
        assert_eq!(reason("--emit=dep-info,link -Zthreads=8 -Csplit-debuginfo=packed -Csave-temps=no"), None);
        assert_eq!(reason("-Cinstrument-coverage"), Some(Reason::Coverage));
        assert_eq!(reason("--emit link,asm=a.s"), Some(Reason::SideFile));
        assert_eq!(reason("-Z sanitizer=address"), Some(Reason::Option));
    }
}
