//! The man pages.

use std::fs;
use std::path::Path;

use clap::CommandFactory;
use optd_daemon::text::PathText;
use optd_daemon::{Context, Result};

use crate::arguments::Arguments;

const LAUNCHER: &str = include_str!("optd-cc.1");

/// `optd.1`, and a page for each command. The launcher's own takes the place of that for `optd cc`.
pub fn man_pages(folder: &Path) -> Result<()> {
    let write = || {
        fs::create_dir_all(folder)?;
        clap_mangen::generate_to(Arguments::command(), folder)?;
        fs::write(folder.join("optd-cc.1"), LAUNCHER)
    };
    write().context(|| format!("cannot write to {}", folder.shown()))
}
