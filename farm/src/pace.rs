//! Estimates the time of jobs from their kinds and sizes, by those that have run.

use std::ops::Add;

const KINDS: usize = 16;
/// What any job takes to set up, as so many bytes more.
const SET_UP: u64 = 300;
/// How much of the past is kept with each new job.
const MEMORY: f64 = 0.999;

#[derive(Clone, Copy)]
pub struct Size {
    /// Jobs of one kind take about the same time for a byte. There may be 16.
    pub kind: usize,
    pub bytes: usize,
}

/// Some jobs, as bytes by kind. Their time is worked out when it is asked for, since much is learned while they wait.
#[derive(Clone, Copy, Default)]
pub struct Work([u64; KINDS]);

impl From<Size> for Work {
    fn from(size: Size) -> Self {
        let mut work = Self::default();
        work.0[size.kind % KINDS] = size.bytes as u64 + SET_UP;
        work
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|kind| self.0[kind] + other.0[kind]))
    }
}

impl Work {
    pub fn deduct(&mut self, size: Size) {
        self.0[size.kind % KINDS] -= size.bytes as u64 + SET_UP;
    }
}

/// By kind: recent jobs' bytes and seconds.
#[derive(Clone, Copy)]
pub struct Paces([(f64, f64); KINDS]);

impl Default for Paces {
    /// As if a few usual jobs had run.
    fn default() -> Self {
        Self([(5e3, 5e-3); KINDS])
    }
}

impl Paces {
    pub fn seconds(&self, work: impl Into<Work>) -> f64 {
        work.into().0.iter().zip(&self.0).map(|(&wanted, (bytes, seconds))| wanted as f64 * seconds / bytes).sum()
    }

    pub fn seconds_per_byte(&self, kind: usize) -> f64 {
        let (bytes, seconds) = self.0[kind % KINDS];
        seconds / bytes
    }

    pub fn learn(&mut self, size: Size, seconds: f64) {
        let known = &mut self.0[size.kind % KINDS];
        *known = (known.0 * MEMORY + (size.bytes as u64 + SET_UP) as f64, known.1 * MEMORY + seconds);
    }
}
