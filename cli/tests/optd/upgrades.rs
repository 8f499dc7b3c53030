//! Another build of optd or of LLVM takes the place of the one in use.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use optd_harness::Sandbox;
use rustix::process::Signal;

use crate::faults::{suspend_worker, until_a_job_runs};
use crate::support::*;

/// Puts a copy of a file at `target` as an installer does, with one bit changed wherever it holds `mark`.
fn install_altered(sandbox: &Sandbox, file: &Path, target: &str, mark: &[u8]) {
    let (next, file) = (format!("{target}.next"), file.display());
    let pattern: String = mark.iter().map(|byte| format!("\\x{byte:02x}")).collect();
    // A file that this process wrote could still be open in a child of another test, and so fail to run.
    sandbox.shell(&format!("perl -0777 -pe 's/{pattern}/$& ^ \"\\1\"/ge or die' '{file}' > {next}"));
    sandbox.shell(&format!("chmod +x {next}; mv {next} {target}"));
}

#[test]
fn another_optd_takes_over_the_cache_the_watches_and_the_config() {
    let built = sandbox();
    built.shell("mkdir bin; cp $(command -v optd optd-worker) bin");
    let sandbox = Sandbox::new(built.path("bin/optd"));
    sandbox.write("instance/config.toml", "cache_size = \"200KB\"\n");
    sandbox.write("ir/a.ll", chain(12));
    sandbox.shell("optd watch ir --out obj -Os; optd wait; optd build ir/a.ll -o old.o");
    let before = sandbox.json(&["status"]);
    let old_results = sandbox.json(&["invalidate", "--all", "--dry-run"])["results"].as_u64().unwrap();
    let old_pack = sandbox.path("instance/cache/v1/packs/00000000.pack");
    let old_records = records(&fs::read(&old_pack).unwrap());

    // A release that leaves the workers as they are keeps every hit.
    install_altered(&built, &built.binary("optd"), "bin/optd", &optd_jobs::SOURCE.0[..8]);
    assert_eq!(sandbox.build("ir/a.ll", "new.o", &["--strict"]).rebuilt, [""; 0]);
    assert!(sandbox.json(&["status"])["pid"] != before["pid"] && sandbox.read("new.o") == sandbox.read("old.o"));

    install_altered(&built, &built.path("bin/optd"), "bin/optd", &optd_jobs::RESULTS.0[..8]);
    install_altered(&built, &built.binary("optd-worker"), "bin/optd-worker", &optd_jobs::RESULTS.0[..8]);
    sandbox.optd(&["stop"]);
    let results = sandbox.json(&["invalidate", "--all", "--dry-run"])["results"].as_u64().unwrap();
    assert!(old_results > 50 && results >= old_results, "{old_results} results became {results}");
    let report = sandbox.build("ir/a.ll", "new.o", &["--strict"]);
    assert!(report.rebuilt.len() == report.functions && sandbox.read("new.o") == sandbox.read("old.o"));
    sandbox.write("ir/a.ll", printing(2));
    sandbox.optd(&["wait", "ir"]);
    assert_eq!(output_of(&sandbox, "obj/a.o"), "2\n");

    let after = sandbox.json(&["status"]);
    assert!(after["pid"] != before["pid"] && after["builds"].as_u64() > before["builds"].as_u64());
    assert_eq!((&after["watches"], &after["faults"]), (&before["watches"], &serde_json::json!({})));
    assert_eq!((&after["cache"]["limit_bytes"], &after["cache"]["damaged_entries"]), (&200_000.into(), &0.into()));

    for length in 0..12 {
        sandbox.write("other.ll", chain(12).replace("sub i32 ", &format!("sub i32 {}00", length + 1)));
        sandbox.build("other.ll", "other.o", &[]);
    }
    sandbox.optd(&["gc"]);
    let packs = files(old_pack.parent().unwrap(), &["pack"]);
    let left: Vec<_> = packs.iter().flat_map(|pack| records(&fs::read(pack).unwrap())).collect();
    assert!(!left.is_empty() && !old_records.iter().any(|old| left.contains(old)), "old results have not aged out");
}

#[test]
fn a_daemon_is_replaced_however_its_program_was_and_its_builds_go_on() {
    let built = sandbox();
    built.shell("mkdir bin; cp $(command -v optd) bin; ln -s $(command -v optd-worker) bin");
    let sandbox = Sandbox::new(built.path("bin/optd")).with("OPTD_JOBS", "1");
    sandbox.write("a.ll", printing(1));
    let (daemon, pid) = (sandbox.daemon(), || sandbox.json(&["status"])["pid"].clone());
    suspend_worker(&sandbox, &daemon);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| sandbox.build("a.ll", "a.o", &["--strict"]));
        until_a_job_runs(&sandbox);
        // A release that changes only the daemon has the same digests.
        for upgrade in ["cp optd next; mv next optd", "mv optd last; cp last optd"] {
            let before = pid();
            built.shell(&format!("cd bin; {upgrade}"));
            assert_eq!(pid(), before, "status needs no daemon, so it replaces none");
            sandbox.optd(&["gc"]);
            assert_ne!(pid(), before, "{upgrade}");
            eventually("the build ends", || client.is_finished());
        }
    });
    assert_eq!(output_of(&sandbox, "a.o"), "1\n");
}

#[test]
fn results_of_one_llvm_are_not_used_under_another() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    let found = sandbox.shell("ldd $(command -v optd-worker) | awk '/libLLVM/ { print $1, $3 }'");
    let (name, library) = found.trim().split_once(' ').unwrap();
    let identifier = sandbox.shell(&format!("llvm-readelf-22 -n {library} | sed -n 's/.*Build ID: //p'"));
    let identifier = u64::from_str_radix(&identifier[..16], 16).unwrap().to_be_bytes();
    sandbox.shell(&format!("mkdir lib; ln -s {library} lib/{name}; cp {library} lib/libLLVM-next"));
    let next = fs::File::options().read(true).write(true).open(sandbox.path("lib/libLLVM-next")).unwrap();
    let mut head = vec![0; 1 << 16];
    next.read_exact_at(&mut head, 0).unwrap();
    let place = head.windows(8).position(|bytes| bytes == identifier).expect("the build id");
    next.write_all_at(&[!identifier[0]], place as u64).unwrap();

    let folder = sandbox.path("lib");
    let sandbox = sandbox.with("LD_LIBRARY_PATH", folder.to_str().unwrap());
    let daemon = sandbox.daemon();
    sandbox.write("a.ll", printing(1));
    sandbox.build("a.ll", "first.o", &[]);

    // In the middle of a build, and by a link, which leaves the old library as it was.
    let worker = suspend_worker(&sandbox, &daemon);
    sandbox.write("b.ll", printing(1) + "; so that it has to be read\n");
    std::thread::scope(|scope| {
        let client = scope.spawn(|| sandbox.build("b.ll", "b.o", &["--strict"]));
        until_a_job_runs(&sandbox);
        sandbox.shell(&format!("ln -sf libLLVM-next lib/{name}"));
        signal(worker, Signal::KILL);
        assert_eq!(client.join().unwrap().rebuilt, ["main", "number"]);
    });
    assert!(sandbox.read("b.o") == sandbox.read("first.o"));
    assert_contains(&fault(&sandbox, "upgrade"), &["LLVM was replaced"]);

    // Between builds, and in place.
    sandbox.shell("cp lib/libLLVM-next lib/new");
    let new = fs::File::options().write(true).open(sandbox.path("lib/new")).unwrap();
    new.write_all_at(&[!identifier[1]], place as u64 + 1).unwrap();
    sandbox.shell("mv lib/new lib/libLLVM-next");
    assert_eq!(sandbox.build("a.ll", "a.o", &["--strict"]).rebuilt, ["main", "number"]);
    assert_contains(&sandbox.optd(&["explain", "a.ll"]), &["another version of LLVM"]);

    // A watch follows, by the end of a `wait` and also without one.
    sandbox.write("ir/c.ll", printing(2));
    sandbox.shell("optd watch ir --out obj; optd wait");
    let builds = || sandbox.json(&["explain", "ir/c.ll"])["builds"].clone();
    sandbox.shell(&format!("ln -sf {library} lib/{name}; optd wait"));
    assert_eq!(builds(), 2);
    sandbox.shell(&format!("ln -sf libLLVM-next lib/{name}"));
    eventually("the watched file is built again", || builds() == 3);
}

/// 0.1.0 wrote the cache, sled's files included, and exported it.
#[test]
fn a_cache_and_an_archive_of_format_1_open_whole() {
    let (old, importer) = (sandbox(), sandbox());
    old.shell(&format!("tar -xf '{}'", fixture("format-1.tar.xz").display()));
    importer.optd(&["import", old.path("cache.archive").to_str().unwrap()]);
    for sandbox in [old, importer] {
        // It copies every record that passes its checksum.
        sandbox.optd(&["export", "again.archive"]);
        sandbox.shell("optd invalidate --all; optd import again.archive");
        assert_eq!(sandbox.json(&["invalidate", "--all", "--dry-run"])["results"], 8);
        let status = sandbox.json(&["status"]);
        assert_eq!((&status["faults"], &status["cache"]["damaged_entries"]), (&serde_json::json!({}), &0.into()));
    }
}

/// Written by 0.1.0, but for the folder's name.
const WATCHES_1: &str = r#"{"version": 1, "watches": [{"dir": "ROOT/ir", "out": "ROOT/obj", "options": {"level": "3",
    "emit": "obj", "function_sections": true, "data_sections": false, "cpu": "haswell", "features": null,
    "relocation": "pic", "vectorize_loops": null, "vectorize_slp": null, "unroll_loops": null,
    "fuse_floating_point": false, "tls_descriptors": false}, "ignore": ["skip.ll"], "strict": true, "commanded": true,
    "built": ["a.ll"]}]}"#;
const COUNTERS_1: &str = r#"{"builds":7,"failed_builds":1,"steps":{"read":{"hits":0,"misses":7,"seconds":0.25},
    "whole":{"hits":2,"misses":1,"seconds":1.5}},"fallbacks":{"target":3},"seconds_saved":3.0,"solver":{
    "records_reused":4,"expressions_forgotten":0,"expressions_kept":0,"rebuilds_avoided":0,"analysis_seconds":0.0,
    "solve_seconds":0.0}}"#;
const CONFIG_1: &str = "cache_size = \"1GB\"\njobs = 1\nlog_level = \"warn\"\njob_timeout = \"5m\"\n\
    worker_memory = \"8GiB\"\nidle_timeout = \"1h\"\n[[watch]]\ndir = \"../more\"\nout = \"../obj\"\nlevel = \"s\"\n";

#[test]
fn the_state_of_format_1_opens_whole_and_a_later_one_is_left_alone() {
    let sandbox = sandbox();
    let watches = WATCHES_1.replace("ROOT/", sandbox.path("").to_str().unwrap());
    sandbox.write("instance/state/watches.json", &watches);
    sandbox.write("instance/state/counters.json", COUNTERS_1);
    sandbox.write("instance/config.toml", CONFIG_1);
    sandbox.write("instance/cache/v2/packs/00000000.pack", "of a later format");
    ["ir/a.ll", "ir/skip.ll", "more/b.ll"].iter().for_each(|name| sandbox.write(name, printing(1)));
    assert_eq!(
        sandbox.shell("optd wait; optd gc > log; ls obj instance/cache/v2/packs | xargs"),
        "instance/cache/v2/packs: 00000000.pack obj: a.o b.o\n"
    );

    let status = sandbox.json(&["status"]);
    let written: serde_json::Value = serde_json::from_str(&watches).unwrap();
    for (name, value) in written["watches"][0]["options"].as_object().unwrap() {
        assert_eq!(status["watches"][0]["options"][name], *value, "{name}");
    }
    let numbers = [&status["builds"], &status["fallbacks"]["target"], &status["cache"]["limit_bytes"]];
    assert_eq!(numbers.map(|number| number.as_u64().unwrap()), [9, 3, 1_000_000_000]);

    sandbox.optd(&["stop"]);
    let later = "{\"version\": 2, \"folders\": {}}";
    sandbox.write("instance/state/watches.json", later);
    assert_fails(sandbox.try_optd(&["wait"]), 1, &["watches.json", "format 2"]);
    assert_eq!(sandbox.read("instance/state/watches.json"), later.as_bytes());
}
