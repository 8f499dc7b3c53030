//! A remote that is dead, silent, damaged or contended costs time, and never the right output.

use std::fs;
use std::path::PathBuf;

use crate::*;

/// Large enough that half of its traffic lies in the entries.
const LONG: Chain = Chain { length: 100, edit: None };

#[test]
fn a_server_that_is_killed_during_a_download_leaves_a_local_build() {
    let cold = LONG.cold();
    with_each_server(|mut server| {
        let uploaded = Machine::new(&server.url).publish(LONG).count("bytes_uploaded");
        let second = Machine::new(&server.url);
        server.proxy.hold_after(uploaded as usize / 2);
        let built = std::thread::scope(|scope| {
            let build = scope.spawn(|| second.build(LONG));
            server.proxy.wait_until_holding();
            server.kill();
            server.proxy.sever();
            build.join().unwrap()
        });
        assert_eq!((built.rebuilt.len(), second.read("chain.o")), (built.functions, cold.clone()));
        assert_eq!((second.count("round_trips"), second.count("errors")), (3, 1), "{}", second.remote());
    });
}

#[test]
fn an_upload_that_is_cut_short_shows_nothing_and_is_made_good_by_wait() {
    let mut server = Server::webdav();
    let writer = Machine::new(&server.url);
    server.proxy.hold_after(60_000);
    writer.build(LONG);
    server.proxy.wait_until_holding();
    writer.assert_fails(&["wait", "--uploads", "--timeout", "0.2"], "still uploading");
    server.kill();
    server.proxy.sever();
    assert!(writer.wait_for_uploads().contains("the results of 1 build did not reach http://127.0.0.1"));

    server.start();
    let early = Machine::reader(&server);
    assert!(early.build(LONG).rebuilt("main") && early.count("errors") == 0);
    assert_eq!(writer.wait_for_uploads(), "");
    assert!(Machine::reader(&server).build(LONG).rebuilt.is_empty());
}

#[test]
fn a_silent_server_delays_one_build_and_is_then_left_alone() {
    with_each_server(|server| {
        server.proxy.hold_after(0);
        let machine = Machine::new(&server.url).with("OPTD_REMOTE_TIMEOUT", "0.6s");
        machine.build(CHAIN);
        let first = machine.remote();
        assert!(first["last_error"].as_str().unwrap().contains("no answer") && first["paused_seconds"] != 0, "{first}");
        machine.build(EDITED);
        assert_eq!(machine.remote()["requests"], first["requests"]);
        assert!(machine.wait_for_uploads().contains("2 builds did not reach"));
        machine.assert_fails(&["doctor"], "no answer");
        machine.optd(&["reload"]);
        assert_eq!(machine.count("paused_seconds"), 0);
    });
}

#[test]
fn a_closed_port_is_named_as_such() {
    use rustix::net::{AddressFamily, SocketType};
    // Bound, so that nothing else gets it, but not listening.
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&socket, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let place = std::net::SocketAddr::try_from(rustix::net::getsockname(&socket).unwrap()).unwrap();
    for url in [format!("redis://{place}"), format!("http://{place}/"), format!("s3://b?endpoint=http://{place}")] {
        let machine = Machine::new(&url);
        machine.build(CHAIN);
        assert!(machine.optd(&["status"]).contains("Connection refused"), "{}", machine.remote());
        machine.assert_fails(&["doctor"], "Connection refused");
    }
}

fn objects(server: &Server, extension: &str) -> Vec<PathBuf> {
    let folders = fs::read_dir(server.path("files/cache/v1")).unwrap().flatten();
    let files = folders.flat_map(|folder| fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path()));
    files.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn damaged_objects_are_misses_and_the_next_writer_replaces_them() {
    type Damage = fn(&PathBuf, Vec<u8>);
    let flip: Damage = |path, mut bytes| {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let cut: Damage = |path, bytes| fs::write(path, &bytes[..bytes.len() - 1]).unwrap();
    let inflate: Damage = |path, _| fs::File::create(path).unwrap().set_len(1 << 40).unwrap();
    let delete: Damage = |path, _| fs::remove_file(path).unwrap();
    let cases = [
        ("anchor", flip, 1),
        ("table", cut, 1),
        ("0", flip, 1),
        ("0", inflate, 1),
        ("table", delete, 0),
        ("0", delete, 0),
    ];

    let cold = CHAIN.cold();
    for (extension, damage, errors) in cases {
        let server = Server::webdav();
        Machine::new(&server.url).publish(CHAIN);
        objects(&server, extension).iter().for_each(|path| damage(path, fs::read(path).unwrap()));
        let victim = Machine::new(&server.url);
        assert_eq!((victim.publish(CHAIN).count("hits"), victim.read("chain.o")), (0, cold.clone()));
        assert_eq!(victim.count("errors").min(1), errors, "{extension}: {}", victim.remote());
        assert!(Machine::reader(&server).build(CHAIN).rebuilt.is_empty(), "{extension}");
    }
}

#[test]
fn a_genuine_object_under_another_name_is_refused() {
    let server = Server::webdav();
    let writer = Machine::new(&server.url);
    writer.publish(CHAIN).publish(EDITED).publish(Chain { edit: Some(8), ..CHAIN });
    // The two edits' parts have one layout, so each would pass for the other.
    let mut parts = objects(&server, "0");
    parts.sort_by_key(|path| path.metadata().unwrap().len());
    let [one, other] = [0, 1].map(|index| fs::read(&parts[index]).unwrap());
    fs::write(&parts[0], other).and(fs::write(&parts[1], one)).unwrap();
    let reader = Machine::reader(&server);
    assert_eq!(reader.build(EDITED).rebuilt, ["f7"]);
    assert!(reader.optd(&["status"]).contains("failed their check"));
}

#[test]
fn garbage_in_every_redis_value_is_survived() {
    let server = Server::redis();
    Machine::new(&server.url).publish(CHAIN);
    server.redis_cli(&[
        "eval",
        "for _, k in ipairs(redis.call('keys', '*')) do redis.call('setrange', k, 3, 'junk') end",
        "0",
    ]);
    let victim = Machine::new(&server.url);
    assert!(victim.publish(CHAIN).count("hits") == 0 && victim.count("errors") > 0);
    assert!(Machine::reader(&server).build(CHAIN).rebuilt.is_empty());
}

#[test]
fn two_writers_at_once_leave_a_cache_that_serves_both() {
    let versions = [CHAIN, EDITED].map(|chain| (chain, chain.cold()));
    with_each_server(|server| {
        // Neither upload can begin before both builds have found the cache empty.
        let writers = versions.each_ref().map(|(chain, _)| {
            let writer = Machine::new(&server.url).with("OPTD_REMOTE_TIMEOUT", "");
            writer.write("instance/config.toml", "remote_mode = 'read-only'");
            writer.build(*chain);
            writer.write("instance/config.toml", "remote_timeout = 60");
            writer.optd(&["reload"]);
            writer
        });
        server.proxy.hold_after(0);
        writers.iter().zip(&versions).for_each(|(writer, (chain, _))| _ = writer.build(*chain));
        server.proxy.release();
        writers.iter().for_each(|writer| assert_eq!(writer.wait_for_uploads(), ""));
        for (chain, cold) in &versions {
            let reader = Machine::reader(&server);
            assert!(reader.build(*chain).rebuilt.is_empty() && reader.read("chain.o") == *cold);
            assert_eq!(reader.count("errors"), 0);
        }
    });
}

#[test]
fn a_server_that_refuses_writes_still_serves() {
    let server = Server::webdav();
    Machine::new(&server.url).publish(CHAIN);
    let machine = Machine::new(&server.url.replace("/cache", "/frozen"));
    assert_eq!(machine.build(EDITED).rebuilt, ["f7"]);
    assert!(machine.wait_for_uploads().contains("cannot write: the server answered 405"));
    machine.assert_fails(&["doctor"], "set remote_mode to read-only");
    assert_eq!(machine.build(CHAIN).rebuilt, [""; 0]);
}

#[test]
fn an_idle_daemon_finishes_its_uploads_before_it_exits() {
    let server = Server::webdav();
    server.proxy.set_round_trip(std::time::Duration::from_millis(600));
    let writer = Machine::new(&server.url).with("OPTD_IDLE_TIMEOUT", "1s");
    writer.build(CHAIN);
    writer.shell("flock --timeout 120 instance/state/daemon.lock true");
    server.proxy.set_round_trip(std::time::Duration::ZERO);
    assert!(Machine::reader(&server).build(CHAIN).rebuilt.is_empty());
}

/// Refuses a thread while `MAX_THREADS` others run, as a limit on processes would.
const THREAD_LIMIT: &str = r#"#include <dlfcn.h>
    #include <errno.h>
    #include <pthread.h>
    #include <stdlib.h>
    static _Atomic int running;
    struct start { void *(*function)(void *), *argument; };
    static void *run(void *it) {
        struct start *start = it;
        void *result = start->function(start->argument);
        return running--, result;
    }
    int pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*function)(void *), void *argument) {
        if (running++ >= atoi(getenv("MAX_THREADS"))) return running--, EAGAIN;
        struct start *start = malloc(sizeof *start);
        *start = (struct start){function, argument};
        return ((__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(id, how, run, start);
    }
    __attribute__((constructor)) static void spare_children(void) { unsetenv("LD_PRELOAD"); }"#;

#[test]
fn a_thread_that_the_system_refuses_is_an_error_and_two_are_enough() {
    for server in [Server::redis(), Server::webdav()] {
        // A name takes a thread to look up.
        let machine = Machine::new(&server.url.replace("127.0.0.1", "localhost"));
        machine.write("limit.c", THREAD_LIMIT);
        machine.shell("clang-22 -shared -fPIC limit.c -o limit.so");
        for (limit, expected) in [(0, "cannot start a thread"), (1, "cannot start a thread"), (2, "works")] {
            let text = machine.shell(&format!("MAX_THREADS={limit} LD_PRELOAD=$PWD/limit.so optd doctor 2>&1 || true"));
            let finding = text.lines().find(|line| line.contains("the shared cache"));
            assert!(finding.is_some_and(|line| line.contains(expected)) && !text.contains("panic"), "{limit}: {text}");
        }
    }
}
