//! Debug info: it says what LLVM would have said, debuggers agree with it, and moving lines rebuilds nothing.

mod debuggers;
mod dump;
mod fidelity;
mod reuse;
mod tables;
mod units;

use optd_harness::{Built, Sandbox};

use crate::objects::complaints;
use crate::support::*;

const TOURS: [&str; 2] = ["tour.c", "tour.cpp"];

/// A sandbox with the files of `tests/debug` in it.
fn with_tours() -> Sandbox {
    let sandbox = sandbox();
    sandbox.shell(&format!("cp '{}'/*.* .", fixture("debug").display()));
    sandbox
}

/// Builds `source` function by function as `ours.o`.
fn build(sandbox: &Sandbox, source: &str, flags: &str, options: &[&str]) -> Built {
    emit_ir(sandbox, source, &flags.split(' ').collect::<Vec<_>>(), "unit.bc");
    let built = sandbox.build("unit.bc", "ours.o", &[options, &["--strict"]].concat());
    verify(sandbox, "ours.o");
    built
}

fn verify(sandbox: &Sandbox, object: &str) {
    sandbox.shell(&format!("llvm-dwarfdump-22 --verify {object}"));
    assert_eq!(complaints(sandbox, object), "");
}

/// The number of the line that ends in `// stop: NAME`, for each name.
fn stops(sandbox: &Sandbox, file: &str) -> Vec<(String, usize)> {
    let text = String::from_utf8(sandbox.read(file)).unwrap();
    text.lines().zip(1..).filter_map(|(line, number)| Some((line.split_once("// stop: ")?.1.into(), number))).collect()
}

type Change = fn(&str) -> String;

/// Edits that change no code. Each applies to the result of the one before.
const HARMLESS_EDITS: [(&str, Change); 5] = [
    ("a comment at the top", |source| format!("// One.\n// Two.\n{source}")),
    ("a blank line inside each function", |source| source.replace(";\n  observe(", ";\n\n  observe(")),
    ("a renamed local", |source| source.replace("renamed", "called_something_else")),
    ("deeper indentation", |source| source.replace("\n  ", "\n    ")),
    ("a moved function", |source| {
        let mut parts: Vec<&str> = source.split("// part: ").collect();
        parts.swap(1, 2);
        parts.join("// part: ")
    }),
];

fn edit(sandbox: &Sandbox, file: &str, change: impl Fn(&str) -> String) {
    let before = String::from_utf8(sandbox.read(file)).unwrap();
    assert_ne!(change(&before), before);
    sandbox.write(file, change(&before));
}

/// Writes `tour.rs` as `unit.bc`.
fn emit_rust(sandbox: &Sandbox, flags: &str) {
    let unoptimized = "-C opt-level=2 -C no-prepopulate-passes -C codegen-units=1 -C prefer-dynamic";
    sandbox.shell(&format!("rustc --edition 2021 {unoptimized} {flags} --emit=llvm-bc=unit.bc tour.rs"));
}
