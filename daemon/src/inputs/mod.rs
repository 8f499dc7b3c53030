//! Turns the files that a user names into the engine's inputs, and reads no more of them than it must.
//!
//! A file is hashed only if its stamp has changed, and its bytes are handed over only if the engine asks for them.
//! This runs in whichever process has the right to the files: the command for `optd build`, the daemon for a watch.

mod contents;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use optd_engine::{BuildError, Built, Input, Request, Stamp};
use optd_jobs::{Blob, Digest};
use rustix::fs::OFlags;

pub(crate) use self::contents::is_archive;
use self::contents::{Contents, Extent, Member};
pub use self::contents::{Known, is_crate_metadata};
use crate::text::PathText;
use crate::{Context, Error, Result, files};

/// How many of an archive's native members a warning names.
const MAX_NAMED: usize = 3;

/// The modules in some files, in order.
#[derive(Default)]
pub struct Inputs {
    paths: Vec<PathBuf>,
    modules: Vec<Input>,
    /// For each module, the file that it is in and where.
    places: Vec<(usize, Extent)>,
    /// Those that were named, and the members of thin archives.
    pub files: Vec<PathBuf>,
    /// For the next build. A file that has only just been written is not in it.
    pub known: Known,
    has_archive: bool,
    pub warnings: Vec<String>,
}

impl Inputs {
    /// `recall` gives the last build's [`Self::known`]. It is called once, if any file is old enough to be in there.
    pub fn find(paths: &[PathBuf], recall: &dyn Fn() -> Result<Known>) -> Result<Self> {
        Reader::new(recall, Mode::Lazy).read(paths)
    }

    /// The same for the daemon, to which a pipe or a device is an error.
    pub(crate) fn find_regular(paths: &[PathBuf], recall: &dyn Fn() -> Result<Known>) -> Result<Self> {
        Reader::new(recall, Mode::LazyAndRegular).read(paths)
    }

    /// Reads every file, and keeps its bytes.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        Reader::new(&|| Ok(Known::new()), Mode::Eager).read(paths)
    }

    /// The path of the only input, unless there are several or it is an archive.
    pub fn only_file(&self) -> Option<&Path> {
        if let ([path], false) = (&self.paths[..], self.has_archive) { Some(path) } else { None }
    }

    /// Covers the contents of every module and their order.
    pub fn digest(&self) -> Digest {
        Digest::of(&self.modules.iter().map(|module| module.digest).collect::<Vec<_>>())
    }

    /// Has `attempt` build `request` from these inputs, and again with any bytes that it asks for.
    pub fn build(
        &mut self,
        request: &Request,
        mut attempt: impl FnMut(Request) -> Result<std::result::Result<Built, BuildError>>,
    ) -> Result<std::result::Result<Built, BuildError>> {
        loop {
            match attempt(Request { inputs: self.modules.clone(), ..request.clone() })? {
                Err(BuildError::Unread(wanted)) => self.supply(&wanted)?,
                outcome => return Ok(outcome),
            }
        }
    }

    fn supply(&mut self, wanted: &[u32]) -> Result<()> {
        let lacks_bytes = |&index: &usize| self.modules.get(index).is_some_and(|module| module.bytes.is_none());
        let lacking: Vec<usize> = wanted.iter().map(|&index| index as usize).filter(lacks_bytes).collect();
        if lacking.is_empty() {
            return Err(Error("the daemon asked for inputs that it has been given; report this as a bug".into()));
        }
        for index in lacking {
            let (file, extent) = self.places[index];
            self.modules[index].bytes = read_again(&self.files[file], extent);
            if self.modules[index].bytes.is_none() {
                return self.reload();
            }
        }
        Ok(())
    }

    /// For when a file has changed since it was hashed. With all bytes in hand, that cannot happen twice.
    fn reload(&mut self) -> Result<()> {
        if let Some(pipe) = self.paths.iter().find(|path| path.metadata().is_ok_and(|found| !found.is_file())) {
            let pipe = pipe.shown();
            return Err(Error(format!(
                "an input changed during the build, and {pipe} cannot be read twice; try again"
            )));
        }
        *self = Self::load(&self.paths)?;
        Ok(())
    }
}

/// `None` unless the bytes are still what they were.
fn read_again(path: &Path, extent: Extent) -> Option<Blob> {
    let mut bytes = vec![0; extent.size as usize];
    File::open(path).ok()?.read_exact_at(&mut bytes, extent.offset).ok()?;
    Some(Blob::new(bytes)).filter(|blob| blob.digest() == extent.digest)
}

/// A file that has been looked at.
struct Opened {
    /// In [`Inputs::files`].
    index: usize,
    contents: Contents,
    /// The whole file, if it will not be read again.
    bytes: Option<Blob>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Lazy,
    LazyAndRegular,
    Eager,
}

struct Reader<'a> {
    recall: &'a dyn Fn() -> Result<Known>,
    recalled: Option<Known>,
    mode: Mode,
    /// One for all files, since touching new memory costs more than reading into it.
    buffer: Vec<u8>,
    found: Inputs,
}

impl<'a> Reader<'a> {
    fn new(recall: &'a dyn Fn() -> Result<Known>, mode: Mode) -> Self {
        Self { recall, recalled: None, mode, buffer: Vec::new(), found: Inputs::default() }
    }

    fn read(mut self, paths: &[PathBuf]) -> Result<Inputs> {
        for path in paths {
            let opened = self.open(path, paths.len() == 1)?;
            match &opened.contents {
                Contents::Single(extent) => self.add(path.shown(), &opened, *extent),
                Contents::Archive(members) => self.add_members(path, &opened, members)?,
            }
        }
        if self.found.modules.is_empty() {
            let first = paths.first().map(|path| format!("{} has no members, so ", path.shown())).unwrap_or_default();
            return Err(Error(format!("{first}there is nothing to build; name a .ll or .bc file")));
        }
        Ok(Inputs { paths: paths.into(), ..self.found })
    }

    /// A module that `is_alone` and has changed is sure to be asked for, so its bytes are kept.
    fn open(&mut self, path: &Path, is_alone: bool) -> Result<Opened> {
        let index = self.found.files.len();
        self.found.files.push(path.into());
        if let Some(stamp) = Stamp::revalidated(path).filter(Stamp::is_settled)
            && let Some(contents) = self.recalled(&stamp)?
        {
            self.found.known.insert(stamp, contents.clone());
            return Ok(Opened { index, contents, bytes: None });
        }

        let attempt = || format!("cannot read {}", path.shown());
        let flags = if self.mode == Mode::LazyAndRegular { OFlags::NONBLOCK } else { OFlags::empty() };
        let file = File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path).context(attempt)?;
        let metadata = file.metadata().context(attempt)?;
        if self.mode == Mode::LazyAndRegular && !metadata.is_file() {
            return Err(Error(format!("{}: it is not a regular file; only `optd build` reads others", attempt())));
        }
        // Files such as those in /proc have no size, and change without a new stamp.
        let is_stored = metadata.is_file() && metadata.len() > 0;
        let stamp = Stamp::of_file(&metadata).filter(|stamp| is_stored && stamp.is_settled());
        files::read_input_into(&file, path, &mut self.buffer)?;
        let is_kept = self.mode == Mode::Eager || !is_stored || is_alone && !is_archive(&self.buffer);
        let (contents, bytes) = self.hash(is_kept).context(|| format!("{} is a damaged archive", path.shown()))?;
        self.found.known.extend(stamp.map(|stamp| (stamp, contents.clone())));
        Ok(Opened { index, contents, bytes })
    }

    fn recalled(&mut self, stamp: &Stamp) -> Result<Option<Contents>> {
        let known = match &mut self.recalled {
            Some(known) => known,
            empty => empty.insert((self.recall)()?),
        };
        Ok(known.remove(stamp))
    }

    fn hash(&mut self, is_kept: bool) -> object::Result<(Contents, Option<Blob>)> {
        if !is_kept || is_archive(&self.buffer) {
            return Ok((Contents::of(&self.buffer)?, is_kept.then(|| Blob::new(std::mem::take(&mut self.buffer)))));
        }
        let unhashed = Extent::new(0, &self.buffer, Digest::default());
        let blob = Blob::new(std::mem::take(&mut self.buffer));
        Ok((Contents::Single(Extent { digest: blob.digest(), ..unhashed }), Some(blob)))
    }

    fn add(&mut self, name: String, file: &Opened, extent: Extent) {
        let cut = |whole: &Blob| match file.contents {
            Contents::Single(_) => Some(whole.clone()),
            Contents::Archive(_) => {
                Some(Blob::new(whole.bytes().ok()?[extent.offset as usize..][..extent.size as usize].into()))
            }
        };
        let bytes = file.bytes.as_ref().and_then(cut);
        self.found.modules.push(Input { name, digest: extent.digest, bytes, verdicts: None });
        self.found.places.push((file.index, extent));
    }

    fn add_members(&mut self, path: &Path, archive: &Opened, members: &[Member]) -> Result<()> {
        self.found.has_archive = true;
        let archive_name = path.shown();
        let (mut native, mut namesakes) = (Vec::new(), HashMap::new());
        for member in members {
            let name = Path::new(OsStr::from_bytes(&member.name));
            let outside = member.extent.is_none().then(|| self.open(&path.with_file_name("").join(name), false));
            let outside = outside.transpose().context(|| format!("the thin archive {archive_name} lacks a member"))?;
            let file = outside.as_ref().unwrap_or(archive);
            let extent = if let Contents::Single(whole) = file.contents { Some(whole) } else { member.extent };
            // Text has no magic number, and a damaged .bc must fail rather than be left out.
            match extent.filter(|extent| extent.is_bitcode || files::is_named_ir(name)) {
                Some(extent) => {
                    let count = *namesakes.entry(name).and_modify(|count| *count += 1).or_insert(1);
                    let number = if count > 1 { format!(" #{count}") } else { String::new() };
                    self.add(format!("{archive_name}({}{number})", name.shown()), file, extent);
                }
                None => native.push(name.shown()),
            }
        }
        if native.is_empty() {
            return Ok(());
        }
        if namesakes.is_empty() {
            return Err(Error(format!(
                "{archive_name} has no member that is LLVM IR; give it to the linker instead, or compile its sources \
                 with -emit-llvm"
            )));
        }
        let more = native.len().saturating_sub(MAX_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let named = native[..native.len().min(MAX_NAMED)].join(", ");
        self.found.warnings.push(format!(
            "{archive_name}: left out what is not LLVM IR ({named}{more}); give that to the linker with the output"
        ));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// What each module holds, as far as it would be sent.
    fn sent(inputs: &Inputs) -> Vec<Option<String>> {
        let text = |blob: &Blob| String::from_utf8_lossy(&blob.bytes().unwrap()).into_owned();
        inputs.modules.iter().map(|module| module.bytes.as_ref().map(text)).collect()
    }

    fn three_files(folder: &Path) -> Inputs {
        let paths = ["a", "b", "c"].map(|name| folder.join(name));
        for (path, text) in paths.iter().zip(["one", "two", "three"]) {
            fs::write(path, text).unwrap();
        }
        Inputs::find(&paths, &|| Ok(Known::new())).unwrap()
    }

    #[test]
    fn only_the_bytes_that_are_asked_for_are_sent() {
        let folder = tempfile::tempdir().unwrap();
        let mut inputs = three_files(folder.path());
        assert_eq!(sent(&inputs), [None, None, None]);
        inputs.supply(&[1]).unwrap();
        assert_eq!(sent(&inputs), [None, Some("two".into()), None]);
        assert!(inputs.supply(&[1, 3]).is_err(), "asking again would never end");
    }

    #[test]
    fn bytes_never_go_out_under_the_digest_of_earlier_ones() {
        let folder = tempfile::tempdir().unwrap();
        let mut inputs = three_files(folder.path());
        fs::write(folder.path().join("b"), "TWO").unwrap();
        inputs.supply(&[0, 1]).unwrap();
        assert_eq!(sent(&inputs), ["one", "TWO", "three"].map(|text| Some(text.into())));
        assert_eq!(inputs.modules[1].digest, Digest::of_bytes(b"TWO"));
    }
}
