//! The way from one release of a program to the next, in the smallest steps that compile.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::project::{LANES, Project};

/// A file with more was made by a program or a formatter, and changes in one step.
const MOST_HUNKS: usize = 40;

/// Lines of a file in the earlier release, and what takes their place.
struct Hunk {
    file: usize,
    before: Range<usize>,
    after: String,
}

struct Difference {
    /// Each with its text in the earlier release.
    files: Vec<(String, String)>,
    /// Those of one file are in order.
    hunks: Vec<Hunk>,
}

/// `start,count` in a hunk's header.
fn lines(field: &str) -> Range<usize> {
    let (start, count) = field[1..].split_once(',').unwrap_or((&field[1..], "1"));
    let [start, count]: [usize; 2] = [start, count].map(|number| number.parse().expect("a line number"));
    let start = if count == 0 { start } else { start - 1 };
    start..start + count
}

impl Difference {
    fn between(earlier: &Project, later: &Project) -> Self {
        let (mut files, mut hunks) = (Vec::new(), Vec::new());
        let lane = LANES[0];
        for file in later.sandbox.shell(&format!("cd {lane}; find * -name '*.[ch]' -o -name '*.rs' | sort")).lines() {
            let [old, new] = [earlier, later].map(|project| project.sandbox.path(lane).join(file));
            let [before, after] = [&old, &new].map(|path| std::fs::read_to_string(path).unwrap_or_default());
            let diff = earlier.sandbox.command("diff").args(["--new-file", "-U3"]).args([old, new]).output();
            let diff = String::from_utf8(diff.expect("diff").stdout).expect("UTF-8");
            let headers = diff.lines().filter_map(|line| line.strip_prefix("@@ ")?.split_once(' '));
            let mut places: Vec<_> =
                headers.map(|(old, rest)| (lines(old), lines(rest.split(' ').next().unwrap_or(rest)))).collect();
            let after: Vec<&str> = after.split_inclusive('\n').collect();
            if places.len() > MOST_HUNKS {
                places = vec![(0..before.lines().count(), 0..after.len())];
            }
            let hunk =
                |(before, lines): (_, Range<usize>)| Hunk { file: files.len(), before, after: after[lines].concat() };
            hunks.extend(places.into_iter().map(hunk));
            files.push((file.to_owned(), before));
        }
        Self { files, hunks }
    }

    /// The bitcode of the earlier release with some hunks applied. `None` if that does not compile.
    fn compile(&self, project: &Project, applied: &BTreeSet<usize>) -> Option<Vec<u8>> {
        for (index, (name, text)) in self.files.iter().enumerate() {
            let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
            for hunk in applied.iter().rev().map(|&hunk| &self.hunks[hunk]).filter(|hunk| hunk.file == index) {
                lines.splice(hunk.before.clone(), [&*hunk.after]);
            }
            project.sandbox.write(format!("{}/{name}", LANES[1]), lines.concat());
        }
        project.bitcode(LANES[1], 0)
    }
}

/// The bitcode of a program of one unit after each step, the later release's last. A hunk that does not compile is tried
/// again after the others, and those that never do by themselves make the last step together.
pub fn steps(earlier: &Project, later: &Project) -> Vec<Vec<u8>> {
    let difference = Difference::between(earlier, later);
    let (mut applied, mut versions) = (BTreeSet::new(), Vec::new());
    for hunk in (0..difference.hunks.len()).chain((0..difference.hunks.len()).rev()) {
        if applied.insert(hunk) {
            match difference.compile(earlier, &applied) {
                Some(bitcode) => versions.push(bitcode),
                None => _ = applied.remove(&hunk),
            }
        }
    }
    versions.push(difference.compile(earlier, &(0..difference.hunks.len()).collect()).expect("the later release"));
    versions
}
