//! A port on loopback that leads to a server, over a line that can be made slow or noisy, or be stopped dead.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::{Shutdown, shutdown};

/// A piece of more bytes than this is nearly all payload.
const LONG_PIECE: usize = 8 << 10;

pub struct Proxy {
    pub port: u16,
    listener: TcpListener,
    line: Arc<Line>,
}

#[derive(Default)]
struct Line {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    round_trip: Duration,
    /// How many more bytes may pass, in both directions together.
    allowance: Option<usize>,
    is_holding: bool,
    damages_replies: bool,
    connections: usize,
    /// The connections up to this number have been cut.
    severed: usize,
}

impl Line {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock().expect("the line"));
        self.changed.notify_all();
        result
    }

    /// Whether the connection still stands.
    fn admit(&self, connection: usize, bytes: usize) -> bool {
        let mut state = self.state.lock().expect("the line");
        while state.allowance.is_some_and(|allowance| allowance < bytes) {
            state.is_holding = true;
            self.changed.notify_all();
            state = self.changed.wait(state).expect("the line");
        }
        state.allowance.iter_mut().for_each(|allowance| *allowance -= bytes);
        connection > state.severed
    }

    /// Delays each piece without holding up the next, as distance does.
    fn carry(&self, connection: usize, mut from: &File, mut to: &File, is_reply: bool) {
        let (pieces, arrivals) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(move || {
                _ = arrivals.iter().try_for_each(|(due, piece)| {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    to.write_all(&piece)
                });
                _ = shutdown(to, Shutdown::Both);
            });
            let mut buffer = [0; 16 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && self.admit(connection, length)
            {
                let (delay, is_noisy) = self.update(|state| (state.round_trip / 2, state.damages_replies));
                if is_reply && is_noisy && length > LONG_PIECE {
                    buffer[length / 2] ^= 1;
                }
                let due = Instant::now() + delay;
                _ = pieces.send((due, buffer[..length].into()));
            }
            drop(pieces);
        });
    }

    fn join(&self, connection: usize, client: TcpStream, server: OwnedFd) {
        _ = client.set_nodelay(true);
        // The handshake, which loopback has just done in no time.
        thread::sleep(self.update(|state| state.round_trip));
        let [client, server] = [client.into(), server].map(File::from);
        thread::scope(|scope| {
            scope.spawn(|| self.carry(connection, &client, &server, false));
            self.carry(connection, &server, &client, true);
        });
    }
}

impl Proxy {
    /// While `connect` fails, clients are hung up on.
    pub fn new(connect: impl Fn() -> io::Result<OwnedFd> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let line = Arc::<Line>::default();
        let (accepting, shared) = (listener.try_clone().expect("a descriptor"), line.clone());
        thread::spawn(move || {
            for client in accepting.incoming().map_while(Result::ok) {
                let connection = shared.update(|state| {
                    state.connections += 1;
                    state.connections
                });
                let line = shared.clone();
                _ = connect().map(|server| thread::spawn(move || line.join(connection, client, server)));
            }
        });
        Self { port: listener.local_addr().expect("its address").port(), listener, line }
    }

    pub fn set_round_trip(&self, round_trip: Duration) {
        self.line.update(|state| state.round_trip = round_trip);
    }

    /// Flips a bit in each long piece that the server sends.
    pub fn damage_replies(&self, is_on: bool) {
        self.line.update(|state| state.damages_replies = is_on);
    }

    /// Lets at most so many more bytes through, and then goes silent until it is released.
    pub fn hold_after(&self, bytes: usize) {
        self.line.update(|state| (state.allowance, state.is_holding) = (Some(bytes), false));
    }

    pub fn is_holding(&self) -> bool {
        self.line.state.lock().expect("the line").is_holding
    }

    pub fn wait_until_holding(&self) {
        let state = self.line.state.lock().expect("the line");
        let waited = self.line.changed.wait_timeout_while(state, Duration::from_secs(120), |state| !state.is_holding);
        assert!(!waited.expect("the line").1.timed_out(), "too little was sent to be held up");
    }

    pub fn release(&self) {
        self.line.update(|state| state.allowance = None);
    }

    /// Like `release`, but what was under way is lost.
    pub fn sever(&self) {
        self.line.update(|state| (state.allowance, state.severed) = (None, state.connections));
    }

    pub fn connections(&self) -> usize {
        self.line.update(|state| state.connections)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.release();
        _ = shutdown(&self.listener, Shutdown::Both);
    }
}
