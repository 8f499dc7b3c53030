//! What `optd build` says about the hits that were computed again.

use optd_daemon::{Error, Result};
use optd_engine::Verification;

use crate::arguments::Build;
use crate::terminal::{self, count};

/// The output is right in any case, so a difference fails only the build that asked to look for one.
pub fn report(arguments: &Build, Verification { verified, differences }: &Verification) -> Result<()> {
    let input = arguments.input.display();
    differences.iter().for_each(|difference| terminal::warning(&format!("{input}: {difference}")));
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
