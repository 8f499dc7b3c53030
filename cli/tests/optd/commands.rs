//! `status`, `explain`, `invalidate`, `gc`, `config` and `doctor`.

use crate::support::*;

fn source(step: u32) -> String {
    format!(
        "int printf(const char *, ...); static const int table[] = {{1, 2, 3}};\n\
         static int leaf(int x) {{ return x + {step}; }} static int middle(int x) {{ return leaf(x) * leaf(-x); }}\n\
         __attribute__((noinline)) int outer(int x) {{ return middle(x) + middle(x + 1); }}\n\
         __attribute__((noinline)) int lookup(int x) {{ return table[x % 3]; }}\n\
         int main(int n, char **v) {{ printf(\"%d %d\\n\", outer(n), lookup(n)); }}"
    )
}

#[test]
fn status_counts_and_resets() {
    let sandbox = sandbox();
    assert_eq!(sandbox.try_optd(&["status"]).status.code(), Some(3));
    assert_eq!(
        String::from_utf8(sandbox.try_optd(&["status", "--json"]).stdout)
            .unwrap()
            .trim()
            .matches("\"running\":false")
            .count(),
        1
    );
    sandbox.optd(&["stop"]);
    assert_eq!(sandbox.try_optd(&["status"]).status.code(), Some(3), "neither command starts a daemon");

    assert_eq!(build_c(&sandbox, &source(1)).functions, 5);
    build_c(&sandbox, &source(2));
    let status = sandbox.json(&["status"]);
    let analyze = &status["steps"]["analyze"];
    assert_eq!((&status["builds"], &analyze["hits"], &analyze["misses"]), (&2.into(), &4.into(), &6.into()));
    assert!(status["cache"]["bytes"].as_u64() > Some(0) && status["seconds_saved"].as_f64() > Some(0.0));
    let text = sandbox.optd(&["status"]);
    assert_contains(&text, &["running", "simplify", "KiB of 5.0 GiB"]);
    assert!(!text.contains('\x1b'));
    assert!(sandbox.shell("TERM=xterm NO_COLOR= script -qec 'optd status' /dev/null").contains('\x1b'));

    sandbox.optd(&["status", "--zero"]);
    assert_eq!(sandbox.json(&["status"])["builds"], 0);
}

#[test]
fn explain_leads_back_to_the_edit() {
    let sandbox = sandbox();
    assert_fails(sandbox.try_optd(&["explain", "unit.bc"]), 1, &["unit.bc", "optd build"]);
    build_c(&sandbox, &source(1));
    build_c(&sandbox, &source(2));
    let chain = &sandbox.json(&["explain", "unit.bc", "outer"])["rebuilds"][0]["chain"];
    let links: Vec<String> = chain
        .as_array()
        .unwrap()
        .iter()
        .map(|link| format!("{} {}", link["function"], link["cause"]).replace('"', ""))
        .collect();
    assert_eq!(links, ["outer import-changed", "middle import-changed", "leaf edited"]);
    assert_contains(&sandbox.optd(&["explain", "unit.o", "lookup"]), &["build 1 of 2", "first build"]);

    build_c(&sandbox, &source(2).replace("2, 3}", "2, 4}"));
    assert_contains(&sandbox.optd(&["explain", "unit.bc", "lookup"]), &["reads table, whose value changed"]);
    assert_fails(sandbox.try_optd(&["explain", "unit.bc", "absent"]), 1, &["no function named absent"]);
}

#[test]
fn explain_blames_the_cache_only_if_the_keys_are_the_same() {
    let sandbox = sandbox();
    let cause = || sandbox.json(&["explain", "unit.bc", "first"])["rebuilds"][0]["chain"][0].take();
    let one = "int sink(int); static int helper(int x) { return sink(x) + sink(x + 1); }\n\
               int first(int x) { return helper(x) + 1; }\n";
    let two = format!("{one}int second(int x) {{ return helper(x) + 2; }}\n");
    build_c(&sandbox, one);
    sandbox.optd(&["stop"]);
    assert!(build_c(&sandbox, &two).rebuilt("first"));
    assert_eq!((&cause()["cause"], &cause()["symbol"]), (&"view-changed".into(), &"helper".into()));
    sandbox.optd(&["invalidate", "--all"]);
    build_c(&sandbox, &two);
    assert_eq!(cause()["cause"], "not-cached");
}

#[test]
fn explain_says_a_shared_cause_once() {
    let sandbox = sandbox();
    for factor in [3, 5] {
        let callers: String = (0..30).map(|n| format!("int caller{n}(int x) {{ return leaf(x) ^ {n}; }}\n")).collect();
        build_c(&sandbox, &format!("static int leaf(int x) {{ return x * {factor}; }}\n{callers}"));
    }
    let text = sandbox.optd(&["explain", "unit.bc"]);
    assert_contains(&text, &["30 functions, each of which may inline leaf", "caller0, caller1, ", "and 10 more"]);
    assert!(text.matches("may inline").count() == 1 && text.lines().count() < 10, "{text}");
}

#[test]
fn names_are_demangled_and_cannot_steer_the_terminal() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.ll",
        "define void @_ZN5space4workEi(i32) {\n  ret void\n}\ndefine void @\"\\1B[2J\"() {\n  ret void\n}\n",
    );
    sandbox.build("unit.ll", "unit.o", &[]);
    let text = sandbox.shell("CLICOLOR_FORCE=1 optd explain unit.ll");
    assert!(text.contains("space::work(int)") && !text.contains("\x1b[2J"), "{text}");
    assert_eq!(
        sandbox.json(&["invalidate", "unit.ll", "--function", "space::work"])["functions"][0]["name"],
        "_ZN5space4workEi"
    );
}

#[test]
fn invalidate_drops_results_and_their_dependents() {
    let sandbox = sandbox();
    build_c(&sandbox, &source(1));
    let object = sandbox.read("unit.o");
    let all = ["leaf", "lookup", "main", "middle", "outer"];
    for (arguments, expected) in [
        (&["unit.bc", "--function", "leaf", "--dry-run"][..], &[][..]),
        (&["unit.bc", "--function", "middle"], &["main", "middle", "outer"]),
        (&["unit.bc", "--global", "table"], &["lookup", "main"]),
        (&["unit.bc"], &all),
        (&["--all", "--dry-run"], &[]),
        (&["--all"], &all),
    ] {
        sandbox.optd(&[&["invalidate"], arguments].concat());
        assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).rebuilt, expected, "{arguments:?}");
        assert!(sandbox.read("unit.o") == object);
    }
    assert_fails(sandbox.try_optd(&["invalidate"]), 2, &["FILE"]);
    assert_fails(sandbox.try_optd(&["invalidate", "unit.bc", "--global", "absent"]), 1, &["no global named absent"]);
}

#[test]
fn the_cache_keeps_to_its_size_and_evicts_the_least_recently_used() {
    let sandbox = sandbox().with("OPTD_CACHE_SIZE", "100KB");
    sandbox.write("favourite.ll", printing(0));
    for number in 0..60 {
        sandbox.write("other.ll", printing(number + 1));
        sandbox.build("other.ll", "other.o", &[]);
        assert_eq!(sandbox.build("favourite.ll", "favourite.o", &[]).rebuilt.is_empty(), number > 0);
        assert!(sandbox.json(&["status"])["cache"]["bytes"].as_u64() <= Some(100_000));
    }
    sandbox.write("other.ll", printing(1));
    assert!(sandbox.build("other.ll", "other.o", &[]).rebuilt("number"));
    assert_eq!(output_of(&sandbox, "other.o"), "1\n");
    sandbox.optd(&["gc", "--size", "0"]);
    assert!(sandbox.json(&["status"])["cache"]["bytes"].as_u64() < Some(2000), "more than an empty index is left");
}

#[test]
fn config_says_where_each_value_came_from() {
    let sandbox = sandbox().with("OPTD_LOG_LEVEL", "debug");
    sandbox.write("instance/config.toml", "\u{feff}cache_size = \"2 GB\"\r\njobs = 1\r\nlog_level = \"warn\"\r\n");
    let config = sandbox.json(&["config"]);
    assert!(config["jobs"]["source"].as_str().unwrap().ends_with("config.toml:2"));
    assert_eq!(
        (&config["log_level"]["source"], &config["job_timeout"]["source"]),
        (&"OPTD_LOG_LEVEL".into(), &"default".into())
    );
    assert_contains(&sandbox.optd(&["config"]), &["cache_size = \"2 GB\"", "config.toml:1"]);

    sandbox.optd(&["start"]);
    assert_eq!(sandbox.json(&["status"])["cache"]["limit_bytes"], 2_000_000_000);
    sandbox.write("instance/config.toml", "jobs = 3\n");
    sandbox.optd(&["reload"]);
    for (text, fragments) in
        [("\njobs = 0", &["config.toml:2", "jobs"][..]), ("job = 1", &["config.toml", "line 1", "unknown field"])]
    {
        sandbox.write("instance/config.toml", text);
        assert_fails(sandbox.try_optd(&["reload"]), 1, fragments);
        assert_eq!(sandbox.json(&["status"])["queue"]["max_workers"], 3);
    }
    assert_eq!(sandbox.try_optd(&["doctor"]).status.code(), Some(1));
    sandbox.write("instance/config.toml", "");
    assert_contains(&sandbox.optd(&["doctor"]), &["LLVM 22"]);
}

#[test]
fn only_the_worker_loads_llvm() {
    let sandbox = sandbox();
    let loads = |program: &str| sandbox.shell(&format!("ldd $(command -v {program})")).contains("libLLVM");
    assert!(loads("optd-worker") && !loads("optd"));
}

#[test]
fn a_trace_has_every_phase_and_the_jobs_that_ran() {
    let sandbox = sandbox();
    let events = |number| {
        sandbox.write("unit.ll", printing(number));
        sandbox.build("unit.ll", "unit.o", &["--trace", "trace.json"]);
        let trace: serde_json::Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
        let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        spans.map(|span| format!("{} {};", text(&span["cat"]), text(&span["name"]))).collect::<String>()
    };
    let phases =
        ["read", "analyze", "solve", "optimize", "data", "assemble", "record"].map(|name| format!("phase {name};"));
    let cold = events(1);
    assert_contains(&cold, &phases.each_ref().map(String::as_str));
    assert_contains(&cold, &["analyze main;", "simplify number;", "finish main;"]);
    let edited = events(2);
    assert!(edited.contains("finish number;") && !edited.contains("analyze main;"), "{edited}");
    assert_eq!(events(2), "phase recall;phase assemble;phase record;");
}

#[test]
fn what_is_invalidated_stays_so_after_a_restart_and_without_the_index() {
    let sandbox = sandbox();
    let all = build_c(&sandbox, &source(1)).rebuilt;
    for (what, loss) in [("unit.bc", ":"), ("unit.bc", "rm -r instance/cache/v1/index*"), ("--all", ":")] {
        sandbox.shell(&format!("optd invalidate {what}; optd stop; {loss}"));
        assert_eq!(sandbox.json(&["invalidate", "--all", "--dry-run"])["results"], 0, "{what}, {loss}");
        assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).rebuilt, all);
    }
}

#[test]
fn explain_says_when_the_last_compile_went_to_the_real_compiler() {
    let sandbox = sandbox();
    sandbox.write("a.c", source(1));
    let reason = |file: &str| sandbox.json(&["explain", file])["real_compiler"]["reason"].clone();
    sandbox.shell("optd-cc clang-22 -O0 -c a.c");
    assert_fails(sandbox.try_optd(&["explain", "a.o"]), 1, &["real compiler because of unoptimized"]);
    sandbox.shell("optd-cc clang-22 -O2 -c a.c; optd-cc clang-22 -E a.c; optd-cc clang-22 a.o -o program");
    assert!(reason("a.c").is_null() && reason("a.o").is_null());
    sandbox.shell("optd-cc clang-22 -O2 -flto -funified-lto -c a.c -o a.o");
    assert_eq!([reason("a.c"), reason("a.o")], ["lto"; 2]);
    for command in ["explain", "analyze"] {
        assert_contains(&sandbox.shell(&format!("optd {command} a.c 2>&1")), &["real compiler because of lto"]);
    }
}
