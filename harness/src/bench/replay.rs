//! Replays a build's recorded jobs on a farm of any size. The batching is optd's own; the clock is simulated.
//!
//! The daemon plans jobs one at a time, each in the CPU time that it took. A job takes as long as it did, wherever it runs, and
//! a batch a round trip more. Nothing else takes time: not the network's bandwidth, nor the daemon's other threads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};

use optd_farm::{Backlog, Conditions, Size};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    trace_events: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    cat: String,
    ts: u64,
    dur: u64,
    args: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    function: Option<u32>,
    callees: Vec<u32>,
    planning: Option<Planning>,
    needed_in: u32,
}

#[derive(Clone, Copy, Deserialize)]
struct Planning {
    wave: u32,
    number: u32,
    urgency: u64,
    size: Option<usize>,
    microseconds: u64,
}

/// A job, or a point that only passes the news on that a function is simplified.
#[derive(Default)]
struct Node {
    job: Option<Job>,
    wave: u32,
    waits_for: usize,
    followers: Vec<usize>,
}

/// Times are in microseconds.
struct Job {
    stage: String,
    size: Option<Size>,
    planning: Planning,
    length: u64,
    needed_in: u32,
}

pub struct Recording {
    nodes: Vec<Node>,
    /// By wave: what the daemon does before it can plan the first job.
    preludes: BTreeMap<u32, u64>,
    /// What it does after the last.
    ending: u64,
    pub seconds: f64,
}

/// What a replay runs on.
#[derive(Clone, Copy)]
pub struct Machines {
    pub farm: Option<Conditions>,
    pub local_workers: usize,
    /// False makes the daemon infinitely fast.
    pub counts_daemon: bool,
}

pub struct Replayed {
    pub seconds: f64,
    pub batches: usize,
    /// Of the jobs' time.
    pub farm_share: f64,
}

impl Recording {
    pub fn new(trace: &[u8]) -> Self {
        let events = serde_json::from_slice::<Trace>(trace).expect("a trace").trace_events;
        let seconds = events.iter().map(|event| event.ts + event.dur).max().unwrap_or(0) as f64 / 1e6;
        let is_ending = |event: &&Event| event.cat == "phase" && ["assemble", "record"].contains(&&*event.name);
        let ending = events.iter().filter(is_ending).map(|event| event.dur).sum();
        let (mut jobs, readies): (Vec<_>, Vec<_>) = events.into_iter().partition(|it| it.args.planning.is_some());
        jobs.sort_by_key(|event| event.args.planning.map(|planning| planning.number));
        let simplifying =
            jobs.iter().find(|event| event.cat == "simplify").and_then(|it| it.args.planning).map_or(0, |it| it.wave);

        let mut recording = Self { nodes: Vec::new(), preludes: BTreeMap::new(), ending, seconds };
        let (mut chains, mut kinds) = (HashMap::<u32, Vec<usize>>::new(), HashMap::new());
        for Event { cat: stage, dur: length, args, .. } in jobs {
            let Some(mut planning) = args.planning else { continue };
            recording.preludes.entry(planning.wave).or_insert_with(|| std::mem::take(&mut planning.microseconds));
            if let Some(function) = args.function.filter(|_| planning.wave == simplifying) {
                chains.entry(function).or_default().push(recording.nodes.len());
            }
            let kind = kinds.len();
            let kind = *kinds.entry(stage.clone()).or_insert(kind);
            let size = planning.size.map(|bytes| Size { kind, bytes });
            let job = Some(Job { stage, size, planning, length, needed_in: args.needed_in });
            recording.nodes.push(Node { job, wave: planning.wave, ..Node::default() });
        }
        recording.order(simplifying, readies.iter().filter(|event| event.cat == "ready"), &chains);
        recording
    }

    /// A function is narrowed and simplified after its callees, and its code is generated after that.
    fn order<'e>(&mut self, wave: u32, readies: impl Iterator<Item = &'e Event>, chains: &HashMap<u32, Vec<usize>>) {
        let mut simplified: HashMap<u32, usize> = HashMap::new();
        for Event { args: Details { function, callees, .. }, .. } in readies {
            let function = function.expect("a function");
            let mut last = self.nodes.len();
            self.nodes.push(Node { wave, ..Node::default() });
            callees.iter().filter_map(|callee| simplified.get(callee)).for_each(|&callee| self.follow(callee, last));
            for &next in chains.get(&function).into_iter().flatten() {
                self.follow(last, next);
                last = if self.nodes[next].job.as_ref().is_some_and(|job| job.stage == "finish") { last } else { next };
            }
            simplified.insert(function, last);
        }
    }

    fn follow(&mut self, first: usize, then: usize) {
        self.nodes[first].followers.push(then);
        self.nodes[then].waits_for += 1;
    }

    fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.nodes.iter().flat_map(|node| &node.job)
    }

    pub fn job_count(&self) -> usize {
        self.jobs().count()
    }

    pub fn job_seconds(&self) -> f64 {
        self.jobs().map(|job| job.length).sum::<u64>() as f64 / 1e6
    }

    pub fn daemon_seconds(&self) -> f64 {
        let planning = self.jobs().map(|job| job.planning.microseconds).chain(self.preludes.values().copied());
        (planning.sum::<u64>() + self.ending) as f64 / 1e6
    }

    pub fn replay(&self, machines: Machines) -> Replayed {
        let waits = self.nodes.iter().map(|node| node.waits_for).collect();
        let (now, events, unplanned, backlog, needed, planning, busy, away, batches, farmed) = Default::default();
        let mut replay = Replay {
            recording: self,
            machines,
            waits,
            now,
            events,
            unplanned,
            backlog,
            needed,
            planning,
            busy,
            away,
            batches,
            farmed,
        };
        self.jobs().for_each(|job| *replay.needed.entry(job.needed_in).or_default() += 1);
        let last = self.jobs().map(|job| job.needed_in).max().unwrap_or(0);
        (0..=last).for_each(|wave| replay.run(wave));
        let seconds = (replay.now + replay.daemon_time(self.ending)) as f64 / 1e6;
        Replayed { seconds, batches: replay.batches, farm_share: replay.farmed as f64 / 1e6 / self.job_seconds() }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    PreludeOver,
    Planned(usize),
    RanHere(usize),
    CameBack(Vec<usize>),
}

struct Replay<'r> {
    recording: &'r Recording,
    machines: Machines,
    waits: Vec<usize>,
    now: u64,
    events: BinaryHeap<Reverse<(u64, Happening)>>,
    unplanned: VecDeque<usize>,
    backlog: Backlog<usize>,
    /// By wave: how many of the jobs that it needs have not ended.
    needed: HashMap<u32, usize>,
    planning: bool,
    busy: usize,
    away: usize,
    batches: usize,
    farmed: u64,
}

impl<'r> Replay<'r> {
    fn job(&self, node: usize) -> &'r Job {
        self.recording.nodes[node].job.as_ref().expect("a job")
    }

    fn daemon_time(&self, microseconds: u64) -> u64 {
        microseconds * u64::from(self.machines.counts_daemon)
    }

    fn after(&mut self, microseconds: u64, happening: Happening) {
        self.events.push(Reverse((self.now + microseconds, happening)));
    }

    fn run(&mut self, wave: u32) {
        let mut is_begun = false;
        self.after(self.daemon_time(self.recording.preludes.get(&wave).copied().unwrap_or(0)), Happening::PreludeOver);
        while !is_begun || self.needed.get(&wave).is_some_and(|&left| left > 0) {
            let Reverse((time, happening)) = self.events.pop().expect("something that the wave waits for");
            self.now = time;
            match happening {
                Happening::PreludeOver => {
                    is_begun = true;
                    let nodes = self.recording.nodes.iter().enumerate();
                    nodes
                        .filter(|(_, node)| node.wave == wave && node.waits_for == 0)
                        .for_each(|(node, _)| self.release(node));
                }
                Happening::Planned(node) => {
                    self.backlog.push(self.job(node).planning.urgency, node, self.job(node).size);
                    self.planning = false;
                }
                Happening::RanHere(node) => {
                    self.busy -= 1;
                    self.end(node);
                }
                Happening::CameBack(nodes) => {
                    self.away -= 1;
                    self.backlog.note_return();
                    nodes.into_iter().for_each(|node| self.end(node));
                }
            }
            self.start_what_can();
        }
    }

    /// Nothing is left for the node to wait for.
    fn release(&mut self, node: usize) {
        match self.recording.nodes[node].job {
            Some(_) => self.unplanned.push_back(node),
            None => self.pass_on(node),
        }
    }

    fn pass_on(&mut self, node: usize) {
        for &follower in &self.recording.nodes[node].followers {
            self.waits[follower] -= 1;
            if self.waits[follower] == 0 {
                self.release(follower);
            }
        }
    }

    fn end(&mut self, node: usize) {
        let Job { size, length, needed_in, .. } = self.job(node);
        if let Some((farm, size)) = self.machines.farm.as_mut().zip(*size) {
            farm.paces.learn(size, *length as f64 / 1e6);
        }
        self.needed.entry(*needed_in).and_modify(|left| *left -= 1);
        self.pass_on(node);
    }

    fn start_what_can(&mut self) {
        if !self.planning
            && let Some(node) = self.unplanned.pop_front()
        {
            self.planning = true;
            self.after(self.daemon_time(self.job(node).planning.microseconds), Happening::Planned(node));
        }
        while let Some(farm) = self.machines.farm.filter(|farm| self.away < farm.slots)
            && let Some((nodes, _)) = self.backlog.take_batch(&farm)
        {
            let work: u64 = nodes.iter().map(|&node| self.job(node).length).sum();
            (self.away, self.batches, self.farmed) = (self.away + 1, self.batches + 1, self.farmed + work);
            self.after((farm.round_trip * 1e6) as u64 + work, Happening::CameBack(nodes));
        }
        while self.busy < self.machines.local_workers
            && let Some(node) = self.backlog.take_local(self.machines.farm.as_ref())
        {
            self.busy += 1;
            self.after(self.job(node).length, Happening::RanHere(node));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_caller_waits_for_its_callee_and_code_for_neither() {
        let job = |stage: &str, function: u32, number: u32, seconds: u64, needed_in: u32| {
            let planning = json!({"wave": 0, "number": number, "urgency": 0, "size": 1, "microseconds": 1_000_000});
            let args = json!({"function": function, "planning": planning, "needed_in": needed_in});
            json!({"cat": stage, "dur": seconds * 1_000_000, "args": args})
        };
        let ready = |function: u32, callees: &[u32]| json!({"cat": "ready", "args": {"function": function, "callees": callees}});
        let jobs = [job("simplify", 7, 0, 2, 0), job("finish", 7, 1, 4, 1), job("simplify", 9, 2, 3, 0)];
        let events = [&[ready(7, &[]), ready(8, &[7]), ready(9, &[8])][..], &jobs].concat();
        let recording = Recording::new(json!({"traceEvents": events}).to_string().as_bytes());
        let seconds = |local_workers, counts_daemon| {
            recording.replay(Machines { farm: None, local_workers, counts_daemon }).seconds
        };
        assert_eq!([seconds(1, false), seconds(2, false), seconds(2, true)], [9.0, 6.0, 8.0]);
    }
}
