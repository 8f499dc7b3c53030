//! When a function may be simplified: once none of its callees can change any more.
//!
//! Which callees are going to change is known only as results come in, and finding all that might would cost as much
//! as the program is large. But a change travels only to higher levels. So a callee is final if it has been seen to, or
//! if it is not pending and nothing is pending below its level.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::SymbolId;

/// Calls, with their cycles cut.
pub trait Calls {
    fn callees(&self, function: SymbolId) -> &[SymbolId];

    /// A number for the cycle that it was in.
    fn cycle(&self, function: SymbolId) -> Option<u32>;

    fn in_one_cycle(&self, one: SymbolId, other: SymbolId) -> bool {
        self.cycle(one).is_some_and(|cycle| self.cycle(other) == Some(cycle))
    }
}

pub trait Layers: Calls {
    /// Greater than that of each callee.
    fn level(&self, function: SymbolId) -> u64;
}

pub struct Schedule<'l, L> {
    layers: &'l L,
    /// Those that are waiting, ready or running.
    pending: BTreeSet<(u64, SymbolId)>,
    done: FxHashSet<SymbolId>,
    /// Functions to look at, each with how many of its callees are known to be final.
    unexamined: Vec<(SymbolId, usize)>,
    /// The same, by the pending callee that they wait for, or by the level that the work has to reach.
    behind_callee: FxHashMap<SymbolId, Vec<(SymbolId, usize)>>,
    behind_level: BinaryHeap<Reverse<(u64, SymbolId, usize)>>,
}

impl<'l, L: Layers> Schedule<'l, L> {
    pub fn new(layers: &'l L) -> Self {
        let (pending, done, unexamined, behind_callee, behind_level) = Default::default();
        Self { layers, pending, done, unexamined, behind_callee, behind_level }
    }

    /// Once work has begun, only the direct and indirect callers of a pending function may be added.
    pub fn add(&mut self, function: SymbolId) {
        if !self.done.contains(&function) && self.pending.insert((self.layers.level(function), function)) {
            self.unexamined.push((function, 0));
        }
    }

    pub fn finish(&mut self, function: SymbolId) {
        self.pending.remove(&(self.layers.level(function), function));
        self.done.insert(function);
        self.unexamined.extend(self.behind_callee.remove(&function).into_iter().flatten());
    }

    /// Callees first.
    pub fn pending(&self) -> impl Iterator<Item = SymbolId> {
        self.pending.iter().map(|&(_, function)| function)
    }

    /// How many functions are done, and how many there are so far.
    pub fn progress(&self) -> (u32, u32) {
        (self.done.len() as u32, (self.done.len() + self.pending.len()) as u32)
    }

    /// A function that may begin. `None` until another has finished, or for good if none is under way.
    pub fn next(&mut self) -> Option<SymbolId> {
        let floor = self.pending.first()?.0;
        while let Some(&Reverse((_, function, known))) = self.behind_level.peek().filter(|it| it.0.0 <= floor) {
            self.behind_level.pop();
            self.unexamined.push((function, known));
        }
        'functions: while let Some((function, known)) = self.unexamined.pop() {
            for (known, &callee) in self.layers.callees(function).iter().enumerate().skip(known) {
                let level = self.layers.level(callee);
                if self.pending.contains(&(level, callee)) {
                    self.behind_callee.entry(callee).or_default().push((function, known));
                    continue 'functions;
                } else if level > floor && !self.done.contains(&callee) {
                    self.behind_level.push(Reverse((level, function, known)));
                    continue 'functions;
                }
            }
            return Some(function);
        }
        None
    }

    /// For each pending function, the weight of the heaviest chain of pending ones that waits on it, itself included.
    pub fn urgencies(&self, weight: impl Fn(SymbolId) -> u64) -> FxHashMap<SymbolId, u64> {
        let mut urgencies: FxHashMap<SymbolId, u64> = self.pending.iter().map(|&(_, id)| (id, 0)).collect();
        for &(_, function) in self.pending.iter().rev() {
            let urgency = urgencies[&function] + weight(function);
            urgencies.insert(function, urgency);
            for &callee in self.layers.callees(function) {
                urgencies.entry(callee).and_modify(|known| *known = urgency.max(*known));
            }
        }
        urgencies
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Calls for Vec<Vec<SymbolId>> {
        fn callees(&self, function: SymbolId) -> &[SymbolId] {
            &self[function.index()]
        }

        fn cycle(&self, _: SymbolId) -> Option<u32> {
            None
        }
    }

    /// Each function calls only lower numbers, which are their levels.
    impl Layers for Vec<Vec<SymbolId>> {
        fn level(&self, function: SymbolId) -> u64 {
            function.0.into()
        }
    }

    fn reaches(calls: &[Vec<SymbolId>], from: SymbolId, to: SymbolId) -> bool {
        calls[from.index()].iter().any(|&callee| callee == to || reaches(calls, callee, to))
    }

    #[test]
    fn nothing_runs_before_a_function_below_it_whatever_the_changes_reach() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let callees = |function| (0..function).filter(|_| random.u8(..6) == 0).map(SymbolId).collect();
            let calls: Vec<Vec<SymbolId>> = (0..16).map(callees).collect();
            let mut schedule = Schedule::new(&calls);
            for _ in 0..3 {
                schedule.add(SymbolId(random.u32(..16)));
            }
            let (mut begun, mut running) = (Vec::new(), Vec::new());
            loop {
                while let Some(function) = schedule.next() {
                    assert!(!begun.iter().any(|&other| other == function || reaches(&calls, other, function)));
                    assert!(!running.iter().any(|&other| reaches(&calls, function, other)), "seed {seed}");
                    begun.push(function);
                    running.push(function);
                }
                if running.is_empty() {
                    break;
                }
                let ended = running.swap_remove(random.usize(..running.len()));
                for caller in (0..16).map(SymbolId).filter(|&caller| reaches(&calls, caller, ended)) {
                    if random.bool() {
                        schedule.add(caller);
                    }
                }
                schedule.finish(ended);
            }
            assert_eq!(schedule.progress(), (begun.len() as u32, begun.len() as u32));
        }
    }

    #[test]
    fn when_all_is_new_a_function_waits_only_for_its_own_callees() {
        let calls = vec![vec![], vec![], vec![SymbolId(1)], vec![SymbolId(2)]];
        let mut schedule = Schedule::new(&calls);
        for function in 0..4 {
            schedule.add(SymbolId(function));
        }
        assert_eq!(schedule.urgencies(|_| 1)[&SymbolId(1)], 3);
        assert_eq!([schedule.next(), schedule.next(), schedule.next()], [Some(SymbolId(1)), Some(SymbolId(0)), None]);
        for function in [1, 2] {
            schedule.finish(SymbolId(function));
            assert_eq!(schedule.next(), Some(SymbolId(function + 1)));
        }
    }
}
