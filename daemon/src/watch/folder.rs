//! One watched folder: which inputs it has, and the kernel watches that report changes to them.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::protocol::Watch;
use crate::text::PathText;
use crate::{Context, Error, Result, files};

pub struct Folder {
    pub watch: Watch,
    ignored: Gitignore,
    /// The output folders of other watches that it leaves alone, [lest they feed each other](super::cycles).
    pub feedback: Vec<PathBuf>,
    /// Whether `optd watch` asked for it, and not just the config.
    pub commanded: bool,
    pub inputs: BTreeSet<PathBuf>,
    /// The inputs whose outputs optd wrote, and so may delete.
    pub built: BTreeSet<PathBuf>,
    /// The folders that the kernel was asked to report on.
    pub observed: BTreeSet<PathBuf>,
    /// Why events may be missed, in which case the folder is polled.
    pub unobserved: Option<String>,
    /// Why the last scan may have missed inputs.
    pub unreadable: Option<String>,
}

fn ignore_rules(watch: &Watch) -> Result<Gitignore> {
    let mut rules = GitignoreBuilder::new(&watch.dir);
    for pattern in &watch.ignore {
        rules.add_line(None, pattern).context(|| format!("cannot ignore {pattern:?}"))?;
    }
    rules.build().context(|| "cannot use the ignore patterns".into())
}

/// Fails if a watch would have to leave its whole folder alone.
pub fn check_feedback(watch: &Watch, feedback: &[PathBuf]) -> Result<()> {
    match feedback.iter().find(|out| watch.dir.starts_with(out)) {
        Some(out) => Err(Error(format!(
            "the IR that is written to {} and to {} would be built into each other without end; choose another --out",
            out.shown(),
            watch.out.shown()
        ))),
        None => Ok(()),
    }
}

/// Watches are saved as JSON, which has no form for other bytes.
pub fn check_spelling(folder: &Path) -> Result<()> {
    let refusal = || Error(format!("{} is not valid UTF-8; rename it, or use `optd build`", folder.shown()));
    folder.to_str().map(drop).ok_or_else(refusal)
}

pub fn validate(watch: &Watch) -> Result<()> {
    check_spelling(&watch.dir)?;
    check_spelling(&watch.out)?;
    if watch.options.emit.is_ir() && watch.dir.starts_with(&watch.out) {
        return Err(Error(format!(
            "IR written to {} would be taken for input; choose another --out",
            watch.out.shown()
        )));
    }
    if watch.out.exists() && !watch.out.is_dir() {
        return Err(Error(format!("{} is not a folder; choose another --out", watch.out.shown())));
    }
    ignore_rules(watch).map(drop)
}

/// The paths of a set that are at or below `root`.
pub fn under<'s>(paths: &'s BTreeSet<PathBuf>, root: &'s Path) -> impl Iterator<Item = &'s PathBuf> {
    paths.range::<Path, _>((Bound::Included(root), Bound::Unbounded)).take_while(move |path| path.starts_with(root))
}

impl Folder {
    pub fn new(watch: Watch, commanded: bool, built: BTreeSet<PathBuf>) -> Result<Self> {
        let (feedback, inputs, observed, unobserved, unreadable) = Default::default();
        Ok(Self {
            ignored: ignore_rules(&watch)?,
            watch,
            feedback,
            commanded,
            inputs,
            built,
            observed,
            unobserved,
            unreadable,
        })
    }

    pub fn output_of(&self, input: &Path) -> PathBuf {
        let relative = input.strip_prefix(&self.watch.dir).unwrap_or(input);
        self.watch.out.join(relative).with_extension(self.watch.options.emit.extension())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let own_output = self.watch.options.emit.is_ir() && path.starts_with(&self.watch.out);
        own_output || path != self.watch.dir && self.ignored.matched_path_or_any_parents(path, is_folder).is_ignore()
    }

    /// Whether what `writer` writes could be among this watch's inputs, were it not for `feedback`.
    pub fn reads_from(&self, writer: &Self) -> bool {
        let (dir, out) = (&self.watch.dir, &writer.watch.out);
        writer.watch.options.emit.is_ir()
            && (dir.starts_with(out) || out.starts_with(dir) && !self.is_ignored(out, true))
    }

    fn observe(&mut self, folder: &Path, kernel: Option<&mut RecommendedWatcher>) {
        self.observed.insert(folder.into());
        let problem = match kernel.map(|kernel| kernel.watch(folder, RecursiveMode::NonRecursive)) {
            Some(Ok(())) => return,
            Some(Err(_)) if !folder.is_dir() => return,
            Some(Err(error)) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                "the kernel has no more watches (raise fs.inotify.max_user_watches)".to_owned()
            }
            Some(Err(error)) => error.to_string(),
            None => "inotify is unavailable (raise fs.inotify.max_user_instances)".to_owned(),
        };
        self.unobserved = Some(format!("polling, because {problem}"));
    }

    /// Observes the nearest folder above the watched one that exists, to see that one go and come back.
    fn observe_parent(&mut self, mut kernel: Option<&mut RecommendedWatcher>) {
        let mut observed = None;
        loop {
            let nearest = self.watch.dir.ancestors().skip(1).find(|folder| folder.is_dir()).map(Path::to_owned);
            // A nearer one may appear before the watch on this one takes effect.
            match nearest {
                Some(folder) if observed.as_ref() != Some(&folder) => {
                    self.observe(observed.insert(folder), kernel.as_deref_mut());
                }
                _ => return,
            }
        }
    }

    /// The inputs at or below `root`. Each folder is observed before it is listed, so no file falls in between.
    pub fn scan(&mut self, root: &Path, mut kernel: Option<&mut RecommendedWatcher>) -> BTreeSet<PathBuf> {
        if root == self.watch.dir {
            self.unobserved = None;
            self.unreadable = check_feedback(&self.watch, &self.feedback).err().map(|error| error.0);
            self.observed.clear();
            self.observe_parent(kernel.as_deref_mut());
        }
        let mut inputs = BTreeSet::new();
        let mut stack = vec![root.to_owned()];
        while let Some(path) = stack.pop() {
            if self.feedback.iter().any(|out| path.starts_with(out)) {
                continue;
            }
            match self.visit(&path, kernel.as_deref_mut(), &mut stack) {
                Ok(is_input) => inputs.extend(is_input.then_some(path)),
                Err(error) if files::is_absence(&error) || self.is_ignored(&path, true) => {}
                Err(error) => {
                    self.unreadable = Some(format!("cannot list {}: {error}", path.shown()));
                    // Not being able to see them is no reason to delete their outputs.
                    inputs.extend(under(&self.inputs, &path).chain(under(&self.built, &path)).cloned());
                }
            }
        }
        inputs
    }

    /// Whether `path` is an input. If it is a folder, its entries are added to `unvisited`.
    fn visit(
        &mut self,
        path: &Path,
        kernel: Option<&mut RecommendedWatcher>,
        unvisited: &mut Vec<PathBuf>,
    ) -> io::Result<bool> {
        // Links to folders are not followed, since they can form loops; links to files are.
        let is_root = path == self.watch.dir;
        let found = if is_root { path.metadata() } else { path.symlink_metadata() }?;
        if self.is_ignored(path, found.is_dir()) {
            return Ok(false);
        }
        if !found.is_dir() {
            let is_ir = path.extension().is_some_and(|extension| extension == "ll" || extension == "bc");
            return Ok(is_ir && !is_root && (found.is_file() || !files::is_gone(path)));
        }
        self.observe(path, kernel);
        for entry in fs::read_dir(path)? {
            unvisited.push(entry?.path());
        }
        Ok(false)
    }
}
