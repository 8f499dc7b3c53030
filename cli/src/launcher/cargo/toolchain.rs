//! Asks cargo and rustc what they are, and decides whether optd can work with them.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};

use optd_daemon::files;
use optd_engine::Stamp;
use serde::{Deserialize, Serialize};

use super::command::Command;
use super::settings::{Settings, variable};
use crate::launcher::memory::Memory;
use crate::launcher::refusal::{Reason, Refusal};

/// The first with `build.build-dir`.
const OLDEST_CARGO: [u32; 2] = [1, 91];

#[derive(Serialize, Deserialize)]
pub struct Toolchain {
    pub rustc: OsString,
    pub host: String,
    pub workspace_root: Option<PathBuf>,
    cargo_version: String,
    llvm_version: String,
}

/// The one that has run `cargo optd` need not be on the path. But only the one on the path knows `+nightly`.
pub fn cargo() -> process::Command {
    let folders = variable("PATH").unwrap_or_default();
    let is_on_path = std::env::split_paths(&folders).any(|folder| folder.join("cargo").is_file());
    process::Command::new(variable("CARGO").filter(|_| !is_on_path).unwrap_or_else(|| "cargo".into()))
}

/// A target given by a file could be anything.
pub fn is_supported(target: &str) -> bool {
    let is_known = |processor: &str| target.starts_with(&format!("{processor}-unknown-linux-"));
    (is_known("x86_64") || is_known("aarch64")) && (target.ends_with("-gnu") || target.ends_with("-musl"))
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map_while(|number| number.parse().ok()).collect()
}

/// The files from which cargo finds the workspace, and rustup the toolchain.
fn deciding_files(folder: &Path, manifest: Option<&Path>) -> Vec<PathBuf> {
    let manifest = manifest.map(files::resolve);
    let folders = folder.ancestors().chain(manifest.iter().flat_map(|manifest| manifest.ancestors().skip(1)));
    let within = |folder: &Path| ["Cargo.toml", "rust-toolchain", "rust-toolchain.toml"].map(|name| folder.join(name));
    let rustup = variable("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".rustup")));
    folders.flat_map(within).chain(rustup.map(|home| home.join("settings.toml"))).collect()
}

impl Toolchain {
    /// Asking takes as long as cargo does to find that nothing has changed, so the answers are kept for a while.
    pub fn find(command: &Command, settings: &Settings, memory: &Memory) -> Result<Self, Refusal> {
        let manifest = command.value("--path").map(|folder| Path::new(folder).join("Cargo.toml"));
        let manifest = manifest.or_else(|| command.value("--manifest-path").or(command.value("-m")).map(PathBuf::from));
        let (rustc, folder) = (settings.tool("rustc").unwrap_or_else(|| "rustc".into()), files::resolve(".".as_ref()));
        let deciding = deciding_files(&folder, manifest.as_deref()).into_iter().chain([PathBuf::from(&rustc)]);
        let stamps: Vec<_> = deciding.map(|file| Stamp::of(&file)).collect();
        let variables = ["PATH", "CARGO", "RUSTUP_TOOLCHAIN"].map(variable);
        let question = ("toolchain", command.toolchain(), &rustc, &folder, &manifest, stamps, variables);
        if let Some(known) = memory.recall(&question) {
            return Ok(known);
        }
        let found = Self::ask(command, &rustc, manifest.as_deref())?;
        // The mistake that hides a workspace can be in any of its files.
        if found.workspace_root.is_some() {
            memory.remember(&question, &found);
        }
        Ok(found)
    }

    fn ask(command: &Command, rustc: &OsStr, manifest: Option<&Path>) -> Result<Self, Refusal> {
        let start = |asked: &mut process::Command| {
            asked.envs(command.toolchain().map(|toolchain| ("RUSTUP_TOOLCHAIN", toolchain)));
            asked.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
        };
        let answer = |child: Option<Child>| {
            let output = child?.wait_with_output().ok().filter(|output| output.status.success())?;
            String::from_utf8(output.stdout).ok()
        };
        let mut locate = cargo();
        locate.args(["locate-project", "--workspace", "--message-format=plain"]);
        locate.args(manifest.iter().flat_map(|manifest| ["--manifest-path".as_ref(), manifest.as_os_str()]));

        let running = [&mut locate, cargo().arg("-V"), process::Command::new(rustc).arg("-vV")].map(start);
        let [root_manifest, of_cargo, of_rustc] = running.map(answer);
        let field = |text: &Option<String>, asked: &str, label: &str| {
            let value = text.iter().flat_map(|text| text.lines()).find_map(|line| line.strip_prefix(label));
            let word = value.and_then(|value| value.split(' ').next()).map(String::from);
            word.ok_or_else(|| Reason::Cargo.because(format!("`{asked}` prints no `{label}`")))
        };
        Ok(Self {
            cargo_version: field(&of_cargo, "cargo -V", "cargo ")?,
            host: field(&of_rustc, "rustc -vV", "host: ")?,
            llvm_version: field(&of_rustc, "rustc -vV", "LLVM version: ")?,
            workspace_root: root_manifest.and_then(|path| Some(Path::new(path.strip_suffix('\n')?).parent()?.into())),
            rustc: rustc.into(),
        })
    }

    pub fn check(&self, our_llvm: &str, command: &Command, settings: &Settings) -> Result<(), Refusal> {
        let Self { host, cargo_version, llvm_version, .. } = self;
        let refuse = |why: String| Err(Reason::Cargo.because(why));
        if numbers(llvm_version).first() > numbers(our_llvm).first() {
            return refuse(format!("rustc has LLVM {llvm_version}, which is newer than optd's {our_llvm}"));
        }
        if *numbers(cargo_version) < OLDEST_CARGO[..] {
            let [major, minor] = OLDEST_CARGO;
            return refuse(format!("cargo is {cargo_version}, and optd needs {major}.{minor} or later"));
        }
        let given: Vec<String> = command.values("--target").map(|target| target.to_string_lossy().into()).collect();
        let targets = if given.is_empty() { settings.words("build.target").unwrap_or_default() } else { given };
        match targets.iter().chain([host]).find(|target| *target != "host-tuple" && !is_supported(target)) {
            Some(target) => refuse(format!("optd builds for x86-64 and AArch64 Linux, not for {target}")),
            None => Ok(()),
        }
    }
}
