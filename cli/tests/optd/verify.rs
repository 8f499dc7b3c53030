//! `--verify`, against a cache entry that is intact but wrong.

use optd_harness::Sandbox;

use crate::support::*;

fn build(sandbox: &Sandbox, status: u32, options: &[&str]) -> serde_json::Value {
    sandbox.write("a.ll", format!("define i32 @main() {{\n  ret i32 {status}\n}}\n"));
    sandbox.json(&[&["build", "a.ll", "-o", "a.o"], options].concat())
}

fn exit_status(sandbox: &Sandbox) -> String {
    sandbox.shell("cc a.o -o program; ./program || echo $?")
}

/// Leaves the code of a `main` that returns 3 under the key of one that returns 2.
fn poisoned() -> Sandbox {
    let sandbox = sandbox();
    let [_, (key, _), (_, value)] = [1, 2, 3].map(|status| {
        build(&sandbox, status, &[]);
        let pack = sandbox.read("instance/cache/v1/packs/00000000.pack");
        records(&pack).into_iter().rfind(|(_, value)| value.windows(4).any(|bytes| bytes == b"\x7fELF")).unwrap()
    });
    sandbox.optd(&["stop"]);
    let store = optd_store::Store::open(&sandbox.path("instance/cache"), u64::MAX);
    store.put(&key, &value, None);
    store.flush();
    drop(store);
    eventually("the cache is free again", || {
        build(&sandbox, 2, &[]);
        sandbox.json(&["status"])["cache"]["problem"].is_null()
    });
    assert_eq!(exit_status(&sandbox), "3\n");
    sandbox
}

#[test]
fn a_wrong_entry_is_named_and_replaced() {
    let sandbox = poisoned();
    let output = sandbox.try_optd(&["build", "a.ll", "-o", "a.o", "--verify"]);
    assert_fails(output, 1, &["a.ll", "finish for main", "1 of"]);
    assert_eq!(exit_status(&sandbox), "2\n");
    assert_contains(&sandbox.optd(&["status"]), &["1 difference", "finish for main"]);
    build(&sandbox, 2, &[]);
    assert_eq!(exit_status(&sandbox), "2\n");
    let again = build(&sandbox, 2, &["--verify"]);
    assert!(again["verified"].as_u64() >= Some(3) && again["rebuilt"] == serde_json::json!([]), "{again}");
}

#[test]
fn the_setting_covers_watches_and_fails_nothing() {
    let sandbox = poisoned();
    sandbox.write("instance/config.toml", "verify = true\n");
    sandbox.shell("optd reload; mkdir ir; mv a.ll ir; optd watch ir --out .; optd wait");
    assert_eq!(exit_status(&sandbox), "2\n");
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["differences"], &status["faults"]["verify"]["count"]), (&1.into(), &1.into()));

    sandbox.write("instance/config.toml", "verify = 1.5\n");
    assert_fails(sandbox.try_optd(&["reload"]), 1, &["config.toml:1", "verify", "5%"]);
}

#[test]
fn the_rate_says_how_many_hits_are_checked() {
    let sandbox = sandbox().with("OPTD_VERIFY", "25%");
    sandbox.write("a.ll", chain(80));
    let verified = |options: &[&str]| {
        let report = sandbox.json(&[&["build", "a.ll", "-o", "a.o"], options].concat());
        assert_eq!(report["differences"], serde_json::json!([]));
        report["verified"].as_u64().unwrap()
    };
    verified(&[]);
    let (sample, all) = (verified(&[]), verified(&["--verify"]));
    // Chance alone would leave these bounds less than once in a billion runs.
    assert!(all >= 240 && sample > all / 20 && sample < all / 2, "{sample} of {all}");
}
