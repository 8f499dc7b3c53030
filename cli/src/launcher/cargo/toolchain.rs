//! Asks cargo and rustc what they are, and decides whether optd can work with them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};

use super::command::Command;
use super::settings::{Settings, variable};
use crate::launcher::refusal::{Reason, Refusal};

/// The first with `build.build-dir`.
const OLDEST_CARGO: [u32; 2] = [1, 91];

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

impl Toolchain {
    pub fn ask(command: &Command, settings: &Settings) -> Result<Self, Refusal> {
        let start = |asked: &mut process::Command| {
            asked.envs(command.toolchain().map(|toolchain| ("RUSTUP_TOOLCHAIN", toolchain)));
            asked.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()
        };
        let answer = |child: Option<Child>| {
            let output = child?.wait_with_output().ok().filter(|output| output.status.success())?;
            String::from_utf8(output.stdout).ok()
        };
        let manifest = command.value("--path").map(|folder| Path::new(folder).join("Cargo.toml"));
        let manifest = manifest.or_else(|| command.value("--manifest-path").or(command.value("-m")).map(PathBuf::from));
        let mut locate = cargo();
        locate.args(["locate-project", "--workspace", "--message-format=plain"]);
        locate.args(manifest.iter().flat_map(|manifest| ["--manifest-path".as_ref(), manifest.as_os_str()]));

        let rustc = settings.tool("rustc").unwrap_or_else(|| "rustc".into());
        let running = [&mut locate, cargo().arg("-V"), process::Command::new(&rustc).arg("-vV")].map(start);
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
            rustc,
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
