//! One `optd-worker` process, seen from the daemon.

use std::io::{self, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use optd_jobs::wire::{self, WireError};
use optd_jobs::{Failure, Greeting, Job, Reply};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

/// How often a running job is checked against its deadline and for whether anyone still wants it.
const PATIENCE: Duration = Duration::from_millis(100);
const START_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub time: Duration,
    /// Bytes of address space.
    pub memory: u64,
}

pub struct Worker {
    process: Child,
    socket: UnixStream,
    pub greeting: Greeting,
}

/// Reads from a worker until a deadline passes or the answer is no longer wanted.
struct Impatient<'a> {
    socket: &'a UnixStream,
    limit: Duration,
    start: Instant,
    wanted: &'a dyn Fn() -> bool,
}

impl Read for Impatient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.socket.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                other => return other,
            }
            if !(self.wanted)() {
                return Err(io::Error::other("the job was cancelled"));
            }
            if self.start.elapsed() > self.limit {
                let seconds = self.limit.as_secs();
                return Err(io::Error::other(format!(
                    "it did not answer in {seconds} s; raise job_timeout if need be"
                )));
            }
        }
    }
}

fn receive<T: bincode::Decode<()>>(
    socket: &UnixStream,
    limit: Duration,
    wanted: &dyn Fn() -> bool,
) -> Result<T, WireError> {
    wire::receive(&mut BufReader::new(Impatient { socket, limit, start: Instant::now(), wanted }))
}

/// Ends a worker that has stopped making sense, and says what became of it.
fn post_mortem(process: &mut Child, error: &WireError) -> String {
    let hung_up = matches!(error, WireError::Io(error) if error.kind() != io::ErrorKind::Other);
    // Killing a process that is already exiting leaves its status as it was.
    _ = process.kill();
    match process.wait() {
        Ok(status) if hung_up => format!("it ended with {status}"),
        _ => error.to_string(),
    }
}

impl Worker {
    pub fn start(program: &Path, limits: Limits) -> Result<Self, String> {
        let cannot_start = |cause: String| {
            format!("cannot start {}: {cause}; it belongs beside optd and needs libllvm22", program.display())
        };
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_read_timeout(Some(PATIENCE))?;
            socket.set_write_timeout(Some(START_LIMIT))?;
            let mut command = Command::new(program);
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).current_dir("/");
            // Its own process group keeps a terminal's Ctrl-C from reaching it before the daemon can stop cleanly.
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
            io::Result::Ok((socket, command.env_remove("NOTIFY_SOCKET").spawn()?))
        };
        let (socket, mut process) = spawn().map_err(|error| cannot_start(error.to_string()))?;
        // This fails only where a lower limit is already in force.
        let memory = Rlimit { current: Some(limits.memory), maximum: Some(limits.memory) };
        _ = prlimit(Some(Pid::from_child(&process)), Resource::As, memory);

        let greeting = receive(&socket, START_LIMIT, &|| true);
        let greeting: Greeting = greeting.map_err(|error| cannot_start(post_mortem(&mut process, &error)))?;
        let worker = Self { process, socket, greeting };
        if worker.greeting.source != optd_jobs::SOURCE {
            return Err(format!("{} is from another build of optd; run `optd stop` and try again", program.display()));
        }
        Ok(worker)
    }

    /// After [`Failure::Crashed`] this worker is of no more use.
    pub fn run(&mut self, job: &Job, limit: Duration, wanted: &dyn Fn() -> bool) -> Result<Reply, Failure> {
        let exchange = wire::send(&mut &self.socket, job).and_then(|()| receive(&self.socket, limit, wanted));
        exchange.unwrap_or_else(|error| {
            Err(Failure::Crashed(format!(
                "the worker that runs LLVM failed: {}",
                post_mortem(&mut self.process, &error)
            )))
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
