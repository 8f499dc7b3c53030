//! A fault costs time, never a build: no wrong or partial output, no hang, and `optd status` says what happened.

mod disk;
mod kills;
mod shortages;
mod watcher;
mod workers;

use optd_harness::{Daemon, Sandbox};
use rustix::process::Signal;

use crate::support::*;

/// Suspends the only worker of a daemon, so that the next job stays in it.
pub fn suspend_worker(sandbox: &Sandbox, daemon: &Daemon) -> u32 {
    sandbox.write("warm-up.ll", "define void @warm_up() {\n  ret void\n}\n");
    sandbox.build("warm-up.ll", "warm-up.o", &["--verify"]);
    let [worker] = daemon.workers()[..] else { panic!("there is not one worker") };
    assert!(signal(worker, Signal::STOP));
    worker
}

pub fn until_a_job_runs(sandbox: &Sandbox) {
    eventually("a job runs", || sandbox.json(&["status"])["queue"]["running"] == 1);
}
