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
