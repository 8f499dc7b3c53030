//! `optd status`.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use optd_daemon::Result;
use optd_daemon::client::Client;
use optd_daemon::config::Config;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Fault, Request, Response, Sources, Status};
use optd_daemon::text::PathText;
use optd_engine::{Counters, SolverCounters};
use serde::Serialize;

use crate::launcher::journal::{Journal, Timed, Totals};
use crate::launcher::refusal::Reason;
use crate::terminal::{self, BAD, FAINT, GOOD, STRONG, WARY, count, harmless, harmless_lines, say};

const NOT_RUNNING: u8 = 3;
const SLOWEST: usize = 5;
const LABEL_WIDTH: usize = 11;

#[derive(Serialize)]
struct Report<'a> {
    running: bool,
    #[serde(flatten)]
    status: Option<&'a Status>,
    launcher: Launcher<'a>,
}

#[derive(Serialize)]
struct Launcher<'a> {
    #[serde(flatten)]
    totals: &'a Totals,
    log: String,
    slowest: Vec<Timed>,
}

pub fn status(instance: &Instance, json: bool, zero: bool) -> Result<ExitCode> {
    let journal = Journal::of(instance);
    if zero {
        journal.zero()?;
    }
    let totals = journal.totals();
    let slowest = if totals.commands() > 0 { journal.slowest(SLOWEST) } else { Vec::new() };
    let launcher = Launcher { totals: &totals, log: journal.log.spelled(), slowest };
    let status = match Client::connect(instance)?.map(|client| client.ask(&Request::Status { zero })).transpose()? {
        Some(Response::Status(status)) => Some(status),
        Some(_) => return Err(super::unexpected()),
        None => None,
    };
    match &status {
        _ if json => terminal::json(&Report { running: status.is_some(), status: status.as_deref(), launcher })?,
        Some(status) => {
            print(status);
            print_launcher(&launcher);
        }
        None => {
            say!("no daemon is running; `optd start` starts one, as does any command that needs it");
            print_launcher(&launcher);
        }
    }
    // optd-cc prints only what the compiler does, so this may be the first that anyone hears of it.
    if let Err(error) = Config::load(&instance.config) {
        terminal::warning(&format!(
            "until the config is mended no daemon can start, and optd-cc does without: {error}"
        ));
    }
    Ok(if status.is_some() { ExitCode::SUCCESS } else { ExitCode::from(NOT_RUNNING) })
}

fn row(label: &str, text: impl std::fmt::Display) {
    say!("{STRONG}{label:<LABEL_WIDTH$}{STRONG:#}{text}");
}

fn print(status: &Status) {
    let Status { pid, version, queue, cache, .. } = status;
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
    row("daemon", format!("{GOOD}running{GOOD:#}, version {version}, process {pid}, up {uptime}"));
    let (files, jobs) = (count(queue.files, "file"), &queue.jobs);
    row(
        "queue",
        format!(
            "{files}, {} waiting, {} of {} busy",
            count(jobs.queued, "job"),
            jobs.running,
            count(jobs.max_workers, "worker")
        ),
    );
    row(
        "cache",
        format!(
            "{} of {} in {}",
            terminal::size(cache.bytes),
            terminal::size(cache.limit_bytes),
            harmless(&cache.path)
        ),
    );
    if let Some(problem) = &cache.problem {
        row("", format!("{BAD}keeping nothing:{BAD:#} {}", harmless(problem)));
    }
    if cache.damaged_entries > 0 {
        row("", format!("{WARY}{} found and computed again{WARY:#}", count(cache.damaged_entries, "damaged result")));
    }
    let (graphs, size) = (&status.graphs, terminal::size);
    row(
        "graphs",
        format!("{} of {} for {}", size(graphs.bytes), size(graphs.limit), count(graphs.programs, "program")),
    );
    for (index, line) in status.remote.iter().flat_map(super::shared::status_lines).enumerate() {
        row(if index == 0 { "remote" } else { "" }, line);
    }
    for (index, line) in status.farm.iter().flat_map(super::farm::status_lines).enumerate() {
        row(if index == 0 { "farm" } else { "" }, line);
    }

    for status in &status.watches {
        let watch = &status.watch;
        let (sources, unit) = match &watch.sources {
            Sources::Folder { dir, .. } => (dir.shown(), "file"),
            Sources::Program { inputs, .. } => (count(inputs.len(), "input"), "program"),
        };
        row("watch", format!("{sources} -> {} {FAINT}(-O{}){FAINT:#}", watch.out.shown(), watch.options.level));
        row(
            "",
            format!(
                "{}: {} current, {} pending, {} failed",
                count(status.files, unit),
                status.current,
                status.pending,
                status.failed
            ),
        );
        if let Some(problem) = &status.problem {
            row("", format!("{WARY}{}{WARY:#}", harmless(problem)));
        }
    }
    for failure in &status.failures {
        row("failed", format!("{BAD}{}{BAD:#}", harmless_lines(&failure.error, LABEL_WIDTH + 2)));
    }
    for (kind, Fault { count: times, last, time }) in &status.faults {
        let age = (SystemTime::UNIX_EPOCH + Duration::from_secs(*time)).elapsed().unwrap_or_default();
        let age = humantime::format_duration(Duration::from_secs(age.as_secs()));
        row("fault", format!("{WARY}{kind}{WARY:#}, {}, last {age} ago: {}", count(times, "time"), harmless(last)));
    }
    print_counters(&status.counters);
}

fn print_counters(counters: &Counters) {
    let [saved, lost] = [counters.seconds_saved, counters.seconds_lost].map(terminal::seconds);
    let (done, failed) = (counters.builds, counters.failed_builds);
    row(
        "builds",
        format!("{done} done, {failed} failed; {saved} of CPU time saved, {lost} lost in those that saved none"),
    );
    let SolverCounters { rebuilds_avoided, spared_by_constants, spared_by_callees, spared_by_holes, .. } =
        counters.solver;
    if rebuilds_avoided > 0 {
        let by_conclusions = rebuilds_avoided.saturating_sub(spared_by_constants + spared_by_callees + spared_by_holes);
        let facts = [
            (spared_by_constants, "by a constant's unread bytes"),
            (spared_by_callees, "by a callee's unreached blocks"),
            (spared_by_holes, "by numbers that only pass through"),
            (by_conclusions, "by equal conclusions"),
        ];
        let facts: Vec<_> =
            facts.iter().filter(|(times, _)| *times > 0).map(|(times, by)| format!("{times} {by}")).collect();
        row("spared", format!("{}: {}", count(rebuilds_avoided, "rebuild"), facts.join(", ")));
    }
    if counters.verified > 0 {
        let style = if counters.differences > 0 { BAD } else { GOOD };
        let differences = count(counters.differences, "difference");
        row("verified", format!("{} computed again: {style}{differences}{style:#}", count(counters.verified, "hit")));
    }
    for (reason, builds) in &counters.fallbacks {
        row("fallback", format!("{WARY}{reason}{WARY:#}: {} compiled in one piece", count(builds, "build")));
    }
    for (reason, builds) in &counters.unsplit {
        let builds = count(builds, "build");
        row("unsplit", format!("{WARY}{reason}{WARY:#}: {builds} with a group of functions compiled in one piece"));
    }
    if !counters.steps.is_empty() {
        say!("\n{STRONG}{:<11}{:>10}{:>10}{:>10}{:>12}{STRONG:#}", "step", "hits", "misses", "hit rate", "time");
    }
    for (step, counted) in &counters.steps {
        let rate = 100.0 * counted.hits as f64 / (counted.hits + counted.misses).max(1) as f64;
        say!(
            "{step:<11}{:>10}{:>10}{rate:>9.1}%{:>12}",
            counted.hits,
            counted.misses,
            terminal::seconds(counted.seconds)
        );
    }
}

fn print_launcher(Launcher { totals, log, slowest }: &Launcher<'_>) {
    if totals.commands() == 0 {
        return;
    }
    say!();
    row("optd-cc", format!("{}, logged in {}", count(totals.commands(), "command"), harmless(log)));
    let line = |commands: u64, text: String| say!("{commands:>9}  {text}");
    let reused = totals.functions.saturating_sub(totals.rebuilt);
    line(totals.per_function, format!("by function, with {reused} of {} reused", count(totals.functions, "function")));
    if totals.links > 0 {
        line(
            totals.links,
            format!("of those {} with LTO", if totals.links == 1 { "was a link" } else { "were links" }),
        );
    }
    for (reason, commands) in &totals.whole {
        line(*commands, format!("in one piece: {WARY}{}{WARY:#}", harmless(reason)));
    }
    if totals.source_errors > 0 {
        line(totals.source_errors, "stopped by an error in the source".into());
    }
    for (reason, commands) in &totals.real_compiler {
        let style = if reason.remedy().is_some() { WARY } else { FAINT };
        // The other reasons speak for themselves.
        let cause = totals.examples.get(reason).filter(|_| *reason == Reason::Daemon);
        let cause = cause.map(|cause| format!(" ({})", harmless(cause))).unwrap_or_default();
        line(*commands, format!("to the real compiler: {style}{reason}{style:#}{cause}"));
    }
    for (index, Timed { file, output, milliseconds, rebuilt }) in slowest.iter().enumerate() {
        let name = harmless(file.as_ref().or(output.as_ref()).map_or("", String::as_str));
        let work = rebuilt.map_or("in one piece".into(), |rebuilt| format!("{} rebuilt", count(rebuilt, "function")));
        let time = terminal::seconds(*milliseconds as f64 / 1e3);
        row(if index == 0 { "slowest" } else { "" }, format!("{time} for {name} {FAINT}({work}){FAINT:#}"));
    }
}
