//! The functions that a pass has yet to visit, in the order of the call graph's condensation.

use std::collections::BinaryHeap;

use super::pass::Pass;
use crate::Condensation;

/// Why a function must be visited.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// The function or its call cycle is not what it was.
    Edited,
    /// One of its inputs may differ.
    Input,
    /// This caller may pass something else.
    Caller(u32),
}

pub(super) struct Worklist<'a> {
    graph: &'a Condensation,
    /// By pass. The rank and the leader of a component, then one of its members.
    heaps: [BinaryHeap<(u32, u32, u32, Reason)>; Pass::COUNT],
    /// How many entries it has been given.
    pub pushed: u64,
}

impl<'a> Worklist<'a> {
    pub fn new(graph: &'a Condensation) -> Self {
        Self { graph, heaps: Default::default(), pushed: 0 }
    }

    pub fn push(&mut self, pass: Pass, function: u32, reason: Reason) {
        let level = self.graph.level(function);
        let rank = if pass.finds_arguments() { level } else { u32::MAX - level };
        self.heaps[pass.index()].push((rank, self.graph.leader(function), function, reason));
        self.pushed += 1;
    }

    /// Takes the entries of the next component, each once and those of one function together.
    pub fn pop(&mut self, pass: Pass) -> Option<Vec<(u32, Reason)>> {
        let heap = &mut self.heaps[pass.index()];
        let leader = heap.peek()?.1;
        let mut entries = Vec::new();
        while let Some(&(_, _, function, reason)) = heap.peek().filter(|entry| entry.1 == leader) {
            entries.push((function, reason));
            heap.pop();
        }
        entries.dedup();
        Some(entries)
    }
}
