//! Fingerprints the source, so that no change to a pass, a rule or a message can meet bytes that another build wrote,
//! and nobody has to remember to raise a version.

use std::path::Path;
use std::{env, fs, io};

/// What turns a job into a result, and a result into stored bytes. Which jobs there are is no part of that: a key is
/// the hash of its job.
const SHAPES_RESULTS: &[&str] = &[
    "Cargo.lock",
    "passes/src",
    "jobs/src",
    "llvm/build.rs",
    "llvm/src",
    "llvm/shim",
    "remote/src",
    "engine/src/run/outcome.rs",
];
const SHAPES_THE_REST: &[&str] = &["engine/src", "link/src", "daemon/src/protocol.rs"];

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
    let directory = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    let mut hasher = blake3::Hasher::new();
    for (name, sources) in [("results.digest", SHAPES_RESULTS), ("source.digest", SHAPES_THE_REST)] {
        for path in sources.iter().map(|source| Path::new("..").join(source)) {
            println!("cargo::rerun-if-changed={}", path.display());
            absorb(&path, &mut hasher)?;
        }
        fs::write(Path::new(&directory).join(name), &hasher.finalize().as_bytes()[..20])?;
    }
    Ok(())
}
