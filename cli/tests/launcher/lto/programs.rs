//! The programs in `tests/programs`, each a way to split a module wrongly, behave as clang's after an LTO link too.

use std::fs;
use std::path::Path;

use crate::Project;

fn directive<'s>(source: &'s str, name: &str) -> Option<&'s str> {
    source.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(name)?.strip_prefix(": "))
}

/// Says what is wrong, if anything is.
fn fault(project: &Project, case: &Path, kind: &str) -> Option<String> {
    let source = fs::read_to_string(case).unwrap();
    let (flags, parts) = (directive(&source, "flags").unwrap_or(""), directive(&source, "parts").unwrap_or("1"));
    let build = |launcher: &str, kind: &str| {
        let output = project.attempt(&format!(
            "set -e; rm -f part*.o
            for part in $(seq 0 $(({parts} - 1))); do
              {launcher} clang-22 -w -O2 {kind} {flags} -DPART=$part -c '{}' -o part$part.o
            done
            {launcher} clang++-22 -O2 {kind} -fuse-ld=lld -Wl,--gc-sections,--icf=safe part*.o -o program; ./program",
            case.display()
        ));
        (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
    };
    // LTO itself breaks some of the programs with assembly. It also runs the constructors of some in another order, so
    // the build without it says what is right.
    let ((works_with_lto, _), theirs, ours) = (build("", kind), build("", ""), build("optd-cc", kind));
    let is_right = !works_with_lto || ours == theirs && project.outcome() == "per-function";
    (!is_right).then(|| format!("{case:?} {kind}: {ours:?} against {theirs:?}\n{}", project.last()))
}

#[test]
fn programs_behave_as_clangs() {
    let project = Project::new();
    let cases = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs")).unwrap();
    let cases: Vec<_> = cases.map(|entry| entry.unwrap().path()).collect();
    let runs = cases.iter().flat_map(|case| [(case, "-flto"), (case, "-flto=thin")]);
    let faults: Vec<_> = runs.filter_map(|(case, kind)| fault(&project, case, kind)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(project.status()["launcher"]["links"].as_u64() > Some(cases.len() as u64 * 3 / 2));
}
