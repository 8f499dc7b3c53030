//! The order in which functions are simplified: callees first, with call cycles cut.
//!
//! A function whose call to another is cut sees only that one's declaration. Cuts go first where they cost no
//! inlining, and depend only on the functions in the cycle, so an edit elsewhere does not move them.

use std::cmp::Reverse;

use optd_jobs::Uses;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::imports::{Import, Rule, Site};
use super::program::{Form, SymbolId};

/// Each round opens every remaining cycle at one function. What is left after these is cut by rank alone.
const CAREFUL_ROUNDS: usize = 24;

/// What is lost by cutting a call, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stake {
    Attributes,
    Inlining,
    LastCall,
    ForcedInlining,
}

#[derive(Clone, Copy)]
struct Call {
    caller: SymbolId,
    callee: SymbolId,
    stake: Stake,
}

pub struct Order {
    /// By symbol: the callees that are simplified before it. Sorted.
    pub callees: Vec<Vec<SymbolId>>,
    pub callers: Vec<Vec<SymbolId>>,
    /// By symbol: the size of the longest chain of functions that waits on it, itself included.
    pub urgency: Vec<u64>,
    /// The number of the call cycle that a function is in.
    cycles: FxHashMap<SymbolId, usize>,
}

impl Order {
    pub fn new(rule: Rule<'_>, functions: &[SymbolId]) -> Self {
        let program = rule.program;
        let mut calls = Vec::new();
        for &caller in functions {
            for (callee, uses) in program.references(caller, Form::Solved) {
                if rule.is_known(callee, uses) && callee != caller && uses.contains(Uses::CALLED) {
                    let stake = match rule.decide(callee, uses, Site::Own, Form::Solved) {
                        None => Stake::Attributes,
                        Some(_) if rule.is_forced(callee, uses) => Stake::ForcedInlining,
                        Some(Import::LastCall) => Stake::LastCall,
                        Some(Import::Shared | Import::Ungrown) => Stake::Inlining,
                    };
                    calls.push(Call { caller, callee, stake });
                }
            }
        }

        let size = |id: SymbolId| program[id].at(Form::Solved).map_or(0, |version| version.definition.size);
        // The largest function is the least likely to be inlined. Sizes are rounded so that small edits keep it so.
        let rank = |id: SymbolId| ((size(id) + 1).ilog2(), program[id].symbol.name.clone(), program[id].rank.clone());
        let (callees, callers) = (vec![Vec::new(); program.len()], vec![Vec::new(); program.len()]);
        let numbered = cycles(calls.clone(), &mut Vec::new()).into_iter().zip(0..);
        let cycles =
            numbered.flat_map(|(cycle, number)| cycle.into_iter().map(move |call| (call.caller, number))).collect();
        let mut order = Self { callees, callers, urgency: vec![0; program.len()], cycles };
        for call in without_cycles(calls, rank) {
            order.callees[call.caller.index()].push(call.callee);
            order.callers[call.callee.index()].push(call.caller);
        }
        order.callees.iter_mut().for_each(|callees| callees.sort_unstable());

        let mut callers_left: Vec<usize> = order.callers.iter().map(Vec::len).collect();
        let mut ready: Vec<SymbolId> = functions.iter().copied().filter(|id| callers_left[id.index()] == 0).collect();
        while let Some(id) = ready.pop() {
            order.urgency[id.index()] += u64::from(size(id)) + 1;
            for callee in order.callees[id.index()].iter().map(|callee| callee.index()) {
                order.urgency[callee] = order.urgency[callee].max(order.urgency[id.index()]);
                callers_left[callee] -= 1;
                ready.extend((callers_left[callee] == 0).then_some(SymbolId(callee as u32)));
            }
        }
        order
    }

    pub fn in_one_cycle(&self, one: SymbolId, other: SymbolId) -> bool {
        self.cycles.get(&one).is_some_and(|cycle| self.cycles.get(&other) == Some(cycle))
    }
}

/// Moves the calls that are on no cycle into `kept`, and returns the others, grouped by cycle.
fn cycles(calls: Vec<Call>, kept: &mut Vec<Call>) -> Vec<Vec<Call>> {
    let mut graph = DiGraph::<(), ()>::new();
    let mut nodes: FxHashMap<SymbolId, NodeIndex> = FxHashMap::default();
    for call in &calls {
        let [from, to] = [call.caller, call.callee].map(|id| *nodes.entry(id).or_insert_with(|| graph.add_node(())));
        graph.add_edge(from, to, ());
    }
    let components = kosaraju_scc(&graph);
    let mut component_of = vec![0; graph.node_count()];
    for (index, component) in components.iter().enumerate() {
        component.iter().for_each(|node| component_of[node.index()] = index);
    }
    let mut groups = vec![Vec::new(); components.len()];
    for call in calls {
        let [from, to] = [call.caller, call.callee].map(|id| component_of[nodes[&id].index()]);
        if from == to { groups[from].push(call) } else { kept.push(call) }
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn without_cycles<Rank: Ord>(calls: Vec<Call>, rank: impl Fn(SymbolId) -> Rank) -> Vec<Call> {
    let mut kept = Vec::new();
    let mut open: Vec<(usize, Vec<Call>)> = cycles(calls, &mut kept).into_iter().map(|cycle| (0, cycle)).collect();
    while let Some((round, mut cycle)) = open.pop() {
        let Some(least) = cycle.iter().map(|call| call.stake).min() else { continue };
        let cheapest = cycle.iter().filter(|call| call.stake == least);
        let largest = cheapest.map(|call| call.callee).min_by_key(|&callee| Reverse(rank(callee)));
        let must_cut = |call: &Call| match least {
            Stake::Attributes => true,
            _ if round < CAREFUL_ROUNDS => Some(call.callee) == largest,
            _ => Some(call.callee) == largest || rank(call.callee) > rank(call.caller),
        };
        cycle.retain(|call| call.stake != least || !must_cut(call));
        open.extend(cycles(cycle, &mut kept).into_iter().map(|cycle| (round + 1, cycle)));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(calls: &[(u32, u32, Stake)]) -> Vec<(u32, u32)> {
        let calls = calls.iter().map(|&(from, to, stake)| Call { caller: SymbolId(from), callee: SymbolId(to), stake });
        let mut kept: Vec<_> =
            without_cycles(calls.collect(), |id| id).iter().map(|c| (c.caller.0, c.callee.0)).collect();
        kept.sort_unstable();
        kept
    }

    #[test]
    fn a_cycle_is_cut_where_least_is_lost() {
        use Stake::*;
        assert_eq!(
            kept(&[(0, 1, Attributes), (1, 2, Inlining), (2, 0, Inlining), (3, 0, Attributes)]),
            [(1, 2), (2, 0), (3, 0)]
        );
        assert_eq!(kept(&[(0, 1, Inlining), (1, 2, Inlining), (2, 0, Inlining)]), [(0, 1), (2, 0)]);
        assert_eq!(kept(&[(0, 1, ForcedInlining), (1, 0, LastCall)]), [(0, 1)]);
        assert_eq!(kept(&[(0, 1, ForcedInlining), (1, 0, ForcedInlining)]), [(1, 0)]);
    }

    #[test]
    fn a_complete_graph_ends_up_ordered() {
        let all: Vec<_> =
            (0..60).flat_map(|a| (0..60).filter(move |&b| a != b).map(move |b| (a, b, Stake::Inlining))).collect();
        let kept = kept(&all);
        assert_eq!(kept.len(), all.len() / 2);
        assert!(kept.iter().all(|(caller, callee)| caller > callee));
    }
}
