//! ccache in front of optd-cc. It leaves its prefix out of its keys, so only a namespace keeps optd's objects from the
//! compiler's own.

use std::path::PathBuf;
use std::process::Command;

use optd_daemon::instance;

pub const PREFIX: &str = "CCACHE_PREFIX";
pub const NAMESPACE: &str = "CCACHE_NAMESPACE";
pub const OUR_NAMESPACE: &str = "optd";

fn is_unset(variable: &str) -> bool {
    std::env::var_os(variable).is_none_or(|value| value.is_empty())
}

/// Has a command of ccache's call optd-cc on a miss, unless it is to call another program.
pub fn put_in_front(ccache: &mut Command) {
    if is_unset(PREFIX) {
        let is_one_word = |path: &PathBuf| !path.to_string_lossy().contains(char::is_whitespace);
        ccache.env(PREFIX, instance::program("optd-cc").ok().filter(is_one_word).unwrap_or_else(|| "optd-cc".into()));
        ccache.envs(is_unset(NAMESPACE).then_some((NAMESPACE, OUR_NAMESPACE)));
    }
}

/// The namespace in which ccache keeps what it gets from optd-cc, by this shell and its own config. `None` if it does not
/// call optd-cc.
pub fn namespace() -> Option<String> {
    let setting = |key| {
        let output = Command::new("ccache").args(["--get-config", key]).output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    setting("prefix_command")?.contains("optd").then(|| setting("namespace"))?
}
