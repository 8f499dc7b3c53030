//! One function for each command.

mod analyze;
mod build;
mod config;
pub mod dispatch;
mod doctor;
mod env;
mod explain;
mod farm;
mod handover;
mod health;
mod install;
mod invalidate;
mod manual;
mod service;
mod shared;
mod status;
mod usage;
mod watch;

use optd_daemon::client::Client;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::{Error, Result};

fn ask(instance: &Instance, request: &Request) -> Result<Response> {
    Client::connect_or_start(instance)?.ask(request)
}

fn unexpected() -> Error {
    Error("the daemon answered another question; run `optd stop` and try again".into())
}
