//! One watch: which files are its business, and what is known of them. It touches no file itself.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::key::{Scope, Source, WatchKey};
use crate::protocol::{Sources, Watch};
use crate::text::PathText;
use crate::{Context, Error, Result};

pub struct Watched {
    pub watch: Watch,
    pub key: WatchKey,
    ignored: Gitignore,
    /// Whether `optd watch` asked for it, and not just the config.
    pub commanded: bool,
    /// The outputs of other watches that it leaves alone, [lest they feed each other](super::cycles).
    pub feedback: Vec<PathBuf>,
    /// The [`Source::input`] of each output.
    inputs: BTreeSet<PathBuf>,
    /// The inputs in a folder whose outputs optd wrote, and so may delete.
    pub built: BTreeSet<PathBuf>,
    /// All that a program reads: its inputs, and the members of those that are thin archives.
    pub files: BTreeSet<PathBuf>,
    /// Why events may be missed, in which case it is polled.
    pub unobserved: Option<String>,
    /// Why the last scan may have missed inputs.
    pub unreadable: Option<String>,
}

/// What a scan found.
#[derive(Default)]
pub struct Found {
    pub inputs: BTreeSet<PathBuf>,
    /// The paths that could not be looked into.
    pub unlisted: Vec<PathBuf>,
    pub unobserved: Option<String>,
    pub unreadable: Option<String>,
}

/// The paths of a set that are at or below `root`.
fn under<'s>(paths: &'s BTreeSet<PathBuf>, root: &'s Path) -> impl Iterator<Item = &'s PathBuf> {
    paths.range::<Path, _>((Bound::Included(root), Bound::Unbounded)).take_while(move |path| path.starts_with(root))
}

fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

impl Watched {
    pub fn new(watch: Watch, commanded: bool) -> Result<Self> {
        let (ignored, files) = match &watch.sources {
            Sources::Folder { dir, ignore } => {
                let mut rules = GitignoreBuilder::new(dir);
                for pattern in ignore {
                    rules.add_line(None, pattern).context(|| format!("cannot ignore {pattern:?}"))?;
                }
                (rules.build().context(|| "cannot use the ignore patterns".into())?, BTreeSet::new())
            }
            Sources::Program { inputs, .. } => (Gitignore::empty(), inputs.iter().cloned().collect()),
        };
        let (key, (feedback, inputs, built, unobserved, unreadable)) = (WatchKey::of(&watch), Default::default());
        Ok(Self { watch, key, ignored, commanded, feedback, inputs, built, files, unobserved, unreadable })
    }

    /// An input's output, and the input as its source.
    pub fn output_of(&self, input: &Path) -> (PathBuf, Source) {
        let Watch { out, options, .. } = &self.watch;
        let output = match &self.key.dir {
            Some(dir) => out.join(input.strip_prefix(dir).unwrap_or(input)).with_extension(options.emit.extension()),
            None => out.clone(),
        };
        (output, Source { input: input.into(), watch: self.key.clone() })
    }

    pub fn outputs(&self) -> impl Iterator<Item = (PathBuf, Source)> {
        self.inputs.iter().map(|input| self.output_of(input))
    }

    /// Takes in the files that a program's inputs have led to, and says whether they are other than before.
    pub fn set_files(&mut self, read: Vec<PathBuf>) -> bool {
        let Sources::Program { inputs, .. } = &self.watch.sources else { return false };
        let files = inputs.iter().cloned().chain(read).collect();
        std::mem::replace(&mut self.files, files) != self.files
    }

    /// What to scan after an event at `path`, if anything.
    pub fn scope_of(&self, path: &Path) -> Option<Scope> {
        match &self.key.dir {
            Some(dir) if dir.starts_with(path) => Some(Scope::whole(&self.key)),
            Some(dir) => path.starts_with(dir).then(|| Scope { watch: self.key.clone(), part: Some(path.into()) }),
            None => under(&self.files, path).next().map(|_| Scope::whole(&self.key)),
        }
    }

    /// Whether `path` could be, or could hold, one of its inputs or outputs.
    pub fn concerns(&self, path: &Path) -> bool {
        self.scope_of(path).is_some() || overlap(&self.watch.out, path)
    }

    /// For a path in a watched folder.
    pub fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let is_own_output = self.watch.options.emit.is_ir() && path.starts_with(&self.watch.out);
        let is_root = self.key.dir.as_deref() == Some(path);
        is_own_output || !is_root && self.ignored.matched_path_or_any_parents(path, is_folder).is_ignore()
    }

    /// Whether what `writer` writes could be among this watch's inputs, were it not for `feedback`.
    pub fn reads_from(&self, writer: &Self) -> bool {
        let out = &writer.watch.out;
        let is_part_of = |dir: &Path| out.starts_with(dir) && !self.is_ignored(out, !writer.key.is_program());
        writer.watch.options.emit.is_ir() && (self.depends_on(out) || self.key.dir.as_deref().is_some_and(is_part_of))
    }

    /// Whether it could build nothing if it left `out` alone.
    fn depends_on(&self, out: &Path) -> bool {
        self.key.dir.as_ref().is_some_and(|dir| dir.starts_with(out)) || under(&self.files, out).next().is_some()
    }

    pub fn check_feedback(&self, feedback: &[PathBuf]) -> Result<()> {
        match feedback.iter().find(|out| self.depends_on(out)) {
            Some(out) => Err(Error(format!(
                "the IR that is written to {} and to {} would be built into each other without end; choose another --out",
                out.shown(),
                self.watch.out.shown()
            ))),
            None => Ok(()),
        }
    }

    /// Takes in a scan of `part`, or of everything. Returns the inputs that are there, and those that no longer are,
    /// each of the latter with whether optd wrote its output.
    pub fn update(&mut self, part: Option<&Path>, mut found: Found) -> (BTreeSet<PathBuf>, Vec<(PathBuf, bool)>) {
        if part.is_none() {
            (self.unobserved, self.unreadable) = (None, None);
        }
        self.unobserved = found.unobserved.or(self.unobserved.take());
        self.unreadable = found.unreadable.or(self.unreadable.take());

        let known = |root| under(&self.inputs, root).chain(under(&self.built, root));
        // Not being able to see them is no reason to delete their outputs.
        found.inputs.extend(found.unlisted.iter().flat_map(|path| known(path)).cloned());
        let root = part.unwrap_or(Path::new(""));
        let lost: BTreeSet<PathBuf> = known(root).filter(|input| !found.inputs.contains(*input)).cloned().collect();
        for input in &lost {
            self.inputs.remove(input);
        }
        self.inputs.extend(found.inputs.iter().cloned());
        (found.inputs, lost.into_iter().map(|input| (input.clone(), self.built.remove(&input))).collect())
    }
}
