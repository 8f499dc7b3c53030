//! Finds LLVM, links it, and compiles the C++ shim against it.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The variable that llvm-sys heeds too.
const PREFIX: &str = "LLVM_SYS_221_PREFIX";

fn ask(llvm_config: &Path, question: &[&str]) -> Option<String> {
    let output = Command::new(llvm_config).args(question).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}

/// Tells cargo to link LLVM's shared library, and returns the folder of its headers.
fn link_llvm() -> Option<String> {
    let folder = env::var_os(PREFIX).map(|prefix| PathBuf::from(prefix).join("bin")).unwrap_or_default();
    let is_supported = |program: &PathBuf| ask(program, &["--version"]).is_some_and(|found| found.starts_with("22.1."));
    let llvm_config = ["llvm-config-22", "llvm-config22", "llvm-config"].map(|name| folder.join(name));
    let llvm_config = llvm_config.into_iter().find(is_supported)?;

    println!("cargo::rustc-link-search=native={}", ask(&llvm_config, &["--libdir"])?);
    for library in ask(&llvm_config, &["--libs", "--link-shared"])?.split_whitespace() {
        println!("cargo::rustc-link-lib=dylib={}", library.strip_prefix("-l")?);
    }
    // Debian's llvm-config comes in a package without the headers.
    ask(&llvm_config, &["--includedir"]).filter(|headers| Path::new(headers).join("llvm/IR/Module.h").exists())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={PREFIX}");
    let Some(headers) = link_llvm() else {
        println!(
            "cargo::error=optd needs LLVM 22.1 with its headers and its shared library; install the packages \
             llvm-22-dev and libpolly-22-dev, or set {PREFIX} to the folder that holds that LLVM's bin/llvm-config"
        );
        return Ok(());
    };

    let polly = Path::new(&headers).join("polly");
    if !polly.is_dir() {
        return Err(format!("Polly's headers are not in {}; install libpolly-22-dev", polly.display()).into());
    }

    let mut sources = fs::read_dir("shim")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cpp"));
    sources.sort();
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=src/shim.rs");
    let mut build = cxx_build::bridge("src/shim.rs");
    // clippy links nothing, and clang-tidy needs only the generated header.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        return Ok(());
    }
    build
        .files(sources)
        .std("c++17")
        .flags(["-isystem", &headers, "-isystem", &polly.to_string_lossy(), "-fno-exceptions"])
        .define("NDEBUG", None)
        .define("RUST_CXX_NO_EXCEPTIONS", None)
        .compile("optd-shim");
    Ok(())
}
