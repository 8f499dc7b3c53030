//! LLVM's process-wide options. A job sets those that its [`Options`] ask for and puts them back when it ends, so any
//! worker can take any job, and what a job sees of them follows from its key.

use optd_jobs::{Failure, Gvn, Options, polly_option};

use crate::shim;

/// Restores the defaults when dropped.
pub struct Flags(());

impl Flags {
    pub fn set(flags: &[String]) -> Result<Self, Failure> {
        let restore = Self(());
        match flags.iter().find(|flag| !shim::set_flag(flag)) {
            Some(flag) => Err(Failure::Usage(format!("LLVM does not take -{flag}; see `opt-22 --help-hidden`"))),
            None => Ok(restore),
        }
    }
}

impl Drop for Flags {
    fn drop(&mut self) {
        shim::reset_flags();
    }
}

pub fn of(options: &Options) -> Result<Vec<String>, Failure> {
    let switches = [(options.gvn == Gvn::New, "enable-newgvn"), (options.polly, "polly")];
    let switches = switches.into_iter().filter(|(on, _)| *on).map(|(_, name)| Ok(name.to_owned()));
    switches.chain(options.polly_options.iter().map(|text| polly_option(text).map_err(Failure::Usage))).collect()
}

/// A warning for each option that can have no effect.
pub fn idle(options: &Options, is_gpu: bool) -> impl Iterator<Item = &'static str> {
    let by_level = options.passes.is_none();
    let warnings = [
        (
            options.structurize && !is_gpu,
            "--structurize changes nothing, since only amdgcn and nvptx have divergent branches",
        ),
        (
            options.polly && by_level && !options.level.runs_polly(),
            "--polly changes nothing at this level; use -O1, -O2 or -O3",
        ),
        (
            options.gvn == Gvn::New && by_level && !options.level.runs_gvn(),
            "--gvn new changes nothing, since -O0 and -O1 have no GVN",
        ),
    ];
    warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning)
}
