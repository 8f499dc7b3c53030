//! Sorts what is in a program's objects and rlibs into bitcode and native code, and reads only the files that are new.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Cursor};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};
use optd_daemon::inputs::is_crate_metadata;
use optd_daemon::text::PathText;
use optd_daemon::{Context, Result, files};
use optd_engine::Stamp;
use optd_jobs::{Digest, is_bitcode};
use serde::{Deserialize, Serialize};

use crate::launcher::memory::Memory;

/// Of which crates the bitcode counts that rustc has embedded in their objects.
#[derive(Clone, Copy, Hash)]
pub enum Embedded {
    None,
    OutsideSysroot,
    All,
}

/// Bytes of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    /// Empty unless the file is an archive.
    member: String,
    offset: u64,
    size: usize,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    pub modules: Vec<(Part, [u8; 20])>,
    pub natives: Vec<Part>,
    /// What the native code refers to.
    undefined: BTreeSet<String>,
    /// Whether a module has no native code at all, so that no linker could do without optd.
    has_only_bitcode: bool,
}

pub struct Input {
    pub path: PathBuf,
    pub contents: Contents,
}

pub struct Inputs(pub Vec<Input>);

impl Inputs {
    pub fn read(paths: &[PathBuf], embedded: Embedded, memory: &Memory) -> Result<Self> {
        // The objects have other names in every link.
        let rlibs = paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "rlib"));
        let question = ("contents of rlibs", rlibs.collect::<Vec<_>>(), embedded);
        let mut known: HashMap<String, Contents> = memory.recall_however_old(&question).unwrap_or_default();
        let (mut inputs, mut stamps, mut has_news) = (Vec::new(), Vec::new(), false);
        for path in paths {
            let stamp = Stamp::revalidated(path).filter(Stamp::is_settled).map(|it| Digest::of(&it).to_string());
            let recalled = stamp.as_ref().and_then(|stamp| known.remove(stamp));
            has_news |= stamp.is_some() && recalled.is_none();
            let contents = recalled.map_or_else(|| Contents::read(path, embedded), Ok)?;
            inputs.push(Input { path: path.clone(), contents });
            stamps.push(stamp);
        }
        if has_news {
            let settled = stamps.iter().zip(&inputs).filter_map(|(stamp, it)| Some((stamp.as_ref()?, &it.contents)));
            memory.remember(&question, &settled.collect::<HashMap<_, _>>());
        }
        Ok(Self(inputs))
    }

    pub fn need_optd(&self) -> bool {
        self.0.iter().any(|input| input.contents.has_only_bitcode)
    }

    pub fn modules(&self) -> impl Iterator<Item = (&Input, &Part, Digest)> {
        self.0.iter().flat_map(|it| it.contents.modules.iter().map(move |(part, digest)| (it, part, Digest(*digest))))
    }

    pub fn undefined(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|input| &input.contents.undefined)
    }
}

impl Contents {
    fn read(path: &Path, embedded: Embedded) -> Result<Self> {
        let (bytes, mut contents) = (files::read_input(path)?, Self::default());
        let takes_embedded = match embedded {
            Embedded::None => false,
            Embedded::OutsideSysroot => !path.ancestors().any(|folder| folder.ends_with("lib/rustlib")),
            Embedded::All => true,
        };
        let Ok(archive) = ArchiveFile::parse(&*bytes) else {
            contents.add("", 0, &bytes, takes_embedded);
            return Ok(contents);
        };
        for member in archive.members() {
            let damaged = || format!("{} is a damaged archive", path.shown());
            let member = member.context(damaged)?;
            let data = member.data(&*bytes).context(damaged)?;
            if !is_crate_metadata(member.name()) {
                let name = String::from_utf8_lossy(member.name());
                // Calls to the builtins appear only when code is generated, so rustc too leaves them out of LTO.
                let is_rust = name.ends_with(".rcgu.o") && !name.starts_with("compiler_builtins-");
                contents.add(&name, member.file_range().0, data, takes_embedded && is_rust);
            }
        }
        Ok(contents)
    }

    fn add(&mut self, member: &str, offset: u64, bytes: &[u8], takes_embedded: bool) {
        let part = |start: u64, size: usize| Part { member: member.into(), offset: offset + start, size };
        let object = ElfFile64::<Endianness>::parse(bytes).ok();
        let section = object.as_ref().filter(|_| takes_embedded).and_then(|it| it.section_by_name(".llvmbc"));
        let embedded = section.and_then(|section| Some((section.file_range()?.0, section.data().ok()?)));
        let (start, module) = embedded.unwrap_or((0, bytes));
        if is_bitcode(module) {
            self.has_only_bitcode |= embedded.is_none();
            return self.modules.push((part(start, module.len()), Digest::of_bytes(module).0));
        }
        self.natives.push(part(0, bytes.len()));
        let undefined = object.iter().flat_map(|object| object.symbols()).filter(|symbol| symbol.is_undefined());
        self.undefined.extend(undefined.filter_map(|symbol| symbol.name().ok()).map(String::from));
    }
}

impl Input {
    /// Without what rustc changes in every incremental compile: the last part of an object's name before `.rcgu.o`.
    pub fn name_of(&self, part: &Part) -> String {
        let file = Path::new(self.path.file_name().unwrap_or_default()).shown();
        let name = if part.member.is_empty() { &file } else { &part.member };
        let parts: Vec<&str> = name.split('.').collect();
        match parts[..] {
            [owner, unit, _, "rcgu", "o"] if !unit.contains('_') && unit.len() > 20 => format!("{owner}.{unit}"),
            _ => name.clone(),
        }
    }

    pub fn bytes_of(&self, part: &Part) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; part.size];
        File::open(&self.path)?.read_exact_at(&mut bytes, part.offset).map(|()| bytes)
    }

    /// An archive of `first`, which has a name and bytes, and of the native members.
    pub fn native_archive(&self, first: Option<(&str, Vec<u8>)>) -> io::Result<Vec<u8>> {
        let natives = self.contents.natives.iter().map(|part| Ok((&*part.member, self.bytes_of(part)?)));
        let member = |(name, bytes): (&str, Vec<u8>)| NewArchiveMember::new(bytes, &DEFAULT_OBJECT_READER, name.into());
        let members = first.map(Ok).into_iter().chain(natives).map(|it| it.map(member));
        let (members, mut archive) = (members.collect::<io::Result<Vec<_>>>()?, Cursor::new(Vec::new()));
        write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, false, None)?;
        Ok(archive.into_inner())
    }
}
