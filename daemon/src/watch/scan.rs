//! Looks at the file system for a watch. Each folder is observed before it is looked at, so no write falls in between.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use optd_engine::Stamp;
use optd_jobs::Digest;

use super::kernel::Kernel;
use super::schedule::Stamps;
use super::watched::{Found, Watched};
use crate::files;
use crate::protocol::Sources;
use crate::text::PathText;

/// The inputs at or below `part`, or all of them.
pub fn scan(watched: &Watched, part: Option<&Path>, kernel: &mut Kernel) -> Found {
    kernel.connect();
    let run = |kernel: &mut Kernel| {
        let mut scan = Scan { watched, kernel, found: Found::default() };
        match part {
            Some(part) => scan.walk(part),
            None => scan.everything(),
        }
        scan.found
    };
    if part.is_some() { run(kernel) } else { kernel.replace(&watched.key, run) }
}

/// The files that the output of `input` is built from.
pub fn files_of(watched: &Watched, input: &Path) -> Vec<PathBuf> {
    if watched.key.is_program() { watched.files.iter().cloned().collect() } else { vec![input.into()] }
}

/// The files' stamps, and whether all are old enough for any later write to show.
pub fn stamps(inputs: &[PathBuf], output: &Path) -> (Stamps, bool) {
    let (inputs, output): (Vec<_>, _) = (inputs.iter().map(|input| Stamp::of(input)).collect(), Stamp::of(output));
    let are_settled = inputs.iter().chain([&output]).all(|stamp| stamp.is_some_and(|stamp| stamp.is_settled()));
    (Stamps { inputs: Digest::of(&inputs), output: Digest::of(&output) }, are_settled)
}

struct Scan<'a> {
    watched: &'a Watched,
    kernel: &'a mut Kernel,
    found: Found,
}

impl Scan<'_> {
    fn everything(&mut self) {
        let watched = self.watched;
        self.found.unreadable = watched.check_feedback(&watched.feedback).err().map(|error| error.0);
        match &watched.watch.sources {
            Sources::Folder { dir, .. } => {
                self.observe_nearest(dir.parent().unwrap_or(dir));
                self.walk(dir);
            }
            Sources::Program { inputs, .. } => {
                for folder in watched.files.iter().filter_map(|file| file.parent()).collect::<BTreeSet<_>>() {
                    self.observe_nearest(folder);
                }
                self.found.inputs.extend(inputs.first().filter(|_| self.found.unreadable.is_none()).cloned());
            }
        }
    }

    fn observe(&mut self, folder: &Path) {
        if let Err(problem) = self.kernel.observe(&self.watched.key, folder) {
            self.found.unobserved = Some(format!("polling, because {problem}"));
        }
    }

    /// Observes `folder`, or else the nearest one above it that exists, to see it come back.
    fn observe_nearest(&mut self, folder: &Path) {
        let mut observed = None;
        // A nearer one may appear before the watch on this one takes effect.
        while let Some(nearest) = folder.ancestors().find(|it| it.is_dir()).filter(|&it| observed != Some(it)) {
            self.observe(nearest);
            observed = Some(nearest);
        }
    }

    fn walk(&mut self, root: &Path) {
        let mut unvisited = vec![root.to_owned()];
        while let Some(path) = unvisited.pop() {
            if self.watched.feedback.iter().any(|out| path.starts_with(out)) {
                continue;
            }
            match self.visit(&path, &mut unvisited) {
                Ok(is_input) => self.found.inputs.extend(is_input.then_some(path)),
                Err(error) if files::is_absence(&error) || self.watched.is_ignored(&path, true) => {}
                Err(error) => {
                    self.found.unreadable = Some(format!("cannot list {}: {error}", path.shown()));
                    self.found.unlisted.push(path);
                }
            }
        }
    }

    /// Whether `path` is an input. If it is a folder, its entries are added to `unvisited`.
    fn visit(&mut self, path: &Path, unvisited: &mut Vec<PathBuf>) -> io::Result<bool> {
        // Links to folders are not followed, since they can form loops; links to files are.
        let is_root = self.watched.key.dir.as_deref() == Some(path);
        let found = if is_root { path.metadata() } else { path.symlink_metadata() }?;
        if self.watched.is_ignored(path, found.is_dir()) {
            return Ok(false);
        }
        if !found.is_dir() {
            return Ok(files::is_named_ir(path) && !is_root && (found.is_file() || !files::is_gone(path)));
        }
        self.observe(path);
        for entry in fs::read_dir(path)? {
            unvisited.push(entry?.path());
        }
        Ok(false)
    }
}
