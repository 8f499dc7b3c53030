//! One watched folder: which inputs it has, and the kernel watches that report changes to them.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::protocol::Watch;
use crate::{Context, Error, Result};

pub struct Folder {
    pub watch: Watch,
    ignored: Gitignore,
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

pub fn validate(watch: &Watch) -> Result<()> {
    if watch.options.emit.is_ir() && watch.dir.starts_with(&watch.out) {
        return Err(Error(format!(
            "IR written to {} would be taken for input; choose another --out",
            watch.out.display()
        )));
    }
    if watch.out.exists() && !watch.out.is_dir() {
        return Err(Error(format!("{} is not a folder; choose another --out", watch.out.display())));
    }
    ignore_rules(watch).map(drop)
}

/// The paths of a set that are at or below `root`.
pub fn under<'s>(paths: &'s BTreeSet<PathBuf>, root: &'s Path) -> impl Iterator<Item = &'s PathBuf> {
    paths.range::<Path, _>((Bound::Included(root), Bound::Unbounded)).take_while(move |path| path.starts_with(root))
}

impl Folder {
    pub fn new(watch: Watch, commanded: bool, built: BTreeSet<PathBuf>) -> Result<Self> {
        let (inputs, observed, unobserved, unreadable) = Default::default();
        Ok(Self { ignored: ignore_rules(&watch)?, watch, commanded, inputs, built, observed, unobserved, unreadable })
    }

    pub fn output_of(&self, input: &Path) -> PathBuf {
        let relative = input.strip_prefix(&self.watch.dir).unwrap_or(input);
        self.watch.out.join(relative).with_extension(self.watch.options.emit.extension())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let own_output = self.watch.options.emit.is_ir() && path.starts_with(&self.watch.out);
        own_output || path != self.watch.dir && self.ignored.matched_path_or_any_parents(path, is_folder).is_ignore()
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
            (self.unobserved, self.unreadable) = (None, None);
            self.observed.clear();
            self.observe_parent(kernel.as_deref_mut());
        }
        let mut inputs = BTreeSet::new();
        let mut stack = vec![root.to_owned()];
        while let Some(path) = stack.pop() {
            // Links to folders are not followed, since they can form loops; links to files are.
            let is_folder = path.is_dir() && (path == self.watch.dir || !path.is_symlink());
            if self.is_ignored(&path, is_folder) {
                continue;
            }
            if !is_folder {
                let is_ir = path.extension().is_some_and(|extension| extension == "ll" || extension == "bc");
                inputs.extend((is_ir && path != self.watch.dir && path.is_file()).then_some(path));
                continue;
            }
            self.observe(&path, kernel.as_deref_mut());
            match fs::read_dir(&path) {
                Ok(entries) => stack.extend(entries.flatten().map(|entry| entry.path())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    self.unreadable = Some(format!("cannot list {}: {error}", path.display()));
                    // Not being able to see them is no reason to delete their outputs.
                    inputs.extend(under(&self.inputs, &path).cloned());
                }
            }
        }
        inputs
    }
}
