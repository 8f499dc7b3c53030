//! Reads the files that have bitcode, and writes a copy of each in which every module is a [stub](Bitcode::stub).

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use optd_daemon::files;
use optd_daemon::text::PathText;
use optd_jobs::is_bitcode;

use super::archive;
use super::bitcode::Bitcode;
use super::command::{Argument, Command};
use super::search::{Found, beside};
use super::workspace::{Workspace, scratch_failed};
use crate::launcher::refusal::{Reason, Refusal};

/// A file of the user's, and the members that it names if it is a thin archive.
pub struct Original {
    pub path: PathBuf,
    bytes: Vec<u8>,
    thin_members: Vec<Vec<u8>>,
}

/// Its position among all modules is its stub's number.
pub struct Module<'o> {
    /// As linkers write it, such as `libz.a(inflate.o)`.
    pub name: OsString,
    pub bytes: &'o [u8],
    pub bitcode: Bitcode<'o>,
    /// Its position in [`Stubs::files`].
    pub file: usize,
    /// That of its header in the copy of an archive, and 0 if it is a file.
    pub offset: usize,
}

pub struct Stubs<'o> {
    /// Each file of the user's, and its copy.
    pub files: Vec<(&'o Path, PathBuf)>,
    pub modules: Vec<Module<'o>>,
    /// The linker's arguments, which lead it to the copies.
    pub arguments: Vec<OsString>,
}

impl Original {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let read = |path: &Path| files::read_input(path).map_err(|error| Reason::Linker.because(error));
        let bytes = read(path)?;
        let members = ArchiveFile::parse(&*bytes).into_iter().flat_map(|archive| archive.members().flatten());
        let thin_members = members.filter(|it| it.is_thin()).map(|it| read(&beside(path, it.name())));
        Ok(Self { path: path.into(), thin_members: thin_members.collect::<Result<_, _>>()?, bytes })
    }
}

impl<'o> Stubs<'o> {
    /// `originals` has an entry for each of `found`.
    pub fn write(
        command: &Command,
        found: &[Found],
        originals: &'o HashMap<&Path, Original>,
        workspace: &Workspace,
    ) -> Result<Self, Refusal> {
        let mut stubs = Self { files: Vec::new(), modules: Vec::new(), arguments: Vec::new() };
        // A file that is named twice is one file to the linker, so it has one copy.
        let mut copies: HashMap<&Path, PathBuf> = HashMap::new();
        let mut found = found.iter().peekable();
        for (position, argument) in command.arguments.iter().enumerate() {
            let mut standing_in = Vec::new();
            while let Some(Found { path, .. }) = found.next_if(|found| found.argument == position) {
                if !copies.contains_key(&**path) {
                    copies.insert(path, stubs.add(&originals[&**path], workspace)?);
                }
                standing_in.push(copies[&**path].clone());
            }
            match argument {
                Argument::Path(path) => stubs.arguments.push(standing_in.pop().unwrap_or_else(|| path.clone()).into()),
                Argument::Folder(folder) => {
                    for folder in standing_in.iter().filter_map(|copy| copy.parent()).chain([&**folder]) {
                        stubs.arguments.extend(["-L".into(), folder.into()]);
                    }
                }
                Argument::Other(word) => stubs.arguments.push(word.clone()),
            }
        }
        Ok(stubs)
    }

    /// A copy keeps its name, for `-l` and `--exclude-libs`, and so has a folder of its own.
    fn add(&mut self, original: &'o Original, workspace: &Workspace) -> Result<PathBuf, Refusal> {
        let folder = workspace.inputs().join(self.files.len().to_string());
        let copy = folder.join(original.path.file_name().unwrap_or_default());
        let bytes = match is_bitcode(&original.bytes) {
            true => self.stub(original.path.clone().into(), &original.bytes)?,
            false => self.archive(original)?,
        };
        fs::create_dir_all(&folder).and_then(|()| fs::write(&copy, bytes)).map_err(scratch_failed)?;
        // `-l` may prefer the shared library that lies beside an archive.
        let shared = original.path.with_extension("so");
        if original.path.extension().is_some_and(|extension| extension == "a") && shared.exists() {
            std::os::unix::fs::symlink(files::resolve(&shared), copy.with_extension("so")).map_err(scratch_failed)?;
        }
        self.files.push((&original.path, copy.clone()));
        Ok(copy)
    }

    fn stub(&mut self, name: OsString, bytes: &'o [u8]) -> Result<Vec<u8>, Refusal> {
        let refusal = |problem| Reason::Lto.because(format!("{} {problem}", Path::new(&name).shown()));
        let bitcode = Bitcode::read(bytes).map_err(refusal)?;
        let stub = bitcode.stub(self.modules.len());
        self.modules.push(Module { name, bytes, bitcode, file: self.files.len(), offset: 0 });
        Ok(stub)
    }

    fn archive(&mut self, original: &'o Original) -> Result<Vec<u8>, Refusal> {
        let Original { path, bytes, thin_members } = original;
        let unreadable = || Reason::Linker.because(format!("{} is no archive that optd can read", path.shown()));
        let archive = ArchiveFile::parse(&**bytes).map_err(|_| unreadable())?;
        let mut copy = archive::Copy::of(bytes, &archive).ok_or_else(unreadable)?;
        for (index, member) in archive.members().enumerate() {
            let member = member.map_err(|_| unreadable())?;
            let held = || member.data(&**bytes).ok();
            let contents = thin_members.get(index).map(Vec::as_slice).or_else(held).ok_or_else(unreadable)?;
            let name = [path.as_os_str(), "(".as_ref(), OsStr::from_bytes(member.name()), ")".as_ref()];
            let stub = is_bitcode(contents).then(|| self.stub(name.into_iter().collect(), contents)).transpose()?;
            let is_stub = stub.is_some();
            let offset = copy.add(&member, &stub.map_or(contents.into(), Cow::Owned)).ok_or_else(unreadable)?;
            if let Some(module) = self.modules.last_mut().filter(|_| is_stub) {
                module.offset = offset;
            }
        }
        copy.finish().ok_or_else(unreadable)
    }
}
