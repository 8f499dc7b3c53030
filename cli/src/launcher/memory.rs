//! Answers that took a process or a long wait to get, kept for the compiles that follow.
//!
//! Each question maps to one of a fixed number of files, so the memory never needs cleaning. Answers expire, because
//! some depend on things that no question covers, such as clang's config files.

use std::fs;
use std::hash::Hash;
use std::path::PathBuf;
use std::time::Duration;

use optd_daemon::files;
use optd_daemon::instance::Instance;
use optd_jobs::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

const SLOTS: u32 = 256;
const LIFETIME: Duration = Duration::from_secs(300);

pub struct Memory {
    folder: PathBuf,
}

impl Memory {
    pub fn of(instance: &Instance) -> Self {
        Self { folder: instance.state.join("answers") }
    }

    fn slot(&self, question: &impl Hash) -> (PathBuf, String) {
        let digest = Digest::of(&(optd_jobs::SOURCE, question));
        (self.folder.join((digest.abbreviated() % SLOTS).to_string()), digest.to_string())
    }

    pub fn recall<T: DeserializeOwned>(&self, question: &impl Hash) -> Option<T> {
        let age = self.slot(question).0.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        (age < LIFETIME).then(|| self.recall_however_old(question)).flatten()
    }

    /// For an answer that is checked wherever it is used.
    pub fn recall_however_old<T: DeserializeOwned>(&self, question: &impl Hash) -> Option<T> {
        let (path, digest) = self.slot(question);
        let (asked, answer): (String, T) = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        (asked == digest).then_some(answer)
    }

    /// A failure only means that the question will be asked again.
    pub fn remember(&self, question: &impl Hash, answer: &impl Serialize) {
        let (path, digest) = self.slot(question);
        if let Ok(json) = serde_json::to_vec(&(digest, answer)) {
            _ = files::write_output(&path, &json);
        }
    }
}
