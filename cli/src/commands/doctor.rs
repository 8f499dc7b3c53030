//! `optd doctor`: looks for what keeps optd from working or from hitting.

use std::process::ExitCode;
use std::time::Duration;

use optd_daemon::client::Client;
use optd_daemon::config::Config;
use optd_daemon::instance::{self, Instance};
use optd_daemon::protocol::{Request, Response, Status};
use optd_daemon::text::PathText;
use serde::Serialize;
use serde_json::json;

use crate::launcher::ccache;
use crate::launcher::journal::{Journal, Totals};
use crate::launcher::refusal::Reason;
use crate::terminal::{self, BAD, GOOD, WARY, count, harmless, harmless_lines, say};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Note,
    Fail,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    text: String,
}

/// Without `--json` each is printed as soon as it is known, since a check may take a while.
struct Findings {
    all: Vec<Finding>,
    json: bool,
}

impl Findings {
    fn add(&mut self, level: Level, text: impl std::fmt::Display) {
        match level {
            _ if self.json => {}
            Level::Ok => say!("{GOOD}ok  {GOOD:#}  {}", harmless(&text)),
            Level::Note => say!("{WARY}note{WARY:#}  {}", harmless(&text)),
            Level::Fail => say!("{BAD}FAIL{BAD:#}  {}", harmless_lines(&text, 8)),
        }
        self.all.push(Finding { level, text: text.to_string() });
    }

    fn check<T>(
        &mut self,
        outcome: Result<T, impl std::fmt::Display>,
        success: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &outcome {
            Ok(value) => self.add(Level::Ok, success(value)),
            Err(problem) => self.fail(problem),
        }
        outcome.ok()
    }

    fn note(&mut self, text: impl std::fmt::Display) {
        self.add(Level::Note, text);
    }

    fn fail(&mut self, problem: impl std::fmt::Display) {
        self.add(Level::Fail, problem);
    }
}

pub fn doctor(instance: &Instance, json: bool) -> optd_daemon::Result<ExitCode> {
    let mut findings = Findings { all: Vec::new(), json };
    let config = findings
        .check(Config::load(&instance.config), |_| format!("the config is valid ({})", instance.config.shown()));
    findings.check(instance.prepare(), |()| format!("the instance's folders are yours ({})", instance.state.shown()));
    if let Some(config) = &config {
        let worker = instance::program("optd-worker").map_err(|error| error.0);
        let llvm = worker.clone().and_then(|worker| optd_engine::probe_worker(&worker, config.resources.limits));
        findings.check(llvm, |version| format!("a worker starts and loads LLVM {version}"));
        examine_remote(&mut findings, &config.remote);
        if let (Some(farm), Ok(worker)) = (&config.farm, &worker) {
            examine_farm(&mut findings, optd_engine::probe_farm(worker, config.resources.limits, farm), farm);
        }
    }
    let status = Client::connect(instance)
        .and_then(|client| client.map(|client| client.ask(&Request::Status { zero: false })).transpose());
    let status = findings.check(status, |status| match status {
        Some(_) => "the daemon answers".into(),
        None => "no daemon is running; the first build starts one".into(),
    });
    let totals = Journal::of(instance).totals();
    match status {
        Some(Some(Response::Status(status))) => {
            examine(&mut findings, &status);
            compare_with_daemon(&mut findings, instance, config.as_ref(), &status);
        }
        // A daemon would have counted these among its own.
        _ => {
            for (reason, builds) in &totals.whole {
                note_fallback(&mut findings, reason, *builds);
            }
        }
    }
    examine_launcher(&mut findings, instance, &totals);
    let ok = findings.all.iter().all(|finding| finding.level != Level::Fail);
    if json {
        terminal::json(&json!({ "ok": ok, "findings": findings.all, "options": totals.options }))?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn compare_with_daemon(findings: &mut Findings, instance: &Instance, config: Option<&Config>, status: &Status) {
    if let Some(config) = config {
        let remote = super::shared::disagreement(&config.remote, status.remote.as_ref());
        for difference in remote.into_iter().chain(super::config::differences_from_daemon(instance, &config.settings)) {
            findings.note(difference);
        }
    }
    if let [Some(theirs), Some(ours)] = [status.pid, std::process::id()].map(optd_daemon::process::scheduling)
        && theirs != ours
    {
        findings.note(format!(
            "the daemon and its workers run at {theirs}, and this shell at {ours}; \
             `optd stop` and `optd start` give them this shell's priority and affinity"
        ));
    }
}

fn examine_remote(findings: &mut Findings, settings: &optd_remote::Settings) {
    let Some(address) = &settings.address else { return };
    let checked = optd_remote::check(address, settings).map_err(|fault| format!("the shared cache {address}: {fault}"));
    let checked = findings.check(checked, |checked| {
        let (mode, latency) = (settings.mode.name(), terminal::seconds(checked.latency.as_secs_f64()));
        format!("the shared cache {address} works, {mode}, and answers in {latency}")
    });
    if checked.is_some_and(|checked| checked.secret_differs) {
        findings.note(
            "the last writer to run `optd doctor` on it had another remote_secret; only equal secrets share results",
        );
    } else if !settings.seal.has_secret() {
        findings.note("without a remote_secret, whoever can write the shared cache can supply the code that you link");
    }
}

fn examine_farm(findings: &mut Findings, round_trip: Result<Duration, String>, settings: &optd_farm::Settings) {
    let address = &settings.address;
    findings.check(round_trip.map_err(|fault| format!("the farm {address}: {fault}")), |time| {
        format!(
            "the farm {address} runs this machine's worker, and an action takes {}",
            terminal::seconds(time.as_secs_f64())
        )
    });
    if matches!(address, optd_farm::Address::Plain(_)) && settings.headers != optd_farm::Headers::default() {
        findings.note("executor_headers travel unencrypted; use grpcs:// if they hold a credential");
    }
}

fn examine(findings: &mut Findings, status: &Status) {
    let cache = &status.cache;
    findings.check(cache.problem.as_ref().map_or(Ok(()), Err), |()| {
        format!("the cache holds {} of {}", terminal::size(cache.bytes), terminal::size(cache.limit_bytes))
    });
    if let Some(error) = status.remote.as_ref().and_then(|remote| remote.counters.last_error.as_ref()) {
        findings.note(format!("the daemon's last error with the shared cache: {error}"));
    }
    if let Some(error) = status.farm.as_ref().and_then(|farm| farm.counters.last_error.as_ref()) {
        findings.note(format!("the daemon's last error with the farm: {error}"));
    }
    for watch in &status.watches {
        if let Some(problem) = &watch.problem {
            findings.note(format!("{}: {problem}", watch.watch.name().shown()));
        }
    }
    for failure in &status.failures {
        findings.fail(&failure.error);
    }
    for (reason, builds) in &status.counters.fallbacks {
        note_fallback(findings, reason, *builds);
    }
    for (reason, builds) in &status.counters.unsplit {
        let (builds, remedy) = (count(builds, "build"), "`optd build --json` names them under `unsplit`");
        findings.note(format!("{builds} had a group of functions compiled in one piece because of {reason}; {remedy}"));
    }
}

fn note_fallback(findings: &mut Findings, reason: &str, builds: u64) {
    let remedy = "`optd explain FILE` says what in the file caused it";
    findings.note(format!("{} compiled in one piece because of {reason}; {remedy}", count(builds, "build")));
}

fn examine_launcher(findings: &mut Findings, instance: &Instance, totals: &Totals) {
    if crate::launcher::is_disabled() {
        findings.note("OPTD_DISABLE is set, so optd-cc leaves everything to the real compiler");
    }
    match ccache::namespace().as_deref() {
        Some("") => findings.note(
            "ccache keeps optd's objects among the compiler's own, and returns them even under OPTD_DISABLE=1; \
             set CCACHE_NAMESPACE=optd beside CCACHE_PREFIX",
        ),
        Some(_) if crate::launcher::is_disabled() => {
            findings.note("ccache still answers with optd's objects; to rule optd out, unset CCACHE_NAMESPACE too");
        }
        _ => {}
    }
    if instance.state.is_dir() && !instance.can_write_cache() {
        findings.fail(format!("cannot write {}; make it a writable folder, or set OPTD_DIR", instance.cache.shown()));
    }
    if totals.commands() == 0 {
        return findings.note(
            "optd-cc has counted no command; if a build should have used it, check that the build names it, \
             that it has the same OPTD_DIR, and that ccache did not answer every compile itself",
        );
    }
    let (hits, commands) = (totals.per_function, count(totals.commands(), "command"));
    if hits > 0 {
        let links = (totals.links > 0).then(|| format!(", among them {} with LTO", count(totals.links, "link")));
        findings
            .add(Level::Ok, format!("optd-cc compiled {hits} of {commands} by function{}", links.unwrap_or_default()));
    } else {
        findings.note(format!(
            "optd-cc compiled none of {commands} by function; see {}",
            Journal::of(instance).log.shown()
        ));
    }
    for (reason, commands) in &totals.real_compiler {
        // A build that only ever links is compiling in the same commands.
        let only_links = *reason == Reason::Link && *commands == totals.commands();
        let remedy = reason.remedy().or(only_links.then_some("compile with -c and link in a command of its own"));
        let Some(remedy) = remedy else { continue };
        let example = totals.examples.get(reason).map(|example| format!(" ({example})")).unwrap_or_default();
        findings.note(format!(
            "{} went to the real compiler because of {reason}{example}; {remedy}",
            count(commands, "command")
        ));
    }
    for (option, commands) in &totals.options {
        findings.note(format!("{option} cost {}", count(commands, "hit")));
    }
}
