//! Fingerprints the source of everything that shapes a cached result.
//!
//! The fingerprint is in every key and in both handshakes, so no change to a pass, a rule or a message can meet
//! bytes that another build wrote, and nobody has to remember to raise a version.

use std::path::Path;
use std::{env, fs, io};

const SOURCES: [&str; 7] =
    ["remote/src", "passes/src", "jobs/src", "llvm/src", "llvm/shim", "engine/src", "daemon/src/protocol.rs"];

fn absorb(path: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    if path.is_dir() {
        let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| absorb(child, hasher))
    } else {
        hasher.update(blake3::hash(&fs::read(path)?).as_bytes());
        Ok(())
    }
}

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for source in SOURCES {
        let path = Path::new("..").join(source);
        println!("cargo::rerun-if-changed={}", path.display());
        absorb(&path, &mut hasher)?;
    }
    let directory = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    fs::write(Path::new(&directory).join("source.digest"), &hasher.finalize().as_bytes()[..20])
}
