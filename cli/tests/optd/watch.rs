//! `watch`, `unwatch` and `wait`.

use std::fs;

use optd_harness::Sandbox;

use crate::support::*;

fn watching(options: &[&str]) -> Sandbox {
    let sandbox = sandbox();
    sandbox.write("build/ir/a.ll", printing(1));
    sandbox.optd(&[&["watch", "build/ir", "--out", "build/obj"], options].concat());
    sandbox.optd(&["wait"]);
    sandbox
}

fn builds(sandbox: &Sandbox) -> u64 {
    sandbox.json(&["status"])["builds"].as_u64().unwrap()
}

#[test]
fn wait_covers_every_write_before_it() {
    let sandbox = watching(&[]);
    for number in 2..8 {
        sandbox.write("build/ir/a.ll", printing(number));
        sandbox.write(format!("build/ir/new {number}/déep/b.ll"), printing(number * 10));
        sandbox.optd(&["wait", "build/ir"]);
        assert_eq!(output_of(&sandbox, "build/obj/a.o"), format!("{number}\n"));
        assert_eq!(output_of(&sandbox, &format!("'build/obj/new {number}/déep/b.o'")), format!("{number}0\n"));
    }
    assert_contains(&sandbox.optd(&["explain", "build/obj/a.o", "number"]), &["was edited"]);
    let before = builds(&sandbox);
    sandbox.optd(&["watch", "build/../build/ir/", "--out", "build/obj"]);
    sandbox.optd(&["wait", "build/obj/a.o"]);
    assert_eq!((builds(&sandbox), sandbox.json(&["status"])["watches"].as_array().unwrap().len()), (before, 1));
}

#[test]
fn events_alone_keep_outputs_current() {
    let sandbox = watching(&[]);
    let exists = |name: &str| sandbox.path(name).exists();
    sandbox.write("elsewhere/x/b.ll", printing(2));
    fs::rename(sandbox.path("elsewhere"), sandbox.path("build/ir/moved")).unwrap();
    eventually("a folder that was moved in is built", || exists("build/obj/moved/x/b.o"));
    fs::remove_file(sandbox.path("build/ir/a.ll")).unwrap();
    eventually("a deleted input takes its output along", || !exists("build/obj/a.o"));
    for number in 3..5 {
        fs::remove_dir_all(sandbox.path("build")).unwrap();
        sandbox.write(format!("build/ir/sub/{number}.ll"), printing(number));
        eventually("the folder's return is noticed", || exists(&format!("build/obj/sub/{number}.o")));
        assert_eq!(output_of(&sandbox, &format!("build/obj/sub/{number}.o")), format!("{number}\n"));
    }
}

#[test]
fn wait_restores_outputs_and_dates_them() {
    let sandbox = watching(&[]);
    let object = sandbox.read("build/obj/a.o");
    for damage in [
        "rm -r build/obj",
        "cp -p build/obj/a.o times; printf X | dd of=build/obj/a.o conv=notrunc seek=70 bs=1; touch -r times build/obj/a.o",
        "touch -d '1 hour ago' build/obj/a.o",
        "touch -d '1 hour' build/ir/a.ll",
    ] {
        sandbox.shell(&format!("{damage}; optd wait; test ! build/obj/a.o -ot build/ir/a.ll"));
        assert!(sandbox.read("build/obj/a.o") == object, "{damage}");
    }
}

#[test]
fn a_bad_input_fails_alone_and_keeps_its_last_output() {
    let sandbox = watching(&[]);
    let text = printing(2);
    sandbox.write("build/ir/a.ll", &text[..text.len() - 20]);
    sandbox.write("build/ir/b.ll", printing(3));
    for _ in 0..2 {
        assert_fails(sandbox.try_optd(&["wait"]), 1, &["a.ll:8"]);
    }
    sandbox.optd(&["wait", "build/ir/b.ll"]);
    assert_eq!([output_of(&sandbox, "build/obj/a.o"), output_of(&sandbox, "build/obj/b.o")], ["1\n", "3\n"]);
    assert_contains(sandbox.json(&["status"])["failures"][0]["error"].as_str().unwrap(), &["a.ll:8"]);

    sandbox.write("build/ir/a.ll", text);
    sandbox.optd(&["wait"]);
    assert_eq!(output_of(&sandbox, "build/obj/a.o"), "2\n");
    assert_eq!(sandbox.json(&["status"])["failures"], serde_json::json!([]));
}

#[test]
fn two_inputs_for_one_output_are_an_error() {
    let sandbox = watching(&[]);
    sandbox.write("other.ll", printing(2));
    sandbox.shell("llvm-as-22 other.ll -o build/ir/a.bc");
    assert_fails(sandbox.try_optd(&["wait"]), 1, &["a.ll", "a.bc", "a.o"]);
    sandbox.shell("rm build/ir/a.ll && optd wait");
    assert_eq!(output_of(&sandbox, "build/obj/a.o"), "2\n");

    sandbox.write("second/a.ll", printing(3));
    sandbox.optd(&["watch", "second", "--out", "build/obj"]);
    assert_fails(sandbox.try_optd(&["wait"]), 1, &["ir/a.bc", "second/a.ll"]);
}

#[test]
fn ignored_files_and_emitted_ir_are_not_inputs() {
    let sandbox = sandbox();
    for name in ["ir/a.ll", "ir/scratch/b.ll", "ir/deep/c.tmp.ll", "ir/notes.txt"] {
        sandbox.write(name, printing(1));
    }
    sandbox.optd(&["watch", "ir", "--out", "ir/out", "--emit", "ll", "--ignore", "scratch/", "--ignore", "*.tmp.ll"]);
    assert_eq!(sandbox.shell("optd wait && optd wait && find ir/out -type f"), "ir/out/a.ll\n");
    assert_fails(sandbox.try_optd(&["wait", "ir/scratch/b.ll"]), 1, &["nothing watches"]);
    assert_fails(sandbox.try_optd(&["watch", "ir", "--out", "ir", "--emit", "bc"]), 1, &["--out"]);
    assert_fails(sandbox.try_optd(&["watch", "absent", "--out", "out"]), 1, &["absent", "not a folder"]);
}

#[test]
fn watches_survive_restarts_until_unwatched() {
    let sandbox = watching(&["--function-sections"]);
    sandbox.write("build/ir/gone.ll", printing(5));
    sandbox.shell("optd wait && optd stop && rm build/ir/gone.ll");
    sandbox.write("build/ir/a.ll", printing(2));
    sandbox.optd(&["wait", "build"]);
    assert_eq!(sandbox.shell("ls build/obj"), "a.o\n");
    assert_eq!(output_of(&sandbox, "build/obj/a.o"), "2\n");
    assert_contains(&sandbox.shell("llvm-readelf-22 -SW build/obj/a.o"), &[".text.number"]);

    sandbox.shell("optd unwatch build/ir && optd stop");
    assert_fails(sandbox.try_optd(&["wait", "build/ir"]), 1, &["nothing watches"]);
    assert_fails(sandbox.try_optd(&["unwatch", "build/ir"]), 1, &["nothing watches"]);
    assert!(sandbox.path("build/obj/a.o").exists());
}

#[test]
fn the_saved_watches_have_a_fixed_format() {
    let sandbox = sandbox();
    sandbox.write("ir/a.ll", printing(4));
    sandbox.write("obj/gone.o", "stale");
    let [dir, out] = ["ir", "obj"].map(|name| sandbox.path(name));
    let watch =
        serde_json::json!({"dir": dir, "out": out, "options": {"level": "s"}, "commanded": true, "built": ["gone.ll"]});
    sandbox.write("instance/state/watches.json", format!("{{\"version\": 1, \"watches\": [{watch}]}}"));
    assert_eq!(sandbox.shell("optd wait ir && ls obj"), "a.o\n");
    assert_eq!(sandbox.json(&["status"])["watches"][0]["options"]["level"], "s");
}

#[test]
fn the_config_can_watch() {
    let sandbox = sandbox();
    sandbox.write("ir/a.ll", printing(6));
    sandbox.write("instance/config.toml", "[[watch]]\ndir = \"../ir\"\nout = \"../obj\"\nlevel = 3\n");
    sandbox.optd(&["wait", "ir"]);
    assert_eq!(output_of(&sandbox, "obj/a.o"), "6\n");
    sandbox.write("instance/config.toml", "");
    sandbox.optd(&["reload"]);
    assert_fails(sandbox.try_optd(&["wait", "ir"]), 1, &["nothing watches"]);
}

#[test]
fn invalidating_a_watched_file_builds_it_again() {
    let sandbox = watching(&[]);
    sandbox.shell("optd invalidate build/ir/a.ll --function number && optd wait");
    assert_contains(&sandbox.optd(&["explain", "build/ir/a.ll", "number"]), &["build 2 of 2", "optd invalidate"]);
}

#[test]
fn watches_that_write_ir_may_form_a_chain_but_no_cycle() {
    let sandbox = sandbox();
    sandbox.write("ir/a.ll", printing(1));
    let settled = "for round in 1 2 3; do optd wait; done; find ir obj -type f | LC_ALL=C sort | xargs";
    sandbox.shell("optd watch ir --out ir/O1 --emit ll -O1; optd watch ir --out ir/O2 --emit bc; optd wait");
    sandbox.optd(&["watch", "ir/O1", "--out", "obj"]);
    for _ in 0..2 {
        assert_eq!(sandbox.shell(settled), "ir/O1/a.ll ir/O2/a.bc ir/a.ll obj/a.o\n");
        sandbox.optd(&["stop"]);
    }
    assert_eq!(output_of(&sandbox, "obj/a.o"), "1\n");

    sandbox.write("x/a.ll", printing(2));
    sandbox.shell("mkdir y z; optd watch x --out y --emit ll; optd watch y --out z --emit ll");
    assert_fails(sandbox.try_optd(&["watch", "z", "--out", "x", "--emit", "ll"]), 1, &["without end", "--out"]);
    sandbox.write("instance/config.toml", "[[watch]]\ndir = \"../z\"\nout = \"../x\"\nemit = \"ll\"\n");
    sandbox.optd(&["reload"]);
    assert_fails(sandbox.try_optd(&["wait", "x"]), 1, &["without end"]);
    assert_eq!(sandbox.read("x/a.ll"), printing(2).as_bytes());
}
