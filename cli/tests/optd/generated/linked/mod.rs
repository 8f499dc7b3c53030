//! Programs of several inputs: after any edit, the graph that the daemon has kept gives the keys and the output of a new
//! daemon with an empty cache, and the program does what its inputs do when each is compiled alone.

mod inputs;

use std::collections::BTreeMap;

use fastrand::Rng;
use optd_harness::{Sandbox, effort, seeds};
use serde_json::Value;

use self::inputs::{Program, surroundings};
use crate::support::*;

/// Seeds take these in turn.
const OPTIONS: [&[&str]; 7] = [
    &["--export", "run"],
    &[],
    &["--export", "run", "--export", "i0", "-O3", "--merge-functions"],
    &["--export", "run", "--emit", "ll"],
    &["-Os", "--function-sections", "--solver", "check"],
    &["--export", "run", "-O0"],
    &["--passes", "instcombine,simplifycfg"],
];
const LANDING_PADS: &str = "i32 8, !\"cf-protection-branch\", i32 1";

/// Builds the inputs of `folder` in the instance of `sandbox`. Returns the report and the explanation.
fn build(sandbox: &Sandbox, folder: &Sandbox, program: &Program, options: &[&str]) -> (Value, Value) {
    let paths: Vec<String> =
        program.inputs.iter().map(|input| folder.path(&input.name).display().to_string()).collect();
    let paths = paths.iter().map(String::as_str);
    let arguments: Vec<&str> =
        ["build", "--strict", "-o", "out"].into_iter().chain(paths).chain(options.to_vec()).collect();
    (sandbox.json(&arguments), sandbox.json(&["explain", "out"]))
}

#[test]
fn after_each_edit_the_kept_graph_is_as_a_new_one() {
    each(&seeds(7, 100), |&seed| {
        let (options, mut random) = (OPTIONS[seed as usize % OPTIONS.len()], Rng::with_seed(seed));
        let is_object = !options.contains(&"--emit");
        let mut program = Program::new(&mut random, (seed % 3 == 1).then_some(LANDING_PADS), seed % 2 == 0);
        let warm = sandbox().with("OPTD_JOBS", ["1", "3"][random.usize(..2)]);
        let _daemon = warm.daemon();
        warm.write("surroundings.c", surroundings());
        warm.shell("cc -fPIE -c surroundings.c");

        let (edits, mut kinds, mut reused, mut builds) = (effort(10, 50), BTreeMap::new(), 0, 0);
        for step in 0..=edits {
            let kind = if step == 0 { "none" } else { program.edit(&mut random) };
            *kinds.entry(kind).or_insert(0) += 1;
            let texts: Vec<String> = program.inputs.iter().map(|input| program.text(input, is_object)).collect();
            for (input, text) in program.inputs.iter().zip(&texts) {
                warm.write(&input.name, text);
            }
            let context = || format!("seed {seed}, {options:?}, edit {step} ({kind}):\n{}", texts.join("\n; -----\n"));
            let (report, explanation) = build(&warm, &warm, &program, options);
            reused += report["functions"].as_u64().unwrap() - report["rebuilt"].as_array().unwrap().len() as u64;
            let is_new = std::mem::replace(&mut builds, explanation["builds"].as_u64().unwrap()) != builds;
            for rebuild in
                explanation["rebuilds"].as_array().unwrap().iter().filter(|it| is_new && it["build"] == builds)
            {
                assert!(rebuild["chain"][0]["cause"] != "not-cached", "nothing was evicted: {rebuild}\n{}", context());
            }
            if step == 0 {
                continue;
            }

            let cold = warm.fresh().with("OPTD_JOBS", "1");
            let daemon = cold.daemon();
            let (_, from_nothing) = build(&cold, &warm, &program, options);
            drop(daemon);
            assert!(explanation["keys"].is_string() && explanation["keys"] == from_nothing["keys"], "{}", context());
            if warm.read("out") != cold.read("out") {
                let dump =
                    "if head -c4 out | grep -q ELF; then llvm-readelf-22 -aW --addrsig out; else cat out; fi > dump";
                let [warm_dump, cold_dump] = [&warm, &cold].map(|it| (it.shell(dump), it.path("dump")).1);
                let difference = warm.shell(&format!("diff {} {} || true", warm_dump.display(), cold_dump.display()));
                panic!("the outputs differ:\n{difference}\n{}", context());
            }

            if step % 5 == 0 {
                let names: Vec<&str> = program.inputs.iter().map(|input| &*input.name).collect();
                let ours = if is_object { "cp out out.o && cc out.o" } else { "cp out out.ll && clang-22 -w out.ll" };
                let [ours, theirs] =
                    [ours.into(), format!("clang-22 -w -fPIE {}", names.join(" "))].map(|link: String| {
                        warm.shell(&format!("{link} surroundings.o -fuse-ld=gold -o program && ./program | cksum"))
                    });
                assert_eq!(ours, theirs, "{}", context());
            }
        }
        assert!(reused > 0 && warm.json(&["status"])["graphs"]["programs"].as_u64() > Some(0));
        println!("seed {seed} passed: {edits} edits, {reused} functions reused, {options:?}, {kinds:?}");
    });
}
