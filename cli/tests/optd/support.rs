use std::path::{Path, PathBuf};
use std::process::Output;

use optd_harness::{Built, Sandbox, UNOPTIMIZED, run};
pub use optd_harness::{eventually, skip};
use rustix::process::{Pid, Signal, kill_process};

/// `OPTD_TEST_BINARY` names another `optd` to test, so that a long run can outlast the next build.
pub fn sandbox() -> Sandbox {
    Sandbox::new(std::env::var_os("OPTD_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_optd").into()))
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// A folder of test files that are not part of the project. `OPTD_TEST_DATA` says where they are.
pub fn outside_data(name: &str) -> Option<PathBuf> {
    let folder =
        std::env::var_os("OPTD_TEST_DATA").map(|root| Path::new(&root).join(name)).filter(|path| path.is_dir());
    if folder.is_none() {
        skip(&format!("OPTD_TEST_DATA does not name a folder that has {name}"));
    }
    folder
}

/// The files below a folder that have one of the extensions, sorted.
pub fn files(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, extensions));
        } else if extensions.iter().any(|wanted| path.extension().is_some_and(|extension| extension == *wanted)) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// The words after `// key:` in a source file.
pub fn directive<'s>(source: &'s str, key: &str) -> Vec<&'s str> {
    let values = source.lines().filter_map(|line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(':'));
    values.flat_map(str::split_whitespace).collect()
}

pub fn compiler(source: &Path) -> &'static str {
    if source.extension().is_some_and(|extension| extension == "c") { "clang-22" } else { "clang++-22" }
}

pub fn emit_ir(sandbox: &Sandbox, source: impl AsRef<Path>, flags: &[&str], output: &str) {
    let source = source.as_ref();
    run(sandbox.command(compiler(source)).args(UNOPTIMIZED).args(flags).arg(source).args(["-w", "-o", output]));
}

/// Builds C source as `unit.bc` into `unit.o`.
pub fn build_c(sandbox: &Sandbox, source: &str) -> Built {
    sandbox.write("unit.c", source);
    emit_ir(sandbox, "unit.c", &[], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &["--strict"])
}

/// Links objects and returns what the program prints.
pub fn output_of(sandbox: &Sandbox, objects: &str) -> String {
    sandbox.shell(&format!("clang++-22 {objects} -o program && ./program"))
}

/// Text IR for a program that prints `number`.
pub fn printing(number: u32) -> String {
    format!(
        "@format = private constant [4 x i8] c\"%d\\0A\\00\"\ndeclare i32 @printf(ptr, ...)\n\
         define i32 @number() noinline {{\n  ret i32 {number}\n}}\n\
         define i32 @main() {{\n  %n = call i32 @number()\n  call i32 (ptr, ...) @printf(ptr @format, i32 %n)\n  ret i32 0\n}}\n"
    )
}

/// The names and kinds of the symbols that an object exports and that no other may define.
pub fn strong_symbols(sandbox: &Sandbox, object: &str) -> Vec<String> {
    let table = sandbox.shell(&format!("llvm-readelf-22 --symbols --wide {object}"));
    let describe = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, kind, "GLOBAL", visibility, section, name] if section != "UND" => {
            Some(format!("{name} {kind} {visibility}"))
        }
        _ => None,
    };
    let mut symbols: Vec<String> = table.lines().filter_map(describe).collect();
    symbols.sort();
    symbols
}

/// Asserts the exit code, and that standard error has all the fragments.
#[track_caller]
pub fn assert_fails(output: Output, code: i32, fragments: &[&str]) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{errors}");
    for fragment in fragments {
        assert!(errors.contains(fragment), "{fragment:?} is not in: {errors}");
    }
}

#[track_caller]
pub fn assert_contains(text: &str, fragments: &[&str]) {
    for fragment in fragments {
        assert!(text.contains(fragment), "{fragment:?} is not in:\n{text}");
    }
}

/// Runs `check` on each item, two at a time, and names the item if it fails.
pub fn each<T: std::fmt::Debug + Sync>(items: &[T], check: impl Fn(&T) + Sync) {
    assert!(!items.is_empty());
    let next = std::sync::atomic::AtomicUsize::new(0);
    let failed = std::sync::Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) {
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(item))).is_err() {
                        failed.lock().unwrap().push(item);
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "failed: {failed:#?}");
}

/// Text IR for a chain of calls, no two of them alike, whose `main` prints `length`.
pub fn chain(length: usize) -> String {
    let link = |number: usize| {
        let next = number + 1;
        format!(
            "define i32 @f{number}(i32 %x) noinline {{\n  %y = call i32 @f{next}(i32 {next})\n  \
             %step = sub i32 {next}, %x\n  %z = add i32 %y, %step\n  ret i32 %z\n}}\n"
        )
    };
    let links: String = (0..length).map(link).collect();
    let main = printing(0).replace("call i32 @number()", "call i32 @f0(i32 0)");
    format!("{links}define i32 @f{length}(i32 %x) noinline {{\n  ret i32 0\n}}\n{main}")
}

/// The keys and values in a pack file. See `store/src/record.rs`.
pub fn records(mut pack: &[u8]) -> Vec<([u8; 20], Vec<u8>)> {
    let mut found = Vec::new();
    while let Some((header, rest)) = pack.split_first_chunk::<44>() {
        let value;
        (value, pack) = rest.split_at(u32::from_le_bytes(*header.last_chunk().unwrap()) as usize);
        found.push((header[20..40].try_into().unwrap(), value.to_vec()));
    }
    found
}

/// The object that an empty cache gives for an input.
pub fn cold_object(input: impl AsRef<[u8]>) -> Vec<u8> {
    let cold = sandbox();
    cold.write("input.ll", input);
    cold.build("input.ll", "cold.o", &["--strict"]);
    cold.read("cold.o")
}

/// The last fault of a kind that `optd status` reports, or nothing.
pub fn fault(sandbox: &Sandbox, kind: &str) -> String {
    sandbox.json(&["status"])["faults"][kind]["last"].as_str().unwrap_or_default().into()
}

/// Whether the process was there to get the signal.
pub fn signal(pid: u32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).is_ok()
}
