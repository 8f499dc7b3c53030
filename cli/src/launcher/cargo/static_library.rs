//! rustc makes a `staticlib` without a linker, so optd takes the bitcode out of the finished archive.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use object::read::archive::ArchiveFile;
use optd_daemon::files;
use optd_daemon::instance::Instance;

use super::inputs::{Embedded, Input, Inputs};
use super::program::{Product, Program, cannot_write};
use crate::launcher::refusal::Refusal;

struct Library([PathBuf; 1]);

pub fn finish(instance: &Instance, mut program: Program, path: &Path) -> ExitCode {
    program.final_path = program.final_path.map(|shared| Path::new(&shared).with_extension("a").into());
    program.make(instance, &Library([path.into()]), Embedded::None).unwrap_or(ExitCode::SUCCESS)
}

/// Whether rustc or LLVM has made the name up, so that C cannot know it.
fn is_generated(name: &str) -> bool {
    let hash = name.strip_suffix('E').and_then(|name| name.get(name.len().checked_sub("17h".len() + 16)?..));
    let is_legacy = name.starts_with("_ZN") && hash.is_some_and(|hash| hash.starts_with("17h"));
    is_legacy || name.starts_with("_R") && rustc_demangle::try_demangle(name).is_ok() || name.contains(".llvm.")
}

impl Product for Library {
    fn path(&self) -> &Path {
        &self.0[0]
    }

    fn files(&self) -> &[PathBuf] {
        &self.0
    }

    fn exports(&self) -> Vec<String> {
        let bytes = fs::read(self.path()).unwrap_or_default();
        let index = ArchiveFile::parse(&*bytes).and_then(|archive| archive.symbols()).ok().flatten();
        let names = index.into_iter().flatten().flatten().map(|symbol| String::from_utf8_lossy(symbol.name()));
        names.filter(|name| !is_generated(name)).map(String::from).collect()
    }

    fn make(&self, inputs: &Inputs, object: &Path) -> Result<(), Refusal> {
        let name = self.path().with_extension("o").file_name().unwrap_or_default().to_string_lossy().into_owned();
        let write =
            |input: &Input| files::replace(self.path(), &input.native_archive(Some((&name, fs::read(object)?)))?);
        inputs.0.iter().try_for_each(write).map_err(cannot_write)
    }
}
