//! Compiles the C++ shim against the LLVM that llvm-sys found.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let llvm_config = env::var("DEP_LLVM_22_CONFIG_PATH")
        .map_err(|_| "LLVM 22 was not found; install llvm-22-dev, or set LLVM_SYS_221_PREFIX to its folder")?;
    let headers = String::from_utf8(Command::new(llvm_config).arg("--includedir").output()?.stdout)?;

    let polly = Path::new(headers.trim()).join("polly");
    if !polly.is_dir() {
        return Err(format!("Polly's headers are not in {}; install libpolly-22-dev", polly.display()).into());
    }

    let mut sources = fs::read_dir("shim")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cpp"));
    sources.sort();
    cxx_build::bridge("src/shim.rs")
        .files(sources)
        .std("c++17")
        .flags(["-isystem", headers.trim(), "-isystem", &polly.to_string_lossy(), "-fno-exceptions"])
        .define("NDEBUG", None)
        .define("RUST_CXX_NO_EXCEPTIONS", None)
        .compile("optd-shim");
    println!("cargo::rerun-if-changed=shim");
    println!("cargo::rerun-if-changed=src/shim.rs");
    Ok(())
}
