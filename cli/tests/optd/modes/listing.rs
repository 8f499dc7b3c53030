//! Compares the functions of two modules up to names and numbering.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use optd_harness::Sandbox;
use regex_lite::{Captures, Regex};

/// A named type, an attribute group or a metadata node.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"%"[^"]+"|%[-\w.$]+|#\d+|!\d+"#).unwrap());

/// Each function's text, with whatever it refers to by name or number written out in its place.
pub fn functions(sandbox: &Sandbox, bitcode: &str) -> BTreeMap<String, String> {
    let text = sandbox.shell(&format!("opt-22 -discard-value-names -S '{bitcode}'"));
    let definitions: BTreeMap<&str, &str> = text
        .lines()
        .filter(|line| line.starts_with(['%', '!']) || line.starts_with("attributes"))
        .filter_map(|line| line.trim_start_matches("attributes ").split_once(" = "))
        .collect();
    let function = |from: &str| {
        let name = from.split(['@', '(']).find(|piece| from.contains(&format!("@{piece}("))).unwrap();
        let lines = from.split("\n}").next().unwrap().lines();
        // Predecessors are listed in the order of a use list.
        let body: Vec<&str> = lines.map(|line| line.split("; preds").next().unwrap().trim_end()).collect();
        (name.to_owned(), expand(&body.join("\n"), &definitions, &mut Vec::new()))
    };
    text.split("\ndefine ").skip(1).map(function).collect()
}

/// Metadata can be cyclic, so a node is written out once and then goes by the order of its first use.
fn expand(text: &str, definitions: &BTreeMap<&str, &str>, nodes: &mut Vec<String>) -> String {
    let replace = |found: &Captures<'_>| {
        let name = &found[0];
        match (nodes.iter().position(|node| node == name), definitions.get(name)) {
            (Some(position), _) => format!("!{position}"),
            (None, None) => name.to_owned(),
            (None, Some(definition)) => {
                nodes.extend(name.starts_with('!').then(|| name.to_owned()));
                expand(definition, definitions, nodes)
            }
        }
    };
    REFERENCE.replace_all(text, replace).into_owned()
}

/// The functions of `input` as opt leaves them.
pub fn by_opt(sandbox: &Sandbox, input: &str, passes: &str) -> BTreeMap<String, String> {
    sandbox.shell(&format!("opt-22 -passes='{passes}' '{input}' -o '{input}.opt.bc'"));
    functions(sandbox, &format!("{input}.opt.bc"))
}

/// The functions of `input` as optd leaves them, and the reason if it fell back.
pub fn by_optd(sandbox: &Sandbox, input: &str, options: &[&str]) -> (BTreeMap<String, String>, Option<String>) {
    let output = format!("{input}.optd.bc");
    let built = sandbox.build(input, &output, &[options, &["--emit=bc"]].concat());
    (functions(sandbox, &output), built.fallback_detail)
}

#[track_caller]
pub fn assert_same(ours: &BTreeMap<String, String>, theirs: &BTreeMap<String, String>) {
    assert!(!ours.is_empty() && ours.keys().eq(theirs.keys()), "{:?} against {:?}", ours.keys(), theirs.keys());
    for (name, body) in ours {
        assert!(*body == theirs[name], "optd:\n{body}\nopt:\n{}", theirs[name]);
    }
}
