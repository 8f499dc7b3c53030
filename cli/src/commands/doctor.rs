//! `optd doctor`: looks for what keeps optd from working or from hitting.

use std::process::ExitCode;

use optd_daemon::client::Client;
use optd_daemon::config::Config;
use optd_daemon::instance::{self, Instance};
use optd_daemon::protocol::{Request, Response, Status};

use crate::terminal::{self, BAD, GOOD, WARY, count, harmless, say};

#[derive(Default)]
struct Findings {
    failed: bool,
}

impl Findings {
    fn check<T>(
        &mut self,
        outcome: Result<T, impl std::fmt::Display>,
        success: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &outcome {
            Ok(value) => say!("{GOOD}ok  {GOOD:#}  {}", harmless(success(value))),
            Err(problem) => self.fail(problem),
        }
        outcome.ok()
    }

    fn fail(&mut self, problem: impl std::fmt::Display) {
        say!("{BAD}FAIL{BAD:#}  {}", harmless(problem));
        self.failed = true;
    }
}

fn note(text: impl std::fmt::Display) {
    say!("{WARY}note{WARY:#}  {}", harmless(text));
}

pub fn doctor(instance: &Instance) -> ExitCode {
    let mut findings = Findings::default();
    let config = findings
        .check(Config::load(&instance.config), |_| format!("the config is valid ({})", instance.config.display()));
    findings.check(instance.prepare(), |()| format!("the instance's folders are yours ({})", instance.state.display()));
    if let Some(config) = config {
        let worker = instance::program("optd-worker").map_err(|error| error.0);
        let llvm = worker.and_then(|worker| optd_engine::probe_worker(&worker, config.resources.limits));
        findings.check(llvm, |version| format!("a worker starts and loads LLVM {version}"));
    }
    let status = Client::connect(instance)
        .and_then(|client| client.map(|client| client.ask(&Request::Status { zero: false })).transpose());
    let status = findings.check(status, |status| match status {
        Some(_) => "the daemon answers".into(),
        None => "no daemon is running; the first build starts one".into(),
    });
    if let Some(Some(Response::Status(status))) = status {
        examine(&mut findings, &status);
    }
    if findings.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn examine(findings: &mut Findings, status: &Status) {
    let cache = &status.cache;
    findings.check(cache.problem.as_ref().map_or(Ok(()), Err), |()| {
        format!("the cache holds {} of {}", terminal::size(cache.bytes), terminal::size(cache.limit_bytes))
    });
    for watch in &status.watches {
        watch.problem.iter().for_each(|problem| note(format!("{}: {problem}", watch.watch.dir.display())));
    }
    status.failures.iter().for_each(|failure| findings.fail(&failure.error));
    for (reason, builds) in &status.counters.fallbacks {
        let remedy = match reason.as_str() {
            "debug-info" => "build without -g to get reuse by function",
            _ => "`optd explain FILE` says what in the file caused it",
        };
        note(format!("{} compiled in one piece because of {reason}; {remedy}", count(builds, "build")));
    }
}
