//! `./dev bench`: every figure is a ratio against a peer that ran in the same run, with the output checked.

mod bitcode;
mod cargo;
mod chart;
mod contest;
mod debug;
mod edits;
mod farm;
mod flags;
mod generated;
mod history;
mod hunks;
mod kept;
mod launcher;
mod lines;
mod load;
mod lto;
mod lto_edits;
mod measure;
mod modes;
mod project;
mod quality;
mod recording;
mod release;
mod replay;
mod ripgrep;
mod rust_edits;
mod scale;
mod shared;
mod solver;
mod store;
mod timeline;
mod trace;
mod warm;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use optd_harness::applications::APPLICATIONS;
use optd_harness::crates::RUST_PROGRAMS;

use crate::kept::Kept;
use crate::measure::Report;
use crate::project::Workload;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    Sqlite,
    Lua,
    Leveldb,
    Rust,
    Launcher,
    LauncherLeveldb,
    Debug,
    Flags,
    Solver,
    Analyses,
    Growth,
    Load,
    Modes,
    Shared,
    Release,
    Scale,
    Ripgrep,
    Store,
    Lto,
    Cargo,
    FarmLua,
    FarmRipgrep,
    Quality,
    Tiny,
    History,
    Lines,
}

#[derive(Parser)]
struct Arguments {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// How many edits to time in SQLite; the other programs get a quarter as many, rounded up to whole sets of four
    #[arg(long, default_value_t = 200)]
    edits: usize,
    /// Where to write the figures; the chart goes beside them, as .svg
    #[arg(long, default_value = "target/bench.json")]
    json: PathBuf,
    /// Where release, scale, ripgrep, store, lto and history keep their inputs and warm caches for later runs
    #[arg(long, default_value = "target/bench")]
    kept: PathBuf,
    /// A folder with the binaries of release c03d483 [default: build them from the git history]
    #[arg(long)]
    release_binaries: Option<PathBuf>,
    /// Only make what release, scale, ripgrep, store, lto and history keep, as far as it does not depend on this optd
    #[arg(long)]
    prepare: bool,
    /// How many files of 100 functions the larger program of scale has; the smaller has a tenth
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(100..))]
    files: u32,
    /// How many edits lto times in each program
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..))]
    lto_edits: u32,
    /// A program for lto to measure; may be repeated [default: all three]
    #[arg(long, ignore_case = true, value_parser = APPLICATIONS.map(|application| application.name))]
    lto_program: Vec<String>,
    /// How many edits cargo times in each program
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    cargo_edits: u32,
    /// A program for cargo to measure; may be repeated [default: all]
    #[arg(long, value_parser = RUST_PROGRAMS.map(|program| program.package))]
    cargo_program: Vec<String>,
    /// Have cargo also time thin LTO, the default profile and an unoptimized one
    #[arg(long)]
    all_peers: bool,
    /// Have quality measure only the builds whose names contain this; may be repeated
    #[arg(long)]
    quality_program: Vec<String>,
    /// A program for history to replay; may be repeated [default: both]
    #[arg(long, ignore_case = true, value_parser = history::SERIES.map(|series| series.name))]
    history_program: Vec<String>,
    /// A setting for flags to measure; may be repeated [default: all]
    #[arg(long, value_parser = flags::SETTINGS.map(|setting| setting.name))]
    flags_setting: Vec<String>,
}

fn main() -> std::io::Result<()> {
    let arguments = Arguments::parse();
    let optd = std::env::current_exe()?.with_file_name("optd");
    let mut report = Report::default();
    let fewer = arguments.edits.div_ceil(16) * 4;
    let (kept, files) = (Kept::new(&arguments.kept, arguments.release_binaries.clone())?, arguments.files as usize);
    let sections = if arguments.sections.is_empty() { Section::value_variants() } else { &arguments.sections };
    let is_chosen = |name: &str| arguments.lto_program.iter().any(|chosen| chosen.eq_ignore_ascii_case(name));
    let mut applications = APPLICATIONS.to_vec();
    applications.retain(|application| arguments.lto_program.is_empty() || is_chosen(application.name));
    let is_replayed = |name: &str| arguments.history_program.iter().any(|chosen| chosen.eq_ignore_ascii_case(name));
    let series = || history::SERIES.iter().filter(|it| arguments.history_program.is_empty() || is_replayed(it.name));
    if arguments.prepare {
        for section in sections {
            match section {
                Section::Release => release::prepare(&kept),
                Section::Scale => scale::prepare(&kept, files),
                Section::Ripgrep => ripgrep::prepare(&kept),
                Section::Store => store::prepare(&kept),
                Section::Lto => lto::prepare(&optd, &kept, &applications),
                Section::History => series().for_each(|series| _ = series.prepare(&optd, &kept)),
                _ => {}
            }
        }
        return Ok(());
    }
    for section in sections {
        match section {
            Section::Sqlite => bitcode::measure(&optd, Workload::Sqlite, arguments.edits, &mut report),
            Section::Lua => bitcode::measure(&optd, Workload::Lua, fewer, &mut report),
            Section::Leveldb => bitcode::measure(&optd, Workload::Leveldb, fewer, &mut report),
            Section::Rust => bitcode::measure(&optd, Workload::Rust, fewer, &mut report),
            Section::Growth => load::growth(&optd, &mut report),
            Section::Load => load::daemon(&optd, &mut report),
            Section::Modes => modes::measure(&optd, &mut report),
            Section::Analyses => solver::analyses(&optd),
            Section::Solver => solver::measure(&optd, &mut report),
            Section::Shared => shared::measure(&optd, arguments.edits, &mut report),
            Section::Release => release::measure(&optd, &kept, &mut report),
            Section::Scale => scale::measure(&optd, &kept, files, &mut report),
            Section::Ripgrep => ripgrep::measure(&optd, &kept, &mut report),
            Section::Store => store::measure(&optd, &kept, &mut report),
            Section::Lto => lto::measure(&optd, &kept, &applications, arguments.lto_edits as usize, &mut report),
            Section::Cargo => {
                let Arguments { cargo_program: chosen, cargo_edits, all_peers, .. } = &arguments;
                for program in
                    RUST_PROGRAMS.iter().filter(|it| chosen.is_empty() || chosen.contains(&it.package.into()))
                {
                    cargo::measure(&optd, program, *cargo_edits as usize, *all_peers, &mut report);
                }
            }
            Section::FarmLua => farm::lua(&optd, &mut report),
            Section::FarmRipgrep => farm::ripgrep(&optd, &mut report),
            Section::Quality => quality::measure(&optd, &arguments.quality_program, &mut report),
            Section::History => series().for_each(|series| series.measure(&optd, &kept, &mut report)),
            Section::Lines => lines::measure(&optd, &mut report),
            Section::Tiny => load::tiny_functions(&optd, &mut report),
            Section::LauncherLeveldb => launcher::cold_leveldb(&optd, &mut report),
            Section::Debug => debug::measure(&optd, &mut report),
            Section::Flags => {
                let chosen = &arguments.flags_setting;
                for setting in flags::SETTINGS.iter().filter(|it| chosen.is_empty() || chosen.contains(&it.name.into()))
                {
                    setting.measure(&optd, &mut report);
                }
            }
            Section::Launcher => launcher::measure(&optd, &mut report),
        }
        std::fs::write(&arguments.json, serde_json::to_vec_pretty(&report)?)?;
    }
    chart::draw(&report).map_or(Ok(()), |svg| std::fs::write(arguments.json.with_extension("svg"), svg))
}
