//! The requests that concern the shared cache and its archives.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;

use optd_engine::{Cancel, Engine};
use optd_remote::{ArchiveError, Archived};

use crate::activity::Activity;
use crate::text::PathText;
use crate::{Context, Result, files, threads};

pub fn wait_for_uploads(engine: &Engine, cancel: &Cancel) -> Option<optd_remote::Status> {
    engine.remote().retry_uploads();
    engine.remote().wait_for_uploads(&|| cancel.is_cancelled());
    engine.remote().status()
}

/// If there are uploads under way, has them count as activity until they end.
pub fn is_uploading(engine: &Arc<Engine>, activity: &Activity) -> bool {
    if engine.remote().status().is_none_or(|status| status.pending_uploads == 0) {
        return false;
    }
    let (engine, busy) = (engine.clone(), activity.begin());
    _ = threads::spawn(move || {
        engine.remote().wait_for_uploads(&|| false);
        drop(busy);
    });
    true
}

/// A device or a pipe would be the daemon's, or could keep it waiting for ever.
fn refuse_special(path: &Path) -> io::Result<()> {
    let is_own_stream =
        ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
    if is_own_stream || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(())
}

/// An earlier file stays as it is until the new one is complete.
pub fn export(engine: &Engine, path: &Path, cancel: &Cancel) -> Result<Archived> {
    let write = || -> std::result::Result<_, ArchiveError> {
        refuse_special(path)?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut scratch = files::scratch_beside(path)?;
        let exported = engine.with_store(|_| engine.remote().export(&mut scratch, &|| cancel.is_cancelled()));
        let archived = exported.map_err(io::Error::other)??;
        scratch.persist(path).map_err(|failure| failure.error)?;
        Ok(archived)
    };
    write().context(|| format!("cannot export to {}", path.shown()))
}

pub fn import(engine: &Engine, path: &Path, cancel: &Cancel) -> Result<Archived> {
    let read = || -> std::result::Result<_, ArchiveError> {
        refuse_special(path)?;
        let file = BufReader::new(File::open(path)?);
        engine.with_store(|_| engine.remote().import(file, &|| cancel.is_cancelled())).map_err(io::Error::other)?
    };
    let imported = read();
    engine.store().commit();
    imported.context(|| format!("cannot import {}", path.shown()))
}
