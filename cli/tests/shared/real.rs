//! A real program, whose bundle has many parts: Lua, or under `./dev soak` SQLite with two writers.

use optd_harness::effort;
use optd_harness::programs::Program;

use crate::*;

#[test]
fn a_real_program_is_shared_and_survives_faults_part_way() {
    let (mut server, origin) = (Server::redis(), Machine::new("off"));
    let program = if effort(0, 1) == 0 { Program::lua(&origin) } else { Program::sqlite() };
    let bitcode = origin.read(format!("{}.bc", program.emit_bitcode(&origin)[0]));
    let build = |machine: &Machine| {
        machine.write("real.bc", &bitcode);
        let rebuilt = machine.0.build("real.bc", "real.o", &["--strict"]).rebuilt.len();
        (rebuilt, machine.wait_for_uploads(), machine.read("real.o"))
    };

    let written: Vec<_> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..effort(1, 2)).map(|_| scope.spawn(|| build(&Machine::new(&server.url)))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    let (all, _, cold) = &written[0];
    assert!(*all > 500 && written.iter().all(|other| *other == (*all, String::new(), cold.clone())));

    let reader = Machine::new(&server.url);
    assert!(build(&reader) == (0, String::new(), cold.clone()));
    assert_eq!(["round_trips", "bytes_uploaded"].map(|counter| reader.count(counter)), [3, 0]);

    for part in server.redis_cli(&["keys", "*.0"]).lines() {
        server.redis_cli(&["setrange", part, "1000", "junk"]);
    }
    let victim = Machine::reader(&server);
    let (rebuilt, _, object) = build(&victim);
    assert!(0 < rebuilt && rebuilt < *all && object == *cold && victim.count("errors") > 0, "{rebuilt}");

    let victim = Machine::reader(&server);
    server.proxy.hold_after(reader.count("bytes_downloaded") as usize * 9 / 10);
    let (rebuilt, _, object) = std::thread::scope(|scope| {
        let building = scope.spawn(|| build(&victim));
        server.proxy.wait_until_holding();
        server.kill();
        server.proxy.sever();
        building.join().unwrap()
    });
    assert!(rebuilt > 0 && object == *cold && victim.remote()["last_error"].to_string().contains("cannot read"));
}
