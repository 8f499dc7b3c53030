//! Cold links on a real `buildbox-casd` against local ones, and ripgrep's link replayed on farms that this machine is not.

use std::path::Path;

use optd_farm::{Conditions, Mode, Paces};
use optd_harness::applications::LUA;
use optd_harness::crates::RIPGREP;
use optd_harness::lto::{self, Way};
use optd_harness::servers::Server;
use optd_harness::{Sandbox, run};

use crate::cargo;
use crate::contest::{Contest, Side};
use crate::measure::{MIB, Report, timed};
use crate::recording::Recording;
use crate::replay::{Machines, replay};

const FARM_SIZES: [usize; 3] = [8, 64, 512];
const LOCAL_WORKERS: usize = 2;

/// One link from an empty cache.
struct Link {
    output: Vec<u8>,
    seconds: f64,
    /// Of the whole machine. A server does not reap what its sandboxes run, so no process's own count would have that.
    cpu: f64,
    farm: serde_json::Value,
}

impl Link {
    fn new(sandbox: &Sandbox, config: &str, output: &str, link: &dyn Fn()) -> Self {
        sandbox.shell("rm -rf instance; mkdir -m 700 instance");
        sandbox.write("instance/config.toml", config);
        let mut daemon = sandbox.daemon();
        let (before, seconds) = (machine_cpu_seconds(), timed(link).1.wall);
        let (cpu, farm) = (machine_cpu_seconds() - before, sandbox.json(&["status"])["farm"].take());
        sandbox.optd(&["stop"]);
        daemon.process.wait().expect("the daemon to stop");
        Self { output: sandbox.read(output), seconds, cpu, farm }
    }

    fn figure(&self, name: &str) -> f64 {
        self.farm[name].as_f64().unwrap_or_else(|| panic!("the farm's status lacks {name}: {}", self.farm))
    }
}

/// What a simulation starts from.
struct Measured {
    /// The second client's link.
    recording: Recording,
    round_trip: f64,
    /// The link without a farm, and the rest of that command.
    local: Recording,
    outside: f64,
}

fn machine_cpu_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").expect("/proc");
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(7).map(|it| it.parse().expect("a number")).collect();
    // The fourth and the fifth are idle time.
    (ticks.iter().sum::<f64>() - ticks[3] - ticks[4]) / rustix::param::clock_ticks_per_second() as f64
}

fn compare(name: &str, sandbox: &Sandbox, output: &str, link: &dyn Fn(), report: &mut Report) -> Option<Measured> {
    let server = Server::farm()?;
    let config = format!("executor = {:?}\nexecutor_mode = 'remote'\nexecutor_jobs = 2", server.socket_url());
    let first = Link::new(sandbox, &config, output, link);
    let local = Link::new(sandbox, "", output, link);
    let recorded_locally = Recording::new(&sandbox.read("trace.json"));
    let second = Link::new(sandbox, &config, output, link);
    assert!(first.output == local.output && second.output == local.output, "{name} differs from a local build");

    for (client, link) in [("first", &first), ("second", &second)] {
        let (label, here) = (format!("farm: {name}, {client} client"), link.figure("local_seconds"));
        report.judge(format!("{label}, LLVM's time that stayed here"), "s", here, here + link.figure("seconds"), 0.1);
        report.judge(format!("{label}, CPU with the server's"), "s", link.cpu, local.cpu, 1.3);
        report.compare(format!("{label}, wall"), "s", link.seconds, local.seconds);
        report.state(format!("{label}, actions"), "", link.figure("batches"));
        report.state(format!("{label}, jobs taken back"), "", link.figure("jobs_taken_back"));
        report.state(format!("{label}, jobs unused"), "", link.figure("jobs_unused"));
    }
    let [again, once] = [&second, &first].map(|link| link.figure("bytes_uploaded") / MIB);
    report.judge(format!("farm: {name}, the second client's upload"), "MiB", again, once, 0.1);
    report.state(format!("farm: {name}, round trip"), "s", second.figure("round_trip_seconds"));
    let (recording, round_trip) = (Recording::new(&sandbox.read("trace.json")), second.figure("round_trip_seconds"));
    Some(Measured { recording, round_trip, outside: local.seconds - recorded_locally.seconds, local: recorded_locally })
}

fn tracing(sandbox: Sandbox) -> Sandbox {
    let trace = sandbox.path("trace.json").display().to_string();
    sandbox.with("OPTD_TRACE", &trace)
}

pub fn lua(optd: &Path, report: &mut Report) {
    let Some(tree) = lto::Tree::unpack(tracing(Sandbox::new(optd)), &LUA) else { return };
    tree.compile_all(Way::Optd);
    tree.sandbox.optd(&["stop"]);
    compare("Lua", &tree.sandbox, &tree.program(Way::Optd), &|| _ = run(&mut tree.link(Way::Optd)), report);
}

pub fn ripgrep(optd: &Path, report: &mut Report) {
    let tree = cargo::Tree::unpack_in(tracing(Sandbox::new(optd)), &RIPGREP);
    [Side::Optd, Side::Plain].into_iter().for_each(|side| tree.build_all(side));
    tree.sandbox().optd(&["stop"]);
    let link = || _ = tree.link_again(Side::Optd);
    if let Some(measured) = compare("ripgrep", tree.sandbox(), &tree.executable(Side::Optd), &link, report) {
        simulate(measured, tree.link_again(Side::Plain), report);
    }
}

/// `peer` is what the command takes with rustc's fat LTO.
fn simulate(Measured { recording, round_trip, local, outside }: Measured, peer: f64, report: &mut Report) {
    let alone = Machines { farm: None, local_workers: LOCAL_WORKERS, counts_daemon: true };
    let unlimited = Machines { local_workers: usize::MAX, ..alone };
    report.state("simulation: recorded jobs", "", recording.jobs.len() as f64);
    report.state("simulation: their time", "s", recording.job_seconds());
    report.state("simulation: the daemon's one thread", "s", recording.daemon_seconds());
    report.state("simulation: cargo, rustc and the linker, as measured", "s", outside);
    report.compare(
        "simulation: no farm, against the measured build",
        "s",
        replay(&local, alone).seconds,
        local.seconds,
    );
    let chain = replay(&recording, Machines { counts_daemon: false, ..unlimited }).seconds;
    report.state("simulation: critical path of the jobs alone", "s", chain);
    report.state("simulation: critical path with the daemon", "s", replay(&recording, unlimited).seconds);
    for slots in FARM_SIZES {
        let farm = Some(Conditions {
            mode: Mode::Hybrid,
            round_trip,
            local_workers: LOCAL_WORKERS,
            slots,
            paces: Paces::default(),
        });
        let (replayed, label) = (replay(&recording, Machines { farm, ..alone }), format!("simulation: {slots} cores"));
        match slots {
            64 => report.judge(format!("{label}, the link against fat LTO"), "s", replayed.seconds, peer, 1.0 / 8.0),
            _ => report.compare(format!("{label}, the link against fat LTO"), "s", replayed.seconds, peer),
        }
        report.compare(format!("{label}, the command against fat LTO"), "s", replayed.seconds + outside, peer);
        report.state(
            format!("{label}, if the daemon took no time"),
            "s",
            replay(&recording, Machines { farm, counts_daemon: false, ..alone }).seconds,
        );
        let near = Machines { farm: farm.map(|farm| Conditions { round_trip: round_trip / 10.0, ..farm }), ..alone };
        report.state(format!("{label}, with a tenth of the round trip"), "s", replay(&recording, near).seconds);
        report.state(format!("{label}, actions"), "", replayed.batches as f64);
        report.state(format!("{label}, simplifying"), "s", replayed.simplifying_seconds);
        let work = replayed.farm_seconds + replayed.local_seconds;
        report.compare(format!("{label}, work against the recorded jobs'"), "s", work, recording.job_seconds());
        report.state(format!("{label}, the farm's share"), "%", 100.0 * replayed.farm_seconds / work);
    }
}
