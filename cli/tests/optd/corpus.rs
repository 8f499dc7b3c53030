//! LLVM's own test files, which are not part of the project.

use std::sync::Mutex;

use crate::support::*;

#[test]
fn what_clang_compiles_optd_compiles() {
    let Some(folder) = outside_data("llvm-tests") else { return };
    let sandbox = sandbox();
    let (split, grouped, whole) = (Mutex::new(0), Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    each(&files(&folder, &["ll"]), |file| {
        let name = file.strip_prefix(&folder).unwrap().to_string_lossy().replace('/', "-");
        let (ours, theirs) = (format!("{name}.o"), format!("{name}.clang.o"));
        let text = std::fs::read_to_string(file).unwrap();
        let triple =
            text.lines().find_map(|line| line.strip_prefix("target triple = ")).map(|quoted| quoted.trim_matches('"'));
        let mut clang = sandbox.command("timeout");
        clang.args(["20", "clang-22", "-O2", "-c", "-fno-crash-diagnostics", "-o", &theirs]).arg(file);
        // optd takes from the IR what clang has to be told.
        clang.args(text.contains(" sanitize_address").then_some("-fsanitize=address"));
        if !clang.args(triple.map(|triple| format!("--target={triple}"))).output().unwrap().status.success() {
            return;
        }
        let built = sandbox.build(file.to_str().unwrap(), &ours, &[]);
        if sandbox.read(&theirs).starts_with(b"\x7fELF") {
            assert_eq!(strong_symbols(&sandbox, &ours), strong_symbols(&sandbox, &theirs));
        }
        match built.fallback.as_deref() {
            None if built.unsplit.is_empty() => *split.lock().unwrap() += 1,
            None => grouped.lock().unwrap().push(format!("{name}: {:?}", built.unsplit_reasons())),
            Some("target") => {}
            Some(reason) => whole.lock().unwrap().push(format!("{name}: {reason}: {}", built.fallback_detail.unwrap())),
        }
    });
    let (split, [grouped, whole]) = (split.into_inner().unwrap(), [grouped, whole].map(|it| it.into_inner().unwrap()));
    println!("{split} files were split; these had an unsplit group: {grouped:#?}; these were whole: {whole:#?}");
    assert!((grouped.len() + whole.len()) * 20 <= split);
}
