//! What a worker says about itself: which LLVM it has loaded, and from which files it runs.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use llvm_sys::core::LLVMGetVersion;
use object::{Object, ReadCache};
use optd_jobs::{Digest, Greeting};

/// The path by which the loader found libLLVM. An upgrade may only point a link in it at another file.
pub fn library_path() -> io::Result<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills in `found`, with a terminated name that lives as long as the library.
    let name = unsafe {
        if libc::dladdr(LLVMGetVersion as *const c_void, found.as_mut_ptr()) == 0 {
            return Err(io::Error::other("libLLVM is not loaded"));
        }
        CStr::from_ptr(found.assume_init().dli_fname)
    };
    Ok(OsStr::from_bytes(name.to_bytes()).into())
}

/// The file that is mapped, which a link may no longer point at.
pub fn mapped_library() -> io::Result<PathBuf> {
    let maps = fs::read("/proc/self/maps")?;
    let mut mapped = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        Some(OsStr::from_bytes(&line[start..]))
    });
    let library = mapped.find(|path| path.to_string_lossy().contains("/libLLVM"));
    library.map(PathBuf::from).ok_or_else(|| io::Error::other("libLLVM is not mapped"))
}

/// The paths of all shared objects in this process. That of the loader comes first.
fn shared_objects() -> Vec<Vec<u8>> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live entry with a terminated name, and the pointer that it was given below.
        let (is_loader, name, all) = unsafe {
            let is_loader = (*object).dlpi_addr == libc::getauxval(libc::AT_BASE);
            (is_loader, CStr::from_ptr((*object).dlpi_name).to_bytes(), &mut *all.cast::<Vec<Vec<u8>>>())
        };
        // The program and the kernel's vDSO have no path.
        if name.contains(&b'/') {
            all.insert(if is_loader { 0 } else { all.len() }, name.into());
        }
        0
    }
    let mut all: Vec<Vec<u8>> = Vec::new();
    // SAFETY: `note` takes the pointer for what it is, and does not keep it.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut all).cast()) };
    all
}

/// `library` is the file that libLLVM has been loaded from.
pub fn greeting(library: PathBuf) -> io::Result<Greeting> {
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: the pointers are to locals.
    unsafe { LLVMGetVersion(&mut major, &mut minor, &mut patch) };
    let file = ReadCache::new(File::open(&library)?);
    let llvm_build = match object::File::parse(&file).and_then(|elf| elf.build_id()) {
        Ok(Some(build_id)) => Digest::of_bytes(build_id),
        _ => Digest::of_bytes(&fs::read(library)?),
    };
    Ok(Greeting {
        source: optd_jobs::RESULTS,
        llvm_version: format!("{major}.{minor}.{patch}"),
        llvm_build,
        llvm_library: library_path()?.as_os_str().as_bytes().into(),
        shared_objects: shared_objects(),
    })
}
