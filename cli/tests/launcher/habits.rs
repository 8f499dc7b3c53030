//! How a new user finds out whether optd is helping, and sets it up.

use serde_json::{Value, json};

use crate::Project;

impl Project {
    /// What a command line shows on a terminal.
    fn on_terminal(&self, command: &str) -> String {
        self.shell(&format!("script -qec '{command}' /dev/null"))
    }
}

#[test]
fn a_terminal_hears_once_of_each_reason() {
    let project = Project::new();
    project.shell("cp a.c conftest.c");
    let unoptimized = "optd-cc clang-22 -c a.c";
    assert!(project.attempt(unoptimized).stderr.is_empty());
    for quiet in ["optd-cc clang-22 -c conftest.c", "optd-cc clang-22 a.o", "OPTD_HINTS=false optd-cc clang-22 -c a.c"]
    {
        assert_eq!(project.on_terminal(quiet), "", "{quiet}");
    }
    let note = project.on_terminal(unoptimized);
    assert!(note.lines().count() == 1 && note.contains("unoptimized") && note.contains("optd doctor"), "{note}");
    assert_eq!(project.on_terminal(unoptimized), "");
    assert!(project.on_terminal("optd-cc gcc -O2 -c a.c").contains("not-clang"));

    project.optd(&["config", "set", "hints", "false"]);
    assert_eq!(project.on_terminal("optd-cc clang-22 -O2 -fveclib=libmvec -c a.c"), "");
}

#[test]
fn doctor_lists_each_option_that_cost_a_hit() {
    let project = Project::new();
    for option in ["-fveclib=libmvec", "-Rpass=inline", "-fveclib=libmvec", "-fsanitize=undefined,memory", "-O0"] {
        assert_ne!(project.cc(&format!("-O2 {option} -c a.c")), "per-function");
    }
    let report = project.json(&["doctor"]);
    assert_eq!(report["options"], json!({ "-fveclib=libmvec": 2, "-Rpass=inline": 1, "-fsanitize=memory": 1 }));
    assert_eq!(report["ok"], true);
    let text = project.doctor();
    assert!(text.contains("-fveclib=libmvec cost 2 hits"), "{text}");
    assert_eq!(report["findings"].as_array().unwrap().len(), text.lines().count());

    project.write("instance/config.toml", "jobs = 0");
    let failed = project.try_optd(&["doctor", "--json"]);
    let report: Value = serde_json::from_slice(&failed.stdout).unwrap();
    assert_eq!(
        (failed.status.code(), &report["ok"], &report["findings"][0]["level"]),
        (Some(1), &json!(false), &json!("fail"))
    );
}

#[test]
fn a_link_with_a_compilers_name_runs_the_next_one() {
    let project = Project::new();
    project.shell(
        "mkdir ours cached; ln -s $(command -v optd-cc) ours/clang-22; ln -s $(command -v ccache) cached/clang-22",
    );
    for (index, path) in ["ours", "ours:ours:cached", "cached:ours"].into_iter().enumerate() {
        let path = path.replace("ours", "$PWD/ours").replace("cached", "$PWD/cached");
        project.write("a.c", format!("int main(void) {{ return {index}; }}"));
        project.shell(&format!("PATH={path}:$PATH timeout 60 clang-22 -O2 -c a.c"));
        assert_eq!((project.outcome().as_str(), project.exit_status("a.o")), ("per-function", index as i32), "{path}");
    }
    let missing =
        project.attempt("ln -s $(command -v optd-cc) ours/no-such-cc; PATH=$PWD/ours:$PATH no-such-cc -c a.c");
    assert_eq!(missing.status.code(), Some(127));
    assert!(String::from_utf8_lossy(&missing.stderr).contains("no other no-such-cc on PATH"));
}

#[test]
fn config_set_changes_one_setting_and_loses_nothing() {
    let project = Project::new();
    project.optd(&["start"]);
    let watch = "[[watch]]\r\ndir = \"ir\"\r\nout = \"obj\"\r\n";
    project.write("instance/config.toml", format!("\u{feff}# Mine.\r\njobs = 1 # Few.\r\n{watch}"));
    project.shell("cd instance; mkdir ir; mv config.toml mine; chmod 640 mine; ln -s mine config.toml");
    project.optd(&["config", "set", "jobs", "3"]);
    assert_eq!(project.shell("readlink instance/config.toml; stat -c %a instance/mine"), "mine\n640\n");
    project.optd(&["config", "set", "cache_size", "2GiB"]);
    let text = project.text("instance/config.toml");
    assert!(["# Mine.", "# Few.", "[[watch]]"].iter().all(|kept| text.contains(kept)), "{text}");
    assert_eq!(project.optd(&["config", "get", "cache_size"]), "2GiB\n");
    assert_eq!(project.status()["queue"]["max_workers"], 3);

    for (command, message) in [
        ("optd config set jobs -1", "expected a number from 1 to 1024"),
        ("OPTD_JOBS=2 optd config set jobs none", "expected a number from 1 to 1024"),
        ("optd config set job 1", "choose one of cache_size,"),
        ("optd config get watch", "there is no setting \"watch\""),
    ] {
        let output = project.attempt(command);
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
    assert_eq!(project.text("instance/config.toml"), text);
    project.optd(&["config", "set", "remote_secret", "a\"b\njobs = 9"]);
    assert_eq!(project.shell("optd config get remote_secret; optd config get jobs"), "(hidden)\n3\n");
}

#[test]
fn clear_empties_the_cache_and_status_names_the_slowest_files() {
    let project = Project::new();
    project.write("b.c", "int one(void) { return 1; } int two(void) { return 2; }");
    for source in ["a.c", "b.c", "a.c"] {
        project.rebuilt(&format!("-O2 -c {source}"));
    }
    let slowest = project.status()["launcher"]["slowest"].take();
    let rebuilt = |source: &str| {
        let mut entries = slowest.as_array().unwrap().iter();
        entries.find(|it| it["file"].as_str().unwrap().ends_with(source)).map(|it| it["rebuilt"].clone())
    };
    assert_eq!((rebuilt("a.c"), rebuilt("b.c"), slowest.get(2)), (Some(json!(0)), Some(json!(2)), None));
    assert!(slowest[0]["milliseconds"].as_u64() >= slowest[1]["milliseconds"].as_u64());
    assert!(project.optd(&["status"]).contains("b.c (2 functions rebuilt)"));

    project.optd(&["clear"]);
    assert_eq!(project.rebuilt("-O2 -c a.c"), ["main"]);
}

#[test]
fn an_object_says_who_made_it_and_ccache_keeps_the_two_kinds_apart() {
    let project = Project::new();
    let is_ours = |setup: &str| {
        project.shell(&format!("{setup} -O2 -c a.c; readelf -p .comment a.o 2>&1")).contains("optd version")
    };
    assert!(is_ours("eval \"$(optd env)\"; $CC"));
    assert!(!is_ours("eval \"$(optd env)\"; OPTD_DISABLE=1 CCACHE_NAMESPACE= $CC"));
    assert!(is_ours("optd-cc ccache clang-22"));
    assert!(!is_ours("OPTD_DISABLE=1 optd-cc ccache clang-22"));
    assert!(!is_ours("optd-cc clang-22 -fno-ident"));

    let advice = |setup: &str| project.shell(&format!("{setup} optd doctor | grep CCACHE_NAMESPACE || true"));
    assert_eq!(advice("") + &advice("eval \"$(optd env)\";"), "");
    assert!(advice("CCACHE_PREFIX=optd-cc").contains("set CCACHE_NAMESPACE=optd"));
    assert!(advice("eval \"$(optd env)\"; OPTD_DISABLE=1").contains("unset CCACHE_NAMESPACE"));
}
