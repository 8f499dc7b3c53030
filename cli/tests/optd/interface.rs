//! What programs may rely on: every line of `interface.txt` is a flag, a config key or a JSON field of a release.

use std::collections::BTreeSet;

use optd_harness::Sandbox;
use serde_json::Value;

use crate::support::*;

fn add_fields(lines: &mut BTreeSet<String>, path: &str, value: &Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, field)| add_fields(lines, &format!("{path}.{name}"), field));
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().for_each(|item| add_fields(lines, &format!("{path}[]"), item));
        }
        _ => _ = lines.insert(path.into()),
    }
}

fn add_flags(lines: &mut BTreeSet<String>, sandbox: &Sandbox, command: &[&str]) {
    let help = sandbox.optd(&[command, &["-h"]].concat());
    let section = |title| help.lines().skip_while(move |line| *line != title).skip(1).take_while(|it| !it.is_empty());
    let options = help.lines().filter(|line| line.trim_start().starts_with('-') && !line.contains("--help"));
    let flags = options.flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
    lines.extend(flags.map(|flag| [command, &[flag.trim_end_matches(',')]].concat().join(" ")));
    for name in section("Commands:").filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help") {
        add_flags(lines, sandbox, &[command, &[name]].concat());
    }
}

#[test]
fn every_released_flag_key_and_field_is_still_there() {
    let (sandbox, mut lines) = (sandbox(), BTreeSet::new());
    add_flags(&mut lines, &sandbox, &[]);
    add_fields(&mut lines, "doctor --json ", &sandbox.json(&["doctor"]));

    sandbox.shell("optd config set executor unix:$PWD/farm");
    sandbox.write("ir/broken.ll", "nonsense");
    sandbox
        .shell("optd watch ir --out obj; optd watch ir/broken.ll --export main -o all.o; optd wait 2> errors || true");
    for version in ["-DV=0", "-DV=1"] {
        emit_ir(&sandbox, fixture("edits/solver-other-side.c"), &[version], "a.bc");
        add_fields(&mut lines, "build --json ", &sandbox.json(&["build", "a.bc", "-o", "a.o"]));
    }
    for command in ["status", "config", "explain a.bc", "analyze a.bc", "invalidate a.bc"] {
        let answer = sandbox.json(&command.split(' ').collect::<Vec<_>>());
        add_fields(&mut lines, &format!("{} --json ", command.replace(" a.bc", "")), &answer);
    }
    sandbox.write("asm.ll", format!("module asm \"marker:\"\n{}", printing(1)));
    add_fields(&mut lines, "build --json ", &sandbox.json(&["build", "asm.ll", "-o", "asm.o"]));

    let released = std::fs::read_to_string(fixture("interface.txt")).unwrap();
    let lost: Vec<&str> = released.lines().filter(|&line| !lines.contains(line)).collect();
    assert!(lost.is_empty(), "these are gone: {lost:#?}");
    let new: Vec<&str> =
        lines.iter().map(String::as_str).filter(|line| !released.lines().any(|it| it == *line)).collect();
    assert!(new.is_empty(), "add these to interface.txt:\n{}", new.join("\n"));
}
