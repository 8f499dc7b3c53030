//! What `optd build` says about the cache: the hits that were computed again, and whether it keeps anything.

use optd_daemon::{Error, Result};
use optd_engine::Health;

use crate::arguments::Build;
use crate::terminal::{self, count};

/// The output is right in any case, so a difference fails only the build that asked to look for one.
pub fn report(arguments: &Build, input: &str, Health { problem, verified, differences }: &Health) -> Result<()> {
    if let Some(problem) = problem {
        terminal::warning(&format!("the cache is keeping nothing: {problem}"));
    }
    for difference in differences {
        terminal::warning(&format!("{input}: {difference}"));
    }
    let checked = count(verified, "cached result");
    match differences.len() {
        _ if !arguments.verify => {}
        0 if arguments.json => {}
        0 => terminal::note(&format!("{input}: {checked} computed again, with no difference")),
        wrong => {
            return Err(Error(format!(
                "{input}: {wrong} of {checked} differed and were replaced, and the output is right; \
                 run `optd invalidate --all`, and report this as a bug"
            )));
        }
    }
    Ok(())
}
