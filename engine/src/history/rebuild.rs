//! Why LLVM ran for a function, as `optd explain` tells it.

use bincode::{Decode, Encode};
use optd_jobs::{Name, Step};
use serde::Serialize;

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Explanation {
    pub file: String,
    /// How many versions of the program have been built.
    pub builds: u64,
    pub functions: usize,
    /// A digest of the keys of all its jobs. Two caches that agree on this hold the same results for it.
    pub keys: String,
    /// Newest first.
    pub rebuilds: Vec<Rebuild>,
    /// Functions that were asked about and whose results have always come from the cache.
    pub never_rebuilt: Vec<Name>,
    /// Functions that the last build's changes reached but did not alter.
    pub spared: Vec<Spared>,
}

/// A function that the analyses have kept a change from.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Spared {
    pub function: Name,
    pub by: SparedBy,
    /// From the change to where it stopped.
    pub steps: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SparedBy {
    /// Its inputs changed while its conclusions did not.
    Conclusions,
    /// A constant changed where it cannot read.
    Constant,
    /// A callee changed where its calls cannot reach.
    Callee,
    /// An integer changed that it only passes on.
    Hole,
}

/// The last time that LLVM ran for a function.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Rebuild {
    pub function: Name,
    /// Which build of the program it was, counting from 1.
    pub build: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub steps: Vec<Step>,
    /// From this function back to the edit.
    pub chain: Vec<Link>,
}

/// A [`Rebuild`] without the function's own name.
#[derive(Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Occasion {
    pub build: u64,
    pub time: u64,
    pub steps: Vec<Step>,
    pub cause: Cause,
    pub rest: Vec<Link>,
}

impl Occasion {
    pub fn of(&self, function: &Name) -> Rebuild {
        let Self { build, time, steps, cause, rest } = self;
        let first = Link { function: function.clone(), cause: cause.clone() };
        let chain = [first].into_iter().chain(rest.iter().cloned()).collect();
        Rebuild { function: function.clone(), build: *build, time: *time, steps: steps.clone(), chain }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize)]
pub struct Link {
    pub function: Name,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case")]
pub enum Cause {
    FirstBuild,
    ToolchainChanged,
    OptionsChanged,
    /// The target or the module flags.
    SettingsChanged,
    Whole {
        reason: String,
    },
    /// The build before was done in one piece, or had the function in an unsplit group.
    WasWhole,
    /// It is in an unsplit group, and something there has changed.
    UnsplitChanged,
    New,
    Edited,
    Invalidated,
    /// Its inputs changed, and with them what the solver concludes. `steps` goes from the inputs to the conclusions.
    ConclusionsChanged {
        steps: Vec<String>,
    },
    ImportChanged {
        symbol: Name,
    },
    ValueChanged {
        symbol: Name,
    },
    AttributesChanged {
        symbol: Name,
    },
    DeclarationChanged {
        symbol: Name,
    },
    /// The symbol is as it was, but the function is now shown more or less of it.
    ViewChanged {
        symbol: Name,
    },
    /// It was inlined everywhere or unused, and now needs a step that it did not.
    NowNeeded,
    /// Its keys are as they were, but their results are not in the cache.
    NotCached,
}
