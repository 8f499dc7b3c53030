//! cargo's subcommands, arguments and config keep their meaning.

use serde_json::Value;

use super::support::SMALL_PRINTS;
use crate::Project;

#[test]
fn run_passes_on_arguments_and_the_exit_status() {
    let project = Project::workspace("small");
    let (printed, _) = project.linked(1, "optd cargo run -qr -- --exit=7 --target-dir || echo $?");
    assert!(printed.starts_with("8555 ") && printed.ends_with("false\n7\n"), "{printed}");
    assert_eq!(project.linked(1, "cd series; optd cargo run -r -p small-app --example once").0, "14\n");
    assert!(project.optd(&["explain", "target/release/examples/once"]).contains("main"));
}

#[test]
fn tests_and_doctests_run_and_share_their_libraries() {
    let project = Project::workspace("small");
    let (printed, log) = project.linked(6, "optd cargo test --release --workspace -j1");
    assert_eq!(printed.matches("ok. 1 passed").count(), 3, "{printed}");
    let compiled_sum = |line: &&Value| {
        let explained = project.optd(&["explain", "--json", line["output"].as_str().unwrap()]);
        let explained: Value = serde_json::from_str(&explained).unwrap();
        let mut functions = explained["rebuilds"].as_array().unwrap().iter();
        functions.any(|it| {
            it["function"].to_string().contains("6series3sum17h") && it["steps"].to_string().contains("finish")
        })
    };
    // cargo links the three programs that call it in any order. The doctest comes last, and has other options.
    assert_eq!(log[..5].iter().filter(compiled_sum).count(), 1, "{log:#?}");
    project.linked(0, "optd cargo bench --no-run; optd cargo build --release; target/release/small-app");
}

#[test]
fn install_and_clean_work() {
    let project = Project::workspace("small");
    assert_eq!(project.linked(1, "optd cargo install --path . --root root; root/bin/small-app").0, SMALL_PRINTS);
    project.shell("test -d target/optd/release; optd cargo clean --release; test ! -d target/optd/release");
}

#[test]
fn messages_in_json_are_cargos() {
    let project = Project::workspace("small");
    let (printed, _) = project.linked(1, "optd cargo build --release --message-format=json --target-dir 'else where'");
    let messages: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let program = messages.iter().find_map(|message| message["executable"].as_str()).unwrap();
    assert!(program.ends_with("/else where/release/small-app") && !project.path("target").exists(), "{program}");
    assert_eq!(messages.last().unwrap()["success"], true);
}

#[test]
fn the_users_config_wrapper_and_linker_count() {
    let project = Project::workspace("small");
    project.script("wrapper", r#"echo "$@" >> "$0.log"; exec "$@""#);
    project.script("my-gcc", r#"echo "$@" >> "$0.log"; exec cc "$@""#);
    let config = r#"alias.fast = "run --profile fast"
        build = { rustc-wrapper = "./wrapper", target-dir = "out", target = "host-tuple" }
        profile.fast = { inherits = "dev", opt-level = 1, debug = false }
        [target.'cfg(unix)']
        linker = "./my-gcc"
        rustflags = ["--cfg=marked", "-Ctarget-cpu=native", "-Crelocation-model=static"]"#;
    project.write(".cargo/config.toml", config);
    assert_eq!(project.linked(1, "cd src; optd cargo fast").0, "285 3628800 true\n");
    assert!(
        project.text("wrapper.log").contains("--crate-name series") && project.text("my-gcc.log").contains("program.o")
    );
    assert!(project.shell("optd explain out/*/fast/small-app; readelf -h out/*/fast/small-app").contains("EXEC"));
}

#[test]
fn the_linker_can_order_functions() {
    let project = Project::workspace("small");
    let function =
        |name: &str| format!("#[unsafe(no_mangle)] #[inline(never)] fn {name}() {{ println!(\"{name}\") }}\n");
    project.write("src/main.rs", function("first") + &function("second") + "fn main() { first(); second() }");
    for order in ["first\nsecond\n", "second\nfirst\n"] {
        project.write("order", order);
        let flags = "RUSTFLAGS='-Clink-arg=-fuse-ld=lld -Clink-arg=-Wl,--symbol-ordering-file=order'";
        let symbols = "nm -n --format=just-symbols target/release/small-app | grep -x 'first\\|second'";
        let script = format!("touch src/main.rs; {flags} optd cargo build --release; {symbols}");
        assert_eq!(project.linked(1, &script).0, order);
    }
}

#[test]
fn a_real_error_of_the_linker_is_shown() {
    let project = Project::workspace("small");
    project.write("src/main.rs", "unsafe extern \"C\" { safe fn missing(); }\nfn main() { missing() }");
    let output = project.attempt("optd cargo build --release");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(101) && errors.contains("undefined") && errors.contains("missing"),
        "{errors}"
    );
}
