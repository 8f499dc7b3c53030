//! Setting a workspace up, and reading what became of its links.

use std::path::Path;

use serde_json::Value;

use crate::Project;

pub const SMALL_PRINTS: &str = "285 3628800 false\n";

impl Project {
    /// Each of its files comes after a line `//--- PATH`.
    pub fn workspace(name: &str) -> Self {
        let project = Self::new();
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/workspaces/{name}.txt"));
        for part in std::fs::read_to_string(file).unwrap().split("//--- ").skip(1) {
            let (path, text) = part.split_once('\n').unwrap();
            project.write(path, text);
        }
        project
    }

    /// Adds lines to `[profile.release]`.
    pub fn profile(self, lines: &str) -> Self {
        self.write("Cargo.toml", format!("{}\n[profile.release]\n{lines}\n", self.text("Cargo.toml")));
        self
    }

    pub fn replace(&self, file: &str, old: &str, new: &str) {
        assert!(self.text(file).contains(old), "{file} has no {old}");
        self.write(file, self.text(file).replace(old, new));
    }

    /// Runs a script that must succeed. Returns what it prints, and the lines that it adds to the log.
    pub fn logged(&self, script: &str) -> (String, Vec<Value>) {
        let log = || if self.path("instance/state/launcher.log").exists() { self.log() } else { Vec::new() };
        let before = log().len();
        (self.shell(script), log().split_off(before))
    }

    /// The same for a script with so many links, all of which must go function by function.
    pub fn linked(&self, links: usize, script: &str) -> (String, Vec<Value>) {
        let (printed, log) = self.logged(script);
        assert!(log.len() == links && log.iter().all(|line| line["outcome"] == "per-function"), "{script}: {log:#?}");
        (printed, log)
    }
}
