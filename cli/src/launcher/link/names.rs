//! Puts the names of the user's files in the place of the workspace's, in whatever the linker has written.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use aho_corasick::{AhoCorasick, MatchKind};

use super::command::Command;
use super::linker::{Flavour, Linker};
use super::resolutions::Loaded;
use super::stubs::Stubs;
use crate::launcher::plan::is_stream;

/// A path in the workspace, what it stands for, and the file that this is or is in.
struct Alias {
    ours: OsString,
    name: OsString,
    file: OsString,
}

pub struct Names {
    aliases: Vec<Alias>,
    /// Only lld quotes the paths in a dependency file.
    quotes_for_make: bool,
}

impl Names {
    /// `delivered` pairs each loaded module with the number of the one whose object the linker got for it.
    pub fn new<'l>(
        stubs: &Stubs<'_>,
        linker: &Linker<'_>,
        output: &Path,
        delivered: impl Iterator<Item = (&'l Loaded, usize)>,
    ) -> Self {
        let mut aliases = Vec::new();
        for (original, copy) in &stubs.files {
            let libraries = [copy, *original].map(|path| path.with_extension("so"));
            let folders = [copy, *original].map(|path| path.with_file_name(""));
            for [ours, name] in [[copy.clone(), original.into()], libraries, folders] {
                aliases.push(Alias { ours: ours.into(), name: name.clone().into(), file: name.into() });
            }
        }
        for ((loaded, number), task) in delivered.zip(1..) {
            let ours = match linker.flavour {
                Flavour::Lld => name_in_lld(Path::new(&loaded.identifier), output),
                Flavour::Plugin => [linker.objects().into(), OsString::from(task.to_string())].into_iter().collect(),
            };
            let module = &stubs.modules[number];
            aliases.push(Alias { ours, name: module.name.clone(), file: stubs.files[module.file].0.into() });
        }
        // The plugin adds an empty object for the modules that are not thin.
        if let Some((first, _)) = stubs.files.first() {
            aliases.push(Alias { ours: linker.objects().into(), name: first.into(), file: first.into() });
        }
        Self { aliases, quotes_for_make: linker.flavour == Flavour::Lld }
    }

    pub fn restore(&self, text: &[u8]) -> Vec<u8> {
        self.replace(text, |alias| [&alias.ours, &alias.name].map(|path| path.as_bytes().into()))
    }

    /// Rewrites the map file and its like.
    pub fn restore_in_reports(&self, command: &Command) -> io::Result<()> {
        let spell = |path: &OsString| if self.quotes_for_make { quoted_for_make(path) } else { path.as_bytes().into() };
        for report in &command.reports {
            let path = report.file(&command.output);
            let Some(text) = (!is_stream(&path)).then(|| fs::read(&path).ok()).flatten() else { continue };
            match report.is_makefile {
                true => fs::write(path, self.replace(&text, |alias| [&alias.ours, &alias.file].map(spell)))?,
                false => fs::write(path, self.restore(&text))?,
            }
        }
        Ok(())
    }

    fn replace(&self, text: &[u8], pair: impl Fn(&Alias) -> [Vec<u8>; 2]) -> Vec<u8> {
        if text.is_empty() {
            return Vec::new();
        }
        let (from, to): (Vec<_>, Vec<_>) = self.aliases.iter().map(|alias| pair(alias).into()).unzip();
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(from);
        finder.map_or_else(|_| text.into(), |finder| finder.replace_all_bytes(text, &to))
    }
}

/// What lld calls the object that LTO has made of a module.
fn name_in_lld(module: &Path, output: &Path) -> OsString {
    let is_member = module.as_os_str().as_bytes().ends_with(b")");
    let base = if is_member { module.file_name() } else { module.file_stem() };
    let parts = [output.file_name().unwrap_or_default(), ".lto.".as_ref(), base.unwrap_or_default(), ".o".as_ref()];
    module.with_file_name(parts.into_iter().collect::<OsString>()).into()
}

fn quoted_for_make(path: &OsStr) -> Vec<u8> {
    let escape = |byte: u8| match byte {
        b' ' | b'#' => Some(b'\\'),
        b'$' => Some(b'$'),
        _ => None,
    };
    path.as_bytes().iter().flat_map(|&byte| escape(byte).into_iter().chain([byte])).collect()
}
