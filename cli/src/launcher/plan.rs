//! Divides a `clang -cc1` command between clang's front end and optd's back end.
//!
//! Every option is read here, or is on the list in [`allowed`], or refuses the command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use optd_jobs::{Emit, Gvn, Level, Lto, Options, Profile, Relocation, SplitDwarf, polly_option};

use super::driver::Answer;
use super::refusal::{self, Reason, Refusal};
use super::release::Release;
use super::sanitizers::SanitizerOptions;
use super::{allowed, profile};

const ALIGN_LOOPS: &str = "-falign-loops=";
pub const SPLIT_FILE: &str = "-split-dwarf-file";
const SPLIT_OUTPUT: &str = "-split-dwarf-output";
const LANGUAGES: [&str; 4] = ["c", "c++", "cpp-output", "c++-cpp-output"];
/// The last action on the line is the one that counts. Jobs never see the order of uses, which takes a while to write.
pub const FRONT_END_ONLY: [&str; 3] = ["-emit-llvm-bc", "-no-emit-llvm-uselists", "-disable-llvm-passes"];

pub struct Plan {
    /// Writes unoptimized bitcode to standard output, and the dependency file to where it belongs.
    pub front_end: Command,
    pub options: Options,
    pub source: PathBuf,
    pub object: PathBuf,
    /// The `.dwo` file, unless its sections stay in the object.
    pub split_output: Option<PathBuf>,
    pub profile: Option<profile::Use>,
    /// What the driver had to say.
    pub diagnostics: Vec<u8>,
}

impl Plan {
    pub fn new(Answer { job, diagnostics, .. }: Answer, release: Release) -> Result<Self, Refusal> {
        // The driver always ends a compile in this way.
        let [program, mode, flags @ .., dash_o, object, dash_x, language, source] = &job[..] else {
            return Err(Reason::NotAnObject.because("the command compiles no source"));
        };
        if mode != "-cc1" {
            return Err(Reason::Language.because("assembly"));
        }
        if dash_o != "-o" || dash_x != "-x" {
            return Err(Reason::Option.because(source.display()));
        }
        if !LANGUAGES.iter().any(|known| language == known) {
            return Err(Reason::Language.because(language.display()));
        }
        let options = read_options(flags, release).map_err(|refusal| root_cause(flags, refusal))?;
        // The real compiler may have to start over, and standard output is taken by the bitcode.
        if is_stream(source.as_ref()) {
            return Err(Reason::Stream.because(source.display()));
        }
        if object == "-" {
            return Err(Reason::Stream.because("-o -"));
        }

        let mut front_end = Command::new(program);
        front_end.arg(mode).args(flags);
        front_end.args(FRONT_END_ONLY);
        let profile = (options.profile == Some(Profile::Ir)).then(|| profile::Use::new(flags)).transpose()?;
        if profile.is_some() {
            // The early passes must shape the blocks exactly as they did in the instrumented build.
            front_end.arg("-emit-llvm-uselists");
        }
        front_end.args(["-o", "-"]).args([dash_x, language, source]);
        let split_output = flags.windows(2).rfind(|pair| pair[0] == SPLIT_OUTPUT).map(|pair| PathBuf::from(&pair[1]));
        Ok(Self {
            front_end,
            options,
            source: source.into(),
            object: object.into(),
            split_output,
            profile,
            diagnostics,
        })
    }
}

/// `--coverage` and its like bring other options with them, which would make poor explanations.
fn root_cause(flags: &[OsString], refusal: Refusal) -> Refusal {
    let named = |flag: &OsString| Some(refusal::family(flag.to_str()?)?.because(flag.display()));
    // optd takes some options of the other families.
    let is_never_taken = |it: &Refusal| !refusal::is_left_to_driver(&it.detail);
    let named = |flag| named(flag).filter(|it: &Refusal| is_never_taken(it) || it.detail == refusal.detail);
    flags.iter().find_map(named).filter(|_| refusal.reason == Reason::Option).unwrap_or(refusal)
}

pub fn is_stream(path: &Path) -> bool {
    let names_descriptor = ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
    path == "-"
        || names_descriptor.iter().any(|start| path.starts_with(start))
        || path != "/dev/null" && path.metadata().is_ok_and(|file| !file.is_file())
}

fn read_options(flags: &[OsString], release: Release) -> Result<Options, Refusal> {
    let off = Some(false);
    let mut options = Options { level: Level::O0, vectorize_loops: off, vectorize_slp: off, ..Options::default() };
    (options.older_clang, options.omit_address_table) = (release.older(), true);
    let (mut emit, mut features, mut sanitizers, mut has_dwarf_5) =
        (None, Vec::new(), SanitizerOptions::default(), false);
    // Since release 16 an option turns it off.
    let mut relaxes = release.older().is_none_or(|release| release >= 16);

    let mut flags = flags.iter().map(|flag| flag.to_string_lossy());
    while let Some(flag) = flags.next() {
        let mut value = || flags.next().unwrap_or_default().into_owned();
        let unsupported = |value: &str| Err(Reason::Option.because(format!("{flag} {value}")));
        match &*flag {
            "-emit-obj" => emit = Some(Emit::Object),
            "-emit-llvm-bc" => emit = Some(Emit::Bitcode),
            "-flto=full" => options.prelink = Some(Lto::Full),
            "-flto=thin" => options.prelink = Some(Lto::Thin),
            "-faddrsig" => options.omit_address_table = false,
            "--mrelax-relocations" => relaxes = true,
            "-triple" => check_target(&value())?,
            "-target-cpu" => options.cpu = Some(value()),
            "-target-feature" => features.push(value()),
            "-target-abi" => match &*value() {
                "aapcs" => {}
                other => return unsupported(other),
            },
            "-mrelocation-model" => match &*value() {
                "pic" => options.relocation = Some(Relocation::Pic),
                "static" => options.relocation = Some(Relocation::Static),
                other => return unsupported(other),
            },
            "-ffunction-sections" => options.function_sections = true,
            "-fdata-sections" => options.data_sections = true,
            "-vectorize-loops" => options.vectorize_loops = Some(true),
            "-vectorize-slp" => options.vectorize_slp = Some(true),
            "-funroll-loops" => options.unroll_loops = Some(true),
            "-fno-unroll-loops" => options.unroll_loops = Some(false),
            "-enable-tlsdesc" => options.tls_descriptors = true,
            "-ffp-contract=fast" => options.fuse_floating_point = true,
            "-ffp-contract=on" | "-ffp-contract=off" | "-ffp-contract=fast-honor-pragmas" => {
                options.fuse_floating_point = false;
            }
            "-dependency-file" => match value() {
                file if is_stream(file.as_ref()) => return Err(Reason::Stream.because(format!("-MF {file}"))),
                _ => {}
            },
            "-mllvm" => match value() {
                option if read_llvm_option(&option, &mut options) => {}
                other => return unsupported(&other),
            },
            SPLIT_FILE => (_, options.split_dwarf) = (value(), options.split_dwarf.or(Some(SplitDwarf::Single))),
            SPLIT_OUTPUT => (_, options.split_dwarf) = (value(), Some(SplitDwarf::Apart)),
            "-dwarf-version=5" => has_dwarf_5 = true,
            "--compress-debug-sections=zlib" => options.compress_debug_sections = true,
            "--compress-debug-sections=none" => options.compress_debug_sections = false,
            "-debugger-tuning=gdb" => options.tune_for_lldb = false,
            "-debugger-tuning=lldb" => options.tune_for_lldb = true,
            // An older clang's counters belong to the blocks that its own passes leave.
            "-fprofile-instrument-use=llvm" if release.older().is_none() => options.profile = Some(Profile::Ir),
            "-fprofile-instrument-use=clang" => options.profile = Some(Profile::FrontEnd),
            other if other.starts_with(profile::PATH) && release.older().is_none() => {}
            other if sanitizers.read(other, release)? => {}
            other if other.starts_with(ALIGN_LOOPS) => match other[ALIGN_LOOPS.len()..].parse::<u32>() {
                Ok(bytes) if bytes == 0 || bytes.is_power_of_two() => options.loop_alignment = bytes,
                _ => return Err(Reason::Option.because(other)),
            },
            "-Og" => options.level = Level::O1,
            "-Ofast" => options.level = Level::O3,
            other => match (other.strip_prefix("-O").and_then(|level| level.parse().ok()), allowed::values_of(other)) {
                (Some(level), _) => options.level = level,
                (None, Some(count)) => flags.by_ref().take(count).for_each(drop),
                (None, None) => return Err(Reason::Option.because(other)),
            },
        }
    }

    options.emit = match (emit, options.prelink) {
        (Some(emit @ Emit::Object), None) | (Some(emit @ Emit::Bitcode), Some(_)) => emit,
        (Some(Emit::Object), Some(_)) => return Err(Reason::Lto.because("-flto with -emit-obj")),
        _ => return Err(Reason::NotAnObject.because("the command writes no object")),
    };
    if options.level == Level::O0 {
        return Err(Reason::Unoptimized.because("-O0"));
    }
    if options.prelink.is_some() && release != Release::Ours {
        return Err(Reason::Prelink.because("its linker could not read the bitcode of optd's LLVM"));
    }
    if !relaxes {
        return Err(Reason::Option.because("-mrelax-relocations=no"));
    }
    options.sanitizers = sanitizers.finish()?;
    if options.split_dwarf.is_some() && !has_dwarf_5 {
        return Err(Reason::SideFile.because("-gsplit-dwarf before DWARF 5"));
    }
    if options.prelink.is_some() {
        check_prelink(&options)?;
        // The linker's LTO decides these.
        (options.omit_address_table, options.compress_debug_sections, options.tune_for_lldb) = Default::default();
    }
    // clang ignores these in silence at such levels, where optd would warn.
    options.polly &= options.level.runs_polly();
    if !options.level.runs_gvn() {
        options.gvn = Gvn::Classic;
    }
    options.features = (!features.is_empty()).then(|| features.join(","));
    Ok(options)
}

fn check_prelink(options: &Options) -> Result<(), Refusal> {
    match options {
        Options { sanitizers: Some(_), .. } => Err(Reason::Sanitizer.because("-fsanitize with -flto")),
        Options { profile: Some(_), .. } => Err(Reason::Profile.because("-fprofile-use with -flto")),
        Options { split_dwarf: Some(_), .. } => Err(Reason::SideFile.because("-gsplit-dwarf with -flto")),
        _ => Ok(()),
    }
}

/// False for an option that optd has no counterpart of.
fn read_llvm_option(option: &str, options: &mut Options) -> bool {
    let Some(option) = option.strip_prefix("--").or(option.strip_prefix('-')) else { return false };
    let (name, value) = option.split_once('=').unwrap_or((option, "true"));
    let switch = match value {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    };
    match (name, switch, polly_option(option)) {
        // Every release before 18 passes it, for scalable vectors.
        ("treat-scalable-fixed-error-as-warning", ..) => {}
        ("polly", Some(on), _) => options.polly = on,
        ("enable-newgvn", Some(on), _) => options.gvn = if on { Gvn::New } else { Gvn::Classic },
        (_, _, Ok(tuning)) if name.starts_with("polly-") => options.polly_options.push(tuning),
        _ => return false,
    }
    true
}

/// Other targets have back-end defaults that show in no option.
fn check_target(triple: &str) -> Result<(), Refusal> {
    match triple.split('-').collect::<Vec<_>>()[..] {
        ["x86_64" | "aarch64", _, "linux"] | ["x86_64" | "aarch64", _, "linux", "gnu" | "musl"] => Ok(()),
        _ => Err(Reason::Target.because(triple)),
    }
}
