//! What the roots lead to, and how all of that uses each symbol, kept current under edits.
//!
//! Each reachable symbol has a depth, and is either a root or is used by a reachable symbol of lesser depth. Since depths
//! fall along such a chain, a cycle cannot keep itself alive. An edit looks only at the symbols that lose that support.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use bincode::{Decode, Encode};
use optd_jobs::Uses;
use rustc_hash::FxHashMap;

use super::entry::Edge;
use super::ids::{SymbolId, Table};

/// How the reachable symbols use one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Usage {
    pub reachable: bool,
    pub only_called: bool,
    pub only_read: bool,
    pub only_written: bool,
    pub is_called: bool,
    pub has_one_call: bool,
    /// A label's address is not its function's.
    pub address_taken: bool,
    pub result_used: bool,
}

#[derive(Default)]
struct Node {
    edges: Box<[Edge]>,
    is_root: bool,
    /// 0 if it is not reachable.
    depth: u32,
    calls: u32,
    /// How many edges to it are other than calls, other than reads, other than writes, take its address, and use its result.
    counts: [u32; 5],
}

#[derive(Default)]
pub struct Census {
    nodes: Table<Node>,
    /// Each edge, with its target first.
    users: BTreeSet<(SymbolId, SymbolId)>,
    /// For the symbols that the edits so far have touched: their usage before them.
    before: FxHashMap<SymbolId, Usage>,
    /// Those that may have lost their support, and those that may have become reachable.
    doubtful: Vec<SymbolId>,
    hopeful: Vec<SymbolId>,
}

impl Census {
    pub fn usage(&self, id: SymbolId) -> Usage {
        let Node { depth, calls, counts: [not_calls, not_reads, not_writes, addresses, results], .. } = self.nodes[id];
        Usage {
            reachable: depth > 0,
            only_called: not_calls == 0,
            only_read: not_reads == 0,
            only_written: not_writes == 0,
            is_called: calls > 0,
            has_one_call: calls == 1,
            address_taken: addresses > 0,
            result_used: results > 0,
        }
    }

    /// Makes [`Self::usage`] say what another census does. This one must then not be edited.
    pub fn assume(&mut self, id: SymbolId, usage: Usage) {
        let Usage { reachable, only_called, only_read, only_written, address_taken, result_used, .. } = usage;
        let counts = [!only_called, !only_read, !only_written, address_taken, result_used].map(u32::from);
        let calls = if usage.has_one_call { 1 } else { 2 * u32::from(usage.is_called) };
        self.nodes[id] = Node { depth: reachable.into(), calls, counts, ..Node::default() };
    }

    pub fn is_reachable(&self, id: SymbolId) -> bool {
        self.nodes[id].depth > 0
    }

    /// Those that have an edge to `id`, reachable or not.
    pub fn users(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        self.users.range((id, SymbolId(0))..=(id, SymbolId(u32::MAX))).map(|&(_, user)| user)
    }

    pub fn footprint(&self) -> usize {
        self.nodes.footprint() + self.users.len() * (size_of::<Edge>() + size_of::<(SymbolId, SymbolId)>() * 3 / 2)
    }

    /// Takes effect with [`Self::settle`].
    pub fn set(&mut self, id: SymbolId, is_root: bool, edges: Vec<Edge>) {
        if (self.nodes[id].is_root, &*self.nodes[id].edges) == (is_root, &edges[..]) {
            return;
        }
        let is_reachable = self.is_reachable(id);
        if is_reachable {
            self.count(id, u32::wrapping_sub);
            self.doubtful.extend(self.nodes[id].edges.iter().map(|edge| edge.symbol).chain([id]));
            self.hopeful.extend(edges.iter().map(|edge| edge.symbol));
        }
        self.hopeful.extend(is_root.then_some(id));
        for edge in &self.nodes[id].edges {
            self.users.remove(&(edge.symbol, id));
        }
        self.users.extend(edges.iter().map(|edge| (edge.symbol, id)));
        (self.nodes[id].is_root, self.nodes[id].edges) = (is_root, edges.into());
        if is_reachable {
            self.count(id, u32::wrapping_add);
        }
    }

    /// Ends a batch of edits. Returns the symbols whose usage has changed, sorted.
    pub fn settle(&mut self) -> Vec<SymbolId> {
        self.drop_unsupported();
        self.spread();
        let before = std::mem::take(&mut self.before);
        let mut changed: Vec<_> =
            before.into_iter().filter(|&(id, was)| was != self.usage(id)).map(|it| it.0).collect();
        changed.sort_unstable();
        changed
    }

    /// The depth of a reachable user, if there is one under `limit`.
    fn support(&self, id: SymbolId, limit: u32) -> Option<u32> {
        let root = self.nodes[id].is_root.then_some(0);
        root.or_else(|| self.users(id).map(|user| self.nodes[user].depth).find(|depth| (1..limit).contains(depth)))
    }

    /// Shallow symbols go first, so that any support which is found is there to stay.
    fn drop_unsupported(&mut self) {
        let mut doubtful: BinaryHeap<_> =
            self.doubtful.drain(..).map(|id| Reverse((self.nodes[id].depth, id))).collect();
        while let Some(Reverse((depth, id))) = doubtful.pop() {
            if self.is_reachable(id) && self.support(id, depth).is_none() {
                self.remember(id);
                self.count(id, u32::wrapping_sub);
                self.nodes[id].depth = 0;
                self.hopeful.push(id);
                let used = self.nodes[id].edges.iter().map(|edge| (self.nodes[edge.symbol].depth, edge.symbol));
                doubtful.extend(used.filter(|&(deeper, _)| deeper > depth).map(Reverse));
            }
        }
    }

    fn spread(&mut self) {
        let mut hopeful = std::mem::take(&mut self.hopeful);
        hopeful.retain(|&id| !self.is_reachable(id));
        let mut reached: VecDeque<_> =
            hopeful.iter().filter_map(|&id| Some((id, self.support(id, u32::MAX)?))).collect();
        while let Some((id, support)) = reached.pop_front() {
            if !self.is_reachable(id) {
                self.remember(id);
                self.nodes[id].depth = support + 1;
                self.count(id, u32::wrapping_add);
                let used = self.nodes[id].edges.iter().filter(|edge| !self.is_reachable(edge.symbol));
                reached.extend(used.map(|edge| (edge.symbol, support + 1)));
            }
        }
    }

    fn remember(&mut self, id: SymbolId) {
        let usage = self.usage(id);
        self.before.entry(id).or_insert(usage);
    }

    /// Adds a symbol's edges to the counts of their targets, or takes them away.
    fn count(&mut self, user: SymbolId, change: fn(u32, u32) -> u32) {
        for index in 0..self.nodes[user].edges.len() {
            let Edge { symbol, uses, calls, .. } = self.nodes[user].edges[index];
            self.remember(symbol);
            let node = &mut self.nodes[symbol];
            node.calls = change(node.calls, calls);
            let uncounted = [Uses::CALLS, Uses::READ, Uses::WRITTEN, Uses::CALLS | Uses::LABEL, !Uses::RESULT_USED];
            for (count, allowed) in node.counts.iter_mut().zip(uncounted) {
                *count = change(*count, u32::from(!allowed.contains(uses)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The plain way, from nothing.
    fn usages(nodes: &[(bool, Vec<Edge>)]) -> Vec<Usage> {
        let mut reachable = vec![false; nodes.len()];
        let mut stack: Vec<usize> = (0..nodes.len()).filter(|&index| nodes[index].0).collect();
        let mut edges: Vec<Edge> = Vec::new();
        while let Some(index) = stack.pop() {
            if !std::mem::replace(&mut reachable[index], true) {
                stack.extend(nodes[index].1.iter().map(|edge| edge.symbol.index()));
                edges.extend(&nodes[index].1);
            }
        }
        let usage = |(index, reachable)| {
            let incoming = edges.iter().filter(move |edge| edge.symbol.index() == index);
            let uses = incoming.clone().fold(Uses::empty(), |all, edge| all | edge.uses);
            Usage {
                reachable,
                only_called: Uses::CALLS.contains(uses),
                only_read: Uses::READ.contains(uses),
                only_written: Uses::WRITTEN.contains(uses),
                is_called: uses.contains(Uses::CALLED),
                has_one_call: incoming.map(|edge| edge.calls).sum::<u32>() == 1,
                address_taken: uses.intersects(Uses::READ | Uses::WRITTEN | Uses::ESCAPES),
                result_used: uses.contains(Uses::RESULT_USED),
            }
        };
        reachable.into_iter().enumerate().map(usage).collect()
    }

    #[test]
    fn after_any_edits_it_is_as_if_counted_anew() {
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut nodes = vec![(false, Vec::new()); 24];
            let mut census = Census::default();
            for _ in 0..100 {
                let before = usages(&nodes);
                for _ in 0..random.usize(1..4) {
                    let edges = (0..random.usize(..4)).map(|_| {
                        let uses = [Uses::CALLED, Uses::CALLS, Uses::READ, Uses::WRITTEN, Uses::ESCAPES, Uses::LABEL];
                        Edge::new(SymbolId(random.u32(..24)), uses[random.usize(..uses.len())])
                    });
                    let (edges, id, is_root): (Vec<_>, _, _) =
                        (edges.collect(), random.u32(..24), random.u8(..10) == 0);
                    census.set(SymbolId(id), is_root, edges.clone());
                    nodes[id as usize] = (is_root, edges);
                }
                let (changed, after) = (census.settle(), usages(&nodes));
                let ids = (0..24).map(SymbolId);
                assert_eq!(ids.clone().map(|id| census.usage(id)).collect::<Vec<_>>(), after, "seed {seed}");
                assert_eq!(changed, ids.filter(|id| before[id.index()] != after[id.index()]).collect::<Vec<_>>());
            }
        }
    }
}
