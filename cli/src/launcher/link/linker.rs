//! Runs the user's linker on the stubs: once to hear its resolutions, and once to link.
//!
//! It gets each module's object from its own ThinLTO cache, under the key that it gives to that module's stub.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use object::read::elf::ElfFile64;
use object::{Endianness, Object};

use super::bitcode::STUB_SOURCE;
use super::workspace::{Workspace, scratch_failed};
use crate::launcher::capture::capture;
use crate::launcher::refusal::{Reason, Refusal};
use crate::response_files;

const PROPERTIES: &str = ".note.gnu.property";
const ENTRY_PREFIX: &str = "llvmcache-";

/// The name of each stub's entry in the ThinLTO cache, by its number.
pub type Keys = BTreeMap<usize, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    Lld,
    /// GNU ld, gold or mold, with LLVM's plugin.
    Plugin,
}

pub struct Linker<'l> {
    pub program: &'l OsStr,
    pub flavour: Flavour,
    pub arguments: &'l [OsString],
    pub workspace: &'l Workspace,
}

impl Linker<'_> {
    /// The text of its resolutions. With a cache that it cannot use, it stops as soon as it has given them.
    pub fn resolve(&self) -> Result<Vec<u8>, Refusal> {
        self.ask(Path::new("/dev/null/cache"))
    }

    /// The same, but it goes on to compile the stubs, which shows their keys.
    pub fn resolve_and_find_keys(&self) -> Result<(Vec<u8>, Keys), Refusal> {
        let cache = self.empty_folder("stub-cache").map_err(scratch_failed)?;
        let resolutions = self.ask(&cache)?;
        let key = |name: String| Some((stub_number(&fs::read(cache.join(&name)).ok()?)?, name));
        Ok((resolutions, entries(&cache).map_err(scratch_failed)?.into_iter().filter_map(key).collect()))
    }

    fn ask(&self, cache: &Path) -> Result<Vec<u8>, Refusal> {
        let output = self.empty_folder("asked").map_err(scratch_failed)?.join("program");
        let save = match self.flavour {
            Flavour::Lld => "--save-temps=resolution",
            Flavour::Plugin => "-plugin-opt=save-temps",
        };
        // It always fails, since the stubs have no code. The real link shows whether it would have failed anyway.
        let Output { stderr, .. } = self.run(&output, cache, [save.into()])?;
        fs::read(output.with_extension("resolution.txt")).map_err(|_| {
            let complaint = anstream::adapter::strip_bytes(&stderr).into_vec();
            Reason::LinkFailed.because(String::from_utf8_lossy(&complaint))
        })
    }

    /// `objects` are by key. `None` if the linker has other keys by now, and has made an output of stubs.
    pub fn link(&self, output: &Path, objects: &[(&str, &[u8])]) -> Result<Option<Output>, Refusal> {
        let cache = self.empty_folder("cache").map_err(scratch_failed)?;
        for (key, object) in objects {
            fs::write(cache.join(key), object).map_err(scratch_failed)?;
        }
        // The plugin's objects have random names unless it is told otherwise. But then it adds an empty one, which would
        // cost the program any property that all objects must have, such as CET or BTI.
        let has_properties =
            |object| ElfFile64::<Endianness>::parse(object).is_ok_and(|it| it.section_by_name(PROPERTIES).is_some());
        let gives_names = self.flavour == Flavour::Plugin && !objects.iter().any(|(_, object)| has_properties(*object));
        let names = gives_names.then(|| joined("-plugin-opt=obj-path=", &self.objects()));
        let linked = self.run(output, &cache, names)?;
        Ok(Some(linked).filter(|_| entries(&cache).is_ok_and(|entries| entries.len() == objects.len())))
    }

    /// What the plugin calls its objects, before their numbers. The first loaded module has 1.
    pub fn objects(&self) -> PathBuf {
        self.workspace.path().join("object-")
    }

    fn run(&self, output: &Path, cache: &Path, more: impl IntoIterator<Item = OsString>) -> Result<Output, Refusal> {
        let [folder, policy] = match self.flavour {
            Flavour::Lld => ["--thinlto-cache-dir=", "--thinlto-cache-policy="],
            Flavour::Plugin => ["-plugin-opt=cache-dir=", "-plugin-opt=cache-policy="],
        };
        let never_pruned = format!("{policy}cache_size=0%:cache_size_files=0:prune_after=0s").into();
        let ours = ["-o".into(), output.into(), joined(folder, cache), never_pruned];
        let arguments = self.arguments.iter().cloned().chain(ours).chain(more).collect();
        let arguments =
            response_files::fit(arguments, &self.workspace.path().join("arguments")).map_err(scratch_failed)?;
        capture(Command::new(self.program).args(arguments))
            .map_err(|error| Reason::Linker.because(format!("cannot run {}: {error}", self.program.display())))
    }

    fn empty_folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.workspace.path().join(name);
        _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).map(|()| folder)
    }
}

fn joined(option: &str, path: &Path) -> OsString {
    [option.as_ref(), path.as_os_str()].into_iter().collect()
}

fn entries(cache: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(cache)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with(ENTRY_PREFIX)).collect())
}

/// An object has its source's name in its string table.
fn stub_number(object: &[u8]) -> Option<usize> {
    let number = object.split(|&byte| byte == 0).find_map(|string| string.strip_prefix(STUB_SOURCE.as_bytes()))?;
    str::from_utf8(number).ok()?.parse().ok()
}
