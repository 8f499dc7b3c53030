//! Finds the function for a command.

use std::process::ExitCode;

use optd_daemon::Result;
use optd_daemon::instance::Instance;

use super::{
    analyze, build, config, doctor, env, explain, install, invalidate, manual, service, shared, status, usage, watch,
};
use crate::arguments::{Command, OneSetting, Service};

pub fn run(command: Command) -> Result<ExitCode> {
    let instance = Instance::locate()?;
    let done = |()| ExitCode::SUCCESS;
    if let Some(objection) = usage::objection(&instance, &command) {
        return Ok(usage::reject(&objection));
    }
    match command {
        Command::Build(arguments) => build::build(&instance, &arguments),
        Command::Watch(arguments) => watch::watch(&instance, arguments).map(done),
        Command::Unwatch { path, out } => watch::unwatch(&instance, &path, out.as_deref()).map(done),
        Command::Wait { paths, timeout, uploads } => watch::wait(&instance, &paths, timeout, uploads),
        Command::Status { json, zero } => status::status(&instance, json, zero),
        Command::Invalidate(arguments) => invalidate::invalidate(&instance, arguments).map(done),
        Command::Explain { file, function, json } => explain::explain(&instance, &file, function, json).map(done),
        Command::Analyze(arguments) => analyze::analyze(&instance, arguments),
        Command::Cc { compile } => Ok(crate::launcher::launch(&compile)),
        Command::Cargo { arguments } => Ok(crate::launcher::cargo::cargo(&arguments)),
        Command::Daemon { detached, on_demand } => service::daemon(instance, detached, on_demand).map(done),
        Command::Start { on_demand } => service::start(&instance, on_demand).map(done),
        Command::Stop => service::stop(&instance).map(done),
        Command::Reload => service::reload(&instance).map(done),
        Command::Gc { size } => service::collect(&instance, size).map(done),
        Command::Clear => service::clear(&instance).map(done),
        Command::Config { json, setting: None } => config::config(&instance, json).map(done),
        Command::Config { setting: Some(OneSetting::Get { key }), .. } => config::get(&instance, &key).map(done),
        Command::Config { setting: Some(OneSetting::Set { key, value }), .. } => {
            config::set(&instance, &key, &value).map(done)
        }
        Command::Env => env::env(&instance).map(done),
        Command::Doctor { json } => doctor::doctor(&instance, json),
        Command::Export { file } => shared::export(&instance, &file).map(done),
        Command::Import { file } => shared::import(&instance, &file).map(done),
        Command::Service(Service::Install) => install::install_service(&instance).map(done),
        Command::Completions { shell } => install::completions(shell).map(done),
        Command::Man { dir } => manual::man_pages(&dir).map(done),
    }
}
