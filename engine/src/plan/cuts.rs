//! Where a call cycle is cut, so that its functions can be simplified callees first.
//!
//! A function whose call to another is cut sees only that one's declaration. Cuts go first where they cost no
//! inlining, and depend only on the functions in the cycle, so an edit elsewhere does not move them.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

/// Each round opens every remaining cycle at one function. What is left after these is cut by rank alone.
const CAREFUL_ROUNDS: usize = 24;

/// What is lost by cutting a call, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    Attributes,
    Inlining,
    LastCall,
    ForcedInlining,
}

/// Functions are numbered by rank: the higher, the less likely to be inlined.
#[derive(Clone, Copy)]
pub struct Call {
    pub caller: u32,
    pub callee: u32,
    pub stake: Stake,
}

/// Moves the calls that are on no cycle into `kept`, and returns the others, grouped by cycle.
fn cycles(calls: Vec<Call>, kept: &mut Vec<Call>) -> Vec<Vec<Call>> {
    let mut graph = DiGraph::<(), ()>::new();
    let mut nodes: FxHashMap<u32, NodeIndex> = FxHashMap::default();
    for call in &calls {
        let [from, to] = [call.caller, call.callee].map(|id| *nodes.entry(id).or_insert_with(|| graph.add_node(())));
        graph.add_edge(from, to, ());
    }
    let components = kosaraju_scc(&graph);
    let mut component_of = vec![0; graph.node_count()];
    for (index, component) in components.iter().enumerate() {
        for node in component {
            component_of[node.index()] = index;
        }
    }
    let mut groups = vec![Vec::new(); components.len()];
    for call in calls {
        let [from, to] = [call.caller, call.callee].map(|id| component_of[nodes[&id].index()]);
        if from == to { groups[from].push(call) } else { kept.push(call) }
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// The calls that are not cut.
pub fn without_cycles(calls: Vec<Call>) -> Vec<Call> {
    let mut kept = Vec::new();
    let mut open = vec![(0, calls)];
    while let Some((round, mut cycle)) = open.pop() {
        let Some(least) = cycle.iter().map(|call| call.stake).min() else { continue };
        let largest = cycle.iter().filter(|call| call.stake == least).map(|call| call.callee).max();
        let must_cut = |call: &Call| match least {
            Stake::Attributes => true,
            _ if round < CAREFUL_ROUNDS => Some(call.callee) == largest,
            _ => Some(call.callee) == largest || call.callee > call.caller,
        };
        cycle.retain(|call| call.stake != least || !must_cut(call));
        open.extend(cycles(cycle, &mut kept).into_iter().map(|cycle| (round + 1, cycle)));
    }
    kept
}

/// For each function, the length of the longest chain of `calls` that starts there. They must form no cycle.
pub fn heights(functions: usize, calls: &[Call]) -> Vec<u32> {
    let (mut callers, mut callees_left) = (vec![Vec::new(); functions], vec![0; functions]);
    for call in calls {
        callers[call.callee as usize].push(call.caller as usize);
        callees_left[call.caller as usize] += 1;
    }
    let mut heights = vec![0; functions];
    let mut ready: Vec<usize> = (0..functions).filter(|&function| callees_left[function] == 0).collect();
    while let Some(callee) = ready.pop() {
        for &caller in &callers[callee] {
            heights[caller] = heights[caller].max(heights[callee] + 1);
            callees_left[caller] -= 1;
            ready.extend((callees_left[caller] == 0).then_some(caller));
        }
    }
    heights
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(calls: &[(u32, u32, Stake)]) -> Vec<Call> {
        without_cycles(calls.iter().map(|&(caller, callee, stake)| Call { caller, callee, stake }).collect())
    }

    fn kept(calls: &[(u32, u32, Stake)]) -> Vec<(u32, u32)> {
        let mut kept: Vec<_> = cut(calls).iter().map(|call| (call.caller, call.callee)).collect();
        kept.sort_unstable();
        kept
    }

    #[test]
    fn a_cycle_is_cut_where_least_is_lost() {
        use Stake::*;
        assert_eq!(kept(&[(0, 1, Attributes), (1, 2, Inlining), (2, 0, Inlining)]), [(1, 2), (2, 0)]);
        assert_eq!(kept(&[(0, 1, Inlining), (1, 2, Inlining), (2, 0, Inlining)]), [(0, 1), (2, 0)]);
        assert_eq!(kept(&[(0, 1, ForcedInlining), (1, 0, LastCall)]), [(0, 1)]);
        assert_eq!(kept(&[(0, 1, ForcedInlining), (1, 0, ForcedInlining)]), [(1, 0)]);
    }

    #[test]
    fn a_complete_graph_ends_up_ordered() {
        let all: Vec<_> =
            (0..60).flat_map(|a| (0..60).filter(move |&b| a != b).map(move |b| (a, b, Stake::Inlining))).collect();
        let kept = cut(&all);
        assert_eq!(kept.len(), all.len() / 2);
        assert_eq!(heights(60, &kept), (0..60).collect::<Vec<_>>());
    }
}
