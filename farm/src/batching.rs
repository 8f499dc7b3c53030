//! Which of a build's waiting jobs go to the farm, and in what batches. Times are in seconds.
//!
//! The most urgent jobs stay with the local workers, and batches are taken from the other end.

use std::collections::{BTreeMap, VecDeque};

use crate::pace::{Paces, Size, Work};
use crate::settings::Mode;

/// A build with fewer jobs than this is a small edit, and stays on the machine.
pub const FEWEST_JOBS: u64 = 128;
/// A batch that is lost or late costs this much at most, unless it is one job.
pub const LONGEST_BATCH: f64 = 4.0;
/// Local workers that are held back may still do this share of the work, where that saves the most round trips.
const LOCAL_SHARE: f64 = 0.07;

/// How the farm stands.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub mode: Mode,
    /// What an action takes beyond its jobs.
    pub round_trip: f64,
    pub local_workers: usize,
    /// How many actions may be under way at once.
    pub slots: usize,
    pub paces: Paces,
}

impl Conditions {
    /// The work that is worth a round trip. With local workers held back, a batch need not be back soon to keep up with them,
    /// and so is made large enough for the server's own work to count little.
    pub(crate) fn least_batch(&self) -> f64 {
        self.round_trip * if self.mode == Mode::Hybrid { 0.5 } else { 5.0 }
    }

    /// The work that must be left for the local workers. Unless they are busy for as long as a batch is away, they would have
    /// been faster.
    pub(crate) fn kept_here(&self) -> f64 {
        if self.mode == Mode::Hybrid { self.local_workers as f64 * self.round_trip } else { 0.0 }
    }
}

/// By urgency and then by arrival.
type Rank = (u64, i64);

pub struct Backlog<T> {
    staying: BTreeMap<Rank, T>,
    movable: BTreeMap<Rank, (T, Size)>,
    /// Each is a batch by itself.
    regions: VecDeque<(T, Size)>,
    /// The movable jobs that wait, that have been sent, and that have run here.
    waiting: Work,
    sent: Work,
    stayed: Work,
    arrivals: u64,
    /// Whether the build is known to be more than a small edit.
    is_large: bool,
    /// How many batches are away.
    away: usize,
    /// Whether jobs have come since the build last waited, so that more may follow.
    is_growing: bool,
}

/// What a batch must come to.
struct Terms {
    least: f64,
    /// How much work, and how many jobs, it must leave for the local workers.
    kept: f64,
    kept_jobs: usize,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        let (staying, movable, regions, waiting, sent, stayed, arrivals, is_large, away, is_growing) =
            Default::default();
        Self { staying, movable, regions, waiting, sent, stayed, arrivals, is_large, away, is_growing }
    }
}

impl<T> Backlog<T> {
    /// A job without a `size` stays on the machine.
    pub fn push(&mut self, urgency: u64, job: T, size: Option<Size>) {
        self.arrivals += 1;
        self.is_large |= self.arrivals >= FEWEST_JOBS;
        let rank = (urgency, -(self.arrivals as i64));
        let Some(size) = size else {
            self.staying.insert(rank, job);
            return;
        };
        self.movable.insert(rank, (job, size));
        self.is_growing = true;
        self.waiting = self.waiting + size.into();
    }

    /// A local worker gets it only if it cannot leave. Its functions are then planned one by one.
    pub fn push_region(&mut self, region: T, size: Size) {
        self.regions.push_back((region, size));
    }

    /// For a build that is known to be large before its jobs show it.
    pub fn note_large(&mut self) {
        self.is_large = true;
    }

    /// The build has planned all that it can for now. Returns whether that may let a job go.
    pub fn note_wait(&mut self) -> bool {
        std::mem::take(&mut self.is_growing) && self.is_large
    }

    /// Unless local workers are held back, they must not wait for the planning.
    fn waits_for_more(&self, farm: &Conditions) -> bool {
        farm.mode == Mode::Remote && self.is_growing && self.is_large
    }

    pub fn waiting(&self) -> usize {
        self.staying.len() + self.movable.len() + self.regions.len()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = T> + use<T> {
        let Self { staying, movable, regions, .. } =
            std::mem::replace(self, Self { away: self.away, ..Self::default() });
        staying.into_values().chain(movable.into_values().chain(regions).map(|(job, _)| job))
    }

    fn terms(&self, farm: &Conditions) -> Terms {
        let &Conditions { mode, round_trip, local_workers, ref paces, .. } = farm;
        if mode == Mode::Hybrid {
            return Terms { least: farm.least_batch(), kept: farm.kept_here(), kept_jobs: local_workers };
        }
        let share = round_trip.max(LOCAL_SHARE * paces.seconds(self.sent + self.stayed + self.waiting));
        // They take all that waits or nothing, since a part would save no action.
        let (usual, is_stuck) =
            (farm.least_batch(), self.away == 0 && paces.seconds(self.stayed + self.waiting) > share);
        Terms { least: if is_stuck { usual.min(paces.seconds(self.waiting)) } else { usual }, kept: 0.0, kept_jobs: 0 }
    }

    /// Whether [`Self::take_batch`] would give one.
    pub fn has_batch(&self, farm: &Conditions) -> bool {
        !self.regions.is_empty() || self.has_enough_jobs(farm)
    }

    fn has_enough_jobs(&self, farm: &Conditions) -> bool {
        self.is_large && !self.waits_for_more(farm) && {
            let Terms { least, kept, kept_jobs } = self.terms(farm);
            self.movable.len() > kept_jobs && farm.paces.seconds(self.waiting) >= least + kept
        }
    }

    /// The job that a local worker is to run next. `farm` is `None` while none is in use.
    pub fn take_local(&mut self, farm: Option<&Conditions>) -> Option<T> {
        let is_idle = self.staying.is_empty() && self.movable.is_empty();
        if farm.is_none_or(|farm| farm.mode == Mode::Hybrid && is_idle)
            && let Some((region, _)) = self.regions.pop_front()
        {
            return Some(region);
        }
        // What is too little now may be enough once a batch is back.
        let is_held = farm.is_some_and(|farm| {
            farm.mode == Mode::Remote && (self.away > 0 || self.waits_for_more(farm) || self.has_batch(farm))
        });
        let movable = self.movable.last_key_value().map(|(rank, _)| rank).filter(|_| !is_held);
        if movable <= self.staying.last_key_value().map(|(rank, _)| rank) {
            return self.staying.pop_last().map(|(_, job)| job);
        }
        let (_, (job, size)) = self.movable.pop_last()?;
        self.waiting.deduct(size);
        self.stayed = self.stayed + size.into();
        Some(job)
    }

    /// Jobs for a free slot, and their estimate. Call [`Self::note_return`] when they are done with.
    pub fn take_batch(&mut self, farm: &Conditions) -> Option<(Vec<T>, f64)> {
        if let Some((region, size)) = self.regions.pop_front() {
            (self.sent, self.away) = (self.sent + size.into(), self.away + 1);
            return Some((vec![region], farm.paces.seconds(size)));
        }
        let Terms { least, kept, kept_jobs } = self.has_enough_jobs(farm).then(|| self.terms(farm))?;
        let spare = farm.paces.seconds(self.waiting) - kept;
        let share = (spare / (farm.slots + kept_jobs) as f64).min(LONGEST_BATCH).max(least);
        let (mut jobs, mut work) = (Vec::new(), 0.0);
        // A rest that is too small for a batch of its own comes along.
        while (work < share || spare - share < least && (work < spare || kept_jobs == 0))
            && self.movable.len() > kept_jobs
            && let Some((_, (job, size))) = self.movable.pop_first()
        {
            self.waiting.deduct(size);
            self.sent = self.sent + size.into();
            work += farm.paces.seconds(size);
            jobs.push(job);
        }
        self.away += 1;
        Some((jobs, work))
    }

    pub fn note_return(&mut self) {
        self.away = self.away.saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn farm(mode: Mode) -> Conditions {
        Conditions { mode, round_trip: 0.2, local_workers: 2, slots: 8, paces: Paces::default() }
    }

    /// A job that takes so long at the default pace.
    fn lasting(milliseconds: usize) -> Size {
        Size { kind: 0, bytes: milliseconds * 1000 - 300 }
    }

    /// Each job is its own urgency.
    fn backlog(jobs: u64, milliseconds: usize) -> Backlog<u64> {
        let mut backlog = Backlog::default();
        (0..jobs).for_each(|job| backlog.push(job, job, Some(lasting(milliseconds))));
        backlog.note_wait();
        backlog
    }

    #[test]
    fn a_small_edit_stays_however_long_its_jobs_are() {
        let mut backlog = backlog(FEWEST_JOBS - 1, 10_000);
        assert!(!backlog.has_batch(&farm(Mode::Hybrid)) && !backlog.has_batch(&farm(Mode::Remote)));
        assert_eq!(backlog.take_local(Some(&farm(Mode::Remote))), Some(FEWEST_JOBS - 2));
    }

    #[test]
    fn the_most_urgent_jobs_stay_and_each_batch_is_worth_its_round_trip() {
        let (mut backlog, farm) = (backlog(1000, 10), farm(Mode::Hybrid));
        let batches: Vec<_> = std::iter::from_fn(|| backlog.take_batch(&farm)).collect();
        assert!(batches.len() >= farm.slots && batches.iter().all(|(_, work)| *work >= farm.round_trip / 2.0));
        let sent: Vec<u64> = batches.into_iter().flat_map(|(jobs, _)| jobs).collect();
        assert!(sent.iter().copied().eq(0..sent.len() as u64) && (950..=961).contains(&sent.len()));
        assert_eq!(backlog.take_local(Some(&farm)), Some(999));
    }

    #[test]
    fn jobs_that_wait_are_weighed_by_what_has_been_learned_since() {
        let (backlog, mut farm) = (backlog(200, 1), farm(Mode::Hybrid));
        assert!(!backlog.has_batch(&farm));
        farm.paces.learn(lasting(1), 0.05);
        assert!(backlog.has_batch(&farm));
    }

    #[test]
    fn workers_that_are_held_back_take_only_what_no_batch_will() {
        let (mut backlog, farm) = (backlog(200, 10), farm(Mode::Remote));
        backlog.push(0, 777, None);
        assert_eq!([backlog.take_local(Some(&farm)), backlog.take_local(Some(&farm))], [Some(777), None]);
        let batches = std::iter::from_fn(|| backlog.take_batch(&farm)).count();
        backlog.push(0, 888, Some(lasting(10)));
        assert_eq!((backlog.waiting(), backlog.take_local(Some(&farm))), (1, None));
        (0..batches).for_each(|_| backlog.note_return());
        assert!(backlog.take_local(Some(&farm)).is_none() && backlog.note_wait());
        assert_eq!(backlog.take_local(Some(&farm)), Some(888));
        // That would be more than their share.
        backlog.push(0, 999, Some(lasting(300)));
        backlog.note_wait();
        assert_eq!(backlog.take_local(Some(&farm)), None);
        assert_eq!(backlog.take_batch(&farm).unwrap().0, [999]);
    }
}
