//! What is slow to make and serves every later run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use optd_harness::programs::workspace;
use optd_harness::run;

/// The last release that built one file at a time and kept nothing in memory.
pub const RELEASE: &str = "c03d483";

pub struct Kept {
    root: PathBuf,
    release_binaries: Option<PathBuf>,
}

/// Runs a shell script in a folder. It must succeed.
pub fn shell(folder: &Path, script: &str) {
    run(Command::new("bash").args(["-euo", "pipefail", "-c", script]).current_dir(folder));
}

pub fn write(path: PathBuf, contents: impl AsRef<[u8]>) {
    fs::write(&path, contents).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

pub fn read(path: PathBuf) -> Vec<u8> {
    fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

impl Kept {
    pub fn new(root: &Path, release_binaries: Option<PathBuf>) -> io::Result<Self> {
        let release_binaries = release_binaries.map(std::path::absolute).transpose()?;
        Ok(Self { root: std::path::absolute(root)?, release_binaries })
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.root.join(name);
        fs::create_dir_all(&folder).expect("a folder to keep things in");
        folder
    }

    /// A folder that `make` has filled, now or in an earlier run. After an interruption it gets what it left.
    pub fn made(&self, name: &str, make: impl FnOnce(&Path)) -> PathBuf {
        let folder = self.folder(name);
        if !folder.join("done").exists() {
            println!("making {}", folder.display());
            make(&folder);
            write(folder.join("done"), "");
        }
        folder
    }

    /// The release's `optd`. If it cannot be had, that is said.
    pub fn release(&self) -> Option<PathBuf> {
        if let Some(folder) = &self.release_binaries {
            let optd = folder.join("optd");
            assert!(optd.exists(), "there is no {}; check --release-binaries", optd.display());
            return Some(optd);
        }
        let archive = self.folder(RELEASE).join("source.tar");
        let mut git = Command::new("git");
        git.args(["archive", RELEASE, "-o"]).arg(&archive).current_dir(workspace());
        if !archive.with_file_name("done").exists() && !git.output().is_ok_and(|output| output.status.success()) {
            println!("skipped: the git history lacks release {RELEASE}; fetch it, or give --release-binaries");
            return None;
        }
        let build = "tar -xf source.tar; cargo build --release --locked --package optd --target-dir target";
        Some(self.made(RELEASE, |folder| shell(folder, build)).join("target/release/optd"))
    }
}
