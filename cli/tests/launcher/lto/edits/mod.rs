//! After any edit, a warm link gives the bytes of a cold one, and the program prints what clang's does.
//!
//! Each seed that passes prints a line with its counts, so a run that is cut short still says how far it got.

mod program;

use std::collections::BTreeMap;

use fastrand::Rng;
use optd_harness::{effort, seeds};

use self::program::{FILES, Home, Program};
use super::support::{LINKERS, link};
use crate::Project;

/// A folder in which only the steps whose command or sources have changed are run again.
struct Build {
    project: Project,
    flags: &'static str,
    /// For each output, what it was made from.
    made: BTreeMap<String, String>,
}

impl Build {
    fn make(&mut self, output: &str, sources: &str, script: &str) {
        let recipe = format!("{script}\n{sources}");
        if self.made.get(output) != Some(&recipe) {
            self.project.shell(script);
            self.made.insert(output.into(), recipe);
        }
    }

    /// Returns the inputs of the link.
    fn compile(&mut self, program: &Program) -> String {
        for (index, file) in program.files.iter().enumerate() {
            let source = program.source(index);
            self.project.write(format!("{index}.c"), &source);
            self.make(&format!("{index}.o"), &source, &format!("{} {} -w -c {index}.c", file.compiler(), self.flags));
        }
        let objects_in = |home| (0..FILES).filter(move |&n| program.files[n].home == home).map(|n| format!("{n}.o"));
        let mut inputs: Vec<String> = objects_in(Home::Object).collect();
        for (home, library, command) in
            [(Home::SharedLibrary, "./shared.so", "ld.gold -shared -o"), (Home::Archive, "archive.a", "llvm-ar-22 rc")]
        {
            let objects: Vec<String> = objects_in(home).collect();
            if !objects.is_empty() {
                let sources: String = objects.iter().map(|object| &*self.made[object]).collect();
                self.make(library, &sources, &format!("rm -f {library}; {command} {library} {}", objects.join(" ")));
                inputs.push(library.into());
            }
        }
        inputs.join(" ")
    }
}

/// Links the other project's inputs with a daemon and a cache of its own.
fn link_cold(warm: &Project, linker: &str, inputs: &str) -> Vec<u8> {
    let cold = Project::new();
    cold.shell(&format!(
        "cd '{}'; optd-cc clang-22 -O2 -flto -fuse-ld={linker} {inputs} -o cold",
        warm.path("").display()
    ));
    assert!(cold.last()["rebuilt"].as_u64() > Some(0), "{}", cold.last());
    warm.read("cold")
}

fn check(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let linker = LINKERS[seed as usize % LINKERS.len()];
    let flags = ["-O2", "-O2 -g", "-Os"][seed as usize % 3];
    let mut build = Build { project: Project::new(), flags, made: BTreeMap::new() };
    let mut program = Program::new(&mut random);
    let inputs = build.compile(&program);
    link(&build.project, linker, &format!("{inputs} -o warm"));

    let (edits, mut kinds, mut reused) = (effort(5, 25), BTreeMap::new(), 0);
    for step in 0..edits {
        let kind = program.edit(&mut random);
        *kinds.entry(kind).or_insert(0) += 1;
        let inputs = build.compile(&program);
        let recipes: Vec<&str> = build.made.values().map(String::as_str).collect();
        let context = format!("seed {seed}, edit {step} ({kind}), {linker} {inputs}\n{}", recipes.join("\n"));

        let project = &build.project;
        let entry = link(project, linker, &format!("{inputs} -o warm"));
        reused += entry["functions"].as_u64().unwrap() - entry["rebuilt"].as_u64().unwrap();
        assert!(project.read("warm") == link_cold(project, linker, &inputs), "warm differs from cold: {context}");
        let expected = project.shell(&format!("clang-22 -O2 -flto -fuse-ld={linker} {inputs} -o plain; ./plain"));
        assert_eq!(project.shell("./warm"), expected, "{context}");
    }
    assert!(reused > 0);
    println!("seed {seed} passed: {edits} edits, {reused} functions reused, {linker} {flags}, {kinds:?}");
}

#[test]
fn warm_equals_cold_and_behaves_as_clangs() {
    let failed: Vec<u64> =
        seeds(4, 40).into_iter().filter(|&seed| std::panic::catch_unwind(|| check(seed)).is_err()).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
