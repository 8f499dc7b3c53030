//! The strongly connected components of a directed graph, kept current under edits.
//!
//! Every edge between components leads to a lower level. Edits that keep it so, and that take no edge out of a cycle,
//! cost only their edges. Otherwise the edges that do not descend give a ceiling: the highest level to which one leads.
//! No new cycle can rise above it, so Tarjan's algorithm runs only on those ancestors of the edits that lie at or below
//! it. The nodes above it are then lifted as far as they must be.
//!
//! A leaf that gains an edge would so lift all its ancestors. If there is room below, a short search first tries to
//! make the edge descend by sinking what it leads to.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::graph::{Lists, components};
use crate::relation::Relation;

/// How many nodes and edges one settle may look at for sinking.
const SINKING_STEPS: usize = 1024;

/// A new level for some components, by the old level and the leader of each.
type Levels = BTreeMap<(u32, u32), u32>;

/// A graph over dense indices. A node that was never mentioned has no edges and level 0.
///
/// Edges can be read at any time. Cycles and levels hold once [`Condensation::settle`] has followed the last edit.
#[derive(Debug, Default)]
pub struct Condensation {
    nodes: Vec<Node>,
    predecessors: Relation,
    /// The nodes whose successors have changed since the last settle.
    edited: Vec<u32>,
    /// The first member of each cycle that has lost an edge since then.
    broken: Vec<u32>,
    /// The level of a leaf that has not sunk.
    ground: u32,
}

#[derive(Clone, Debug, Default)]
struct Node {
    successors: Box<[u32]>,
    cycle: Option<Arc<[u32]>>,
    level: u32,
}

impl Condensation {
    /// A graph whose levels only order its components. Their leaves start high enough to sink.
    pub fn with_room_below() -> Self {
        Self { ground: 1 << 31, ..Self::default() }
    }

    /// They may come in any order, and more than once.
    pub fn set_successors(&mut self, node: u32, successors: impl IntoIterator<Item = u32>) {
        let mut after: Vec<u32> = successors.into_iter().collect();
        after.sort_unstable();
        after.dedup();
        if after == self.successors(node) {
            return;
        }
        let highest = after.last().map_or(node, |&last| last.max(node)) as usize;
        if self.nodes.len() <= highest {
            self.nodes.resize(highest + 1, Node { level: self.ground, ..Node::default() });
        }
        let before = std::mem::take(&mut self.nodes[node as usize].successors);
        for &lost in before.iter().filter(|it| after.binary_search(it).is_err()) {
            self.predecessors.remove(lost, node);
            if lost != node && self.are_together(lost, node) {
                self.broken.push(self.leader(node));
            }
        }
        for &gained in after.iter().filter(|it| before.binary_search(it).is_err()) {
            self.predecessors.insert(gained, node);
        }
        self.nodes[node as usize].successors = after.into();
        if self.cycle(node).is_none() {
            // Or an edge that is turned round again and again would lift its ends without limit.
            self.nodes[node as usize].level = self.level(node).min(self.least_level(node).max(self.ground));
        }
        self.edited.push(node);
    }

    /// Ends a batch of edits. Returns the nodes whose component has other members than at the last settle.
    pub fn settle(&mut self) -> Vec<u32> {
        self.sink_successors();
        let (seeds, ceiling) = self.take_seeds();
        let (region, edges) = self.ancestors(seeds, ceiling);
        let mut regrouped = Vec::new();
        for component in components(&edges, 0..region.len() as u32).iter() {
            let mut members: Vec<u32> = component.iter().map(|&place| region[place as usize]).collect();
            members.sort_unstable();
            if members != self.members(&members[0]) {
                let cycle = (members.len() > 1).then(|| Arc::from(&members[..]));
                for &member in &members {
                    self.nodes[member as usize].cycle = cycle.clone();
                }
                regrouped.extend(&members);
            }
            let least = members.iter().map(|&member| self.least_level(member)).fold(0, u32::max);
            let level = if least > 0 { least } else { self.level(members[0]).min(self.ground) };
            for member in members {
                self.nodes[member as usize].level = level;
            }
        }
        self.lift_ancestors(&region);
        regrouped.sort_unstable();
        regrouped
    }

    /// In ascending order, each once.
    pub fn successors(&self, node: u32) -> &[u32] {
        self.nodes.get(node as usize).map_or(&[], |node| &node.successors)
    }

    /// In ascending order, each once.
    pub fn predecessors(&self, node: u32) -> impl Iterator<Item = u32> {
        self.predecessors.get(node)
    }

    /// The members of the node's component in ascending order, if there are several. They all share the list.
    pub fn cycle(&self, node: u32) -> Option<&Arc<[u32]>> {
        self.nodes.get(node as usize)?.cycle.as_ref()
    }

    /// Equal within a component, and greater than that of every other component to which it has an edge.
    ///
    /// It is the least such number in a new graph. Once edges have been removed it may be greater.
    pub fn level(&self, node: u32) -> u32 {
        self.nodes.get(node as usize).map_or(self.ground, |node| node.level)
    }

    /// About how many bytes it holds.
    pub fn footprint(&self) -> usize {
        // The successors and the cycles take about half as much as the predecessors.
        self.nodes.capacity() * size_of::<Node>() + self.predecessors.footprint() * 3 / 2
    }

    /// The members of the node's component in ascending order, be it the only one.
    pub(crate) fn members<'a>(&'a self, node: &'a u32) -> &'a [u32] {
        self.cycle(*node).map_or(std::slice::from_ref(node), |cycle| cycle)
    }

    /// The first member of the node's component.
    pub(crate) fn leader(&self, node: u32) -> u32 {
        self.members(&node)[0]
    }

    pub(crate) fn are_together(&self, a: u32, b: u32) -> bool {
        self.leader(a) == self.leader(b)
    }

    /// The least level that the node's own edges allow.
    fn least_level(&self, node: u32) -> u32 {
        let outside = self.successors(node).iter().filter(|&&successor| !self.are_together(node, successor));
        outside.map(|&successor| self.level(successor) + 1).fold(0, u32::max)
    }

    /// Makes the edges of as many edited nodes descend as [`SINKING_STEPS`] allows.
    fn sink_successors(&mut self) {
        let mut steps = SINKING_STEPS;
        for node in self.edited.clone() {
            for (sunk, level) in self.sinking(node, &mut steps).unwrap_or_default() {
                self.nodes[sunk as usize].level = level;
            }
        }
    }

    /// The descendants of `node` that must sink, with their levels. `None` if there is no room, if the steps run out,
    /// or if one of them has an edge that does not descend, as on a new cycle.
    fn sinking(&self, node: u32, steps: &mut usize) -> Option<Vec<(u32, u32)>> {
        // From the highest down, none sinks twice.
        let (mut limits, mut sunk) = (BTreeMap::new(), Vec::new());
        self.note_limits(node, self.level(node), &mut limits, steps)?;
        while let Some(((old, leader), level)) = limits.pop_last() {
            for &member in self.members(&leader) {
                self.note_limits(member, level, &mut limits, steps)?;
                if self.least_level(member) > old {
                    return None;
                }
                sunk.push((member, level));
            }
        }
        Some(sunk)
    }

    fn note_limits(&self, node: u32, level: u32, limits: &mut Levels, steps: &mut usize) -> Option<()> {
        *steps = steps.checked_sub(1 + self.successors(node).len())?;
        for &successor in self.successors(node) {
            if self.level(successor) >= level && !self.are_together(node, successor) {
                let limit = limits.entry((self.level(successor), self.leader(successor))).or_insert(u32::MAX);
                *limit = level.checked_sub(1)?.min(*limit);
            }
        }
        Some(())
    }

    /// The nodes that have an edge that does not descend or lie in a broken cycle, and the ceiling.
    fn take_seeds(&mut self) -> (Vec<u32>, u32) {
        let [edited, broken] = [&mut self.edited, &mut self.broken].map(|pending| {
            let mut nodes = std::mem::take(pending);
            nodes.sort_unstable();
            nodes.dedup();
            nodes
        });
        let (mut seeds, mut ceiling) = (Vec::new(), 0);
        for node in edited {
            let least = self.least_level(node);
            if least > self.level(node) {
                seeds.push(node);
                ceiling = ceiling.max(least - 1);
            }
        }
        for leader in broken {
            seeds.extend(self.members(&leader));
            ceiling = ceiling.max(self.level(leader));
        }
        (seeds, ceiling)
    }

    /// The seeds and their ancestors up to level `ceiling`, and the edges among them by their places in that list.
    fn ancestors(&self, mut pending: Vec<u32>, ceiling: u32) -> (Vec<u32>, Lists<u32>) {
        let (mut region, mut places) = (Vec::new(), FxHashMap::default());
        while let Some(node) = pending.pop() {
            places.entry(node).or_insert_with(|| {
                pending.extend(self.predecessors(node).filter(|&predecessor| self.level(predecessor) <= ceiling));
                region.push(node);
                region.len() as u32 - 1
            });
        }
        let mut edges = Lists::new();
        for &node in &region {
            edges.push(self.successors(node).iter().filter_map(|successor| places.get(successor).copied()));
        }
        (region, edges)
    }

    /// Lifts what lies above `region` until every edge descends again.
    fn lift_ancestors(&mut self, region: &[u32]) {
        // From the lowest up, none is lifted twice.
        let mut needs = BTreeMap::new();
        for &node in region {
            self.note_needs(node, &mut needs);
        }
        while let Some(((_, leader), level)) = needs.pop_first() {
            for member in self.members(&leader).to_vec() {
                self.nodes[member as usize].level = level;
                self.note_needs(member, &mut needs);
            }
        }
    }

    fn note_needs(&self, node: u32, needs: &mut Levels) {
        let level = self.level(node);
        for predecessor in self.predecessors(node) {
            if self.level(predecessor) <= level && !self.are_together(predecessor, node) {
                let needed = needs.entry((self.level(predecessor), self.leader(predecessor))).or_default();
                *needed = (level + 1).max(*needed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::testing::generate::Random;

    /// The component of each node, from the definition.
    fn mutually_reachable(edges: &[BTreeSet<u32>]) -> Vec<Vec<u32>> {
        let reach = |start: u32| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(node) = pending.pop() {
                if seen.insert(node) {
                    pending.extend(&edges[node as usize]);
                }
            }
            seen
        };
        let reached: Vec<_> = (0..edges.len() as u32).map(reach).collect();
        let component = |node: u32| {
            reached[node as usize].iter().copied().filter(|&other| reached[other as usize].contains(&node)).collect()
        };
        (0..edges.len() as u32).map(component).collect()
    }

    /// The component of each node, by Tarjan's algorithm on the whole graph.
    fn from_scratch(edges: &[BTreeSet<u32>]) -> Vec<Vec<u32>> {
        let (mut lists, mut found) = (Lists::new(), vec![Vec::new(); edges.len()]);
        for successors in edges {
            lists.push(successors.iter().copied());
        }
        for members in components(&lists, 0..edges.len() as u32).iter() {
            for &member in members {
                found[member as usize] = members.to_vec();
            }
        }
        found
    }

    #[test]
    fn random_edits_agree_with_the_definition() {
        check_random_edits(0..300, 24, mutually_reachable);
    }

    #[test]
    fn random_edits_agree_with_a_run_from_scratch() {
        check_random_edits(300..340, 150, from_scratch);
    }

    fn check_random_edits(seeds: std::ops::Range<u64>, sizes: usize, oracle: fn(&[BTreeSet<u32>]) -> Vec<Vec<u32>>) {
        for seed in seeds {
            let has_room = seed % 2 == 1;
            let mut graph = if has_room { Condensation::with_room_below() } else { Condensation::default() };
            let mut random = Random(seed);
            let (size, degree) = (2 + random.below(sizes), 3 + random.below(2));
            let mut edges = vec![BTreeSet::new(); size];
            let mut before = oracle(&edges);
            for batch in 0..40 {
                for _ in 0..random.pick(&[1, 1, 2, 4, size]) {
                    let node = random.below(size);
                    let successors: Vec<u32> = (0..random.below(degree)).map(|_| random.below(size) as u32).collect();
                    edges[node] = successors.iter().copied().collect();
                    graph.set_successors(node as u32, successors);
                }
                let after = oracle(&edges);
                let regrouped = (0..size as u32).filter(|&node| before[node as usize] != after[node as usize]);
                assert_eq!(graph.settle(), Vec::from_iter(regrouped), "seed {seed}");
                for (node, members) in (0..).zip(&after) {
                    assert!(graph.successors(node).iter().eq(&edges[node as usize]));
                    let predecessors = (0..size as u32).filter(|&from| edges[from as usize].contains(&node));
                    assert!(graph.predecessors(node).eq(predecessors));
                    assert_eq!(graph.cycle(node).map(|it| &it[..]), (members.len() > 1).then_some(&members[..]));
                    assert_eq!(graph.cycle(node).map(Arc::as_ptr), graph.cycle(members[0]).map(Arc::as_ptr));
                    assert_eq!(graph.level(node), graph.level(members[0]), "seed {seed}");
                    let below = members.iter().flat_map(|&it| &edges[it as usize]).filter(|it| !members.contains(it));
                    let least = below.map(|&it| graph.level(it) + 1).fold(0, u32::max);
                    let may_be_greater = batch > 0 || has_room;
                    assert!(graph.level(node) == least || (may_be_greater && graph.level(node) > least), "seed {seed}");
                }
                before = after;
            }
        }
    }

    #[test]
    fn turning_an_edge_round_does_not_lift_its_ends() {
        let mut graph = Condensation::default();
        for (from, to) in [(0, 1), (1, 0)].repeat(10) {
            graph.set_successors(from, [to]);
            graph.set_successors(to, []);
            graph.settle();
            assert_eq!([from, to, 7].map(|node| graph.level(node)), [1, 0, 0]);
        }
    }

    #[test]
    fn a_leaf_that_gains_an_edge_leaves_its_ancestors_alone() {
        let mut graph = Condensation::with_room_below();
        for node in 3..5000 {
            graph.set_successors(node, [2, node - 1]);
        }
        graph.set_successors(1, [0]);
        graph.settle();
        let levels = |graph: &Condensation| Vec::from_iter((2..5000).map(|node| graph.level(node)));
        let before = levels(&graph);
        graph.set_successors(2, [1]);
        graph.settle();
        assert_eq!(levels(&graph), before);
        assert!(graph.level(0) < graph.level(1) && graph.level(1) < graph.level(2));
    }

    #[test]
    fn long_chains_and_cycles_need_no_stack() {
        const LAST: u32 = 50_000;
        let mut graph = Condensation::default();
        for node in 0..LAST {
            graph.set_successors(node, [node + 1]);
        }
        assert_eq!((graph.settle().len(), graph.level(0)), (0, LAST));
        graph.set_successors(LAST, [LAST + 1]);
        assert_eq!((graph.settle().len(), graph.level(0)), (0, LAST + 1));
        graph.set_successors(LAST, [1]);
        assert_eq!((graph.settle().len(), graph.cycle(0)), (LAST as usize, None));
    }
}
