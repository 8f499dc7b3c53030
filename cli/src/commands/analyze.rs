//! `optd analyze`.

use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::{Result, files};
use optd_engine::Question;
use optd_jobs::Blob;

use crate::arguments::Analyze;
use crate::terminal::{self, FAINT, count, harmless, say, symbol};

pub fn analyze(instance: &Instance, arguments: Analyze) -> Result<()> {
    let Analyze { file, function, json, dot } = arguments;
    let is_ir = file.extension().is_some_and(|extension| extension == "ll" || extension == "bc");
    let input = is_ir.then(|| files::read_input(&file)).transpose()?.map(Blob::new);
    let request = Request::Analyze(Question { file: files::identify(&file), input, function });
    let Response::Analyzed(analyses) = super::ask(instance, &request)? else { return Err(super::unexpected()) };
    if json {
        return terminal::json(&analyses);
    }

    let origin = match analyses.analyzed {
        0 => "served from the cache".to_owned(),
        new => format!("{} analyzed just now", count(new, "function")),
    };
    if dot {
        say!("// {origin}");
        analyses.functions.iter().for_each(|function| say!("{}", harmless(function.graphviz())));
        return Ok(());
    }
    say!("{FAINT}; {}: {origin}{FAINT:#}", harmless(&analyses.file));
    for function in &analyses.functions {
        say!("");
        if symbol(&function.name) != function.name {
            say!("{FAINT}; {}{FAINT:#}", symbol(&function.name));
        }
        say!("{}", harmless(function).trim_end());
    }
    Ok(())
}
