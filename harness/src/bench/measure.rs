//! Clocks, counters and the table of results.

use std::time::Instant;

use optd_harness::{Sandbox, cpu_seconds};
use serde::Serialize;

pub const MIB: f64 = (1 << 20) as f64;
/// A shorter workload would say more about the dynamic loader than about the code.
pub const FEWEST_INSTRUCTIONS: f64 = 1e8;

#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    /// Of the processes that were started and waited for. A daemon's is not among them.
    pub cpu: f64,
}

pub fn timed<T>(action: impl FnOnce() -> T) -> (T, Cost) {
    let children = || cpu_seconds(&std::fs::read_to_string("/proc/self/stat").expect("/proc"), 2..4);
    let (cpu, begun) = (children(), Instant::now());
    let result = action();
    (result, Cost { wall: begun.elapsed().as_secs_f64(), cpu: children() - cpu })
}

pub const MEDIAN_AND_WORST: [(&str, f64); 2] = [("median", 0.5), ("worst", 1.0)];

/// The value that `fraction` of the samples do not exceed.
pub fn quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[rank(sorted.len(), fraction)]
}

/// Where that value is among so many sorted samples.
pub fn rank(count: usize, fraction: f64) -> usize {
    ((count as f64 * fraction).ceil() as usize).clamp(1, count) - 1
}

/// Counted by valgrind, so it does not depend on what else the machine is doing.
pub fn instructions(sandbox: &Sandbox, executable: &str) -> f64 {
    instructions_of(sandbox, |counter| sandbox.shell(&format!("{counter} ./{executable}")))
}

/// The instructions of all the commands that `action` runs behind the words that it is given.
pub fn instructions_of<T>(sandbox: &Sandbox, action: impl FnOnce(&str) -> T) -> f64 {
    let counts = sandbox.path("counts");
    action(&format!("valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file={}.%p", counts.display()));
    let summaries = sandbox.shell("sed -n 's/^summary: //p' counts.*; rm counts.*");
    summaries.lines().map(|count| count.parse::<f64>().expect("an instruction count")).sum()
}

pub fn text_size(sandbox: &Sandbox, executable: &str) -> f64 {
    sandbox
        .shell(&format!("size -A {executable} | awk '$1 == \".text\" {{ print $2 }}'"))
        .trim()
        .parse()
        .expect("a size")
}

#[derive(Serialize)]
struct Row {
    name: String,
    unit: &'static str,
    optd: f64,
    peer: Option<f64>,
    /// optd's figure over the peer's.
    ratio: Option<f64>,
    /// The largest ratio that meets the project's target.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<f64>,
}

#[derive(Default, Serialize)]
pub struct Report(Vec<Row>);

impl Report {
    pub fn compare(&mut self, name: impl Into<String>, unit: &'static str, optd: f64, peer: f64) {
        self.add(name.into(), unit, optd, peer, None);
    }

    /// Like [`Self::compare`], and says whether the ratio is at most `target`.
    pub fn judge(&mut self, name: impl Into<String>, unit: &'static str, optd: f64, peer: f64, target: f64) {
        self.add(name.into(), unit, optd, peer, Some(target));
    }

    /// Judges the median and the worst of the samples against the peer's median.
    pub fn judge_samples(&mut self, name: &str, unit: &'static str, optd: &[f64], peer: &[f64], target: f64) {
        for (point, fraction) in MEDIAN_AND_WORST {
            self.judge(format!("{name}, {point}"), unit, quantile(optd, fraction), quantile(peer, 0.5), target);
        }
    }

    fn add(&mut self, name: String, unit: &'static str, optd: f64, peer: f64, target: Option<f64>) {
        let ratio = optd / peer;
        let inverse = if 0.0 < ratio && ratio < 0.5 { format!(" = 1/{:.1}", 1.0 / ratio) } else { String::new() };
        let verdict = target.map_or(String::new(), |target| {
            format!("; target {target:.3}: {}", if ratio <= target { "met" } else { "MISSED" })
        });
        println!("{name:<62}{optd:>10.3} against {peer:>10.3} {unit:<8} ratio {ratio:.4}{inverse}{verdict}");
        self.0.push(Row { name, unit, optd, peer: Some(peer), ratio: Some(ratio), target });
    }

    /// optd's figure and the peer's.
    pub fn figures(&self, name: &str) -> Option<(f64, f64)> {
        self.0.iter().find(|row| row.name == name).and_then(|row| Some((row.optd, row.peer?)))
    }

    /// For a count or a size that has no peer.
    pub fn state(&mut self, name: impl Into<String>, unit: &'static str, optd: f64) {
        let name = name.into();
        println!("{name:<62}{optd:>10.3} {unit}");
        self.0.push(Row { name, unit, optd, peer: None, ratio: None, target: None });
    }
}
