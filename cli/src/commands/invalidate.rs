//! `optd invalidate`.

use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::{Result, files};
use optd_engine::Target;

use crate::arguments::Invalidate;
use crate::terminal::{self, FAINT, count, say, symbol};

pub fn invalidate(instance: &Instance, arguments: Invalidate) -> Result<()> {
    let Invalidate { file, function, global, dry_run, json, .. } = arguments;
    let target = function.map(Target::Function).or(global.map(Target::Global)).unwrap_or(Target::File);
    let lists_functions = dry_run || !matches!(target, Target::File);
    let request = Request::Invalidate { file: file.map(|file| (files::identify(&file), target)), dry_run };
    let Response::Invalidated(invalidation) = super::ask(instance, &request)? else { return Err(super::unexpected()) };
    if json {
        return terminal::json(&invalidation);
    }

    for function in invalidation.functions.iter().filter(|_| lists_functions) {
        let through =
            function.through.as_ref().map(|through| format!(" {FAINT}(through {}){FAINT:#}", symbol(through)));
        say!("{}{}", symbol(&function.name), through.unwrap_or_default());
        for reach in function.reached.iter().filter(|_| dry_run) {
            let lists = [
                ("expression", &reach.expressions),
                ("predicate", &reach.predicates),
                ("trip count of loop", &reach.trip_counts),
                ("verdict of", &reach.verdicts),
            ];
            for (kind, items) in lists {
                for item in items {
                    say!("  {FAINT}{kind}{FAINT:#} {}", terminal::harmless(item));
                }
            }
        }
    }
    let owners = invalidation.file.map(|_| format!(" of {}", count(invalidation.functions.len(), "function")));
    let verb = if dry_run { "would drop" } else { "dropped" };
    say!("{verb} {}{}", count(invalidation.results, "result"), owners.unwrap_or_default());
    Ok(())
}
