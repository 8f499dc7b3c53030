//! `watches.json`: the watches that outlive the daemon. They cannot be computed again, so they are not in the cache.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::protocol::Watch;
use crate::tenure::Tenure;
use crate::text::PathText;
use crate::{Context, Error, Result, files};

const VERSION: u32 = 1;

/// All that every format has.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    watches: Vec<Saved>,
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    #[serde(flatten)]
    pub watch: Watch,
    /// False for a watch that only the config asks for, which ends when the config stops asking.
    pub commanded: bool,
    /// The inputs whose outputs optd wrote, relative to the folder. If one is deleted while no daemon runs, this
    /// is how the next knows to delete its output.
    pub built: Vec<String>,
}

pub struct WatchFile {
    pub path: PathBuf,
    pub tenure: Arc<Tenure>,
}

/// A file that cannot be understood is an error, since starting without it would go on to overwrite it.
pub fn load(WatchFile { path, .. }: &WatchFile) -> Result<Vec<Saved>> {
    let json = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.context(|| format!("cannot read {}", path.shown()))?,
    };
    let unreadable =
        |cause: String| Error(format!("{}: {cause}; mend it, or delete it and run `optd watch` again", path.shown()));
    let Header { version } = serde_json::from_slice(&json).map_err(|error| unreadable(error.to_string()))?;
    if version != VERSION {
        return Err(unreadable(format!("it has format {version}, and this optd reads {VERSION}")));
    }
    serde_json::from_slice::<File>(&json).map(|file| file.watches).map_err(|error| unreadable(error.to_string()))
}

pub fn save(WatchFile { path, tenure }: &WatchFile, watches: Vec<Saved>) -> Result<()> {
    if tenure.is_displaced() {
        return Ok(());
    }
    let json = serde_json::to_vec_pretty(&File { version: VERSION, watches }).map_err(io::Error::other);
    // The state folder may have been deleted under the daemon.
    _ = path.parent().map(crate::instance::create_private);
    json.and_then(|json| files::replace(path, &json)).context(|| format!("cannot save the watches in {}", path.shown()))
}
