//! Answers requests, each on a thread of its own.

use std::io::{BufReader, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use optd_engine::{Cancel, Engine, Progress};
use optd_jobs::wire::{self, WireError};
use parking_lot::Mutex;

use crate::config::Config;
use crate::instance::Instance;
use crate::logging::Log;
use crate::protocol::{Cache, Hello, Queue, Request, Response, Status};
use crate::watch::Watcher;
use crate::{Error, Result, shared};

const HEARTBEAT: Duration = Duration::from_millis(100);
const CLIENT_SILENCE_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// Counts the work under way, and tells the main thread whenever some ends.
#[derive(Clone)]
pub struct Activity {
    running: Arc<AtomicUsize>,
    ended: Sender<()>,
}

pub struct Busy(Activity);

impl Activity {
    pub fn new() -> (Self, Receiver<()>) {
        let (ended, listener) = bounded(1);
        (Self { running: Arc::default(), ended }, listener)
    }

    pub fn begin(&self) -> Busy {
        self.running.fetch_add(1, Relaxed);
        Busy(self.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
        _ = self.0.ended.try_send(());
    }
}

pub struct Server {
    instance: Instance,
    engine: Arc<Engine>,
    watcher: Watcher,
    activity: Activity,
    started: Instant,
    /// Builds that clients have asked for.
    builds: AtomicUsize,
    stopping: AtomicBool,
    idle_timeout: Mutex<Duration>,
    log: Log,
}

pub fn is_same_user(socket: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

impl Server {
    pub fn start(
        listener: UnixListener,
        instance: Instance,
        engine: Arc<Engine>,
        watcher: Watcher,
        activity: Activity,
        config: &Config,
        log: Log,
    ) -> Arc<Self> {
        let (started, idle_timeout) = (Instant::now(), Mutex::new(config.idle_timeout));
        let (builds, stopping) = Default::default();
        let server =
            Arc::new(Self { instance, engine, watcher, activity, started, builds, stopping, idle_timeout, log });
        let accepting = server.clone();
        std::thread::spawn(move || listener.incoming().for_each(|socket| accepting.accept(socket)));
        server
    }

    fn accept(self: &Arc<Self>, socket: std::io::Result<UnixStream>) {
        let server = self.clone();
        let spawned = socket.and_then(|socket| {
            std::thread::Builder::new().spawn(move || {
                if let Err(error) = server.converse(&socket) {
                    tracing::debug!(%error, "a client went away");
                }
            })
        });
        if let Err(error) = spawned {
            // Out of descriptors or threads, which finishing clients will free.
            tracing::warn!(%error, "cannot take a connection");
            std::thread::sleep(HEARTBEAT);
        }
    }

    fn converse(&self, mut socket: &UnixStream) -> std::result::Result<(), WireError> {
        if !is_same_user(socket) || self.stopping.load(Relaxed) {
            return Ok(());
        }
        socket.set_read_timeout(Some(CLIENT_SILENCE_LIMIT))?;
        wire::send(&mut socket, &Hello { source: optd_jobs::SOURCE, pid: std::process::id() })?;
        let request = wire::receive(&mut BufReader::new(socket))?;
        if matches!(request, Request::BorrowCore) {
            socket.set_read_timeout(None)?;
            return self.engine.lend_core(|| {
                wire::send(&mut socket, &Response::Done)?;
                Ok(socket.read(&mut [0]).map(drop)?)
            });
        }
        let _busy = self.activity.begin();

        let (cancel, progress) = (Cancel::default(), Mutex::new(None));
        let (answer, answered) = bounded(1);
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, || {
                let answer = answer;
                _ = answer.send(self.answer(request, &cancel, &|now| *progress.lock() = Some(now)));
            })?;
            let outcome = loop {
                let response = match answered.recv_timeout(HEARTBEAT) {
                    Ok(response) => response.unwrap_or_else(Response::Failed),
                    Err(RecvTimeoutError::Disconnected) => {
                        Response::Failed(Error("the daemon hit a bug; see its log".into()))
                    }
                    Err(_) if self.stopping.load(Relaxed) => {
                        Response::Failed(Error("the daemon was stopped; try again".into()))
                    }
                    Err(_) => Response::Working(*progress.lock()),
                };
                let sent = wire::send(&mut socket, &response);
                if sent.is_err() || !matches!(response, Response::Working(_)) {
                    break sent;
                }
            };
            cancel.cancel();
            outcome
        })
    }

    fn answer(&self, request: Request, cancel: &Cancel, report: &dyn Fn(Progress)) -> Result<Response> {
        let query_failed = |error: optd_engine::QueryError| Error(error.to_string());
        Ok(match request {
            Request::Build(request) => {
                self.builds.fetch_add(1, Relaxed);
                let result = self.engine.build(&request, cancel, report);
                self.builds.fetch_sub(1, Relaxed);
                Response::Built(result)
            }
            Request::Watch(watch) => self.watcher.watch(watch).map(|()| Response::Done)?,
            Request::Unwatch { dir, out } => self.watcher.unwatch(dir, out).map(|()| Response::Done)?,
            Request::Wait(paths) => Response::Waited(self.watcher.wait(paths, cancel)?),
            Request::Status { zero } => {
                if zero {
                    *self.engine.counters() = Default::default();
                    self.log.faults.clear();
                    self.engine.remote().zero_counters();
                }
                Response::Status(Box::new(self.status()?))
            }
            Request::Explain { file, function } => {
                Response::Explained(self.engine.explain(&file, function.as_deref()).map_err(query_failed)?)
            }
            Request::Invalidate { file, dry_run } => {
                let invalidation = match file {
                    Some((file, target)) => self.engine.invalidate(&file, &target, dry_run).map_err(query_failed)?,
                    None => self.engine.invalidate_all(dry_run),
                };
                if !dry_run {
                    self.watcher.rebuild(invalidation.file.clone())?;
                }
                Response::Invalidated(invalidation)
            }
            Request::Analyze(question) => {
                Response::Analyzed(self.engine.analyze(&question, cancel).map_err(query_failed)?)
            }
            Request::Collect { size } => {
                let store = self.engine.store();
                let before = store.usage();
                store.collect(size.unwrap_or(before.limit));
                Response::Collected { before: before.bytes, after: store.usage().bytes }
            }
            Request::WaitForUploads => Response::Uploaded(shared::wait_for_uploads(&self.engine, cancel)),
            Request::Export(path) => Response::Archived(shared::export(&self.engine, &path, cancel)?),
            Request::Import(path) => Response::Archived(shared::import(&self.engine, &path, cancel)?),
            Request::BorrowCore => Response::Done,
            Request::Reload => self.reload().map(|()| Response::Done)?,
        })
    }

    /// A config that does not load changes nothing.
    fn reload(&self) -> Result<()> {
        let config = Config::load(&self.instance.config)?;
        self.engine.reconfigure(config.resources);
        self.engine.remote().configure(&config.remote);
        self.log.set_level(config.log_level);
        *self.idle_timeout.lock() = config.idle_timeout;
        tracing::info!("reloaded the config");
        self.watcher.reconfigure(&config)
    }

    pub fn status(&self) -> Result<Status> {
        let (watches, failures) = self.watcher.status()?;
        let files = self.builds.load(Relaxed) + watches.iter().map(|watch| watch.pending).sum::<usize>();
        let usage = self.engine.store().usage();
        Ok(Status {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: self.started.elapsed().as_secs(),
            watches,
            failures,
            faults: self.log.faults.list(),
            queue: Queue { files, jobs: self.engine.load() },
            counters: self.engine.counters().clone(),
            remote: self.engine.remote().status(),
            cache: Cache {
                path: self.instance.cache.to_string_lossy().into_owned(),
                bytes: usage.bytes,
                limit_bytes: usage.limit,
                damaged_entries: usage.damaged,
                problem: usage.problem,
            },
        })
    }

    pub fn idle_timeout(&self) -> Duration {
        *self.idle_timeout.lock()
    }

    pub fn is_idle(&self) -> bool {
        self.activity.running.load(Relaxed) == 0
            && self.watcher.status().is_ok_and(|(watches, _)| watches.is_empty())
            && !shared::is_uploading(&self.engine, &self.activity)
    }

    /// Cancels all work, and gives it a moment to tell its clients and to finish writing outputs.
    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        self.watcher.stop();
        let begun = Instant::now();
        while self.activity.running.load(Relaxed) > 0 && begun.elapsed() < STOP_LIMIT {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.engine.stop(STOP_LIMIT);
    }
}
