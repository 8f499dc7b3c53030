//! Answers requests, each on a thread of its own.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, bounded};
use optd_engine::{Cancel, Engine, Input, Progress};
use optd_jobs::wire::{self, WireError};
use optd_jobs::{Blob, Digest};
use parking_lot::Mutex;
use rustix::net::sockopt::socket_peercred;

use crate::activity::Activity;
use crate::builds::{self, KnownInputs};
use crate::config::Config;
use crate::instance::Instance;
use crate::logging::Log;
use crate::protocol::{Cache, Hello, Queue, Request, Response, Status};
use crate::text::PathText;
use crate::watch::Watcher;
use crate::{Error, Result, process, shared, text, threads, transfer};

const HEARTBEAT: Duration = Duration::from_millis(100);
const CLIENT_SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// For a client that is served on the thread that accepts them all.
const REFUSAL_LIMIT: Duration = Duration::from_secs(1);
/// How often a client that has borrowed a core is checked for still using it.
const LOAN_CHECK: Duration = Duration::from_millis(500);
const STOP_LIMIT: Duration = Duration::from_secs(5);

pub struct Server {
    instance: Instance,
    engine: Arc<Engine>,
    watcher: Watcher,
    activity: Activity,
    started: Instant,
    /// Builds that clients have asked for.
    builds: AtomicUsize,
    known_inputs: KnownInputs,
    config: Mutex<Config>,
    /// The one that the watches were last told of.
    toolchain: Mutex<Option<Digest>>,
    log: Log,
}

fn greet(mut socket: &UnixStream, patience: Duration) -> std::result::Result<Request, WireError> {
    socket.set_read_timeout(Some(patience))?;
    wire::send(&mut socket, &Hello { source: optd_jobs::SOURCE, pid: std::process::id() })?;
    let mut socket = BufReader::new(socket);
    let mut request = wire::receive(&mut socket)?;
    if let Request::Build(build) = &mut request
        && let Some((name, size)) = build.attached.take()
    {
        let bytes = Blob::new(transfer::receive(&mut socket, size)?);
        build.request.inputs.push(Input::new(name, bytes));
    }
    Ok(request)
}

fn respond(mut socket: &UnixStream, mut response: Response) -> std::result::Result<(), WireError> {
    let Response::Built(Ok(built)) = &mut response else { return wire::send(&mut socket, &response) };
    let output = std::mem::take(&mut built.output);
    wire::send(&mut socket, &response)?;
    wire::send(&mut socket, &(output.len() as u64))?;
    Ok(socket.write_all(&output)?)
}

impl Server {
    pub fn start(
        listener: UnixListener,
        instance: Instance,
        engine: Arc<Engine>,
        watcher: Watcher,
        activity: Activity,
        config: Config,
        log: Log,
    ) -> Result<Arc<Self>> {
        let (started, config) = (Instant::now(), Mutex::new(config));
        let (builds, known_inputs, toolchain) = Default::default();
        let server = Arc::new(Self {
            instance,
            engine,
            watcher,
            activity,
            started,
            builds,
            known_inputs,
            config,
            toolchain,
            log,
        });
        let accepting = server.clone();
        threads::spawn(move || {
            for socket in listener.incoming() {
                match socket {
                    Ok(socket) => accepting.accept(socket),
                    Err(error) => {
                        // Out of descriptors, which finishing clients will free.
                        tracing::warn!(%error, "cannot take a connection");
                        std::thread::sleep(HEARTBEAT);
                    }
                }
            }
        })?;
        Ok(server)
    }

    fn accept(self: &Arc<Self>, socket: UnixStream) {
        if !process::is_same_user(&socket) {
            return;
        }
        let socket = Arc::new(socket);
        let spawned = threads::patiently(|thread| {
            let (server, socket) = (self.clone(), socket.clone());
            thread.spawn(move || {
                if let Err(error) = server.converse(&socket) {
                    tracing::debug!(%error, "a client went away");
                }
            })
        });
        // Hanging up would tell the client that no daemon is running.
        if let Err(error) = spawned {
            _ = greet(&socket, REFUSAL_LIMIT).and_then(|_| wire::send(&mut &*socket, &Response::Failed(error)));
        }
    }

    fn converse(&self, mut socket: &UnixStream) -> std::result::Result<(), WireError> {
        let Some(_connected) = self.activity.admit() else { return Ok(()) };
        let request = match greet(socket, CLIENT_SILENCE_LIMIT)? {
            Request::BorrowCore => return self.lend_core(socket),
            request => Mutex::new(Some(request)),
        };

        let _busy = self.activity.begin();
        let (cancel, progress) = (Cancel::default(), Mutex::new(None));
        std::thread::scope(|scope| {
            let (request, cancel, progress) = (&request, &cancel, &progress);
            let spawned = threads::patiently(|thread| {
                let (answer, answered) = bounded(1);
                let work = move || {
                    let Some(request) = request.lock().take() else { return };
                    _ = answer.send(self.answer(request, cancel, &|now| *progress.lock() = Some(now)));
                };
                thread.spawn_scoped(scope, work).map(|_| answered)
            });
            let answered = match spawned {
                Ok(answered) => answered,
                Err(error) => return wire::send(&mut socket, &Response::Failed(error)),
            };
            let outcome = loop {
                let response = match answered.recv_timeout(HEARTBEAT) {
                    Ok(response) => response.unwrap_or_else(Response::Failed),
                    Err(RecvTimeoutError::Disconnected) => {
                        Response::Failed(Error("the daemon hit a bug; see its log".into()))
                    }
                    Err(_) if self.activity.is_stopping() => {
                        Response::Failed(Error("the daemon was stopped; try again".into()))
                    }
                    Err(_) => Response::Working(*progress.lock()),
                };
                // Without an answer, a build goes on in the daemon that replaces this one.
                if matches!(response, Response::Failed(_)) && self.is_being_replaced() {
                    break Ok(());
                }
                let is_last = !matches!(response, Response::Working(_));
                let sent = respond(socket, response);
                if sent.is_err() || is_last {
                    break sent;
                }
            };
            cancel.cancel();
            outcome
        })
    }

    fn is_being_replaced(&self) -> bool {
        self.activity.is_stopping() && process::is_replaced(std::process::id())
    }

    /// Until the client hangs up, but not while it is suspended.
    fn lend_core(&self, mut socket: &UnixStream) -> std::result::Result<(), WireError> {
        let client = socket_peercred(socket).map_err(io::Error::from)?.pid.as_raw_nonzero().get().unsigned_abs();
        let mut loan = Some(self.engine.lend_core());
        socket.set_read_timeout(Some(LOAN_CHECK))?;
        wire::send(&mut socket, &Response::Done)?;
        let is_silence =
            |error: io::Error| matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted);
        while socket.read(&mut [0]).is_err_and(is_silence) {
            loan = (!process::is_suspended(client)).then(|| loan.take().unwrap_or_else(|| self.engine.lend_core()));
        }
        Ok(())
    }

    fn answer(&self, request: Request, cancel: &Cancel, report: &dyn Fn(Progress)) -> Result<Response> {
        let query_failed = |error: optd_engine::QueryError| Error(error.to_string());
        Ok(match request {
            Request::Recall(output) => Response::Recalled(self.known_inputs.recall(&output)),
            Request::Build(build) => {
                if let Some((output, known)) = build.known {
                    self.known_inputs.remember(output, known);
                }
                self.builds.fetch_add(1, Relaxed);
                let result = builds::build(&self.engine, &build.request, cancel, report);
                self.builds.fetch_sub(1, Relaxed);
                Response::Built(result)
            }
            Request::Watch(watch) => self.watcher.watch(watch).map(|()| Response::Done)?,
            Request::Unwatch { path, out } => self
                .watcher
                .unwatch(text::to_path(&path), out.as_deref().map(text::to_path))
                .map(|()| Response::Done)?,
            Request::Wait(paths) => {
                Response::Waited(self.watcher.wait(paths.iter().map(|path| text::to_path(path)).collect(), cancel)?)
            }
            Request::Status { zero } => {
                if zero {
                    *self.engine.counters() = Default::default();
                    self.log.faults.clear();
                    self.engine.remote().zero_counters();
                    self.engine.zero_farm_counters();
                }
                Response::Status(Box::new(self.status()?))
            }
            Request::Explain { file, function } => {
                Response::Explained(self.engine.explain(&file, function.as_deref()).map_err(query_failed)?)
            }
            Request::Invalidate { file, dry_run } => {
                let invalidation = match file {
                    Some((file, target)) => self.engine.invalidate(&file, &target, dry_run).map_err(query_failed)?,
                    None => self.engine.invalidate_all(dry_run).map_err(query_failed)?,
                };
                if !dry_run {
                    self.watcher.rebuild(invalidation.file.clone())?;
                }
                Response::Invalidated(invalidation)
            }
            Request::Analyze(question) => {
                let question = builds::interpret(&self.engine, question);
                Response::Analyzed(self.engine.analyze(&question, cancel).map_err(query_failed)?)
            }
            Request::Collect { size } => {
                let collect = |store: &optd_engine::Store| {
                    let before = store.usage();
                    store.collect(size.unwrap_or(before.limit));
                    Response::Collected { before: before.bytes, after: store.usage().bytes }
                };
                self.engine.with_store(collect).map_err(query_failed)?
            }
            Request::WaitForUploads => Response::Uploaded(shared::wait_for_uploads(&self.engine, cancel)),
            Request::Export(path) => Response::Archived(shared::export(&self.engine, &text::to_path(&path), cancel)?),
            Request::Import(path) => Response::Archived(shared::import(&self.engine, &text::to_path(&path), cancel)?),
            Request::BorrowCore => Response::Done,
            Request::Settings => Response::Settings(self.config.lock().settings.clone()),
            Request::Reload => self.reload().map(|()| Response::Done)?,
        })
    }

    /// A config that does not load changes nothing.
    fn reload(&self) -> Result<()> {
        let config = Config::load(&self.instance.config)?;
        self.engine.reconfigure(config.resources);
        self.engine.remote().configure(&config.remote);
        self.engine.set_farm(config.farm.as_ref());
        self.log.set_level(config.log_level);
        let watching = self.watcher.reconfigure(config.watches.clone(), config.resources.workers);
        *self.config.lock() = config;
        tracing::info!("reloaded the config");
        watching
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
            farm: self.engine.farm_status(),
            graphs: self.engine.residency(),
            cache: Cache {
                path: self.instance.cache.spelled(),
                bytes: usage.bytes,
                limit_bytes: usage.limit,
                damaged_entries: usage.damaged,
                problem: usage.problem,
            },
        })
    }

    pub fn idle_timeout(&self) -> Duration {
        self.config.lock().idle_timeout
    }

    /// Has the watches build again what an LLVM other than the installed one has built.
    pub fn follow_toolchain(&self) {
        let installed = self.engine.known_toolchain();
        if std::mem::replace(&mut *self.toolchain.lock(), installed) != installed {
            self.watcher.follow_toolchain();
        }
    }

    /// Takes no more clients if there is nothing to do and nothing to watch.
    pub fn stop_if_idle(&self) -> bool {
        self.activity.is_idle()
            && self.watcher.status().is_ok_and(|(watches, _)| watches.is_empty())
            && !shared::is_uploading(&self.engine, &self.activity)
            && self.activity.stop_if_idle()
    }

    /// Cancels all work, and gives it a moment to tell its clients and to finish writing outputs.
    pub fn stop(&self) {
        self.activity.stop();
        self.watcher.stop();
        let begun = Instant::now();
        while !self.activity.is_idle() && begun.elapsed() < STOP_LIMIT {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.engine.stop(STOP_LIMIT);
    }
}
