//! What commands and the daemon say to each other.
//!
//! The daemon speaks first, with a [`Hello`]. The client sends one [`Request`] and reads [`Response`]s until one is
//! not `Working`. Closing the connection cancels the request. A path in a `String` is
//! [spelled](crate::text::PathText::spelled).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};
use optd_engine::{BuildError, Built, Counters, Explanation, Invalidation, Load, Progress, Residency, Target};
use optd_jobs::{Digest, Name, Options};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::inputs::Known;

/// This form is fixed for all versions, so that any `optd stop` can stop any daemon.
#[derive(Debug, PartialEq, Encode, Decode)]
pub struct Hello {
    pub source: Digest,
    pub pid: u32,
}

#[derive(Debug, Encode, Decode)]
pub enum Request {
    Build(Box<Build>),
    /// What the last build of this output found in its inputs.
    Recall(String),
    Watch(Watch),
    Unwatch {
        /// A [`Watch::name`].
        path: String,
        out: Option<String>,
    },
    Wait(Vec<String>),
    WaitForUploads,
    Status {
        zero: bool,
    },
    Explain {
        file: String,
        function: Option<String>,
    },
    /// Without a file, the whole cache.
    Invalidate {
        file: Option<(String, Target)>,
        dry_run: bool,
    },
    Analyze(optd_engine::Question),
    Collect {
        size: Option<u64>,
    },
    Export(String),
    Import(String),
    Reload,
    /// The client keeps a core busy from the answer until it closes the connection.
    BorrowCore,
    Settings,
}

#[derive(Debug, Encode, Decode)]
pub struct Build {
    pub request: optd_engine::Request,
    /// The name and the size of one more input, whose bytes follow this message.
    pub attached: Option<(String, u64)>,
    /// An output, and what [`Request::Recall`] is to answer for it from now on.
    pub known: Option<(String, Known)>,
}

impl From<optd_engine::Request> for Request {
    fn from(request: optd_engine::Request) -> Self {
        Self::Build(Box::new(Build { request, attached: None, known: None }))
    }
}

#[derive(Debug, Encode, Decode)]
pub enum Response {
    /// Sent several times a second, so that silence means a hung daemon.
    Working(Option<Progress>),
    Done,
    Failed(Error),
    /// On the socket, the output is not in the message. Its size follows as another, and then its bytes.
    Built(Result<Built, BuildError>),
    Recalled(Known),
    Waited(Waited),
    /// How the remote stands afterwards, if there is one.
    Uploaded(Option<optd_remote::Status>),
    Archived(optd_remote::Archived),
    Status(Box<Status>),
    Explained(Explanation),
    Invalidated(Invalidation),
    Analyzed(optd_engine::Analyses),
    Collected {
        before: u64,
        after: u64,
    },
    Settings(Vec<Setting>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Setting {
    pub key: String,
    pub value: String,
    /// `default`, a place in the config file, or an environment variable.
    pub source: String,
}

/// IR, and where what is built from it goes. All paths are absolute.
#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize, Deserialize)]
pub struct Watch {
    #[serde(flatten)]
    pub sources: Sources,
    /// A folder for a folder's outputs, or a program's one output.
    pub out: PathBuf,
    #[serde(default)]
    pub options: Options,
    #[serde(default)]
    pub strict: bool,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize, Deserialize)]
#[serde(untagged, expecting = "a watch has neither a valid dir nor valid inputs")]
pub enum Sources {
    /// Each IR file below `dir` has an output of its own.
    Folder {
        dir: PathBuf,
        /// Patterns as in `.gitignore`, relative to `dir`.
        #[serde(default)]
        ignore: Vec<String>,
    },
    Program {
        inputs: Vec<PathBuf>,
        exports: Option<Vec<Name>>,
        /// Where assembly looks for the files that it includes.
        directory: PathBuf,
    },
}

impl Watch {
    /// What `optd unwatch` takes.
    pub fn name(&self) -> &Path {
        match &self.sources {
            Sources::Folder { dir, .. } => dir,
            Sources::Program { .. } => &self.out,
        }
    }
}

#[derive(Debug, Default, Encode, Decode)]
pub struct Waited {
    pub failures: Vec<Failed>,
    /// Those that no earlier `wait` has reported.
    pub warnings: Vec<String>,
}

/// A watched input whose output is not current.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Failed {
    pub input: String,
    pub output: String,
    pub error: String,
}

#[derive(Debug, Encode, Decode, Serialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub uptime_seconds: u64,
    pub watches: Vec<WatchStatus>,
    pub failures: Vec<Failed>,
    /// By kind.
    pub faults: BTreeMap<String, Fault>,
    pub queue: Queue,
    #[serde(flatten)]
    pub counters: Counters,
    pub cache: Cache,
    pub graphs: Residency,
    pub remote: Option<optd_remote::Status>,
    pub farm: Option<optd_engine::FarmStatus>,
}

/// Something that went wrong, and that the daemon got over.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Fault {
    pub count: u64,
    pub last: String,
    /// Of the last, in seconds since 1970.
    pub time: u64,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct WatchStatus {
    #[serde(flatten)]
    pub watch: Watch,
    pub files: usize,
    pub current: usize,
    pub pending: usize,
    pub failed: usize,
    pub problem: Option<String>,
}

#[derive(Debug, Encode, Decode, Serialize)]
pub struct Queue {
    /// Files that are being built or are waiting to be.
    pub files: usize,
    #[serde(flatten)]
    pub jobs: Load,
}

#[derive(Debug, Encode, Decode, Serialize)]
pub struct Cache {
    pub path: String,
    pub bytes: u64,
    pub limit_bytes: u64,
    pub damaged_entries: u64,
    pub problem: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hello_has_fixed_bytes() {
        let mut frame = Vec::new();
        optd_jobs::wire::send(&mut frame, &Hello { source: Digest([9; 20]), pid: 4660 }).unwrap();
        assert_eq!(frame, [&[23, 0, 0, 0][..], &[9; 20], &[251, 0x34, 0x12]].concat());
    }
}
