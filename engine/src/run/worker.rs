//! One `optd-worker` process, seen from the daemon.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use optd_jobs::wire::{self, WireError};
use optd_jobs::{Answer, AnyJob, Failure, Greeting};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::remarks::Remarks;

/// How often a running job is checked against its deadline and for whether anyone still wants it.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const START_LIMIT: Duration = Duration::from_secs(120);
/// LLVM waits for nothing, so a worker that has a job and sleeps for this long is hung.
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// libLLVM and the stack alone take half of this much address space.
const ROOMY: u64 = 1000 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// For one job.
    pub time: Duration,
    /// Bytes of address space.
    pub memory: u64,
    /// How long a worker stays with nothing to do.
    pub idle: Duration,
}

pub struct Worker {
    process: Child,
    socket: UnixStream,
    remarks: Remarks,
    pub greeting: Greeting,
    pub limits: Limits,
}

/// How a worker came to be of no more use.
#[derive(Debug)]
pub struct Loss {
    pub cause: String,
    /// How many workers the job deserves, if this is what becomes of them.
    attempts: u32,
    /// The system had no room for another process, which may pass.
    pub is_shortage: bool,
}

impl Loss {
    /// It would only happen again.
    fn certain(cause: String) -> Self {
        Self { cause, attempts: 1, is_shortage: false }
    }

    /// The job is probably to blame.
    fn likely(cause: String) -> Self {
        Self { cause, attempts: 2, is_shortage: false }
    }

    /// Someone else ended the worker. Giving up for that would mean a fallback, and so other bytes in the output.
    fn accidental(cause: String) -> Self {
        Self { cause, attempts: 5, is_shortage: false }
    }

    fn shortage(cause: String) -> Self {
        Self { cause, attempts: 5, is_shortage: true }
    }
}

/// A worker's socket, which gives up when the worker is late or hung, or its answer is no longer wanted.
struct Watchdog<'a> {
    socket: &'a UnixStream,
    pid: u32,
    limit: Duration,
    wanted: &'a dyn Fn() -> bool,
    /// Counted in waits and not read from a clock, so that time does not pass while the daemon is suspended too.
    waited: Duration,
    stalled: Duration,
    ticks: Option<u64>,
    gave_up: Option<Loss>,
}

/// The processor time of a process whose threads all sleep. One that waits for a core or a disk is only slow.
fn ticks_if_asleep(pid: u32) -> Option<u64> {
    let of_thread = |thread: io::Result<std::fs::DirEntry>| {
        let stat = std::fs::read_to_string(thread.ok()?.path().join("stat")).ok()?;
        let mut fields = stat.rsplit(')').next()?.split_whitespace();
        fields.next().filter(|state| !matches!(*state, "R" | "D"))?;
        fields.skip(10).take(2).map(|time| time.parse::<u64>().ok()).sum::<Option<u64>>()
    };
    std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.map(of_thread).sum()
}

impl<'a> Watchdog<'a> {
    fn new(socket: &'a UnixStream, process: &Child, limit: Duration, wanted: &'a dyn Fn() -> bool) -> Self {
        let (waited, stalled, ticks, gave_up) = Default::default();
        Self { socket, pid: process.id(), limit, wanted, waited, stalled, ticks, gave_up }
    }

    fn reason_to_give_up(&mut self) -> Option<Loss> {
        let earlier = std::mem::replace(&mut self.ticks, ticks_if_asleep(self.pid));
        self.stalled =
            if earlier.is_some() && earlier == self.ticks { self.stalled + POLL_INTERVAL } else { Duration::ZERO };
        self.waited += POLL_INTERVAL;
        if !(self.wanted)() {
            Some(Loss::certain("the job was cancelled".into()))
        } else if self.stalled > STALL_LIMIT.min(self.limit / 2) {
            Some(Loss::likely(format!("it hung for {:?}", self.stalled)))
        } else {
            let late = || format!("it did not answer in {:?}; raise job_timeout if need be", self.limit);
            (self.waited > self.limit).then(late).map(Loss::certain)
        }
    }

    fn persist(&mut self, mut transfer: impl FnMut(&UnixStream) -> io::Result<usize>) -> io::Result<usize> {
        while self.gave_up.is_none() {
            match transfer(self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.gave_up = self.reason_to_give_up(),
                other => return other,
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn receive<T: bincode::Decode<()>>(&mut self) -> Result<T, WireError> {
        wire::receive(&mut BufReader::new(self))
    }

    /// Ends a worker that has stopped making sense, and says what became of it.
    fn post_mortem(self, process: &mut Child, error: &WireError) -> Loss {
        // Killing a process that is already exiting leaves its status as it was.
        _ = process.kill();
        let status = match (self.gave_up, process.wait(), error) {
            (Some(loss), ..) => return loss,
            (None, Ok(status), WireError::Io(_)) => status,
            _ => return Loss::certain(error.to_string()),
        };
        let cause = format!("it ended with {status}");
        match status.signal().and_then(Signal::from_named_raw) {
            Some(Signal::KILL | Signal::TERM | Signal::INT | Signal::HUP) => Loss::accidental(cause),
            Some(Signal::ABORT) => Loss::likely(format!("{cause}; if it ran out of memory, raise worker_memory")),
            Some(Signal::SEGV) => {
                Loss::likely(format!("{cause}, as it does on IR that is damaged or nested too deeply"))
            }
            _ => Loss::likely(cause),
        }
    }
}

impl Read for Watchdog<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.persist(|mut socket| socket.read(buffer))
    }
}

impl Write for Watchdog<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.persist(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Repeats `attempt` for as long as the way in which its workers are lost deserves.
pub fn retry<T>(wanted: &dyn Fn() -> bool, mut attempt: impl FnMut() -> Result<T, Loss>) -> Result<T, String> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Loss { cause, .. }) if !wanted() => return Err(cause),
            Err(loss) => {
                tracing::warn!(fault = "worker", "{}", loss.cause);
                if attempts >= loss.attempts {
                    return Err(loss.cause);
                }
                if loss.is_shortage {
                    std::thread::sleep(POLL_INTERVAL);
                }
            }
        }
    }
}

/// What to say when the system has no thread, process, descriptor or memory to give.
pub const RAISE_LIMITS: &str = "try again, or raise the daemon's limits on processes, open files and memory (`ulimit`)";

const INSTALL: &str = "it belongs beside optd and needs LLVM 22, so install the package libllvm22";

impl Limits {
    /// With little address space, a worker fails in ways that do not look like a lack of memory.
    fn suspicion(&self) -> Option<String> {
        let remedy = || format!("worker_memory is only {} MiB, so raise it to 1GiB or more", self.memory >> 20);
        (self.memory < ROOMY).then(remedy)
    }
}

fn spawn(program: &Path) -> io::Result<(UnixStream, Remarks, Child)> {
    let (remarks, (socket, theirs)) = (Remarks::new()?, UnixStream::pair()?);
    socket.set_read_timeout(Some(POLL_INTERVAL))?;
    socket.set_write_timeout(Some(POLL_INTERVAL))?;
    let mut command = Command::new(program);
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(remarks.writer()?).current_dir("/");
    // Its own process group keeps a terminal's Ctrl-C from reaching it before the daemon can stop cleanly.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    Ok((socket, remarks, command.env_remove("NOTIFY_SOCKET").spawn()?))
}

impl Worker {
    pub fn start(program: &Path, limits: Limits) -> Result<Self, Loss> {
        let cannot_start = |cause: &str, remedy: &str| format!("cannot start {}: {cause}; {remedy}", program.display());
        let (socket, remarks, mut process) = spawn(program).map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => {
                Loss::shortage(cannot_start(&error.to_string(), RAISE_LIMITS))
            }
            _ => Loss::certain(cannot_start(&error.to_string(), INSTALL)),
        })?;
        // This fails only where a lower limit is already in force.
        let memory = Rlimit { current: Some(limits.memory), maximum: Some(limits.memory) };
        _ = prlimit(Some(Pid::from_child(&process)), Resource::As, memory);

        let mut line = Watchdog::new(&socket, &process, START_LIMIT, &|| true);
        let greeting: Greeting = line.receive().map_err(|error| {
            let loss = line.post_mortem(&mut process, &error);
            let cause = remarks.log().unwrap_or_else(|| loss.cause.clone());
            // The loader gives up with 127. Status 1 is the worker's own, for something that the system denied it.
            match (limits.suspicion(), process.wait().ok().and_then(|status| status.code())) {
                (Some(remedy), _) => Loss { cause: cannot_start(&cause, &remedy), ..loss },
                (None, Some(1)) => Loss::shortage(cannot_start(&cause, RAISE_LIMITS)),
                (None, _) => Loss { cause: cannot_start(&cause, INSTALL), ..loss },
            }
        })?;
        let worker = Self { process, socket, remarks, greeting, limits };
        if worker.greeting.source != optd_jobs::RESULTS {
            let cause = format!("{} is from another build of optd; run `optd stop` and try again", program.display());
            return Err(Loss::certain(cause));
        }
        Ok(worker)
    }

    pub fn run(&mut self, job: &AnyJob, wanted: &dyn Fn() -> bool) -> Result<Result<Answer, Failure>, Loss> {
        let mut line = Watchdog::new(&self.socket, &self.process, self.limits.time, wanted);
        let outcome = match wire::send(&mut line, job).and_then(|()| line.receive()) {
            // It says so on its way out.
            Ok(Err(Failure::Crashed(cause))) => Err(Loss::likely(cause)),
            Ok(reply) => Ok(reply),
            Err(error) => {
                let loss = line.post_mortem(&mut self.process, &error);
                Err(Loss { cause: format!("the worker that runs LLVM failed: {}", loss.cause), ..loss })
            }
        };
        self.remarks.log();
        outcome.map_err(|loss| match self.limits.suspicion() {
            Some(remedy) => Loss { cause: format!("{}; {remedy}", loss.cause), ..loss },
            None => loss,
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
