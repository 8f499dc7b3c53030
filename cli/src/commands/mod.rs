//! One function for each command.

mod analyze;
mod build;
mod config;
mod doctor;
mod explain;
mod handover;
mod health;
mod install;
mod invalidate;
mod service;
mod shared;
mod status;
mod trace;
mod usage;
mod watch;

use std::process::ExitCode;

use optd_daemon::client::Client;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::{Error, Result};

use crate::arguments::{Command, Service};

pub fn run(command: Command) -> Result<ExitCode> {
    let instance = Instance::locate()?;
    let done = |()| ExitCode::SUCCESS;
    if let Some(objection) = usage::objection(&instance, &command) {
        return Ok(usage::reject(&objection));
    }
    match command {
        Command::Build(arguments) => build::build(&instance, &arguments),
        Command::Watch { dir, out, ignore, json, how } => {
            watch::watch(&instance, &dir, &out, ignore, &how, json).map(done)
        }
        Command::Unwatch { dir, out } => watch::unwatch(&instance, &dir, out.as_deref()).map(done),
        Command::Wait { paths, timeout, uploads } => watch::wait(&instance, &paths, timeout, uploads),
        Command::Status { json, zero } => status::status(&instance, json, zero),
        Command::Invalidate(arguments) => invalidate::invalidate(&instance, arguments).map(done),
        Command::Explain { file, function, json } => explain::explain(&instance, &file, function, json).map(done),
        Command::Analyze(arguments) => analyze::analyze(&instance, arguments),
        Command::Cc { compile } => Ok(crate::launch(&compile)),
        Command::Daemon { detached, on_demand } => service::daemon(instance, detached, on_demand).map(done),
        Command::Start { on_demand } => service::start(&instance, on_demand).map(done),
        Command::Stop => service::stop(&instance).map(done),
        Command::Reload => service::reload(&instance).map(done),
        Command::Gc { size } => service::collect(&instance, size).map(done),
        Command::Config { json } => config::config(&instance, json).map(done),
        Command::Doctor => Ok(doctor::doctor(&instance)),
        Command::Export { file } => shared::export(&instance, &file).map(done),
        Command::Import { file } => shared::import(&instance, &file).map(done),
        Command::Service(Service::Install) => install::install_service(&instance).map(done),
        Command::Completions { shell } => install::completions(shell).map(done),
        Command::Man { dir } => install::man_pages(&dir).map(done),
    }
}

fn ask(instance: &Instance, request: &Request) -> Result<Response> {
    Client::connect_or_start(instance)?.ask(request)
}

fn unexpected() -> Error {
    Error("the daemon answered another question; run `optd stop` and try again".into())
}
