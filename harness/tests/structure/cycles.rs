//! Which files use each other's items. A name counts for the file that defines it, not for one that passes it on.
//!
//! Calls of methods are not seen, since it would take types to resolve them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::modules::{self, ItemPath, Modules};

/// For each file, the files that it uses, each with one of the names.
type Uses<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, String>>;

enum Target {
    Module(ItemPath),
    ItemIn(ItemPath),
    /// An item of another crate.
    Foreign,
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The look-ups under way, since imports can go round in a circle.
    open: Vec<(ItemPath, String)>,
}

impl Resolver<'_> {
    fn resolve(&mut self, from: &[String], path: &[String]) -> Target {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                name => match self.look_up(&module, name) {
                    Some(Target::Module(inner)) => module = inner,
                    Some(target) => return target,
                    // A macro has defined it.
                    None if index > 0 && self.modules[&module].globs.is_empty() => return Target::ItemIn(module),
                    None => return Target::Foreign,
                },
            }
        }
        Target::Module(module)
    }

    fn look_up(&mut self, path: &ItemPath, name: &str) -> Option<Target> {
        let (module, child) = (&self.modules[path], [path, &[name.into()][..]].concat());
        let question = (path.clone(), name.to_owned());
        if self.modules.contains_key(&child) {
            return Some(Target::Module(child));
        } else if module.defined.contains(name) {
            return Some(Target::ItemIn(path.clone()));
        } else if self.open.contains(&question) {
            return None;
        }
        self.open.push(question);
        let found = match module.imports.get(name) {
            Some(import) => Some(self.resolve(path, import)),
            None => module.globs.iter().find_map(|glob| match self.resolve(path, glob) {
                Target::Module(source) => self.look_up(&source, name),
                Target::ItemIn(_) | Target::Foreign => None,
            }),
        };
        self.open.pop();
        found
    }
}

fn uses(modules: &Modules) -> Uses<'_> {
    let (mut uses, mut resolver) = (Uses::new(), Resolver { modules, open: Vec::new() });
    for (path, module) in modules {
        for name in BTreeSet::from_iter(&module.used) {
            if let Target::ItemIn(owner) = resolver.resolve(path, name)
                && modules[&owner].file != module.file
            {
                uses.entry(&module.file).or_default().entry(&modules[&owner].file).or_insert_with(|| name.join("::"));
            }
        }
    }
    uses
}

fn reachable<'a>(uses: &Uses<'a>, start: &'a Path) -> BTreeSet<&'a Path> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(file) = pending.pop() {
        pending.extend(uses.get(file).into_iter().flat_map(BTreeMap::keys).filter(|used| seen.insert(**used)));
    }
    seen
}

/// A line for each use that is part of a cycle, in the crate with this root file. Paths are relative to `base`.
pub fn find(root: &Path, base: &Path) -> Vec<String> {
    let modules = modules::load(root);
    let (uses, mut lines) = (uses(&modules), Vec::new());
    for (&user, used) in &uses {
        for (&file, name) in used.iter().filter(|(file, _)| reachable(&uses, file).contains(user)) {
            let [user, file] = [user, file].map(|path| path.strip_prefix(base).unwrap_or(path).display());
            lines.push(format!("{user} uses {name} of {file}"));
        }
    }
    lines
}
