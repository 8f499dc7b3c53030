//! Generated programs: after any edit a warm build gives the bytes of a cold one, and the code does what clang's does.
//!
//! Each seed that passes prints a line with its counts, so a run that is cut short still says how far it got.

mod attributed;
mod linked;
mod program;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use optd_harness::{Built, Sandbox, cpu_seconds, effort, run, seeds, stdout};

use self::program::{COMPANION, Program};
use crate::support::*;

/// csmith does not promise that a program ends, and those that do take a few milliseconds.
const ENDLESS_SECONDS: f64 = 0.1;

#[derive(Debug)]
struct Flavour {
    cxx: bool,
    level: &'static str,
    debug: &'static str,
    code: &'static str,
}

impl Flavour {
    /// Any 48 seeds in a row give every combination, and the first few already differ in each respect.
    fn of(seed: u64) -> Self {
        let index = (seed * 11 % 16) as usize;
        Self {
            cxx: index % 2 == 1,
            level: ["-O2", "-O3", "-Os", "-O1"][index / 2 % 4],
            debug: ["-g0", "-g"][index / 8],
            code: ["-fPIC", "-fno-pic", "-fPIE"][seed as usize % 3],
        }
    }

    fn flags(&self) -> [&str; 3] {
        [self.level, self.debug, self.code]
    }

    fn options(&self) -> [&str; 2] {
        [self.level, if self.code == "-fno-pic" { "--relocation=static" } else { "--relocation=pic" }]
    }

    /// Fails if the module is not split.
    fn build(&self, sandbox: &Sandbox, input: &str, output: &str) -> Built {
        sandbox.build(input, output, &[&self.options()[..], &["--strict"]].concat())
    }

    /// Through gcc's driver, which starts in a tenth of the time of clang's.
    fn link(&self, sandbox: &Sandbox, objects: &[&str], program: &str) {
        let kind = if self.code == "-fno-pic" { "-no-pie" } else { "-pie" };
        let mut linker = sandbox.command("cc");
        linker.args(["-fuse-ld=gold", "-Wl,--fatal-warnings", kind, "-o", program]).args(objects);
        run(linker.args(self.cxx.then_some("-lstdc++")));
    }

    fn output(&self, sandbox: &Sandbox, objects: &[&str], program: &str) -> String {
        self.link(sandbox, objects, program);
        stdout(sandbox.command("timeout").arg("300").arg(sandbox.path(program)))
    }
}

/// A name that the instance has not seen has no history and no graph either.
fn build_cold(cold: &Sandbox, flavour: &Flavour, name: &str, input: &[u8]) -> Vec<u8> {
    cold.optd(&["invalidate", "--all"]);
    cold.write(name, input);
    flavour.build(cold, name, "cold.o");
    let steps = cold.json(&["status"])["steps"].take();
    assert!(steps["analyze"]["misses"].as_u64() > Some(0), "{steps}");
    cold.optd(&["status", "--zero"]);
    cold.read("cold.o")
}

#[test]
fn after_each_edit_warm_equals_cold_and_behaves_as_clangs() {
    each(&seeds(6, 240), |&seed| {
        let (flavour, mut random) = (Flavour::of(seed), Rng::with_seed(seed));
        let workers = if random.bool() { ["1", "3"] } else { ["2", "1"] };
        let [warm, cold] = workers.map(|workers| sandbox().with("OPTD_JOBS", workers));
        let _daemons = [warm.daemon(), cold.daemon()];
        warm.write("companion.c", COMPANION);
        warm.shell("clang-22 -fPIC -c companion.c");

        let source = if flavour.cxx { "unit.cpp" } else { "unit.c" };
        let mut program = Program::new(&mut random, flavour.cxx);
        warm.write(source, program.source());
        emit_ir(&warm, source, &flavour.flags(), "unit.bc");
        flavour.build(&warm, "unit.bc", "unit.o");

        let (edits, mut kinds, mut reused) = (effort(8, 25), BTreeMap::new(), 0);
        for step in 0..edits {
            *kinds.entry(program.edit(&mut random)).or_insert(0) += 1;
            let text = program.source();
            warm.write(source, &text);
            emit_ir(&warm, source, &flavour.flags(), "unit.bc");
            let built = flavour.build(&warm, "unit.bc", "unit.o");
            reused += built.functions - built.rebuilt.len();
            let from_nothing = build_cold(&cold, &flavour, &format!("{step}.bc"), &warm.read("unit.bc"));
            assert!(warm.read("unit.o") == from_nothing, "{flavour:?}, edit {step}: warm differs from cold\n{text}");

            run(warm.command(compiler(source.as_ref())).args(["-w", flavour.code, "-c", source, "-o", "plain.o"]));
            let [ours, theirs] =
                ["unit.o", "plain.o"].map(|object| flavour.output(&warm, &[object, "companion.o"], "program"));
            assert!(ours == theirs, "{flavour:?}, edit {step}: it prints\n{ours}\nand not\n{theirs}\n{text}");
        }
        warm.build("unit.bc", "unit.o", &[flavour.level, "--verify"]);
        assert!(reused > 0);
        println!("seed {seed} passed: {edits} edits, {reused} functions reused, {flavour:?}, {kinds:?}");
    });
}

/// What a program prints, unless it goes on computing. Its own time counts, so load on the machine does not.
fn output_if_it_ends(sandbox: &Sandbox, program: &str) -> Option<String> {
    let mut process = sandbox.command(sandbox.path(program)).stdout(Stdio::piped()).spawn().unwrap();
    let stat = format!("/proc/{}/stat", process.id());
    eventually("the program ends or has had its time", || {
        process.try_wait().unwrap().is_some()
            || cpu_seconds(&std::fs::read_to_string(&stat).unwrap(), 0..2) > ENDLESS_SECONDS
    });
    _ = process.kill();
    let output = process.wait_with_output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

const CSMITH_HEADERS: &str = "-I/usr/include/csmith";

/// Writes a small program and clang's object of it. Many return before they compute anything, and are drawn again.
fn csmith(sandbox: &Sandbox, seed: u64, flavour: &Flavour, source: &str, object: &str) {
    // csmith writes a file of its own into its working folder, and fails on one that is half written.
    let folder = tempfile::tempdir().unwrap();
    let shape = "--max-funcs 5 --max-block-depth 3 --max-array-dim 2 --max-expr-complexity 8 --concise --seed";
    let operations = |bytes: &[u8]| bytes.windows(5).filter(|word| word == b"safe_").count();
    let mut random = Rng::with_seed(seed);
    loop {
        let mut csmith = sandbox.command("csmith");
        let text = run(csmith.current_dir(&folder).args(shape.split(' ')).arg(random.u32(..).to_string())).stdout;
        if operations(&text) > 12 {
            sandbox.write(source, text);
            run(sandbox.command("clang-22").args(["-w", CSMITH_HEADERS, flavour.code, "-c", source, "-o", object]));
            if operations(&sandbox.read(object)) > 3 {
                return;
            }
        }
    }
}

/// They share one cache, where each meets the helpers of the others.
#[test]
fn csmith_programs_compute_what_clangs_do() {
    let (seeds, warm, ended) = (seeds(16, 2800), sandbox(), AtomicU64::new(0));
    let _daemon = warm.daemon();
    each(&seeds, |&seed| {
        let flavour = Flavour { cxx: false, ..Flavour::of(seed + seed / 16) };
        let [source, input, object, program] = ["c", "bc", "o", "run"].map(|extension| format!("{seed}.{extension}"));
        csmith(&warm, seed, &flavour, &source, &object);
        flavour.link(&warm, &[&object], &program);
        if let Some(expected) = output_if_it_ends(&warm, &program) {
            assert!(expected.starts_with("checksum"), "{expected}");
            emit_ir(&warm, &source, &[&flavour.flags()[..], &[CSMITH_HEADERS]].concat(), &input);
            let built = flavour.build(&warm, &input, &object);
            assert_eq!(flavour.output(&warm, &[&object], &program), expected, "{flavour:?}");
            let compared = seed.is_multiple_of(10);
            if compared {
                let cold = warm.fresh();
                let _daemon = cold.daemon();
                assert!(build_cold(&cold, &flavour, &input, &warm.read(&input)) == warm.read(&object), "{flavour:?}");
            }
            ended.fetch_add(1, Relaxed);
            let functions = built.functions;
            println!("seed {seed} passed: {functions} functions, compared with cold {compared}, {flavour:?}");
        }
        [source, input, object, program].iter().for_each(|name| _ = std::fs::remove_file(warm.path(name)));
    });
    let ended = ended.into_inner();
    println!("{ended} of {} programs ended, and computed what clang's do", seeds.len());
    assert!(ended * 2 >= seeds.len() as u64);
}
