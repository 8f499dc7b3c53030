//! Whatever cannot be assembled is a reason to compile the program whole.

use optd_jobs::{Fallback, Reason};

pub fn malformed(error: impl std::fmt::Display) -> Fallback {
    Fallback::new(Reason::SplitFailed, format!("cannot assemble the object: {error}"))
}

pub fn refuse(section: &[u8], problem: &str) -> Fallback {
    malformed(format!("the section {} {problem}", String::from_utf8_lossy(section)))
}

pub fn too_large() -> Fallback {
    malformed("it would be larger than the limit of 2 GiB")
}

pub fn undefined(symbol: &[u8]) -> Fallback {
    malformed(format!("no piece defines {}", String::from_utf8_lossy(symbol)))
}

pub fn defined_twice(symbol: &[u8]) -> Fallback {
    malformed(format!("two pieces define {}", String::from_utf8_lossy(symbol)))
}

pub fn name_clash(symbol: &[u8], problem: &str) -> Fallback {
    Fallback::new(Reason::NameClash, format!("{} {problem}", String::from_utf8_lossy(symbol)))
}
