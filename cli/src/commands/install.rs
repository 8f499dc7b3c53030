//! What goes beside the binaries: systemd's units and shell completions.

use std::env;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use optd_daemon::instance::{self, Instance};
use optd_daemon::text::PathText;
use optd_daemon::{Error, Result, files};

use crate::arguments::Arguments;
use crate::terminal::say;

const SERVICE: &str = include_str!("../../../systemd/optd.service");
const SOCKET: &str = include_str!("../../../systemd/optd.socket");

/// What those two name, as the package installs them.
const PACKAGED_PROGRAM: &str = "/usr/bin/optd";
const DEFAULT_SOCKET: &str = "%h/.local/state/optd/optd.sock";

/// The variables that say where an instance is. A service does not inherit them from the shell.
const PLACES: [&str; 4] = ["OPTD_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

fn place(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
}

/// systemd refuses these characters in a program's path however they are escaped.
fn spelled_for_unit(path: &Path) -> Result<String> {
    let is_plain = |text: &&str| !text.contains(|it: char| it.is_control() || "\"'\\".contains(it));
    let refusal = || Error(format!("systemd cannot use the path {path:?}; choose one without quotes or backslashes"));
    Ok(path.to_str().filter(is_plain).ok_or_else(refusal)?.replace('%', "%%"))
}

fn unit_folder() -> Result<PathBuf> {
    let config = place("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
    Ok(config.ok_or_else(|| Error("there is no home folder; set XDG_CONFIG_HOME".into()))?.join("systemd/user"))
}

pub fn install_service(instance: &Instance) -> Result<()> {
    let program = spelled_for_unit(&instance::program("optd")?)?;
    let program = if program.contains(' ') { format!("\"{program}\"") } else { program };
    let mut section = String::from("[Service]\n");
    for (variable, path) in PLACES.into_iter().filter_map(|variable| Some((variable, place(variable)?))) {
        section += &format!("Environment=\"{variable}={}\"\n", spelled_for_unit(&path)?);
    }
    let service = SERVICE.replace(PACKAGED_PROGRAM, &program).replace("[Service]\n", &section);
    if std::os::unix::net::SocketAddr::from_pathname(&instance.socket).is_err() {
        let socket = instance.socket.shown();
        return Err(Error(format!("{socket} is too long for systemd to listen at; set OPTD_DIR to a shorter path")));
    }
    let socket = SOCKET.replace(DEFAULT_SOCKET, &spelled_for_unit(&instance.socket)?);

    for (name, unit) in [("optd.service", service), ("optd.socket", socket)] {
        let path = unit_folder()?.join(name);
        files::write_output(&path, unit.as_bytes())?;
        say!("wrote {}", path.shown());
    }
    say!("now run:\n  optd stop\n  systemctl --user daemon-reload");
    say!("  systemctl --user enable --now optd.socket optd.service");
    Ok(())
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "optd", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    Ok(())
}
