//! The command line.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, CommandFactory, Parser, Subcommand, ValueEnum};
use optd_daemon::config::{parse_duration, parse_size};
use optd_jobs::{Emit, Gvn, Level, Name, Options, Relocation, polly_option};

use crate::response_files;

/// A build cache for LLVM IR that optimizes and compiles only the functions that changed.
#[derive(Parser)]
#[command(
    name = "optd",
    version,
    after_help = "OPTD_DIR names a private instance: cache, state, socket and config.toml.\n\
        Exit status: 0 done, 1 failed, 2 wrong usage, 3 from `status` when no daemon runs."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Exits if the usage is wrong.
    pub fn read(mut words: Vec<OsString>) -> optd_daemon::Result<Self> {
        if let Some(command) = ["build", "watch"].into_iter().find(|name| words.get(1).is_some_and(|word| word == name))
        {
            words = response_files::expand(words, &|option| takes_value(command, option))?;
        }
        Ok(Self::parse_from(words))
    }
}

fn takes_value(command: &str, option: &OsStr) -> bool {
    let Some(name) = option.to_str().and_then(|option| option.strip_prefix('-')) else { return false };
    let is_meant = |known: &clap::Arg| match name.strip_prefix('-') {
        Some(long) => known.get_long() == Some(long),
        None => known.get_short().is_some_and(|short| name.chars().eq([short])),
    };
    let all = Arguments::command();
    let mut options = all.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
    options.any(|known| is_meant(known) && known.get_action().takes_values())
}

#[derive(Subcommand)]
pub enum Command {
    /// Optimize and compile one .ll or .bc file, or several as one program
    Build(Build),
    /// Keep OUT/a/b.o current for every DIR/a/b.ll or .bc, or OUT for the files of one program, across restarts
    Watch(Watch),
    /// Stop watching a folder or a program; the outputs stay
    Unwatch {
        /// A watched folder, or a program's output
        #[arg(value_name = "DIR|OUT")]
        path: PathBuf,
        /// End only the watch that writes here
        #[arg(long, short, value_name = "OUTDIR")]
        out: Option<PathBuf>,
    },
    /// Return once everything written so far to watched files is built
    Wait {
        /// Inputs, outputs or folders of either [default: every watch]
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Fail after this long: seconds, or a time such as 2m
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        timeout: Option<Duration>,
        /// Then also wait until all results so far have reached the shared cache
        #[arg(long)]
        uploads: bool,
    },
    /// Show the daemon, its watches, failures, hits and misses
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Reset the counters first
        #[arg(long)]
        zero: bool,
    },
    /// Drop cached results, and those that depend on them
    Invalidate(Invalidate),
    /// Say why functions were last rebuilt, back to the edit
    Explain {
        /// An input that has been built by itself, or an output
        file: PathBuf,
        /// An IR name or a demangled one [default: every function]
        function: Option<String>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show loops, trip counts, predicates, ranges, divergence and the solver's conclusions
    Analyze(Analyze),
    /// Put optd in front of clang, as optd-cc does
    ///
    /// `optd-cc clang-22 -O2 -c a.c` runs clang's front end, and has the daemon optimize only the functions that
    /// changed. Any other kind of command goes to the real compiler, as every command does under OPTD_DISABLE=1.
    #[command(disable_help_flag = true)]
    Cc {
        /// The compiler, then its arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        compile: Vec<OsString>,
    },
    /// Run cargo, with optd optimizing each program at its link
    ///
    /// `optd cargo build --release` builds a whole-program optimized binary, and after an edit optimizes only the
    /// functions that changed. `run`, `test`, `bench` and `install` work too. `cargo optd` is the same command.
    #[command(disable_help_flag = true)]
    Cargo {
        /// cargo's own arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the daemon in the foreground
    Daemon {
        #[arg(long, hide = true)]
        detached: bool,
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Start the daemon in the background
    Start {
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Stop the daemon; the cache and the watches stay
    Stop,
    /// Make the daemon read its config file again
    Reload,
    /// Give back the disk space of dropped results
    Gc {
        /// Also evict the least recently used results, down to this size
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        size: Option<u64>,
    },
    /// Empty the cache and give back its disk space; the config and the watches stay
    Clear,
    /// Print each setting and where it came from, or get or set one
    #[command(args_conflicts_with_subcommands = true)]
    Config {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(subcommand)]
        setting: Option<OneSetting>,
    },
    /// Print the variables that put optd into a shell's builds, for eval "$(optd env)"
    Env,
    /// Check the installation and the instance
    Doctor {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write the whole cache to one file
    Export { file: PathBuf },
    /// Add the results in a file that `optd export` wrote to the cache
    Import { file: PathBuf },
    /// Set the daemon up as a systemd user service
    #[command(subcommand)]
    Service(Service),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    Man { dir: PathBuf },
}

#[derive(Subcommand)]
pub enum OneSetting {
    /// Print a setting's value
    Get { key: String },
    /// Write a setting into the config file, and have a running daemon read it
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
}

#[derive(Subcommand)]
pub enum Service {
    /// Write the user units for this binary and this instance
    Install,
}

#[derive(Args)]
pub struct Build {
    /// Unoptimized IR as text or bitcode, an archive of such files, - for standard input, or @FILE for more arguments
    #[arg(value_name = "IN", required = true)]
    pub inputs: Vec<PathBuf>,
    /// Where to write the result; - for standard output
    #[arg(long, short, value_name = "OUT")]
    pub output: PathBuf,
    /// Print what was rebuilt as a JSON object
    #[arg(long)]
    pub json: bool,
    /// What to do with the constants and ranges that the solver finds
    #[arg(long, value_name = "MODE", default_value = "on")]
    pub solver: Solver,
    /// Compute every cached result again, and fail if one comes out differently
    #[arg(long)]
    pub verify: bool,
    /// Write where the time went, as a Chrome trace
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    #[command(flatten)]
    pub exports: Exports,
    #[command(flatten)]
    pub how: How,
}

#[derive(Args)]
pub struct Watch {
    /// One folder, or a program's inputs as for `build`
    #[arg(value_name = "DIR|IN", required = true)]
    pub sources: Vec<PathBuf>,
    /// The folder for a folder's outputs, or the file for a program's
    #[arg(long, short, value_name = "OUT")]
    pub out: PathBuf,
    /// Leave out what matches this .gitignore pattern in a folder; may be repeated
    #[arg(long, value_name = "PATTERN", conflicts_with = "export")]
    pub ignore: Vec<String>,
    /// Print the watch as a JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub exports: Exports,
    #[command(flatten)]
    pub how: How,
}

#[derive(Args)]
pub struct Exports {
    /// Keep only the symbols so named, and those in llvm.used, visible; may be repeated
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    export: Vec<String>,
}

impl Exports {
    /// `None` if every symbol stays as it is.
    pub fn names(&self) -> Option<Vec<Name>> {
        let mut names: Vec<Name> = self.export.iter().map(|name| name.as_str().into()).collect();
        names.sort_unstable();
        names.dedup();
        Some(names).filter(|names| !names.is_empty())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Compilation", args_override_self = true)]
#[command(group = ArgGroup::new("may_run_polly").args(["polly", "passes"]).multiple(true))]
pub struct How {
    /// The optimization level: 0, 1, 2, 3, s or z
    #[arg(short = 'O', default_value_t)]
    level: Level,
    /// An object (obj), assembly (asm), or one optimized module as bitcode (bc) or text (ll)
    #[arg(long, value_name = "KIND", default_value_t)]
    emit: Emit,
    /// Put each function in a section of its own
    #[arg(long)]
    function_sections: bool,
    /// Put each variable in a section of its own
    #[arg(long)]
    data_sections: bool,
    /// In an object, emit static functions with the same code once, and equal literals too
    #[arg(long)]
    merge_functions: bool,
    /// The CPU for functions that do not name one
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// pic or static [default: pic, which links anywhere]
    #[arg(long, value_name = "MODEL")]
    relocation: Option<Relocation>,
    /// The value numbering to use: classic (GVN) or new (NewGVN)
    #[arg(long, value_name = "KIND", default_value_t)]
    gvn: Gvn,
    /// Restructure the divergent regions of amdgcn and nvptx functions
    #[arg(long)]
    structurize: bool,
    /// Optimize loop nests with Polly, at -O1 to -O3
    #[arg(long)]
    polly: bool,
    /// Set one of Polly's options, such as tile-sizes=64,64; may be repeated
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = polly_option, allow_hyphen_values = true)]
    #[arg(requires = "may_run_polly")]
    polly_option: Vec<String>,
    /// Run this pipeline, in opt's syntax, instead of the level's
    #[arg(long, value_name = "PIPELINE", value_parser = NonEmptyStringValueParser::new())]
    passes: Option<String>,
    /// Fail if a module would have to be compiled in one piece
    #[arg(long)]
    pub strict: bool,
}

impl How {
    pub fn options(&self) -> Options {
        let Self { level, emit, function_sections, data_sections, relocation, gvn, structurize, polly, .. } = *self;
        Options {
            level,
            emit,
            function_sections,
            data_sections,
            merge_functions: self.merge_functions,
            cpu: self.cpu.clone(),
            relocation,
            gvn,
            structurize,
            polly,
            polly_options: self.polly_option.clone(),
            passes: self.passes.clone(),
            ..Options::default()
        }
    }
}

#[derive(Args)]
pub struct Invalidate {
    /// An input that has been built by itself, or an output
    #[arg(required_unless_present = "all")]
    pub file: Option<PathBuf>,
    /// Only this function and its dependents
    #[arg(long, value_name = "NAME", conflicts_with = "global")]
    pub function: Option<String>,
    /// Only what depends on this variable or constant
    #[arg(long, value_name = "NAME")]
    pub global: Option<String>,
    /// Everything in the cache
    #[arg(long, conflicts_with_all = ["file", "function", "global"])]
    pub all: bool,
    /// List what would be dropped, and drop nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Solver {
    /// Optimize with them
    On,
    /// Do not look for them, nor for what each function can reach
    Off,
    /// Compile each into a run-time check that traps, and rely on none
    Check,
}

#[derive(Args)]
pub struct Analyze {
    /// A .ll or .bc file, or the source or output of an earlier build
    pub file: PathBuf,
    /// Only this function: an IR name or a demangled one
    #[arg(long, value_name = "NAME")]
    pub function: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Print a Graphviz graph of each function
    #[arg(long, visible_alias = "graphviz", conflicts_with = "json")]
    pub dot: bool,
    /// Show the static control parts that Polly finds, and what it makes of each assumption
    #[arg(long, conflicts_with = "dot")]
    pub scops: bool,
    /// Show what has changed since the file's previous build
    #[arg(long, conflicts_with_all = ["dot", "scops", "passes"])]
    pub changes: bool,
    /// Exit with 1 if a change is a loss
    #[arg(long, requires = "changes")]
    pub check: bool,
    /// Analyze the bodies as this function pipeline leaves them, instead of after LLVM's early passes
    #[arg(long, value_name = "PIPELINE", value_parser = NonEmptyStringValueParser::new())]
    pub passes: Option<String>,
}
