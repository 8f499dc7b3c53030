//! `watches.json`: the watches that outlive the daemon. They cannot be computed again, so they are not in the cache.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::registry::Registry;
use super::watched::Watched;
use crate::ownership::Ownership;
use crate::protocol::Watch;
use crate::text::{self, PathText};
use crate::{Context, Error, Result, files};

const VERSION: u32 = 1;
/// While builds are under way.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);

/// All that every format has.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    /// Of folders.
    watches: Vec<Saved>,
    /// Apart, so that an optd which knows only folders can read those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    programs: Vec<Saved>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    #[serde(flatten)]
    watch: Watch,
    /// False for a watch that only the config asks for, which ends when the config stops asking.
    commanded: bool,
    /// The inputs whose outputs optd wrote, relative to the folder. If one is deleted while no daemon runs, this
    /// is how the next knows to delete its output.
    built: Vec<String>,
}

impl Saved {
    fn of(watched: &Watched) -> Self {
        let built = watched.built.iter().filter_map(|input| input.strip_prefix(watched.key.dir.as_ref()?).ok());
        Self { watch: watched.watch.clone(), commanded: watched.commanded, built: built.map(Path::spelled).collect() }
    }

    fn restore(self) -> Result<Watched> {
        let mut watched = Watched::new(self.watch, self.commanded)?;
        if let Some(dir) = &watched.key.dir {
            watched.built = self.built.iter().map(|input| dir.join(text::to_path(input))).collect();
        }
        Ok(watched)
    }
}

pub struct WatchFile {
    path: PathBuf,
    ownership: Arc<Ownership>,
    pub(super) is_outdated: bool,
    last_save: Instant,
}

impl WatchFile {
    pub fn new(path: PathBuf, ownership: Arc<Ownership>) -> Self {
        Self { path, ownership, is_outdated: false, last_save: Instant::now() }
    }

    /// A file that cannot be understood is an error, since starting without it would go on to overwrite it.
    pub(super) fn load(&self) -> Result<Vec<Watched>> {
        let path = self.path.shown();
        let json = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.context(|| format!("cannot read {path}"))?,
        };
        let unreadable =
            |cause: String| Error(format!("{path}: {cause}; mend it, or delete it and run `optd watch` again"));
        let Header { version } = serde_json::from_slice(&json).map_err(|error| unreadable(error.to_string()))?;
        if version != VERSION {
            return Err(unreadable(format!("it has format {version}, and this optd reads {VERSION}")));
        }
        let file: File = serde_json::from_slice(&json).map_err(|error| unreadable(error.to_string()))?;
        file.watches.into_iter().chain(file.programs).map(Saved::restore).collect()
    }

    pub(super) fn is_due(&self, is_building: bool) -> bool {
        self.is_outdated && (!is_building || self.last_save.elapsed() > SAVE_INTERVAL)
    }

    pub(super) fn save(&mut self, registry: &Registry) -> Result<()> {
        self.last_save = Instant::now();
        if !self.ownership.is_displaced() {
            let those =
                |programs| registry.iter().filter(|it| it.key.is_program() == programs).map(Saved::of).collect();
            let file = File { version: VERSION, watches: those(false), programs: those(true) };
            // The state folder may have been deleted under the daemon.
            _ = self.path.parent().map(crate::instance::create_private);
            let json = serde_json::to_vec_pretty(&file).map_err(io::Error::other);
            json.and_then(|json| files::replace(&self.path, &json))
                .context(|| format!("cannot save the watches in {}", self.path.shown()))?;
        }
        self.is_outdated = false;
        Ok(())
    }
}
