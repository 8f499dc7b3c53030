//! What the kernel says about processes, and what a daemon inherits from the one that starts it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::sockopt::socket_peercred;
use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

/// A field of `/proc/PID/stat`, by its number in proc(5).
fn stat(pid: u32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name.split_whitespace().nth(number - 3).map(str::to_owned)
}

/// Whether the process at the other end runs as this one's user.
pub(crate) fn is_same_user(socket: &UnixStream) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// As by Ctrl-Z or a debugger.
pub fn is_suspended(pid: u32) -> bool {
    matches!(stat(pid, 3).as_deref(), Some("T" | "t"))
}

/// Whether a daemon's program is gone, or the path that it was started by now leads to another.
pub fn is_replaced(pid: u32) -> bool {
    let Ok(running) = fs::read_link(format!("/proc/{pid}/exe")) else { return false };
    let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let mut words = command.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let (Some(program), Some(b"daemon")) = (words.next().map(Path::new), words.next().map(OsStr::as_bytes)) else {
        // The number is from another container, and means some other process here.
        return false;
    };
    running.as_os_str().as_bytes().ends_with(b" (deleted)")
        || program.is_absolute() && program.canonicalize().is_ok_and(|installed| installed != running)
}

/// A process's priority and CPU affinity, in words.
pub fn scheduling(pid: u32) -> Option<String> {
    const SCHED_IDLE: &str = "5";
    let priority =
        if stat(pid, 41)? == SCHED_IDLE { "idle priority".into() } else { format!("nice {}", stat(pid, 19)?) };
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    Some(format!("{priority} on CPUs {}", cpus.trim()))
}

/// Sheds, as far as the system allows, what was meant for the one build that happened to start the daemon.
/// Threads inherit some of this, so it comes before any.
pub(crate) fn shed_restrictions() {
    let mut all = CpuSet::new();
    for cpu in 0..CpuSet::MAX_CPU {
        all.set(cpu);
    }
    _ = sched_setaffinity(None, &all);
    if rustix::process::getpriority_process(None).is_ok_and(|nice| nice > 0) {
        _ = setpriority_process(None, 0);
    }
    for resource in [Resource::Cpu, Resource::Fsize, Resource::Data, Resource::As, Resource::Nofile, Resource::Nproc] {
        let maximum = getrlimit(resource).maximum;
        _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}
