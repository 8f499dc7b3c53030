//! Real releases, one after another on one cache. Each is run, and must have the bytes of a cold build.

use optd_harness::programs::{Program, fetch};
use optd_harness::{Sandbox, effort, run};

use crate::support::*;

fn replay(sandbox: &Sandbox, releases: &[(&str, &dyn Fn() -> Program)]) {
    for (index, (release, program)) in releases.iter().enumerate() {
        let program = program();
        let units = program.emit_bitcode(sandbox);
        let cold = sandbox.fresh();
        let (mut functions, mut rebuilt) = (0, 0);
        for unit in &units {
            let (input, object) = (format!("{unit}.bc"), format!("{unit}.o"));
            let built = sandbox.build(&input, &object, &["--strict"]);
            (functions, rebuilt) = (functions + built.functions, rebuilt + built.rebuilt.len());
            if index > 0 {
                cold.write(&input, sandbox.read(&input));
                cold.build(&input, &object, &[]);
                assert!(cold.read(&object) == sandbox.read(&object), "{unit} of {release}: warm differs from cold");
            }
            // Unoptimized, since the reference only has to be right.
            run(sandbox.command("clang-22").args(["-c", &input, "-o", &format!("{unit}.clang.o")]));
        }
        _ = std::fs::remove_file(sandbox.path(format!("{}-workload.o", program.name)));
        let results =
            |suffix| program.results(sandbox, &units.iter().map(|unit| format!("{unit}{suffix}")).collect::<Vec<_>>());
        let expected = results(".clang.o");
        assert!(expected.lines().count() > 4 && results(".o") == expected, "{release}");
        assert!(index == 0 || 0 < rebuilt && rebuilt < functions, "{release}: {rebuilt} of {functions}");
        println!("{} {release} passed: {rebuilt} of {functions} functions rebuilt", program.name);
    }
}

#[test]
fn zlib() {
    let release = |version| move || Program::zlib(&fetch("libz-sys", version).join("src/zlib"));
    let all: [(_, &dyn Fn() -> _); 3] =
        [("1.2.11", &release("1.1.12")), ("1.3.1", &release("1.1.22")), ("1.4", &release("1.1.33"))];
    replay(&sandbox(), &all[..effort(2, 3) as usize]);
}

#[test]
#[ignore = "takes a minute; ./dev soak runs it"]
fn lua() {
    let sandbox = &sandbox();
    let release = |version, folder| move || Program::lua_at(sandbox, &fetch("lua-src", version).join(folder));
    let [first, second, third] = [("547.0.0", "lua-5.4.7"), ("548.1.2", "lua-5.4.8"), ("551.1.1", "lua-5.4.9")]
        .map(|(version, folder)| release(version, folder));
    replay(sandbox, &[("5.4.7", &first), ("5.4.8", &second), ("5.4.9", &third)]);
}

#[test]
#[ignore = "takes minutes; ./dev soak runs it"]
fn sqlite() {
    let release = |version| move || Program::sqlite_at(&fetch("libsqlite3-sys", version).join("sqlite3"));
    replay(
        &sandbox(),
        &[("3.54.0", &release("0.39.0")), ("3.54.1", &release("0.40.0")), ("3.55.0", &release("0.41.0"))],
    );
}
