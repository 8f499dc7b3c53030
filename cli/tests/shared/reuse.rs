//! What one instance gets from another, and what that costs.

use crate::*;

#[test]
fn another_machine_rebuilds_only_its_edit() {
    let cold = EDITED.cold();
    with_each_server(|server| {
        let first = Machine::new(&server.url);
        let uploaded = first.publish(CHAIN).count("entries_uploaded");
        assert!(first.optd(&["doctor"]).contains("works, read-write"));

        let second = Machine::new(&server.url);
        assert_eq!(second.build(EDITED).rebuilt, ["f7"]);
        assert_eq!(second.read("chain.o"), cold);
        assert_eq!(second.wait_for_uploads(), "");
        assert_eq!(["errors", "misses", "entries_uploaded"].map(|counter| second.count(counter)), [0, 3, 3]);
        assert_eq!(second.count("hits"), uploaded - 3);
        assert!(second.optd(&["status"]).contains(&format!("{} hits, 3 missed, 0 errors", uploaded - 3)));

        let third = Machine::reader(&server);
        assert!(third.build(EDITED).rebuilt.is_empty() && third.build(CHAIN).rebuilt.is_empty());
        assert_eq!(third.build(Chain { edit: Some(9), ..CHAIN }).rebuilt, ["f9"]);
        assert_eq!((third.wait_for_uploads().as_str(), third.count("bytes_uploaded")), ("", 0));
    });
}

#[test]
fn functions_are_found_in_a_file_that_nobody_has_compiled() {
    let server = Server::redis();
    let functions = |name: &str| -> String {
        (0..20).map(|n| format!("int {name}{n}(int x) {{ return x * {n} + {}; }}\n", name.len())).collect()
    };
    let compile = |machine: &Machine, file: &str, source: String| {
        machine.write(file, source);
        machine.shell(&format!("optd-cc clang-22 -O2 -c {file}; optd wait --uploads"));
        machine.json(&["status"])["launcher"]["rebuilt"].as_u64().unwrap()
    };
    assert_eq!(compile(&Machine::new(&server.url), "left.c", functions("left")), 20);
    assert_eq!(compile(&Machine::new(&server.url), "right.c", functions("right")), 20);
    let unity = functions("right") + "int fresh(void) { return 1; }\n" + &functions("left");
    assert_eq!(compile(&Machine::new(&server.url), "unity.c", unity), 1);
}

#[test]
fn debug_info_is_shared_across_folders_and_moved_lines() {
    let server = Server::redis();
    let compile = |machine: &Machine, source: &str| {
        machine.write("chain.c", source);
        machine.shell("clang-22 -g -O2 -Xclang -disable-llvm-passes -emit-llvm -c $PWD/chain.c");
        machine.0.build("chain.bc", "chain.o", &["--strict"]).rebuilt
    };
    let first = Machine::new(&server.url);
    compile(&first, &CHAIN.source());
    assert_eq!(first.wait_for_uploads(), "");

    let (second, alone) = (Machine::reader(&server), Machine::new("off"));
    assert_eq!(compile(&second, &format!("\n\n{}", EDITED.source())), ["f7"]);
    alone.write("chain.bc", second.read("chain.bc"));
    alone.0.build("chain.bc", "chain.o", &["--strict"]);
    assert!(second.read("chain.o") == alone.read("chain.o"));
}

#[test]
fn a_module_that_is_compiled_whole_is_shared_too() {
    let server = Server::redis();
    let module = "target triple = \"x86_64-apple-macosx\"\ndefine i32 @f() {\n  ret i32 1\n}\n";
    let builds = [(); 2].map(|()| {
        let machine = Machine::new(&server.url);
        machine.write("a.ll", module);
        let built = machine.0.build("a.ll", "a.o", &[]);
        assert!(built.fallback.is_some() && machine.wait_for_uploads().is_empty());
        (built.rebuilt.len(), machine.read("a.o"))
    });
    assert_eq!((builds[0].0, builds[1].0, &builds[0].1), (1, 0, &builds[1].1));
}

#[test]
fn requests_grow_neither_with_the_functions_nor_with_the_depth_of_calls() {
    let requests = [20, 400].map(|length| {
        let server = Server::webdav();
        Machine::new(&server.url).publish(Chain { length, edit: None });
        let logged = || std::fs::read_to_string(server.path("access.log")).unwrap().lines().count() as u64;
        let (before, reader) = (logged(), Machine::reader(&server));
        assert_eq!(reader.build(Chain { length, edit: Some(3) }).rebuilt, ["f3"]);
        assert_eq!((reader.count("round_trips"), reader.count("requests")), (3, logged() - before));
        // Only their size does, by one for each part.
        reader.count("requests") - reader.count("bytes_downloaded") / (512 << 10)
    });
    assert!(requests[0] <= 17 && requests[1] <= requests[0], "{requests:?}");
}

#[test]
fn a_long_run_of_edits_stays_cheap_to_upload_and_to_fetch() {
    let server = Server::redis();
    let writer = Machine::new(&server.url);
    let whole = writer.publish(CHAIN).count("entries_uploaded");
    let mut source = CHAIN.source();
    for function in 1..=20 {
        source = source.replace(&format!("* {}u;", CHAIN.factor(function)), &format!("* {function}001u;"));
        writer.write("chain.c", &source);
        writer.shell("optd-cc clang-22 -O2 -c chain.c; optd wait --uploads");
    }
    assert!(writer.count("entries_uploaded") < whole * 4, "{}", writer.remote());

    let reader = Machine::reader(&server);
    reader.write("chain.c", &source);
    reader.shell("optd-cc clang-22 -O2 -c chain.c");
    assert!([writer.outcomes(), reader.outcomes()].concat().iter().all(|outcome| outcome == "per-function"));
    assert_eq!(reader.read("chain.o"), writer.read("chain.o"));
    assert_eq!((reader.count("misses"), reader.count("round_trips")), (0, 3));
}

#[test]
fn an_unchanged_file_fills_a_remote_that_is_new_or_has_been_emptied() {
    let server = Server::redis();
    let writer = Machine::new("");
    writer.build(CHAIN);
    assert_eq!((writer.remote(), writer.wait_for_uploads().as_str()), (Value::Null, ""));

    writer.write("instance/config.toml", format!("remote = \"{}?ttl=1h&prefix=team\"", server.url));
    writer.optd(&["reload"]);
    let is_complete = || {
        let reader = Machine::new(&format!("{}?prefix=team", server.url)).with("OPTD_REMOTE_MODE", "read-only");
        reader.build(CHAIN).rebuilt.is_empty()
    };
    let uploaded = writer.publish(CHAIN).count("bytes_uploaded");
    assert!(is_complete());
    assert_eq!(writer.publish(CHAIN).count("bytes_uploaded"), uploaded);
    let key = server.redis_cli(&["randomkey"]);
    let seconds_left: i64 = server.redis_cli(&["ttl", key.trim()]).trim().parse().unwrap();
    assert!(key.starts_with("team/") && (1..=3600).contains(&seconds_left), "{key} {seconds_left}");

    server.redis_cli(&["flushall"]);
    writer.publish(CHAIN);
    assert!(is_complete());
}

#[test]
fn what_was_invalidated_is_computed_and_not_fetched() {
    let server = Server::redis();
    let machine = Machine::new(&server.url);
    machine.publish(CHAIN).optd(&["invalidate", "chain.bc", "--function", "main"]);
    assert_eq!(machine.build(CHAIN).rebuilt, ["main"]);
}

#[test]
fn webdav_folders_are_created_where_the_server_wants_that() {
    let server = Server::webdav();
    let url = server.url.replace("/cache", "/strict/our%20team");
    Machine::new(&url).publish(CHAIN);
    assert!(server.path("files/strict/our team/v1").is_dir());
    assert!(Machine::new(&url).build(CHAIN).rebuilt.is_empty());
}
