//! Which releases of clang optd's LLVM can stand behind.

use super::refusal::{Reason, Refusal};

/// Older ones have another pass manager, and have not had their options classified.
pub const OLDEST: u32 = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// Exactly that of optd's LLVM.
    Ours,
    /// Another patch level of it.
    Sibling,
    Older(u32),
}

pub fn major(version: &str) -> Option<u32> {
    version.split('.').next()?.parse().ok()
}

impl Release {
    /// `who` has the version `theirs`, and optd's LLVM has `ours`.
    pub fn of(who: impl std::fmt::Display, theirs: &str, ours: &str) -> Result<Self, Refusal> {
        let refusal = |why: String| Reason::LlvmVersion.because(format!("{who} is version {theirs}, {why}"));
        match major(theirs).zip(major(ours)) {
            _ if theirs == ours => Ok(Self::Ours),
            Some((their, our)) if their == our => Ok(Self::Sibling),
            Some((their, our)) if (OLDEST..our).contains(&their) => Ok(Self::Older(their)),
            Some((their, our)) if their > our => Err(refusal(format!("whose IR optd's LLVM {ours} cannot read"))),
            _ => Err(refusal(format!("and optd takes none before {OLDEST}"))),
        }
    }

    pub fn older(self) -> Option<u32> {
        if let Self::Older(major) = self { Some(major) } else { None }
    }
}
