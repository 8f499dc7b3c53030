//! The control flow graph and its dominator tree, by the iterative algorithm of Cooper, Harvey and Kennedy.
//!
//! Blocks to which no path leads are left out: they have no rank and are nobody's predecessor.

use crate::graph::Lists;
use crate::ir::{BlockId, Function};

const UNREACHED: u32 = u32::MAX;

pub(crate) struct Dominators {
    successors: Lists<BlockId>,
    predecessors: Lists<BlockId>,
    /// Reverse postorder, in which a block comes after those that dominate it.
    order: Vec<BlockId>,
    rank: Vec<u32>,
    parent: Vec<BlockId>,
    /// Each block's subtree, as a run of the tree's preorder.
    subtree: Vec<std::ops::Range<u32>>,
}

impl Dominators {
    pub fn new(function: &Function) -> Self {
        let len = function.blocks.len();
        let mut successors = Lists::new();
        for block in &function.blocks {
            successors.push(block.terminator.successors());
        }
        let order = reverse_postorder(&successors);
        let mut rank = vec![UNREACHED; len];
        let mut edges = Vec::new();
        for (position, &block) in order.iter().enumerate() {
            rank[block.index()] = position as u32;
            edges.extend(successors.get(block.index()).iter().map(|to| (to.index(), block)));
        }
        let predecessors = Lists::grouped(len, edges);
        let parent = vec![BlockId(UNREACHED); len];
        let mut tree = Self { successors, predecessors, order, rank, parent, subtree: vec![0..1; len] };
        tree.find_parents();
        tree.number_subtrees();
        tree
    }

    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    pub fn rank(&self, block: BlockId) -> u32 {
        self.rank[block.index()]
    }

    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank(block) != UNREACHED
    }

    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        self.successors.get(block.index())
    }

    /// One entry for each edge, by ascending rank.
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        self.predecessors.get(block.index())
    }

    /// The immediate dominator. The entry block is its own.
    pub fn parent(&self, block: BlockId) -> BlockId {
        self.parent[block.index()]
    }

    pub fn subtree(&self, block: BlockId) -> std::ops::Range<u32> {
        self.subtree[block.index()].clone()
    }

    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        self.subtree(a).contains(&self.subtree(b).start)
    }

    pub fn common_dominator(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
        while a != b {
            if self.rank(a) > self.rank(b) { a = self.parent(a) } else { b = self.parent(b) }
        }
        a
    }

    fn find_parents(&mut self) {
        let Some(&entry) = self.order.first() else { return };
        self.parent[entry.index()] = entry;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order[1..] {
                // Deepest first, so that a long ladder of jumps to one block is climbed only once.
                let visited = self.predecessors(block).iter().rev().filter(|&&from| self.parent(from).0 != UNREACHED);
                if let Some(parent) = visited.copied().reduce(|a, b| self.common_dominator(a, b)) {
                    changed |= std::mem::replace(&mut self.parent[block.index()], parent) != parent;
                }
            }
        }
    }

    fn number_subtrees(&mut self) {
        let mut size = vec![1; self.rank.len()];
        for &block in self.order.iter().skip(1).rev() {
            size[self.parent(block).index()] += size[block.index()];
        }
        // A subtree starts with its root alone, and grows to its size as its children take their places.
        for &block in self.order.iter().skip(1) {
            let parent = self.parent(block).index();
            let start = self.subtree[parent].end;
            self.subtree[parent].end += size[block.index()];
            self.subtree[block.index()] = start..start + 1;
        }
    }
}

fn reverse_postorder(successors: &Lists<BlockId>) -> Vec<BlockId> {
    let mut order = Vec::new();
    let mut seen = vec![false; successors.len()];
    let mut path = Vec::new();
    if let Some(entry) = seen.first_mut() {
        *entry = true;
        path.push((BlockId(0), successors.get(0).iter()));
    }
    while let Some((block, rest)) = path.last_mut() {
        match rest.rfind(|next| !seen[next.index()]) {
            Some(&next) => {
                seen[next.index()] = true;
                path.push((next, successors.get(next.index()).iter()));
            }
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
