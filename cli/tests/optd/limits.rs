//! Inputs beyond the stated limits get a clear refusal, under a cap on memory and on processor time.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use optd_harness::Sandbox;

use crate::support::*;

fn capped() -> Sandbox {
    let sandbox = sandbox().with("OPTD_WORKER_MEMORY", "2GiB");
    sandbox.shell("ulimit -t 20; optd start");
    sandbox
}

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.into(), close.repeat(depth)].concat()
}

#[test]
fn an_input_over_the_limit_is_not_read() {
    let sandbox = capped();
    sandbox.shell("mkdir ir; truncate -s 1025M ir/huge.bc; optd watch ir --out obj");
    let build = sandbox.command("bash").args(["-c", "ulimit -d 200000 -t 5; optd build ir/huge.bc -o a.o"]).output();
    assert_fails(build.unwrap(), 1, &["huge.bc", "1 GiB"]);
    assert_fails(sandbox.try_optd(&["wait"]), 1, &["huge.bc", "1 GiB"]);
}

#[test]
fn a_message_over_the_limit_ends_the_connection() {
    let sandbox = sandbox();
    let daemon = sandbox.daemon();
    let huge_path = [&[7, 0, 0, 0, 0, 252][..], &0x7000_0000_u32.to_le_bytes(), b"x"].concat();
    for frame in [&u32::MAX.to_le_bytes()[..], &huge_path] {
        let mut socket = UnixStream::connect(sandbox.path("instance/optd.sock")).unwrap();
        socket.write_all(frame).unwrap();
        let mut hello = Vec::new();
        socket.read_to_end(&mut hello).unwrap();
        assert!(hello.len() < 32);
    }
    assert!(daemon.peak_bytes() < 200 << 20 && sandbox.json(&["status"])["running"] == true);
}

/// Each piece is a few bytes, and the padding between them would be the daemon's to allocate.
#[test]
fn an_output_over_the_limit_is_refused() {
    let sandbox = sandbox().with("OPTD_WORKER_MEMORY", "1GiB");
    let daemon = sandbox.daemon();
    let aligned = |number| format!("define void @f{number}() align 4294967296 {{\n  ret void\n}}\n");
    sandbox.write("a.ll", (0..40).map(aligned).collect::<String>());
    assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), 1, &["a.ll", "worker_memory"]);
    assert!(daemon.peak_bytes() < 200 << 20 && sandbox.json(&["status"])["pid"] == daemon.process.id());
}

#[test]
fn deep_nesting_is_built_up_to_the_limit_and_refused_beyond() {
    let sandbox = capped();
    let forms: [fn(usize) -> String; 4] = [
        |depth| format!("@g = global {} zeroinitializer\n", nested("[1 x ", "i8", "]", depth)),
        |depth| format!("@g = global {} zeroinitializer\n", nested("{", "i8", "}", depth)),
        |depth| format!("@g = global ptr {}\n", nested("getelementptr (i8, ptr ", "@g", ", i64 1)", depth)),
        |depth| format!("!named = !{{!0}}\n!0 = {}\n", nested("!{", "i8 1", "}", depth)),
    ];
    for form in forms {
        // Brackets in strings and comments do not count.
        let text = format!("; {0}\n@s = constant [9000 x i8] c\"{0}\"\n", "[".repeat(9000));
        sandbox.write("a.ll", text + &form(1000) + &printing(1));
        sandbox.build("a.ll", "a.o", &[]);
        assert_eq!(output_of(&sandbox, "a.o"), "1\n");
        // Nor does a comment hide those that follow it.
        sandbox.write("a.ll", format!("; \r/* \" */ {}", form(1_000_000)));
        assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), 1, &["a.ll:", "nested more than 4096 deep"]);
    }
    assert_eq!(sandbox.json(&["status"])["faults"], serde_json::json!({}));
}

/// Names can nest things to any depth without a bracket, and bitcode has no brackets at all.
#[test]
fn long_chains_of_types_and_metadata_are_built() {
    let (sandbox, length) = (capped(), 20_000);
    let types: String = (0..length).map(|n| format!("%t{} = type {{ %t{n} }}\n", n + 1)).collect();
    let nodes: String = (0..length).map(|n| format!("!{} = !{{!{n}}}\n", n + 1)).collect();
    for chain in [
        format!(
            "%t0 = type {{ i8 }}\n{}@g = global %t3000 zeroinitializer\n",
            &types[..types.find("%t3001 =").unwrap()]
        ),
        format!("!0 = !{{}}\n{nodes}@g = global i8 0, !deep !{length}\n"),
    ] {
        sandbox.write("a.ll", chain + &printing(1));
        sandbox.shell("ulimit -s unlimited 2> /dev/null || true; llvm-as-22 a.ll");
        sandbox.build("a.bc", "a.o", &[]);
        assert_eq!(output_of(&sandbox, "a.o"), "1\n");
    }
}
