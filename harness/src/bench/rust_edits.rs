//! Edits to the functions of a Rust program, drawn by a fixed seed.

use std::path::{Path, PathBuf};
use std::process::Command;

use optd_harness::stdout;

use crate::kept;

pub struct Editor {
    /// The source files of each crate.
    crates: Vec<Vec<PathBuf>>,
    random: fastrand::Rng,
    tried: usize,
}

/// A statement that has been put at the start of a function.
pub struct Edit {
    /// It is in the program if the function is.
    pub marker: String,
    file: PathBuf,
    before: String,
}

/// Where the bodies start of the functions whose signature is one line, above any module of tests.
fn bodies(source: &str) -> Vec<usize> {
    let source = source.split("#[cfg(test)]").next().unwrap_or_default();
    let is_signature = |line: &str| {
        let start = line.trim_start().trim_start_matches("pub(crate) ").trim_start_matches("pub ");
        start.trim_start_matches("async ").starts_with("fn ") && line.ends_with(" {")
    };
    let lines = source.match_indices('\n').map(|(end, _)| (source[..end].rsplit('\n').next().unwrap_or_default(), end));
    let takes_statements = |end: usize| !source[end..].trim_start().starts_with("#!");
    lines.filter(|&(line, end)| is_signature(line) && takes_statements(end)).map(|(_, end)| end).collect()
}

impl Editor {
    /// Each of `folders` has the sources of one crate.
    pub fn new(folders: &[PathBuf]) -> Self {
        let sources = |folder: &PathBuf| {
            let found = stdout(Command::new("find").arg(folder).args(["-name", "*.rs"]));
            let mut files: Vec<PathBuf> = found.lines().map(PathBuf::from).collect();
            files.sort();
            files
        };
        Self { crates: folders.iter().map(sources).collect(), random: fastrand::Rng::with_seed(17), tried: 0 }
    }

    /// The crates take turns by `number`. In every second round the statement has a line of its own.
    pub fn edit(&mut self, number: usize) -> Edit {
        let text = |file: &Path| String::from_utf8(kept::read(file.into())).expect("UTF-8");
        let places = |file| bodies(&text(file)).into_iter().map(move |place| (file, place));
        let places: Vec<_> = self.crates[number % self.crates.len()].iter().flat_map(|file| places(file)).collect();
        let (file, place) = places[self.random.usize(..places.len())];
        self.tried += 1;
        let (marker, before) = (format!("<edit {} of the benchmark>", self.tried), text(file));
        let space = if (number / self.crates.len()).is_multiple_of(2) { '\n' } else { ' ' };
        let (head, tail) = before.split_at(place);
        kept::write(file.into(), format!("{head}{space}::core::hint::black_box({marker:?});{tail}"));
        Edit { marker, file: file.into(), before }
    }
}

impl Edit {
    pub fn undo(self) {
        kept::write(self.file, self.before);
    }
}
