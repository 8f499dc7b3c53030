//! The set of watches, as commands and the config change it. It touches no file.

use std::collections::BTreeMap;
use std::path::Path;

use super::cycles;
use super::key::WatchKey;
use super::watched::Watched;
use crate::protocol::Watch;
use crate::text::PathText;
use crate::{Error, Result};

#[derive(Default)]
pub struct Registry(BTreeMap<WatchKey, Watched>);

/// What the caller must act on, in this order.
#[derive(Default)]
pub struct Changes {
    pub ended: Vec<Watched>,
    /// The watches that are new, or that now leave other files alone.
    pub to_scan: Vec<WatchKey>,
}

impl Registry {
    pub fn get(&self, key: &WatchKey) -> Option<&Watched> {
        self.0.get(key)
    }

    pub fn get_mut(&mut self, key: &WatchKey) -> Option<&mut Watched> {
        self.0.get_mut(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Watched> {
        self.0.values()
    }

    /// Takes up the watches that an earlier daemon saved.
    pub fn restore(&mut self, saved: Vec<Watched>) -> Changes {
        self.apply(Vec::new(), saved)
    }

    /// `optd watch`.
    pub fn command(&mut self, watch: Watch) -> Result<Changes> {
        let added = Watched::new(watch, true)?;
        let all: Vec<&Watched> = self.iter().filter(|other| other.key != added.key).chain([&added]).collect();
        // An older cycle is not this watch's fault.
        for watched in all.iter().filter(|watched| watched.check_feedback(&watched.feedback).is_ok()) {
            watched.check_feedback(&cycles::feedback(watched, &all))?;
        }
        Ok(self.apply(Vec::new(), vec![added]))
    }

    /// `optd unwatch`. `path` is a watched folder, or a program's output.
    pub fn end(&mut self, path: &Path, out: Option<&Path>) -> Result<Changes> {
        let is_meant =
            |key: &&WatchKey| **key.dir.as_ref().unwrap_or(&key.out) == *path && out.is_none_or(|out| *key.out == *out);
        let keys: Vec<WatchKey> = self.0.keys().filter(is_meant).cloned().collect();
        if keys.is_empty() {
            let remedy = "name a folder or a program's output that `optd status` lists";
            return Err(Error(format!("nothing watches {}; {remedy}", path.shown())));
        }
        if keys.iter().any(|key| !self.0[key].commanded) {
            return Err(Error(format!("the config watches {}; remove it there and run `optd reload`", path.shown())));
        }
        Ok(self.apply(keys, Vec::new()))
    }

    /// Starts the config's watches, and ends those that only an earlier config asked for.
    pub fn configure(&mut self, watches: Vec<Watch>) -> Result<Changes> {
        let added = watches.into_iter().map(|watch| Watched::new(watch, false)).collect::<Result<Vec<_>>>()?;
        let dropped = self.iter().filter(|old| !old.commanded && added.iter().all(|new| new.key != old.key));
        Ok(self.apply(dropped.map(|old| old.key.clone()).collect(), added))
    }

    /// Asking for a watch again changes nothing, and asking with other options replaces it.
    fn apply(&mut self, ended: Vec<WatchKey>, added: Vec<Watched>) -> Changes {
        let mut changes =
            Changes { ended: ended.iter().filter_map(|key| self.0.remove(key)).collect(), to_scan: Vec::new() };
        for mut new in added {
            if let Some(old) = self.0.get_mut(&new.key) {
                old.commanded |= new.commanded;
                if old.watch == new.watch {
                    continue;
                }
                new.commanded = old.commanded;
                if old.watch.options.emit == new.watch.options.emit {
                    new.built = std::mem::take(&mut old.built);
                }
            }
            changes.to_scan.push(new.key.clone());
            changes.ended.extend(self.0.insert(new.key.clone(), new));
        }

        let all: Vec<&Watched> = self.iter().collect();
        let feedback: Vec<_> = all.iter().map(|watched| cycles::feedback(watched, &all)).collect();
        for (watched, feedback) in self.0.values_mut().zip(feedback) {
            if watched.feedback != feedback {
                watched.feedback = feedback;
                changes.to_scan.push(watched.key.clone());
            }
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use optd_jobs::{Emit, Options};

    use super::*;
    use crate::protocol::Sources;
    use crate::watch::watched::Found;

    fn folder(dir: &str, out: &str, emit: Emit) -> Watch {
        let sources = Sources::Folder { dir: dir.into(), ignore: Vec::new() };
        Watch { sources, out: out.into(), options: Options { emit, ..Options::default() }, strict: false }
    }

    fn program(inputs: &[&str], out: &str, emit: Emit) -> Watch {
        let inputs = inputs.iter().map(PathBuf::from).collect();
        Watch { sources: Sources::Program { inputs, exports: None, directory: "/".into() }, ..folder("", out, emit) }
    }

    fn counts(changes: Result<Changes>) -> (usize, usize) {
        changes.map(|changes| (changes.ended.len(), changes.to_scan.len())).unwrap()
    }

    #[test]
    fn a_program_is_known_by_its_output() {
        let mut registry = Registry::default();
        assert_eq!(counts(registry.command(program(&["/a.bc", "/b.bc"], "/p.o", Emit::Object))), (0, 1));
        assert_eq!(counts(registry.command(program(&["/a.bc", "/b.bc"], "/p.o", Emit::Object))), (0, 0));
        assert_eq!(counts(registry.command(program(&["/b.bc", "/a.bc"], "/p.o", Emit::Object))), (1, 1));
        assert!(registry.end(Path::new("/a.bc"), None).is_err());
        assert_eq!(counts(registry.end(Path::new("/p.o"), None)), (1, 0));
    }

    #[test]
    fn the_config_ends_only_its_own_watches() {
        let (mut registry, [a, b]) = (Registry::default(), ["/a", "/b"].map(|dir| folder(dir, "/obj", Emit::Object)));
        assert_eq!(counts(registry.configure(vec![a.clone(), b])), (0, 2));
        assert!(registry.end(Path::new("/a"), None).is_err_and(|error| error.0.contains("the config watches")));
        assert_eq!(counts(registry.command(a.clone())), (0, 0));
        assert_eq!(counts(registry.configure(Vec::new())), (1, 0));
        assert_eq!(registry.iter().map(|watched| &watched.watch).collect::<Vec<_>>(), [&a]);
    }

    #[test]
    fn a_program_may_read_what_a_watch_writes_unless_it_feeds_that_watch() {
        let mut registry = Registry::default();
        registry.command(folder("/ir", "/opt", Emit::Bitcode)).unwrap();
        registry.command(program(&["/opt/a.bc"], "/all.bc", Emit::Bitcode)).unwrap();
        registry.command(program(&["/opt/a.bc"], "/ir/all.o", Emit::Object)).unwrap();
        for cycle in
            [program(&["/opt/a.bc"], "/ir/all.bc", Emit::Bitcode), program(&["/all.bc"], "/ir/b.bc", Emit::Bitcode)]
        {
            assert!(registry.command(cycle).is_err_and(|error| error.0.contains("without end")));
        }
        assert_eq!(registry.iter().count(), 3);
    }

    #[test]
    fn only_an_input_that_is_known_to_be_gone_is_lost() {
        let mut watched = Watched::new(folder("/ir", "/obj", Emit::Object), true).unwrap();
        let inputs = ["/ir/a.ll", "/ir/b.ll", "/ir/shut/c.ll"].map(PathBuf::from);
        watched.update(None, Found { inputs: inputs.clone().into(), ..Found::default() });
        watched.built.insert(inputs[0].clone());
        assert_eq!(watched.update(Some(&inputs[1]), Found::default()).1, [(inputs[1].clone(), false)]);
        let (there, lost) = watched.update(None, Found { unlisted: vec!["/ir/shut".into()], ..Found::default() });
        assert_eq!((there, lost), ([inputs[2].clone()].into(), vec![(inputs[0].clone(), true)]));
    }
}
