//! `./dev bench`: every figure is a ratio against a peer that ran in the same run, with the output checked.

mod debug;
mod edits;
mod launcher;
mod load;
mod measure;
mod modes;
mod programs;
mod shared;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::measure::Report;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    Sqlite,
    Lua,
    Leveldb,
    Launcher,
    LauncherLeveldb,
    Debug,
    Analyses,
    Growth,
    Load,
    Modes,
    Shared,
}

#[derive(Parser)]
pub struct Arguments {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// How many edits to time in SQLite
    #[arg(long, default_value_t = 40)]
    pub edits: usize,
    /// Where to write the figures
    #[arg(long, default_value = "target/bench.json")]
    json: PathBuf,
}

fn main() -> std::io::Result<()> {
    let arguments = Arguments::parse();
    let optd = std::env::current_exe()?.with_file_name("optd");
    let mut report = Report::default();
    for &section in if arguments.sections.is_empty() { Section::value_variants() } else { &arguments.sections } {
        match section {
            Section::Sqlite => programs::sqlite(&optd, &arguments, &mut report),
            Section::Lua => programs::lua(&optd, &mut report),
            Section::Leveldb => programs::leveldb(&optd, &mut report),
            Section::Growth => load::growth(&optd, &mut report),
            Section::Load => load::daemon(&optd, &mut report),
            Section::Modes => modes::measure(&optd, &mut report),
            Section::Analyses => programs::analyses(&optd),
            Section::Shared => shared::measure(&optd, &arguments, &mut report),
            Section::LauncherLeveldb => launcher::measure_leveldb(&optd, &mut report),
            Section::Debug => debug::measure(&optd, &mut report),
            Section::Launcher => launcher::measure(&optd, &arguments, &mut report),
        }
    }
    std::fs::write(&arguments.json, serde_json::to_vec_pretty(&report)?)
}
