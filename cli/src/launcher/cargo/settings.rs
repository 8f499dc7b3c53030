//! Looks up single keys in cargo's config: `--config`, then the environment, then the files from the nearest outwards.
//!
//! `cargo config get` is not stable, and no crate reads `--config` or profiles. A file that cannot be read is left for
//! cargo to complain about.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use optd_daemon::files;
use toml::{Table, Value};

/// Ends a file that includes itself.
const MAX_DEPTH: usize = 8;

/// A file, or one `--config`.
struct Layer {
    table: Table,
    /// What its relative paths start from.
    base: PathBuf,
}

pub struct Settings {
    given: Vec<Layer>,
    files: Vec<Layer>,
}

/// An empty one counts as unset.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub fn read_table(file: &Path) -> Option<Table> {
    std::fs::read_to_string(file).ok()?.parse().ok()
}

/// `key` has dots between its parts.
pub fn look_up<'t>(table: &'t Table, key: &str) -> Option<&'t Value> {
    let mut parts = key.split('.');
    let first = table.get(parts.next()?)?;
    parts.try_fold(first, |value, part| value.get(part))
}

/// The file, and then those that it includes.
fn layers(file: &Path, depth: usize) -> Vec<Layer> {
    let Some(table) = read_table(file).filter(|_| depth < MAX_DEPTH) else { return Vec::new() };
    let included = table.get("include").and_then(Value::as_array).into_iter().flatten().rev();
    let included = included.filter_map(|entry| entry.get("path").unwrap_or(entry).as_str());
    let included: Vec<_> = included.flat_map(|path| layers(&file.with_file_name(path), depth + 1)).collect();
    let base = file.ancestors().nth(2).unwrap_or(file).into();
    [Layer { table, base }].into_iter().chain(included).collect()
}

impl Settings {
    /// The files are those of `start` and of the folders above it, and the one in cargo's home.
    pub fn load<'g>(start: Option<&Path>, given: impl Iterator<Item = &'g OsStr>) -> Self {
        let start = start.map(files::resolve);
        let home = variable("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        let folders = start.iter().flat_map(|start| start.ancestors()).map(|folder| folder.join(".cargo"));
        let file =
            |folder: PathBuf| ["config", "config.toml"].map(|it| folder.join(it)).into_iter().find(|it| it.exists());
        let read = |word: &OsStr| match word.to_str().and_then(|text| text.parse().ok()) {
            Some(table) if !Path::new(word).exists() => vec![Layer { table, base: files::resolve(".".as_ref()) }],
            _ => layers(&files::resolve(word.as_ref()), 0),
        };
        Self {
            given: given.collect::<Vec<_>>().into_iter().rev().flat_map(read).collect(),
            files: folders.chain(home).filter_map(file).flat_map(|file| layers(&file, 0)).collect(),
        }
    }

    /// With the folder that a path in it starts from.
    fn find(&self, key: &str) -> Option<(Value, PathBuf)> {
        let within = |layers: &[Layer]| {
            layers.iter().find_map(|layer| Some((look_up(&layer.table, key)?.clone(), layer.base.clone())))
        };
        let name = format!("CARGO_{}", key.to_uppercase().replace(['.', '-'], "_"));
        let in_environment = || Some((env::var(name).ok()?.into(), files::resolve(".".as_ref())));
        within(&self.given).or_else(in_environment).or_else(|| within(&self.files))
    }

    pub fn value(&self, key: &str) -> Option<Value> {
        Some(self.find(key)?.0)
    }

    /// A list, or a string with spaces between its words.
    pub fn words(&self, key: &str) -> Option<Vec<String>> {
        match self.value(key)? {
            Value::Array(list) => list.iter().map(|word| Some(word.as_str()?.into())).collect(),
            text => Some(text.as_str()?.split_whitespace().map(String::from).collect()),
        }
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        let (value, base) = self.find(key)?;
        let path = value.as_str().filter(|path| !path.is_empty())?;
        // cargo has names such as `{workspace-root}` for some folders.
        Some(if path.starts_with('{') { path.into() } else { base.join(path) })
    }

    /// The program that has been chosen as `rustc`, `rustdoc` or `rustc-wrapper`. An empty name takes a choice back.
    pub fn tool(&self, name: &str) -> Option<OsString> {
        let (program, base) = match env::var_os(name.to_uppercase().replace('-', "_")) {
            Some(program) => (program, files::resolve(".".as_ref())),
            None => {
                self.find(&format!("build.{name}")).and_then(|(value, base)| Some((value.as_str()?.into(), base)))?
            }
        };
        let is_path = program.as_encoded_bytes().contains(&b'/');
        Some(if is_path { base.join(program).into() } else { program }).filter(|program| !program.is_empty())
    }
}
