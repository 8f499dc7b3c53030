//! A compile that went to the real compiler never reached the daemon, so only the launcher's log knows of it.

use std::path::Path;
use std::{fmt, fs};

use optd_daemon::files;
use optd_daemon::instance::Instance;
use serde::{Deserialize, Serialize};

use crate::launcher::journal::Journal;
use crate::launcher::refusal::Reason;

#[derive(Serialize, Deserialize)]
pub struct Handover {
    time: String,
    reason: Reason,
    detail: String,
}

/// What every line of the log has.
#[derive(Deserialize)]
struct Command {
    file: Option<String>,
    output: Option<String>,
    outcome: String,
}

impl Handover {
    /// Of the last compile from or to `file`, if that was one.
    pub fn last_of(instance: &Instance, file: &Path) -> Option<Self> {
        let (file, log) = (Some(files::identify(file)), Journal::of(instance).log);
        for part in [log.clone(), log.with_extension("log.old")] {
            for line in fs::read(part).unwrap_or_default().rsplit(|&byte| byte == b'\n') {
                let Ok(command) = serde_json::from_slice::<Command>(line) else { continue };
                match command.outcome.as_str() {
                    _ if command.file != file && command.output != file => {}
                    "source-error" => {}
                    "real-compiler" => {
                        let handover: Self = serde_json::from_slice(line).ok()?;
                        // Preprocessing and the like are no compiles.
                        if handover.reason.remedy().is_some() {
                            return Some(handover);
                        }
                    }
                    _ => return None,
                }
            }
        }
        None
    }
}

impl fmt::Display for Handover {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { time, reason, detail }, remedy) = (self, self.reason.remedy().unwrap_or_default());
        write!(
            out,
            "at {time}, optd-cc left its last compile to the real compiler because of {reason} ({detail}); {remedy}"
        )
    }
}
