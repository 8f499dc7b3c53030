//! Turns the bitcode of a Rust program into one object: through the daemon, or after any fault through lld's ThinLTO.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use optd_daemon::files;
use optd_daemon::instance::Instance;
use optd_engine::{Built, Facts, Input, Request};
use optd_jobs::{Level, Options};
use serde::{Deserialize, Serialize};

use super::inputs::{Embedded, Inputs};
use super::stand_ins::Briefing;
use crate::launcher::journal::{Entry, Journal};
use crate::launcher::memory::Memory;
use crate::launcher::on_demand;
use crate::launcher::refusal::{Reason, Refusal};
use crate::response_files;

/// How a crate is to be linked.
#[derive(Serialize, Deserialize)]
pub struct Program {
    /// The one that rustc would have run.
    pub linker: OsString,
    pub rustc: OsString,
    pub options: Options,
    pub has_standard_library: bool,
    /// Where cargo will put it, which is how users know it.
    pub final_path: Option<OsString>,
}

impl Briefing for Program {
    const VARIABLE: &str = "OPTD_CARGO_PROGRAM";
}

/// What is made of the object.
pub trait Product {
    fn path(&self) -> &Path;

    /// The objects and archives that go into it.
    fn files(&self) -> &[PathBuf];

    /// What must stay visible, besides all that native code in those files refers to.
    fn exports(&self) -> Vec<String>;

    /// `object` stands for the modules of `inputs`. It is in a temporary folder, where more can be put.
    fn make(&self, inputs: &Inputs, object: &Path) -> Result<(), Refusal>;
}

pub fn cannot_write(error: io::Error) -> Refusal {
    Reason::Output.because(format!("cannot write a link's files: {error}"))
}

impl Program {
    /// `None` if there is no bitcode.
    pub fn make(&self, instance: &Instance, product: &impl Product, embedded: Embedded) -> Option<ExitCode> {
        let (begun, memory) = (Instant::now(), &Memory::of(instance));
        let read = |embedded| Inputs::read(product.files(), embedded, memory).map_err(|it| Reason::Linker.because(it));
        let inputs = read(if self.has_standard_library { Embedded::All } else { embedded });
        if inputs.as_ref().is_ok_and(|inputs| !inputs.need_optd()) {
            return None;
        }
        let built = inputs.and_then(|inputs| self.through_daemon(instance, product, &inputs));
        let known_as = self.final_path.as_deref().map_or(product.path(), Path::new);
        Journal::of(instance).record(&Entry::of_link(known_as, built.as_ref(), begun.elapsed()));
        let made = built.map(drop).or_else(|_| self.through_lld(product, &read(Embedded::None)?));
        Some(made.map_or_else(
            |Refusal { detail, .. }| {
                _ = writeln!(io::stderr(), "{}", detail.trim_end());
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ))
    }

    fn through_daemon(&self, instance: &Instance, product: &impl Product, inputs: &Inputs) -> Result<Built, Refusal> {
        let modules: Vec<_> = inputs.modules().collect();
        let exports: BTreeSet<String> = inputs.undefined().cloned().chain(product.exports()).collect();
        let request = Request {
            file: files::identify(product.path()),
            aliases: self.final_path.iter().map(|path| files::identify(path.as_ref())).collect(),
            directory: std::env::current_dir().unwrap_or_else(|_| "/".into()).into_os_string().into_vec(),
            inputs: modules.iter().map(|&(file, part, digest)| Input::unread(file.name_of(part), digest)).collect(),
            exports: Some(exports.into_iter().map(Into::into).collect()),
            options: self.options.clone(),
            strict: false,
            facts: Facts::default(),
            verify: false,
            trace: false,
        };
        let bytes_of = |index: usize| modules[index].0.bytes_of(modules[index].1);
        let built = on_demand::build(instance, product.path(), request, &bytes_of)?;
        with_object(product, inputs, |object| fs::write(object, &built.output).map_err(cannot_write))?;
        Ok(built)
    }

    /// Nothing is internalized or cached here, and the standard library stays as it is.
    fn through_lld(&self, product: &impl Product, inputs: &Inputs) -> Result<(), Refusal> {
        let level = match self.options.level {
            Level::Os | Level::Oz => Level::O2,
            level => level,
        };
        with_object(product, inputs, |object| {
            let mut arguments: Vec<OsString> =
                vec![format!("--lto-O{level}").into(), "-r".into(), "-o".into(), object.into()];
            for ((file, part, _), number) in inputs.modules().zip(0..) {
                let module = object.with_extension(format!("{number}.bc"));
                file.bytes_of(part).and_then(|bytes| fs::write(&module, bytes)).map_err(cannot_write)?;
                arguments.push(module.into());
            }
            let arguments = response_files::fit(arguments, &object.with_extension("modules")).map_err(cannot_write)?;
            let ran = self.llds().into_iter().find_map(|lld| Command::new(lld).args(&arguments).output().ok());
            let missing =
                "optd could not optimize this program, and there is no lld to do it; install lld, or use plain cargo";
            let ran = ran.ok_or_else(|| Reason::Linker.because(missing))?;
            ran.status.success().then_some(()).ok_or(Reason::LinkFailed.because(String::from_utf8_lossy(&ran.stderr)))
        })
    }

    /// The one that comes with rustc is sure to read its bitcode.
    fn llds(&self) -> Vec<PathBuf> {
        let asked = Command::new(&self.rustc).args(["--print", "target-libdir"]).output();
        let libraries = asked.map(|output| PathBuf::from(OsString::from_vec(output.stdout.trim_ascii_end().into())));
        let own = libraries.map(|folder| folder.with_file_name("bin/gcc-ld/ld.lld"));
        own.into_iter().chain(["ld.lld-22".into(), "ld.lld".into()]).collect()
    }
}

fn with_object(
    product: &impl Product,
    inputs: &Inputs,
    write: impl FnOnce(&Path) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let beside = files::resolve(product.path()).with_file_name("");
    let folder = tempfile::Builder::new().prefix("optd").tempdir_in(beside).map_err(cannot_write)?;
    let object = folder.path().join("program.o");
    write(&object).and_then(|()| product.make(inputs, &object))
}
