//! `optd analyze`.

use std::process::ExitCode;

use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_daemon::{Result, files};
use optd_engine::{Analyses, Question, Topic};
use optd_jobs::Blob;
use optd_passes::Effect;

use super::handover::Handover;
use crate::arguments::Analyze;
use crate::terminal::{self, FAINT, count, harmless, harmless_lines, say, symbol};

pub fn analyze(instance: &Instance, arguments: Analyze) -> Result<ExitCode> {
    let Analyze { file, function, json, dot, scops, changes, check, passes } = arguments;
    let input = files::is_named_ir(&file).then(|| files::read_input(&file)).transpose()?.map(Blob::new);
    let topic = match (changes, scops) {
        (true, _) => Topic::Changes,
        (_, true) => Topic::Scops,
        _ => Topic::Records,
    };
    if let Some(handover) = Handover::last_of(instance, &file) {
        terminal::warning(&format!("{}: {handover}", file.shown()));
    }
    let request = Request::Analyze(Question { file: files::identify(&file), input, function, passes, topic });
    let Response::Analyzed(analyses) = super::ask(instance, &request)? else { return Err(super::unexpected()) };
    if json {
        terminal::json(&analyses)?;
    } else if changes {
        show_changes(&analyses);
    } else {
        show(&analyses, dot);
    }
    Ok(if check && losses(&analyses) > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn losses(analyses: &Analyses) -> usize {
    analyses.changes.iter().flatten().filter(|change| change.effect == Effect::Loss).count()
}

fn show_changes(analyses: &Analyses) {
    let file = harmless(&analyses.file);
    let Some(changes) = &analyses.changes else {
        return say!("{file}: only one version has been built, so there is nothing to compare");
    };
    for of_function in changes.chunk_by(|a, b| a.function == b.function) {
        say!("{}", symbol(&of_function[0].function));
        for change in of_function {
            let effect = match change.effect {
                Effect::Loss => "loss",
                Effect::Gain => "gain",
                Effect::Neutral => "note",
            };
            say!("  {effect}: {}", harmless(&change.text));
        }
    }
    match (changes.len(), losses(analyses)) {
        (0, _) => say!("{file}: no changes since the previous build"),
        (all, lost) => say!("{file}: {} since the previous build, {lost} for the worse", count(all, "change")),
    }
}

fn show(analyses: &Analyses, dot: bool) {
    let origin = match analyses.analyzed {
        0 => "served from the cache".to_owned(),
        new => format!("{} analyzed just now", count(new, "function")),
    };
    if dot {
        say!("// {origin}");
        for function in &analyses.functions {
            say!("{}", harmless_lines(function.graphviz(), 0));
        }
        return;
    }
    say!("{FAINT}; {}: {origin}{FAINT:#}", harmless(&analyses.file));
    for function in &analyses.functions {
        say!("");
        if symbol(&function.name) != function.name {
            say!("{FAINT}; {}{FAINT:#}", symbol(&function.name));
        }
        say!("{}", harmless_lines(function, 0));
    }
}
