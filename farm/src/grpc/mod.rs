//! The Remote Execution API over gRPC. Each call blocks its own thread, and all share one HTTP/2 connection.

mod execution;
mod line;
mod storage;
mod tree;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::protobuf;
use optd_remote::Runtime;
use tonic::{Code, Status};

use self::execution::Execution;
use self::line::Line;
use self::storage::Storage;
use self::tree::{Blob, Folder};
use crate::action::{Ended, Fault, Program, Traffic};
use crate::settings::Settings;

/// How often a waiting action asks whether it is still wanted.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Connection {
    line: Line,
    /// The most bytes in one request of several blobs.
    batch_limit: usize,
    platform: api::Platform,
    runtime: Runtime,
}

/// A program whose files the farm has been given.
pub struct Installed {
    folder: api::Digest,
    command: api::Digest,
    /// Those two and the files, in case the farm loses any.
    blobs: Vec<Blob>,
}

impl Connection {
    /// Asks the server what it can do.
    pub fn open(settings: &Settings, traffic: Arc<Traffic>) -> Result<Self, Fault> {
        let runtime = Runtime::start().map_err(|error| Fault::Failed(format!("cannot start a thread: {error}")))?;
        let line = runtime.handle.block_on(async { Line::new(settings, traffic) })?;
        let batch_limit = runtime.handle.block_on(line.negotiate()).map_err(|status| line.fault(&status))?;
        let property =
            |(name, value): (&String, &String)| api::platform::Property { name: name.clone(), value: value.clone() };
        let platform = api::Platform { properties: settings.properties.iter().map(property).collect() };
        Ok(Self { line, batch_limit, platform, runtime })
    }

    fn storage(&self) -> Storage<'_> {
        Storage { line: &self.line, batch_limit: self.batch_limit }
    }

    /// Uploads those of the program's files that the farm does not have.
    pub fn install(&self, program: &Program) -> Result<Installed, Fault> {
        let mut files = Folder::default();
        for (name, path) in &program.files {
            let blob = Blob::of_file(path)
                .map_err(|error| Fault::Failed(format!("cannot read {}: {error}", path.display())))?;
            files.add_file(name, blob, true);
        }
        #[allow(deprecated, reason = "servers before version 2.2 know only these fields")]
        let command = Blob::of_message(&api::Command {
            arguments: program.arguments.clone(),
            output_paths: vec![Program::OUTPUT.into()],
            output_files: vec![Program::OUTPUT.into()],
            platform: Some(self.platform.clone()),
            ..api::Command::default()
        });
        let mut blobs = vec![command.clone()];
        let folder = files.finish(&mut blobs);
        self.runtime.handle.block_on(self.storage().provide(&blobs)).map_err(|status| self.line.fault(&status))?;
        Ok(Installed { folder, command: command.digest, blobs })
    }

    /// Runs the program on `inputs`, which are named by their positions. The farm may stop it after `limit`.
    pub fn run(
        &self,
        program: &Installed,
        inputs: Vec<Vec<u8>>,
        limit: Duration,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Ended, Fault> {
        let (mut files, mut root, mut blobs) = (Folder::default(), Folder::default(), Vec::new());
        for (position, input) in inputs.into_iter().enumerate() {
            files.add_file(&position.to_string(), Blob::of_bytes(input), false);
        }
        root.add_folder(Program::FILES, program.folder.clone());
        root.add_folder(Program::INPUTS, files.finish(&mut blobs));
        let action = Blob::of_message(&api::Action {
            command_digest: Some(program.command.clone()),
            input_root_digest: Some(root.finish(&mut blobs)),
            timeout: Some(protobuf::Duration { seconds: limit.as_secs() as i64 + 1, nanos: 0 }),
            // A batch seldom comes twice, and optd's own caches keep each job's result.
            do_not_cache: true,
            salt: Vec::new(),
            platform: Some(self.platform.clone()),
        });
        let execution = Execution::new(&self.line, action.digest.clone());
        blobs.push(action);

        let ended = self.runtime.handle.block_on(async {
            let mut work = pin!(self.see_through(&execution, &blobs, program));
            loop {
                match tokio::time::timeout(POLL_INTERVAL, &mut work).await {
                    Ok(ended) => break ended.map_err(|status| self.line.fault(&status)),
                    Err(_) if is_wanted() => {}
                    Err(_) => break Err(Fault::Unwanted),
                }
            }
        });
        if ended.is_err() {
            self.runtime.handle.spawn(execution.cancel());
        }
        ended
    }

    async fn see_through(
        &self,
        execution: &Execution<'_>,
        blobs: &[Blob],
        program: &Installed,
    ) -> Result<Ended, Status> {
        let storage = self.storage();
        storage.provide(blobs).await?;
        let result = match execution.run().await {
            // The API has the first for a missing input. Some servers answer with the second.
            Err(status) if matches!(status.code(), Code::FailedPrecondition | Code::NotFound) => {
                storage.provide(&[blobs, &program.blobs].concat()).await?;
                execution.run().await?
            }
            other => other?,
        };
        let output = match result.output_files.into_iter().find(|file| file.path == Program::OUTPUT) {
            Some(file) => storage.fetch(file.digest, file.contents).await?,
            None => Vec::new(),
        };
        if result.exit_code == 0 {
            return Ok(Ended { output, complaint: None });
        }
        let errors = storage.fetch(result.stderr_digest, result.stderr_raw).await.unwrap_or_default();
        let last_words = String::from_utf8_lossy(&errors).lines().next_back().map(|line| format!(": {line:.300}"));
        let complaint = format!("it ended with status {}{}", result.exit_code, last_words.unwrap_or_default());
        Ok(Ended { output, complaint: Some(self.line.hide_credentials(&complaint)) })
    }
}
