//! Runs this machine's own worker on the farm, with its own libraries, and checks what comes back.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use optd_farm::{Connection, Ended, Fault, Installed, Program, Settings, Traffic};
use optd_jobs::batch::{self, Sealed};
use optd_jobs::{Answer, AnyJob, Digest, Greeting, wire};

use crate::run::toolchain::Toolchain;

/// A job of this many bytes is a parcel by itself. Its digest is then the same in any batch, so nobody has to send it twice.
/// For a smaller one a file would cost the farm more than the bytes do.
const OWN_PARCEL: usize = 8 << 10;

pub struct Session {
    pub toolchain: Digest,
    connection: Connection,
    worker: Installed,
}

/// The farm's own loader and libraries may be of any age, or missing.
fn program(toolchain: &Toolchain) -> Result<Program, Fault> {
    let named = |path: &Path| Some((path.file_name()?.to_str()?.to_owned(), path.to_owned()));
    let files: Option<Vec<_>> = toolchain.files_to_run().map(named).collect();
    let files = files.ok_or_else(|| Fault::Failed("the name of one of the worker's libraries is not UTF-8".into()))?;
    let [(worker, _), (loader, _), ..] = &files[..] else {
        return Err(Fault::Failed("the worker has no loader".into()));
    };
    let [worker, loader] = [worker, loader].map(|name| format!("{}/{name}", Program::FILES));
    let arguments =
        [&*loader, "--library-path", Program::FILES, &worker, batch::OPTION, Program::INPUTS, Program::OUTPUT];
    Ok(Program { arguments: arguments.map(String::from).into(), files })
}

impl Session {
    pub fn open(settings: &Settings, traffic: Arc<Traffic>, toolchain: &Toolchain) -> Result<Self, Fault> {
        let connection = Connection::open(settings, traffic)?;
        Ok(Self { toolchain: toolchain.digest, worker: connection.install(&program(toolchain)?)?, connection })
    }

    /// An answer for each job, or `None` where it has failed or the worker did not get to it. Only a local worker's word on a
    /// failure counts.
    pub fn run(
        &self,
        jobs: &[&AnyJob],
        limit: Duration,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Vec<Option<Answer>>, Fault> {
        let unsendable = |error: wire::WireError| Fault::Failed(format!("a batch cannot be sent: {error}"));
        let encoded = jobs.iter().map(wire::encode).collect::<Result<Vec<_>, _>>().map_err(unsendable)?;
        let (large, small): (Vec<usize>, Vec<usize>) =
            (0..jobs.len()).partition(|&job| encoded[job].len() >= OWN_PARCEL);
        let pack = |jobs: &[usize]| batch::pack(&jobs.iter().map(|&job| &*encoded[job]).collect::<Vec<_>>());
        let parcels = large.chunks(1).chain([&*small]).map(pack).collect::<Result<_, _>>().map_err(unsendable)?;
        let Ended { output, complaint } = self.connection.run(&self.worker, parcels, limit, is_wanted)?;

        let damaged = |error| Fault::Failed(format!("a result is damaged: {error}"));
        // A worker that has crashed leaves its output cut short.
        let cut_short = |error| {
            complaint.as_ref().map_or_else(|| damaged(error), |it| Fault::Failed(format!("the worker failed: {it}")))
        };
        let mut frames = &output[..];
        let greeting: Greeting = wire::receive(&mut frames).map_err(cut_short)?;
        if Toolchain::digest_of(&greeting) != self.toolchain {
            return Err(Fault::Failed("a result is from another worker or another LLVM than this machine's".into()));
        }
        let mut answers = vec![None; jobs.len()];
        for (position, job) in large.into_iter().chain(small).enumerate() {
            match wire::receive::<Sealed>(&mut frames) {
                Ok(sealed) => answers[job] = sealed.open(&encoded[job]).map_err(damaged)?,
                Err(_) if complaint.is_some() && position > 0 => break,
                Err(error) => return Err(cut_short(error)),
            }
        }
        Ok(answers)
    }
}
