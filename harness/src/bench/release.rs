//! Edits of SQLite, against an earlier release of optd.

use std::path::{Path, PathBuf};

use optd_harness::Sandbox;

use crate::bitcode::edited_versions;
use crate::edits::{KINDS, Kind};
use crate::kept::{self, Kept, RELEASE};
use crate::measure::{MEDIAN_AND_WORST, Report, quantile, rank};
use crate::project::{LANES, Workload};
use crate::timeline;
use crate::warm::Warm;

const EDITS: usize = 32;

/// SQLite's bitcode before and after each edit, and what the workload prints with clang's code.
fn inputs(optd: &Path, kept: &Kept) -> PathBuf {
    kept.made("sqlite/inputs", |folder| {
        let project = Workload::Sqlite.open(optd);
        let (sandbox, original) = (&project.sandbox, project.all_bitcode(LANES[0]));
        for (index, version) in edited_versions(&project, &original, EDITS).iter().enumerate() {
            kept::write(folder.join(format!("{index}.bc")), sandbox.read(&version.file));
        }
        kept::write(folder.join("original.bc"), &original[0]);
        kept::shell(folder, "clang-22 -c original.bc");
        kept::write(folder.join("expected"), project.results(&[folder.join("original.o").display().to_string()]));
    })
}

fn warm(optd: &Path, inputs: &Path, cache: &Path) -> Warm {
    let sandbox = Sandbox::new(optd);
    sandbox.write("sqlite.bc", kept::read(inputs.join("original.bc")));
    Warm::new(sandbox, cache, &["sqlite.bc", "-o", "sqlite.o"])
}

fn peer(kept: &Kept) -> Option<(Warm, PathBuf)> {
    let release = kept.release()?;
    let inputs = inputs(&release, kept);
    Some((warm(&release, &inputs, &kept.folder("sqlite/release-cache")), inputs))
}

pub fn prepare(kept: &Kept) {
    peer(kept);
}

pub fn measure(optd: &Path, kept: &Kept, report: &mut Report) {
    let Some((peer, inputs)) = peer(kept) else { return };
    let subject = warm(optd, &inputs, &kept.folder("sqlite/cache"));
    let (project, expected) = (Workload::Sqlite.open(optd), kept::read(inputs.join("expected")));
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for index in 0..EDITS {
        for (warm, edits) in [(&subject, &mut ours), (&peer, &mut theirs)] {
            warm.sandbox.write("sqlite.bc", kept::read(inputs.join(format!("{index}.bc"))));
            edits.push(warm.build());
        }
        project.link(&[subject.sandbox.path("sqlite.o").display().to_string()], &[]);
        // A changed constant may change anything, so that program is only linked.
        if KINDS[index % KINDS.len()] != Kind::Constant {
            assert!(project.run().as_bytes() == expected, "edit {index} changed the results");
        }
    }

    let name = format!("SQLite against {RELEASE}");
    for (point, fraction) in MEDIAN_AND_WORST {
        let [ours, theirs] = [&ours, &theirs].map(|edits| quantile(&timeline::seconds(edits), fraction));
        report.judge(format!("{name}: edit, {point}"), "s", ours, theirs, 1.0 / 1.5);
    }
    let mut by_share: Vec<_> = ours.iter().collect();
    by_share.sort_by(|a, b| (a.overhead() / a.seconds).total_cmp(&(b.overhead() / b.seconds)));
    for (point, fraction) in MEDIAN_AND_WORST {
        let edit = by_share[rank(by_share.len(), fraction)];
        let name = format!("SQLite: neither read nor a job, share of an edit, {point}");
        report.judge(name, "s", edit.overhead(), edit.seconds, 0.2);
    }
    timeline::describe("SQLite, this optd", &ours, report);
    timeline::describe(&format!("SQLite, {RELEASE}"), &theirs, report);
    subject.describe("SQLite, this optd", report);
}
