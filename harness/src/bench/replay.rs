//! Replays a build's recorded jobs on a farm of any size. The batching is optd's own; the clock is simulated.
//!
//! The daemon does one thing at a time, each in the CPU time that it took. A job takes as long as it did, wherever it runs. A
//! batch takes a round trip more, and a region also what the daemon spends on its functions. Nothing else takes time: not the
//! network's bandwidth, nor the daemon's other threads.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap, VecDeque};

use optd_farm::{Backlog, Conditions, Frontier, Region};

use crate::recording::Recording;

/// What a replay runs on.
#[derive(Clone, Copy)]
pub struct Machines {
    pub farm: Option<Conditions>,
    pub local_workers: usize,
    /// False makes the daemon infinitely fast.
    pub counts_daemon: bool,
}

#[derive(Default)]
pub struct Replayed {
    pub seconds: f64,
    /// The part of that in which functions are simplified.
    pub simplifying_seconds: f64,
    pub batches: usize,
    /// The seconds of work there and here. A job may run more than once.
    pub farm_seconds: f64,
    pub local_seconds: f64,
}

/// Each is given by its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Job(usize),
    Region(usize),
}

/// Something that keeps the daemon busy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    Prelude(u32),
    Submit(Task),
    /// Plan one of a function's jobs or, after the last, take its result.
    Advance {
        function: usize,
        step: usize,
    },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Done(Chore),
    RanHere(Task),
    CameBack(Vec<Task>),
}

#[derive(Clone, Default)]
struct JobState {
    is_planned: bool,
    has_ended: bool,
    /// What waits for it. If anything does, it has been submitted.
    waiting: Vec<Chore>,
}

#[derive(Default)]
struct State {
    now: u64,
    happenings: BinaryHeap<Reverse<(u64, Happening)>>,
    chores: VecDeque<Chore>,
    is_daemon_busy: bool,
    backlog: Backlog<Task>,
    frontier: Option<Frontier>,
    regions: Vec<Region>,
    jobs: Vec<JobState>,
    /// By function: how many of its callees are not simplified.
    blockers: Vec<usize>,
    /// By wave: how many of its jobs, functions and preludes are not done.
    left: HashMap<u32, usize>,
    busy: usize,
    away: usize,
    result: Replayed,
}

struct Replay<'r> {
    recording: &'r Recording,
    machines: Machines,
    state: State,
}

pub fn replay(recording: &Recording, machines: Machines) -> Replayed {
    let mut state = State {
        jobs: vec![JobState::default(); recording.jobs.len()],
        blockers: recording.steps.iter().map(|steps| steps.callees).collect(),
        left: HashMap::from([(recording.simplifying, recording.steps.len())]),
        ..State::default()
    };
    recording.jobs.iter().for_each(|job| *state.left.entry(job.needed_in).or_default() += 1);
    let mut replay = Replay { recording, machines, state };
    for wave in 0..=recording.jobs.iter().map(|job| job.needed_in).max().unwrap_or(0) {
        let begun = replay.state.now;
        replay.run(wave);
        if wave == recording.simplifying {
            replay.state.result.simplifying_seconds = seconds(replay.state.now - begun);
        }
    }
    Replayed { seconds: seconds(replay.state.now + replay.daemon_time(recording.ending)), ..replay.state.result }
}

fn seconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1e6
}

impl Replay<'_> {
    fn daemon_time(&self, microseconds: u64) -> u64 {
        microseconds * u64::from(self.machines.counts_daemon)
    }

    fn after(&mut self, microseconds: u64, happening: Happening) {
        self.state.happenings.push(Reverse((self.state.now + microseconds, happening)));
    }

    fn count_down(&mut self, wave: u32) {
        self.state.left.entry(wave).and_modify(|left| *left -= 1);
    }

    fn run(&mut self, wave: u32) {
        *self.state.left.entry(wave).or_default() += 1;
        self.state.chores.push_back(Chore::Prelude(wave));
        while self.state.left[&wave] > 0 {
            self.start_what_can();
            let Reverse((time, happening)) = self.state.happenings.pop().expect("something that the wave waits for");
            self.state.now = time;
            match happening {
                Happening::Done(chore) => {
                    self.state.is_daemon_busy = false;
                    self.complete(chore);
                }
                Happening::RanHere(task) => {
                    self.state.busy -= 1;
                    self.end(task);
                }
                Happening::CameBack(tasks) => {
                    self.state.away -= 1;
                    self.state.backlog.note_return();
                    tasks.into_iter().for_each(|task| self.end(task));
                }
            }
        }
    }

    fn cost(&self, chore: Chore) -> u64 {
        let Recording { jobs, steps, preludes, packing: (packing, packed), .. } = self.recording;
        match chore {
            Chore::Prelude(wave) => preludes.get(&wave).copied().unwrap_or(0),
            Chore::Submit(Task::Job(job)) => jobs[job].planning.lap,
            Chore::Submit(Task::Region(region)) => {
                packing * self.state.regions[region].functions.len() as u64 / *packed.max(&1) as u64
            }
            // A twin's own lap has its planning in it.
            Chore::Advance { function, step } => match steps[function].jobs.get(step) {
                Some(&job) if self.state.jobs[job].is_planned => 0,
                Some(&job) => jobs[job].planning.lap,
                None => steps[function].lap,
            },
        }
    }

    fn complete(&mut self, chore: Chore) {
        let Recording { jobs, functions, steps, simplifying, .. } = self.recording;
        match chore {
            Chore::Prelude(wave) if wave == *simplifying => {
                self.state.frontier = self.machines.farm.and_then(|_| Frontier::new(functions));
                (0..steps.len()).filter(|&function| steps[function].callees == 0).for_each(|it| self.offer(it));
                self.count_down(wave);
            }
            Chore::Prelude(wave) => {
                let planned = (0..jobs.len()).filter(|&job| jobs[job].planning.wave == wave);
                self.state.chores.extend(planned.map(|job| Chore::Submit(Task::Job(job))));
                self.count_down(wave);
            }
            Chore::Submit(task @ Task::Job(job)) => {
                self.state.backlog.push(jobs[job].planning.urgency, task, jobs[job].size)
            }
            Chore::Submit(task @ Task::Region(at)) => self.state.backlog.push_region(task, self.state.regions[at].size),
            Chore::Advance { function, step } => {
                let Some(&job) = steps[function].jobs.get(step) else { return self.note_simplified(function) };
                let (state, next) = (&mut self.state.jobs[job], Chore::Advance { function, step: step + 1 });
                state.is_planned = true;
                if state.has_ended {
                    return self.state.chores.push_front(next);
                }
                state.waiting.push(next);
                if state.waiting.len() == 1 {
                    self.complete(Chore::Submit(Task::Job(job)));
                }
            }
        }
    }

    /// The function's callees are simplified.
    fn offer(&mut self, function: usize) {
        if !self.state.frontier.as_mut().is_some_and(|frontier| frontier.holds(function as u32)) {
            self.state.chores.push_back(Chore::Advance { function, step: 0 });
        }
    }

    fn note_simplified(&mut self, function: usize) {
        let steps = &self.recording.steps[function];
        self.state.frontier.iter_mut().for_each(|frontier| frontier.note_simplified(function as u32));
        self.state.chores.extend(steps.then.iter().map(|&job| Chore::Submit(Task::Job(job))));
        for &caller in &steps.callers {
            self.state.blockers[caller] -= 1;
            if self.state.blockers[caller] == 0 {
                self.offer(caller);
            }
        }
        self.count_down(self.recording.simplifying);
    }

    fn jobs_in(&self, task: Task) -> BTreeSet<usize> {
        let of_function = |&function: &u32| self.recording.steps[function as usize].jobs.iter().copied();
        match task {
            Task::Job(job) => [job].into(),
            Task::Region(region) => self.state.regions[region].functions.iter().flat_map(of_function).collect(),
        }
    }

    fn length(&self, task: Task) -> u64 {
        let Recording { jobs, steps, .. } = self.recording;
        let Task::Region(region) = task else { return self.jobs_in(task).iter().map(|&job| jobs[job].length).sum() };
        let laps = self.state.regions[region].functions.iter().map(|&function| steps[function as usize].lap);
        let planned = self.jobs_in(task).into_iter().map(|job| jobs[job].length + jobs[job].planning.lap);
        self.cost(Chore::Submit(task)) + laps.chain(planned).sum::<u64>()
    }

    fn end(&mut self, task: Task) {
        let length = seconds(self.length(task));
        let size = match task {
            Task::Job(job) => self.recording.jobs[job].size,
            Task::Region(region) => Some(self.state.regions[region].size),
        };
        if let Some((farm, size)) = self.machines.farm.as_mut().zip(size) {
            farm.paces.learn(size, length);
        }
        for job in self.jobs_in(task) {
            self.state.chores.extend(std::mem::take(&mut self.state.jobs[job].waiting));
            if !std::mem::replace(&mut self.state.jobs[job].has_ended, true) {
                self.count_down(self.recording.jobs[job].needed_in);
            }
        }
        if let (Task::Region(region), Some(frontier)) = (task, &mut self.state.frontier) {
            frontier.note_return(&self.state.regions[region]);
        }
    }

    fn next_chore(&mut self) -> Option<Chore> {
        let State { frontier, chores, regions, .. } = &mut self.state;
        let Some(frontier) = frontier else { return chores.pop_front() };
        let freed = |function: u32| Chore::Advance { function: function as usize, step: 0 };
        chores.extend(std::iter::from_fn(|| frontier.take_freed()).map(freed));
        if chores.is_empty() {
            for region in frontier.distribute(self.machines.farm.as_ref()) {
                chores.push_back(Chore::Submit(Task::Region(regions.len())));
                regions.push(region);
            }
        }
        chores.pop_front().or_else(|| frontier.take_freed().map(freed))
    }

    fn start_what_can(&mut self) {
        if !self.state.is_daemon_busy
            && let Some(chore) = self.next_chore()
        {
            self.state.is_daemon_busy = true;
            self.after(self.daemon_time(self.cost(chore)), Happening::Done(chore));
        }
        if !self.state.is_daemon_busy {
            self.state.backlog.note_wait();
        }
        while let Some(farm) = self.machines.farm.filter(|farm| self.state.away < farm.slots)
            && let Some((tasks, _)) = self.state.backlog.take_batch(&farm)
        {
            let work: u64 = tasks.iter().map(|&task| self.length(task)).sum();
            self.state.away += 1;
            self.state.result.batches += 1;
            self.state.result.farm_seconds += seconds(work);
            self.after((farm.round_trip * 1e6) as u64 + work, Happening::CameBack(tasks));
        }
        while self.state.busy < self.machines.local_workers
            && let Some(task) = self.state.backlog.take_local(self.machines.farm.as_ref())
        {
            self.state.busy += 1;
            self.state.result.local_seconds += seconds(self.length(task));
            self.after(self.length(task), Happening::RanHere(task));
        }
    }
}

#[cfg(test)]
mod tests {
    use optd_farm::{Mode, Paces};
    use serde_json::{Value, json};

    use super::*;

    fn job(stage: &str, function: u32, number: u32, [lap, length]: [u64; 2]) -> Value {
        let planning = json!({"wave": 0, "number": number, "urgency": 0, "size": 1, "lap": lap});
        let args = json!({"function": function, "planning": planning, "needed_in": u32::from(stage == "finish")});
        json!({"cat": stage, "dur": length, "args": args})
    }

    fn function(id: u32, callees: &[u32], jobs: &[u32]) -> Value {
        let args = json!({"function": id, "callees": callees, "jobs": jobs, "bytes": 1000, "likeness": id});
        json!({"cat": "simplified", "args": args})
    }

    fn recording(events: &[Value]) -> Recording {
        Recording::new(json!({"traceEvents": events}).to_string().as_bytes())
    }

    #[test]
    fn a_caller_waits_for_its_callee_and_code_for_neither() {
        let lasting = |seconds: u64| [1_000_000, seconds * 1_000_000];
        let jobs =
            [job("simplify", 7, 0, lasting(2)), job("finish", 7, 1, lasting(4)), job("simplify", 9, 2, lasting(3))];
        let functions = [function(7, &[], &[0]), function(8, &[7], &[]), function(9, &[8], &[2])];
        let recording = recording(&[functions, jobs].concat());
        let seconds = |local_workers, counts_daemon| {
            replay(&recording, Machines { farm: None, local_workers, counts_daemon }).seconds
        };
        assert_eq!([seconds(1, false), seconds(2, false), seconds(2, true)], [9.0, 6.0, 8.0]);
    }

    #[test]
    fn chains_pay_one_round_trip() {
        // Four chains of 500 functions, each of which takes a millisecond. That is too little for two batches.
        let events = |id: u32| [function(id, id.checked_sub(4).as_slice(), &[id]), job("simplify", id, id, [0, 1000])];
        let farm =
            Conditions { mode: Mode::Remote, round_trip: 0.25, local_workers: 1, slots: 4, paces: Paces::default() };
        let machines = Machines { farm: Some(farm), local_workers: 1, counts_daemon: false };
        let replayed = replay(&recording(&(0..2000).flat_map(events).collect::<Vec<_>>()), machines);
        assert_eq!((replayed.seconds, replayed.batches, replayed.farm_seconds), (2.25, 1, 2.0));
    }
}
