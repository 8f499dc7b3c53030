//! The files of a crate use each other in one direction only.

mod cycles;
mod modules;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use optd_harness::programs::workspace;
use optd_harness::stdout;
use serde::Deserialize;

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    src_path: PathBuf,
}

#[test]
fn no_crate_has_an_import_cycle() {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let metadata = stdout(Command::new("cargo").args(arguments).current_dir(workspace()));
    let Metadata { workspace_root, packages } = serde_json::from_str(&metadata).unwrap();
    assert!(packages.len() > 5);
    let roots = packages.iter().flat_map(|package| &package.targets);
    let uses: Vec<String> = roots.flat_map(|root| cycles::find(&root.src_path, &workspace_root)).collect();
    assert!(uses.is_empty(), "these uses form cycles:\n{}", uses.join("\n"));
}

/// The files that are in a cycle, in a crate of `lib.rs`, `a.rs`, `b/mod.rs` and `b/c.rs`.
fn in_cycles([lib, a, b, c]: [&str; 4]) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    let (lib, b) = (format!("mod a; pub mod b; {lib}"), format!("pub mod c; {b}"));
    for (name, text) in [("lib.rs", &*lib), ("a.rs", a), ("b/mod.rs", &b), ("b/c.rs", c)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let uses = cycles::find(&folder.path().join("lib.rs"), folder.path());
    let mut files: Vec<&str> = uses.iter().filter_map(|line| line.split(' ').next()).collect();
    files.dedup();
    files.join(" ")
}

#[test]
fn cycles_are_found_however_they_are_spelled() {
    let c_uses_a = "pub struct C(crate::a::A);";
    for (files, expected) in [
        (["", "use crate::b::{self, c::{C as D}}; pub struct A(D);", "", c_uses_a], "a.rs b/c.rs"),
        (["", "use crate::b; pub struct A(b::C);", "pub use self::c::C;", c_uses_a], "a.rs b/c.rs"),
        (["", "use crate::b::*; pub struct A(C);", "pub use c::*;", c_uses_a], "a.rs b/c.rs"),
        (["", "pub struct A; fn f() { dbg!(crate::b::c::C::new()); }", "", c_uses_a], "a.rs b/c.rs"),
        (["", "pub struct A; mod inner { use super::super::b::c::C; }", "", c_uses_a], "a.rs b/c.rs"),
        (["", "define!(A); use crate::b::c::C;", "", c_uses_a], "a.rs b/c.rs"),
        (["", "pub struct A(crate::b::B);", "pub struct B(c::C);", c_uses_a], "a.rs b/c.rs b/mod.rs"),
        (["type Key = u8; fn f() { a::g() }", "use crate::Key; pub fn g() {}", "", ""], "a.rs lib.rs"),
        (["pub use a::A; struct Root(A);", "use super::*; pub struct A(Root);", "", ""], "a.rs lib.rs"),
    ] {
        assert_eq!(in_cycles(files), expected, "{files:?}");
    }
}

#[test]
fn declaring_and_reexporting_make_no_cycle() {
    let c_uses_a = "use crate::A; pub struct C(A);";
    for files in [
        ["pub use a::A; pub(crate) use b::c::C;", "pub struct A;", "", c_uses_a],
        ["pub use a::A; type Key = u8;", "pub struct A(crate::Key);", "pub use c::*;", c_uses_a],
        ["pub use a::A;", "pub struct A; #[cfg(test)] mod tests { use crate::b::c::C; }", "", c_uses_a],
        ["pub use a::A;", "/// [`crate::b::c::C`]\npub struct A; const S: &str = \"crate::b::c::C\";", "", c_uses_a],
        ["pub use a::f; struct Root; fn g(f: u8) { x.f() }", "use super::*; pub fn f(_: Root) {}", "", ""],
    ] {
        assert_eq!(in_cycles(files), "", "{files:?}");
    }
}
