//! Why a command went to the real compiler.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: Reason,
    /// The option, file or error behind it.
    pub detail: String,
}

/// Scripts rely on these names, which are in `optd status --json` and in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Link,
    Preprocess,
    Query,
    NotAnObject,
    Language,
    Unoptimized,
    Lto,
    Sanitizer,
    Coverage,
    Profile,
    SideFile,
    Option,
    Target,
    SeveralJobs,
    Stream,
    NotClang,
    LlvmVersion,
    Driver,
    FrontEndCrash,
    BackEndDiagnostic,
    Output,
    Daemon,
    DaemonVersion,
    NoCache,
    Disabled,
    Linker,
    LinkFailed,
    Unsplittable,
    Rustc,
    Cargo,
    OlderAbi,
    Prelink,
}

impl Reason {
    pub fn because(self, detail: impl fmt::Display) -> Refusal {
        Refusal { reason: self, detail: detail.to_string() }
    }

    /// Whether the same compiler and options would be refused again, whatever the files.
    pub fn follows_from_options(self) -> bool {
        use Reason::*;
        let follows_from_files =
            matches!(self, Stream | Driver | FrontEndCrash | BackEndDiagnostic | Output | OlderAbi);
        !follows_from_files && !matches!(self, Daemon | DaemonVersion | NoCache | Linker | LinkFailed | Unsplittable)
    }

    /// Whether it is the user's to mend, and would otherwise go unnoticed.
    pub fn is_worth_a_hint(self) -> bool {
        use Reason::*;
        let speaks_for_itself =
            matches!(self, Disabled | Driver | FrontEndCrash | BackEndDiagnostic | Output | LinkFailed);
        self.remedy().is_some() && !speaks_for_itself
    }

    /// Whether the detail is an option of the command.
    pub fn names_option(self) -> bool {
        use Reason::*;
        matches!(self, Option | Lto | Sanitizer | Coverage | Profile | SideFile)
    }

    /// What the user can do about it. `None` for the commands that every build has and that leave optd nothing to do.
    pub fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::Link | Self::Preprocess | Self::Query | Self::NotAnObject | Self::Language | Self::Prelink => {
                return None;
            }
            Self::Unoptimized => "optd saves the optimizer's time, so it needs -O1 or higher (CMake: a Release build)",
            Self::Lto => {
                "optd cannot do this part of LTO, such as whole-program devirtualization; drop it while you edit"
            }
            Self::Sanitizer => {
                "optd takes address, undefined, thread, leak and fuzzer, from clang 22 and without -flto"
            }
            Self::Coverage => "optd does not instrument code for coverage reports",
            Self::Profile => "optd makes no profiles, and uses instrumented ones only from clang 22 and without -flto",
            Self::OlderAbi => "a newer clang lets optd compile this file too",
            Self::SideFile => "optd does not write this file; drop the option while you edit",
            Self::Option => "optd cannot honour what this option tells LLVM; drop it while you edit",
            Self::Target => "optd-cc compiles for x86-64 and AArch64 Linux",
            Self::SeveralJobs => "compile one source per command, with clang's own assembler",
            Self::Stream => "name regular files, since a stream cannot be read or written a second time",
            Self::NotClang => "name a clang after optd-cc",
            Self::LlvmVersion => "use a clang from 14 to 22, and for LTO one release throughout",
            Self::Driver => "the compiler rejected the command line",
            Self::FrontEndCrash => "clang's front end could not be run to its end",
            Self::BackEndDiagnostic => "only clang can word it, so the file is compiled twice until that is fixed",
            Self::Output => "the object could not be written",
            Self::Daemon => "`optd start` shows whether a daemon can start, and its log why one stopped",
            Self::DaemonVersion => "run `optd stop`; the next compile starts the right daemon",
            Self::NoCache => "make the folder writable, or set OPTD_DIR",
            Self::Disabled => "unset OPTD_DISABLE",
            Self::Linker => {
                "link with lld, GNU ld, gold or mold, and name bitcode on the command line, not in a script"
            }
            Self::LinkFailed => "a link that fails is run again without optd, to be sure that optd is not the cause",
            Self::Unsplittable => "compile the file that the detail names without -flto or -gsplit-dwarf",
            Self::Rustc => "optd-cc cannot speed rustc up; unset RUSTC_WRAPPER, and run `optd cargo build --release`",
            Self::Cargo => "`optd cargo` needs another toolchain or target for that, and runs plain cargo until then",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// Families of options that optd leaves alone, as the driver or the front end spells them.
const FAMILIES: [(Reason, &[&str]); 5] = [
    (Reason::Sanitizer, &["-fsanitize"]),
    (
        Reason::Lto,
        &[
            "-fwhole-program-vtables",
            "-fvirtual-function-elimination",
            "-ffat-lto-objects",
            "-funified-lto",
            "-fsplit-lto-unit",
            "-fthinlto-index",
            "-fthin-link-bitcode",
        ],
    ),
    (Reason::Coverage, &["--coverage", "-coverage", "-fcoverage-mapping", "-fprofile-arcs", "-ftest-coverage"]),
    (Reason::Profile, &["-fprofile-", "-fcs-profile-", "-fauto-profile", "-fmemory-profile"]),
    (
        Reason::SideFile,
        &[
            "-MJ",
            "-gen-cdb-fragment-path",
            "-gen-reproducer",
            "-fproc-stat-report",
            "-save-temps",
            "--save-temps",
            "-fstack-usage",
            "-stack-usage-file",
            "-fsplit-dwarf-inlining",
            "-ftime-trace",
            "-opt-record-",
            "-serialize-diagnostic",
            "-fmodule-output",
        ],
    ),
];

/// Whether only the driver can tell if optd takes an option of these families: it knows which sanitizers a name stands for,
/// and what kind of profile a file holds.
pub fn is_left_to_driver(option: &str) -> bool {
    let starts =
        ["-fsanitize", "-fprofile-use", "-fprofile-instr-use", "-fprofile-instrument-use", "-fprofile-correction"];
    starts.iter().any(|start| option.starts_with(start))
}

/// The reason that an option belongs to, if it has one of its own.
pub fn family(option: &str) -> Option<Reason> {
    let is_member = |prefixes: &[&str]| prefixes.iter().any(|prefix| option.starts_with(prefix));
    FAMILIES.iter().find(|(_, prefixes)| is_member(prefixes)).map(|(reason, _)| *reason)
}
