//! `optd env`: the variables that put optd into a shell's builds.

use optd_daemon::config::Config;
use optd_daemon::instance::{self, Instance};
use optd_daemon::{Error, Result};

use crate::launcher::ccache;
use crate::launcher::compiler::Compiler;
use crate::launcher::release::{OLDEST, major};
use crate::terminal::say;

/// What follows `clang` in the name of the newest one on the path that optd takes.
fn suffix(instance: &Instance) -> Result<String> {
    let limits = Config::load(&instance.config)?.resources.limits;
    let ours = optd_engine::probe_worker(&instance::program("optd-worker")?, limits).map_err(Error)?;
    let ours = major(&ours).unwrap_or(OLDEST);
    let mut suffixes = (OLDEST..=ours).rev().map(|release| format!("-{release}")).chain([String::new()]);
    let found = suffixes.find(|suffix| Compiler::find(format!("clang{suffix}").as_ref()).exists());
    found.ok_or_else(|| Error(format!("there is no clang on PATH; install one from {OLDEST} to {ours}")))
}

pub fn env(instance: &Instance) -> Result<()> {
    let suffix = suffix(instance)?;
    let has_ccache = Compiler::find("ccache".as_ref()).exists();
    let launcher = if has_ccache { "ccache" } else { "optd-cc" };
    // make splits these at spaces, so they can hold no path.
    if !Compiler::find("optd-cc".as_ref()).exists() {
        let folder = instance::program("optd-cc")?.with_file_name("");
        let quoted = folder.to_str().and_then(|folder| shlex::try_quote(folder).ok());
        let quoted = quoted.ok_or_else(|| Error(format!("a shell cannot be given {folder:?}; put optd-cc on PATH")))?;
        say!("export PATH={quoted}:\"$PATH\"");
    }
    say!("export CC='{launcher} clang{suffix}'\nexport CXX='{launcher} clang++{suffix}'");
    if has_ccache {
        say!("export {}=optd-cc\nexport {}={}", ccache::PREFIX, ccache::NAMESPACE, ccache::OUR_NAMESPACE);
    }
    Ok(())
}
