//! Mutation tests of the fingerprint. Every word of `everything.ll` is dropped or changed in turn.
//!
//! LLVM's printer says whether a mutant is another module. If it is, it must come back from a warm cache as itself,
//! and a function that changed must be rebuilt. If it is not, nothing may be.

use std::collections::BTreeSet;
use std::sync::Mutex;

use optd_harness::{Sandbox, effort};

use crate::support::*;

/// Words that can stand in for each other.
const FAMILIES: [&str; 22] = [
    "nuw nsw",
    "add sub mul shl",
    "udiv sdiv lshr",
    "fadd fmul",
    "nnan ninf nsz arcp contract afn reassoc fast",
    "ult ugt slt",
    "uno ord",
    "monotonic acquire release acq_rel seq_cst",
    "umax umin xchg",
    "zext sext",
    "signext zeroext inreg noundef",
    "fastcc coldcc",
    "notail tail",
    "inbounds nusw",
    "global constant",
    "hidden protected",
    "weak weak_odr",
    "unnamed_addr local_unnamed_addr",
    "initialexec localexec localdynamic",
    "poison undef zeroinitializer",
    "nounwind cold read write async sync nan inf address provenance",
    "true false any nodeduplicate",
];

fn replacements(word: &str) -> Vec<String> {
    if let Ok(number) = word.parse::<i128>() {
        return [number + 1, number.saturating_mul(2)].map(|number| number.to_string()).into();
    }
    if let Some(text) = word.strip_prefix('"') {
        return vec![format!("\"x{text}"), "\"small\"".into()];
    }
    let family = FAMILIES.iter().find(|family| family.split(' ').any(|member| member == word));
    family.into_iter().flat_map(|family| family.split(' ')).chain([""]).map(String::from).collect()
}

/// Each with its line as changed, for a failure to show.
fn mutants(text: &str) -> Vec<(String, String)> {
    let mut mutants = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with(';') && !line.starts_with("target triple")) {
        let mut rest = line;
        while let Some(start) = rest.find(|character: char| !" ,()[]{}<>=:".contains(character)) {
            rest = &rest[start..];
            let length = match rest.strip_prefix('"') {
                Some(quoted) => quoted.find('"').unwrap() + 2,
                None => rest.find(|character| " ,()[]{}<>=:\"".contains(character)).unwrap_or(rest.len()),
            };
            let (before, word, after) = (&line[..line.len() - rest.len()], &rest[..length], &rest[length..]);
            let is_type = word.strip_prefix('i').is_some_and(|bits| bits.parse::<u32>().is_ok()) || word == "ptr";
            if !is_type && !word.starts_with(['%', '@', '$']) && word != "x" && word != "label" {
                let changed = replacements(word).into_iter().filter(|other| other != word);
                mutants.extend(changed.map(|other| (line, format!("{before}{other}{after}"))));
            }
            // An attachment or an alignment goes with its comma.
            if (word == "align" || word.starts_with('!')) && before.ends_with(", ") {
                let end = after.find(',').unwrap_or(after.len());
                mutants.push((line, format!("{}{}", &before[..before.len() - 2], &after[end..])));
            }
            rest = after;
        }
    }
    let apply = |(line, changed): (&str, String)| {
        let start = line.as_ptr().addr() - text.as_ptr().addr();
        ([&text[..start], &changed, &text[start + line.len()..]].concat(), changed)
    };
    mutants.into_iter().map(apply).collect()
}

/// The module as LLVM prints it, if it is valid.
fn printed(sandbox: &Sandbox, file: &str) -> Option<String> {
    let output = sandbox.command("opt-22").args(["-S", file]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let lines = text.lines().map(|line| line.split(';').next().unwrap_or(line).trim_end());
    output.status.success().then(|| lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
}

fn functions(module: &str) -> Vec<&str> {
    module.split("\ndefine ").skip(1).filter_map(|rest| rest.split("\n}").next()).collect()
}

fn round_trip(sandbox: &Sandbox, input: &str) -> (optd_harness::Built, String) {
    let output = format!("{input}.out.ll");
    (sandbox.build(input, &output, &["-O0", "--emit=ll"]), printed(sandbox, &output).unwrap())
}

#[test]
fn any_one_change_changes_the_key() {
    let text = std::fs::read_to_string(fixture("ir/everything.ll")).unwrap();
    let sandbox = sandbox();
    sandbox.write("original.ll", &text);
    let original = round_trip(&sandbox, "original.ll").1;
    let mutants = mutants(&text);
    let chosen: Vec<(usize, &String)> =
        mutants.iter().map(|(_, line)| line).enumerate().step_by(effort(7, 1) as usize).collect();
    let seen = Mutex::new(BTreeSet::from([original.clone()]));
    each(&chosen, |&(number, _)| {
        let file = format!("{number}.ll");
        sandbox.write(&file, &mutants[number].0);
        let Some(expected) = printed(&sandbox, &file) else { return };
        let is_new = seen.lock().unwrap().insert(expected.clone());
        if is_new || expected == original {
            let (built, found) = round_trip(&sandbox, &file);
            assert!(built.fallback.is_none(), "{built:?}");
            let difference = found.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
            assert!(found == expected, "{difference:?}");
            assert!(is_new || built.rebuilt.is_empty(), "{built:?}");
            assert!(
                functions(&expected) == functions(&original)
                    || !built.rebuilt.is_empty()
                    || !mutants[number].1.starts_with([' ', 'd'])
            );
        }
    });
    let distinct = seen.into_inner().unwrap().len() - 1;
    println!("{} mutants were tried, and {distinct} of them were valid and distinct", chosen.len());
    assert!(distinct * 4 > chosen.len());
}

#[test]
fn renumbering_and_reordering_change_no_key() {
    let sandbox = sandbox();
    let source = fixture("programs/comdat-groups.cpp");
    emit_ir(&sandbox, source, &["-DPART=0", "-S"], "original.ll");
    sandbox.build("original.ll", "a.o", &["--strict"]);
    sandbox.shell("opt-22 -S -passes=instnamer original.ll -o a.ll");
    let text = String::from_utf8(sandbox.read("a.ll")).unwrap();
    assert!(text != String::from_utf8(sandbox.read("original.ll")).unwrap());
    for seed in 0..effort(4, 100) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut items: Vec<String> = Vec::new();
        let (header, rest) = text.split_at(text.find("\n\n").unwrap());
        for line in rest.lines().filter(|line| !line.starts_with(';')) {
            match items.last_mut().filter(|item| item.starts_with("define") && !item.ends_with("\n}")) {
                Some(function) => *function += &format!("\n{line}"),
                None => items.push(line.into()),
            }
        }
        for flags in items.iter_mut().filter(|item| item.starts_with("!llvm.module.flags")) {
            let mut nodes: Vec<&str> = flags.split(['{', '}']).nth(1).unwrap().split(", ").collect();
            random.shuffle(&mut nodes);
            *flags = format!("!llvm.module.flags = !{{{}}}", nodes.join(", "));
        }
        // Numbered symbols must come in order, and types before their use.
        items.sort_by_cached_key(|item| match item.as_bytes() {
            [b'%', ..] | [b'@', b'0'..=b'9', ..] => 0,
            _ => random.u32(1..),
        });
        sandbox.write("shuffled.ll", format!("{header}\n{}\n", items.join("\n")));
        let offset = random.u32(1..1000);
        sandbox.shell(&format!(r"perl -pi -e 's/(?<=[ {{][!#])\d+|(?<=^!)\d+/$& * 3 + {offset}/ge; s/\.str\.\K\d+/$& + {offset}/ge; s/%\S*\K(class|struct)\./kind{offset}./g' shuffled.ll"));
        assert_eq!(sandbox.build("shuffled.ll", "a.o", &["--strict"]).rebuilt, [""; 0], "seed {seed}");
    }
}
