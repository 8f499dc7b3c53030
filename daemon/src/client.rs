//! The client's end of the socket.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use optd_engine::Progress;
use optd_jobs::wire::{self, WireError};
use rustix::process::{Pid, Signal, kill_process};

use crate::instance::{self, Instance};
use crate::protocol::{Hello, Request, Response};
use crate::text::PathText;
use crate::transfer::{self, Attachment, TransferError};
use crate::{Context, Error, Result, process};

/// A working daemon is never silent for more than a fraction of a second, but a loaded machine can be.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(20);

/// A request that is itself what ends the daemon must not go on starting new ones.
const MAX_DAEMONS: usize = 3;

/// Where the large parts of a build come from and go to, instead of memory.
#[derive(Clone, Copy, Default)]
pub struct Files<'a> {
    /// What the request says is attached.
    pub input: Option<&'a Attachment>,
    pub output: Option<&'a Path>,
}

pub struct Client {
    socket: BufReader<UnixStream>,
    hello: Hello,
    log: PathBuf,
    /// Whether the daemon went away without an answer.
    died: bool,
}

impl Client {
    /// `None` if no daemon is running.
    pub fn connect(instance: &Instance) -> Result<Option<Self>> {
        use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotADirectory, NotFound, UnexpectedEof};
        let attempt = || format!("cannot reach the daemon at {}", instance.socket.shown());
        let socket = match instance.with_socket(|path| UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory | ConnectionRefused) => return Ok(None),
            other => other.context(attempt)?,
        };
        if !process::is_same_user(&socket) {
            return Err(Error(format!(
                "{}: it belongs to another user; set OPTD_DIR to a folder of your own",
                attempt()
            )));
        }
        socket.set_read_timeout(Some(SILENCE_LIMIT)).context(attempt)?;
        socket.set_write_timeout(Some(SILENCE_LIMIT)).context(attempt)?;
        let mut socket = BufReader::new(socket);
        match wire::receive(&mut socket) {
            Ok(hello) => Ok(Some(Self { socket, hello, log: instance.log(), died: false })),
            // It was on its way out.
            Err(WireError::Io(error)) if matches!(error.kind(), UnexpectedEof | ConnectionReset) => Ok(None),
            Err(error) => {
                let peer = rustix::net::sockopt::socket_peercred(socket.get_ref()).ok();
                let remedy = peer.map(|peer| format!("; if it is hung, kill process {}", peer.pid.as_raw_nonzero()));
                Err(Error(format!("{}: {}{}", attempt(), describe(&error), remedy.unwrap_or_default())))
            }
        }
    }

    /// Like [`Self::connect`], but stops a daemon whose program an upgrade has replaced.
    pub(crate) fn connect_to_installed(instance: &Instance) -> Result<Option<Self>> {
        let has_successor = || instance::program("optd").is_ok_and(|program| program.exists());
        match Self::connect(instance)? {
            Some(outdated) if process::is_replaced(outdated.pid()) && has_successor() => {
                outdated.stop(instance).map(|()| None)
            }
            other => Ok(other),
        }
    }

    /// Starts the daemon if there is none, or in place of one whose program has been replaced.
    pub fn connect_or_start(instance: &Instance) -> Result<Self> {
        if let Some(client) = Self::connect_to_installed(instance)? {
            return Ok(client);
        }
        // The daemon that `optd start` finds may be about to leave for being idle.
        for _ in 0..MAX_DAEMONS {
            // `optd start` changes its own descriptors and session for the daemon's sake, which this process cannot.
            let mut start = Command::new(instance::program("optd")?);
            start.args(["start", "--on-demand"]).stdin(Stdio::null());
            let outcome = start.output().context(|| "cannot run optd start".into())?;
            if let Some(client) = Self::connect(instance)? {
                return Ok(client);
            }
            match String::from_utf8_lossy(&outcome.stderr).trim().trim_start_matches("optd: error: ") {
                "" => {}
                complaint => return Err(Error(complaint.into())),
            }
        }
        Err(Error(format!("the daemon stopped as soon as it had started; see {}", instance.log().shown())))
    }

    pub fn pid(&self) -> u32 {
        self.hello.pid
    }

    pub fn is_compatible(&self) -> bool {
        self.hello.source == optd_jobs::SOURCE
    }

    /// Returns once the daemon has saved everything and let go of the cache.
    pub fn stop(self, instance: &Instance) -> Result<()> {
        let attempt = || format!("cannot stop the daemon, process {}", self.pid());
        let pid = i32::try_from(self.pid()).ok().and_then(Pid::from_raw).ok_or_else(|| Error(attempt()))?;
        let exit = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty());
        match (kill_process(pid, Signal::TERM), exit) {
            (Err(rustix::io::Errno::SRCH), _) => Ok(()),
            (Err(error), _) => Err(error).context(attempt),
            (Ok(()), Ok(exit)) => {
                let mut events = [rustix::event::PollFd::new(&exit, rustix::event::PollFlags::IN)];
                rustix::event::poll(&mut events, None).map(drop).context(attempt)
            }
            (Ok(()), Err(_)) => instance.lock_file(crate::ownership::LOCK)?.lock().context(attempt),
        }
    }

    /// Has the daemon run one worker fewer until the client that is returned is dropped.
    pub fn borrow_core(mut self) -> Result<Self> {
        self.exchange(&Request::BorrowCore, Files::default(), |_| Ok(())).map(|_| self)
    }

    pub fn ask(mut self, request: &Request) -> Result<Response> {
        self.exchange(request, Files::default(), |_| Ok(()))
    }

    /// Calls `working` several times a second until the answer comes. An error from it cancels the request.
    /// If the daemon dies, a build or a wait for one goes on in a new daemon.
    pub fn ask_while(
        instance: &Instance,
        request: &Request,
        files: Files<'_>,
        mut working: impl FnMut(Option<Progress>) -> Result<()>,
    ) -> Result<Response> {
        let can_resume = matches!(request, Request::Build(_) | Request::Recall(_) | Request::Wait(_));
        let mut daemons = if can_resume { MAX_DAEMONS } else { 1 };
        loop {
            let mut client = Self::connect_or_start(instance)?;
            let outcome = client.exchange(request, files, &mut working);
            daemons -= 1;
            if !client.died || daemons == 0 {
                return outcome;
            }
        }
    }

    fn exchange(
        &mut self,
        request: &Request,
        files: Files<'_>,
        working: impl FnMut(Option<Progress>) -> Result<()>,
    ) -> Result<Response> {
        if !self.is_compatible() {
            return Err(Error(format!(
                "the daemon, process {}, is another version of optd; run `optd stop` first",
                self.pid()
            )));
        }
        self.converse(request, files, working).map_err(|error| match error {
            TransferError::Other(error) => error,
            TransferError::Socket(error) => {
                use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
                self.died = matches!(&error, WireError::Io(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe));
                Error(format!("lost the daemon: {}; try again, and see {}", describe(&error), self.log.shown()))
            }
        })
    }

    fn converse(
        &mut self,
        request: &Request,
        files: Files<'_>,
        mut working: impl FnMut(Option<Progress>) -> Result<()>,
    ) -> std::result::Result<Response, TransferError> {
        wire::send(self.socket.get_mut(), request)?;
        if let Some(input) = files.input {
            input.send(self.socket.get_mut())?;
        }
        loop {
            match wire::receive(&mut self.socket)? {
                Response::Working(progress) => working(progress)?,
                Response::Failed(error) => return Err(error.into()),
                Response::Built(Ok(mut built)) => {
                    let size = wire::receive(&mut self.socket)?;
                    match files.output {
                        Some(path) => transfer::receive_into(&mut self.socket, size, path)?,
                        None => built.output = transfer::receive(&mut self.socket, size)?,
                    }
                    return Ok(Response::Built(Ok(built)));
                }
                response => return Ok(response),
            }
        }
    }
}

fn describe(error: &WireError) -> String {
    match error {
        WireError::Io(error) if error.kind() == io::ErrorKind::WouldBlock => "it does not answer".into(),
        WireError::Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => "it has stopped".into(),
        other => other.to_string(),
    }
}
