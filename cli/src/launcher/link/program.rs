//! Has the daemon build the modules that the linker has loaded.

use optd_daemon::files;
use optd_daemon::instance::Instance;
use optd_daemon::text::PathText;
use optd_engine::{Built, Facts, Input, Request, Verdicts};
use optd_jobs::{Digest, Level, Options};

use super::command::Command;
use super::resolutions::Loaded;
use super::stubs::Stubs;
use crate::launcher::on_demand;
use crate::launcher::refusal::{Reason, Refusal};
use crate::launcher::release::Release;

/// The output has an object for each of `modules`.
pub fn build(
    instance: &Instance,
    command: &Command,
    release: Release,
    stubs: &Stubs<'_>,
    modules: &[&Loaded],
) -> Result<Built, Refusal> {
    let input = |loaded: &&Loaded| {
        let module = &stubs.modules[loaded.number];
        let (name, digest) = (std::path::Path::new(&module.name).shown(), Digest::of_bytes(module.bytes));
        let verdicts = module.bitcode.symbols.iter().map(|symbol| symbol.ir_name).zip(loaded.verdicts.iter().copied());
        let verdicts = Some(Verdicts::new(verdicts.filter(|(name, _)| !name.is_empty())));
        Input { verdicts, ..Input::unread(name, digest) }
    };
    // Thin modules alone get the default pipeline, as from ThinLTO. Full LTO's own does next to nothing at -O1.
    let postlink = command.options.level != Level::O1
        && modules.iter().any(|loaded| !stubs.modules[loaded.number].bitcode.is_thin);
    let request = Request {
        file: files::identify(&command.output),
        aliases: Vec::new(),
        directory: Vec::new(),
        inputs: modules.iter().map(input).collect(),
        exports: None,
        options: Options { postlink, older_clang: release.older(), ..command.options.clone() },
        strict: false,
        facts: Facts::default(),
        verify: false,
        trace: false,
    };
    let bytes_of = |index: usize| Ok(stubs.modules[modules[index].number].bytes.into());
    checked(on_demand::build(instance, &command.output, request, &bytes_of)?, modules.len())
}

fn checked(built: Built, modules: usize) -> Result<Built, Refusal> {
    // Only LLVM in the linker words it as the user knows it, and makes it fatal if asked to.
    if let Some(warning) = built.warnings.first() {
        return Err(Reason::BackEndDiagnostic.because(warning));
    }
    let is_whole = (built.object_sizes.len(), built.object_sizes.iter().sum()) == (modules, built.output.len());
    is_whole.then_some(built).ok_or_else(|| Reason::Daemon.because("it answered another question"))
}

pub fn objects(built: &Built) -> impl ExactSizeIterator<Item = &[u8]> {
    let mut rest = &*built.output;
    built.object_sizes.iter().map(move |&size| rest.split_off(..size).unwrap_or_default())
}
