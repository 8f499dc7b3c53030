//! Which functions go to the farm together with their callers. Times are in seconds.
//!
//! A caller's job holds its callees' results, so jobs that travel one by one pay a round trip for each link of a call chain.
//! A *region* is a set of functions whose callees are all simplified already or in the region too. A worker on the farm plans
//! and runs their jobs by itself. Regions grow upwards from the functions that are ready, along the longest chains first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::batching::{Conditions, FEWEST_JOBS, LONGEST_BATCH};
use crate::pace::Size;
use crate::settings::Mode;

/// The kind of a region's [`Size`].
const KIND: usize = 15;
/// A region is at most what each slot has left to do, divided by this. Longer ones leave slots idle at the end.
const REGIONS_PER_SLOT: f64 = 6.0;
/// How many functions a local worker is given at a time, so that it need not wait for the next to be planned.
const LEAD: usize = 4;

/// A function that is yet to be simplified.
pub struct Function {
    pub id: u32,
    pub callees: Vec<u32>,
    pub urgency: u64,
    /// A measure of its jobs' time, which is 0 if it has none. `None` if it must not be in a region.
    pub bytes: Option<usize>,
    /// *Twins* have the same, and probably the same jobs. They are kept together, so that those run once.
    pub likeness: u64,
}

pub struct Region {
    /// Callees first.
    pub functions: Vec<u32>,
    pub size: Size,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Blocked,
    /// Ready, and waiting for a region, a local worker or a twin.
    Held,
    Away {
        is_ready: bool,
    },
    /// Its jobs are planned by the daemon, as soon as it is ready.
    Free,
    /// Freed for a local worker.
    Here,
    Simplified,
}

struct Node {
    id: u32,
    callees: Vec<usize>,
    callers: Vec<usize>,
    /// How many of its callees are not simplified.
    blockers: usize,
    urgency: u64,
    bytes: usize,
    family: usize,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Results {
    #[default]
    Missing,
    UnderWay,
    Known,
}

#[derive(Default)]
struct Family {
    twins: Vec<usize>,
    results: Results,
}

/// The functions of one build that are yet to be simplified.
pub struct Frontier {
    nodes: Vec<Node>,
    by_id: FxHashMap<u32, usize>,
    families: Vec<Family>,
    /// Those that are held and wait for no twin, by urgency.
    candidates: BTreeSet<(u64, usize)>,
    freed: Vec<u32>,
    /// The bytes of the families whose results are missing.
    missing: usize,
    here: usize,
    away: usize,
}

/// Functions that must be in one region, each with its place in the order of gathering.
#[derive(Default)]
struct Cluster {
    members: Vec<(usize, usize)>,
    bytes: usize,
}

impl Frontier {
    /// Callees come before their callers. `None` for a small edit.
    pub fn new(functions: &[Function]) -> Option<Self> {
        let (nodes, by_id, families, candidates, freed, missing, here, away) = Default::default();
        let mut frontier = Self { nodes, by_id, families, candidates, freed, missing, here, away };
        let mut by_likeness = FxHashMap::default();
        for (index, &Function { id, ref callees, urgency, bytes, likeness }) in functions.iter().enumerate() {
            let callees: Vec<usize> = callees.iter().filter_map(|callee| frontier.by_id.get(callee).copied()).collect();
            callees.iter().for_each(|&callee| frontier.nodes[callee].callers.push(index));
            let (state, bytes) = bytes.map_or((State::Free, 0), |bytes| (State::Blocked, bytes));
            let family = *by_likeness.entry((likeness, bytes)).or_insert_with(|| {
                frontier.missing += bytes;
                frontier.families.push(Family::default());
                frontier.families.len() - 1
            });
            frontier.families[family].twins.push(index);
            frontier.by_id.insert(id, index);
            let (blockers, callers) = (callees.len(), Vec::new());
            frontier.nodes.push(Node { id, callees, callers, blockers, urgency, bytes, family, state });
        }
        (by_likeness.keys().filter(|(_, bytes)| *bytes > 0).count() as u64 >= FEWEST_JOBS).then_some(frontier)
    }

    /// For a function whose callees are simplified. Returns whether it must wait until [`Self::take_freed`] gives it.
    pub fn holds(&mut self, id: u32) -> bool {
        let Some(&index) = self.by_id.get(&id) else { return false };
        let node = &mut self.nodes[index];
        node.state = match (node.state, self.families[node.family].results) {
            (State::Away { .. }, _) => State::Away { is_ready: true },
            (State::Blocked, Results::UnderWay) if node.bytes > 0 => State::Held,
            (State::Blocked, Results::Missing) if node.bytes > 0 => {
                self.candidates.insert((node.urgency, index));
                State::Held
            }
            _ => State::Free,
        };
        node.state != State::Free
    }

    /// A function that was held, and whose jobs are now to be planned.
    pub fn take_freed(&mut self) -> Option<u32> {
        self.freed.pop()
    }

    pub fn note_simplified(&mut self, id: u32) {
        let Some(&index) = self.by_id.get(&id) else { return };
        self.here -= usize::from(std::mem::replace(&mut self.nodes[index].state, State::Simplified) == State::Here);
        for caller in std::mem::take(&mut self.nodes[index].callers) {
            self.nodes[caller].blockers -= 1;
        }
        self.set_results(index, Results::Known);
    }

    /// The region is back, with or without results.
    pub fn note_return(&mut self, region: &Region) {
        self.away -= 1;
        for id in &region.functions {
            let index = self.by_id[id];
            let state = std::mem::replace(&mut self.nodes[index].state, State::Free);
            self.freed.extend((state == State::Away { is_ready: true }).then_some(id));
            self.set_results(index, Results::Known);
        }
    }

    /// Frees functions for idle local workers, and returns regions for the farm's free slots. `farm` is `None` while none is
    /// in use. Once nothing is freed or away after this, no function is held.
    pub fn distribute(&mut self, farm: Option<&Conditions>) -> Vec<Region> {
        let Some(farm) = farm else {
            std::mem::take(&mut self.candidates).into_iter().for_each(|(_, index)| self.free(index, State::Free));
            return Vec::new();
        };
        let is_hybrid = farm.mode == Mode::Hybrid;
        while is_hybrid
            && self.here < LEAD * farm.local_workers
            && let Some((_, index)) = self.candidates.pop_last()
        {
            self.free(index, State::Here);
            self.here += 1;
            self.set_results(index, Results::UnderWay);
        }
        let slots = farm.slots.saturating_sub(self.away);
        // The pace is whatever the farm reports, which may be next to nothing.
        let bytes = |seconds: f64| (seconds / farm.paces.seconds_per_byte(KIND)).min(u32::MAX.into()) as usize;
        let (least, kept) = (bytes(farm.least_batch()).max(1), bytes(farm.kept_here()));
        let share = (self.missing as f64 / REGIONS_PER_SLOT / farm.slots as f64) as usize;
        let most = share.min(bytes(LONGEST_BATCH)).max(bytes(farm.round_trip)).max(least);
        let clusters = self.gather(most, if slots > 0 { kept + slots * most } else { 0 });
        let gathered: usize = clusters.iter().map(|cluster| cluster.bytes).sum();
        // Nothing is going to come back and make more functions ready.
        let is_stuck = self.away + self.here == 0;
        if gathered == 0 || gathered < least + kept && !is_stuck {
            return Vec::new();
        }
        self.send(clusters, (gathered / least).clamp(1, slots))
    }

    fn free(&mut self, index: usize, state: State) {
        self.nodes[index].state = state;
        self.freed.push(self.nodes[index].id);
    }

    /// For the family of that function. Its twins wait while the results are under way, and are then most likely hits.
    fn set_results(&mut self, index: usize, results: Results) {
        let Node { family, bytes, .. } = self.nodes[index];
        match self.families[family].results {
            Results::Missing => self.missing -= bytes,
            Results::UnderWay if results == Results::Known => {}
            Results::UnderWay | Results::Known => return,
        }
        self.families[family].results = results;
        for position in 0..self.families[family].twins.len() {
            let twin = self.families[family].twins[position];
            if self.nodes[twin].state == State::Held {
                self.candidates.remove(&(self.nodes[twin].urgency, twin));
                if results == Results::Known {
                    self.free(twin, State::Free);
                }
            }
        }
    }

    /// Takes functions, the most urgent first, until it has `enough` bytes. Each joins the clusters of its callees and its twin,
    /// unless that would make one of more than `most`.
    fn gather(&self, most: usize, enough: usize) -> Vec<Cluster> {
        let mut next: BinaryHeap<(u64, usize)> = self.candidates.iter().copied().filter(|_| enough > 0).collect();
        let (mut clusters, mut gathered) = (Vec::<Cluster>::new(), 0);
        let [mut cluster_of, mut first_twin, mut blockers] = [(); 3].map(|()| FxHashMap::<usize, usize>::default());
        while gathered < enough
            && let Some((_, index)) = next.pop()
        {
            let node = &self.nodes[index];
            let twin = first_twin.get(&node.family);
            let bytes = if twin.is_some() { 0 } else { node.bytes };
            let mut joined: Vec<usize> =
                node.callees.iter().chain(twin).filter_map(|other| cluster_of.get(other).copied()).collect();
            joined.sort_unstable_by_key(|&cluster| (clusters[cluster].members.len(), cluster));
            joined.dedup();
            let total = bytes + joined.iter().map(|&cluster| clusters[cluster].bytes).sum::<usize>();
            if total > most && joined.len() + usize::from(bytes > 0) > 1 {
                continue;
            }
            let largest = joined.pop().unwrap_or_else(|| {
                clusters.push(Cluster::default());
                clusters.len() - 1
            });
            let mut members = vec![(cluster_of.len(), index)];
            members.extend(joined.into_iter().flat_map(|cluster| std::mem::take(&mut clusters[cluster]).members));
            cluster_of.extend(members.iter().map(|&(_, member)| (member, largest)));
            clusters[largest].members.extend(members);
            clusters[largest].bytes = total;
            first_twin.entry(node.family).or_insert(index);
            gathered += bytes;

            for &caller in &node.callers {
                let Node { blockers: all, state, family, urgency, .. } = self.nodes[caller];
                let left = blockers.entry(caller).or_insert(all);
                *left -= 1;
                if *left == 0 && state == State::Blocked && self.families[family].results != Results::UnderWay {
                    next.push((urgency, caller));
                }
            }
        }
        clusters.retain(|cluster| cluster.bytes > 0);
        clusters
    }

    /// Deals the clusters out to so many regions.
    fn send(&mut self, mut clusters: Vec<Cluster>, count: usize) -> Vec<Region> {
        clusters.sort_by_key(|cluster| Reverse(cluster.bytes));
        let mut dealt: Vec<Cluster> = clusters.drain(..count.min(clusters.len())).collect();
        for cluster in clusters {
            if let Some(lightest) = dealt.iter_mut().min_by_key(|region| region.bytes) {
                lightest.bytes += cluster.bytes;
                lightest.members.extend(cluster.members);
            }
        }
        self.away += dealt.len();
        dealt.into_iter().map(|cluster| self.region(cluster)).collect()
    }

    /// A twin travels only if a caller in the region needs it.
    fn region(&mut self, Cluster { mut members, bytes }: Cluster) -> Region {
        members.sort_unstable();
        let mut families = FxHashSet::default();
        let firsts = members.iter().map(|&(_, index)| index).filter(|&index| families.insert(self.nodes[index].family));
        let (mut needed, mut functions): (FxHashSet<usize>, Vec<u32>) = (firsts.collect(), Vec::new());
        for &(_, index) in members.iter().rev() {
            if needed.contains(&index) {
                let node = &mut self.nodes[index];
                needed.extend(&node.callees);
                functions.push(node.id);
                self.candidates.remove(&(node.urgency, index));
                node.state = State::Away { is_ready: node.state == State::Held };
                self.set_results(index, Results::UnderWay);
            }
        }
        functions.reverse();
        Region { functions, size: Size { kind: KIND, bytes } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pace::Paces;

    fn farm(mode: Mode, slots: usize) -> Conditions {
        Conditions { mode, round_trip: 0.1, local_workers: 1, slots, paces: Paces::default() }
    }

    /// It takes a millisecond at the default pace.
    fn function(id: u32, callees: &[u32]) -> Function {
        Function { id, callees: callees.into(), urgency: 0, bytes: Some(1000), likeness: id.into() }
    }

    fn holding(functions: &[Function]) -> Frontier {
        let mut frontier = Frontier::new(functions).unwrap();
        functions.iter().filter(|it| it.callees.is_empty()).for_each(|leaf| assert!(frontier.holds(leaf.id)));
        frontier
    }

    /// So many chains, each of which has every `count`th function.
    fn chains(count: u32, length: u32) -> Vec<Function> {
        (0..count * length).map(|id| function(id, id.checked_sub(count).as_slice())).collect()
    }

    #[test]
    fn a_small_edit_has_no_regions() {
        let mut functions = chains(1, 1000);
        functions.iter_mut().skip(FEWEST_JOBS as usize - 1).for_each(|function| function.bytes = None);
        assert!(Frontier::new(&functions).is_none());
    }

    #[test]
    fn each_chain_travels_whole_but_for_one_that_a_local_worker_begins() {
        let regions = holding(&chains(LEAD as u32 + 3, 90)).distribute(Some(&farm(Mode::Hybrid, 64)));
        let firsts = regions.iter().map(|region| region.functions[0]);
        assert_eq!(BTreeSet::from_iter(firsts), [0, 1, 2].into());
        for Region { functions, .. } in regions {
            assert!(functions.iter().copied().eq((functions[0]..).step_by(LEAD + 3).take(90)), "{functions:?}");
        }
    }

    #[test]
    fn a_twin_waits_for_the_result_unless_a_caller_needs_it() {
        let mut functions = chains(1, 200);
        functions.extend([200, 201].map(|id| Function { likeness: 0, ..function(id, &[]) }));
        functions.push(function(202, &[201]));
        let mut frontier = holding(&functions);
        let [region] = &frontier.distribute(Some(&farm(Mode::Remote, 64)))[..] else { panic!("several regions") };
        let leaves: Vec<u32> = region.functions.iter().copied().filter(|id| [0, 200, 201].contains(id)).collect();
        assert_eq!((region.functions.len(), leaves, frontier.take_freed()), (202, vec![201, 0], None));
        frontier.note_return(region);
        assert_eq!(BTreeSet::from_iter(std::iter::from_fn(|| frontier.take_freed())), [0, 200, 201].into());
    }

    #[test]
    fn every_function_is_freed_once_and_after_its_callees_whatever_the_farm_does() {
        let mut regions_sent = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut make = |id: u32| {
                let callees = BTreeSet::from_iter((0..random.u32(..4).min(id)).map(|_| random.u32(..id)));
                let bytes = [None, Some(0), Some(40_000)].get(random.usize(..12)).copied().unwrap_or(Some(2000));
                let (urgency, likeness) = (random.u64(..9), random.u64(..600));
                Function { id, callees: callees.into_iter().collect(), urgency, bytes, likeness }
            };
            let functions: Vec<Function> = (0..300).map(&mut make).collect();
            let farm = farm([Mode::Hybrid, Mode::Remote][random.usize(..2)], random.usize(1..9));
            let mut frontier = Frontier::new(&functions).unwrap();
            let (mut offered, mut done) = (BTreeSet::new(), BTreeSet::new());
            let (mut running, mut away) = (Vec::new(), Vec::<Region>::new());
            loop {
                for Function { id, callees, .. } in &functions {
                    if callees.iter().all(|callee| done.contains(callee)) && offered.insert(*id) && !frontier.holds(*id)
                    {
                        running.push(*id);
                    }
                }
                for region in frontier.distribute(Some(&farm).filter(|_| random.u8(..100) > 0)) {
                    for (position, &id) in region.functions.iter().enumerate() {
                        let is_there = |callee| done.contains(callee) || region.functions[..position].contains(callee);
                        let Function { callees, bytes, .. } = &functions[id as usize];
                        assert!(bytes.is_some() && callees.iter().all(is_there), "seed {seed}");
                    }
                    away.push(region);
                    regions_sent += 1;
                }
                assert!(away.len() <= farm.slots, "seed {seed}");
                running.extend(std::iter::from_fn(|| frontier.take_freed()));
                match (running.len() + away.len(), running.len()) {
                    (0, _) => break,
                    (all, here) => match random.usize(..all) {
                        ended if ended >= here => frontier.note_return(&away.swap_remove(ended - here)),
                        ended => {
                            let id = running.swap_remove(ended);
                            assert!(offered.contains(&id) && done.insert(id), "seed {seed}");
                            frontier.note_simplified(id);
                        }
                    },
                }
            }
            assert_eq!(done.len(), functions.len(), "seed {seed}");
        }
        assert!(regions_sent > 500, "{regions_sent}");
    }
}
