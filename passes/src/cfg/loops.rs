//! Natural loops. A cycle with several entries has no header that dominates it, and is not a loop here.

use super::body::Body;
use crate::ids::LoopId;
use crate::ir::BlockId;

pub(crate) struct NaturalLoop {
    pub header: BlockId,
    pub parent: Option<LoopId>,
    pub depth: u32,
    /// The last block that every completed iteration runs.
    pub last_certain: BlockId,
    /// The blocks with an edge that leaves the loop.
    pub exiting: Vec<BlockId>,
    /// An iteration may never end: an instruction in it may not return, or a cycle inside it may spin.
    pub may_stop: bool,
}

pub(crate) struct Loops {
    /// A loop comes before those around it.
    loops: Vec<NaturalLoop>,
    innermost: Vec<Option<LoopId>>,
}

impl Loops {
    pub fn new(body: &Body) -> Self {
        let mut forest = Self { loops: Vec::new(), innermost: vec![None; body.function.blocks.len()] };
        for &header in body.tree.order().iter().rev() {
            forest.discover(body, header);
        }
        for index in (0..forest.loops.len()).rev() {
            forest.loops[index].depth = forest.loops[index].parent.map_or(1, |parent| forest.get(parent).depth + 1);
        }
        for &block in body.tree.order() {
            forest.note_ways_out(body, block);
        }
        forest
    }

    pub fn get(&self, id: LoopId) -> &NaturalLoop {
        &self.loops[id.index()]
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (LoopId, &NaturalLoop)> {
        self.loops.iter().enumerate().map(|(index, natural)| (LoopId::new(index), natural))
    }

    pub fn headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.innermost[block.index()].filter(|&id| self.get(id).header == block)
    }

    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.around(block).find(|&around| around >= id) == Some(id)
    }

    /// The loops that hold `block`, from the inside out.
    fn around(&self, block: BlockId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.innermost[block.index()], |&id| self.get(id).parent)
    }

    /// Walks back from the latches of `header`, stepping over the inner loops, which are known by now.
    fn discover(&mut self, body: &Body, header: BlockId) {
        let tree = &body.tree;
        let latches = tree.predecessors(header).iter().filter(|&&from| tree.dominates(header, from));
        let mut pending: Vec<BlockId> = latches.copied().collect();
        let Some(last_certain) = pending.iter().rev().copied().reduce(|a, b| tree.common_dominator(a, b)) else {
            return;
        };
        let id = LoopId::new(self.loops.len());
        self.loops.push(NaturalLoop { header, parent: None, depth: 0, last_certain, exiting: vec![], may_stop: false });
        self.innermost[header.index()] = Some(id);
        while let Some(block) = pending.pop() {
            match self.around(block).last() {
                None => {
                    self.innermost[block.index()] = Some(id);
                    pending.extend(tree.predecessors(block));
                }
                Some(inner) if inner != id => {
                    self.loops[inner.index()].parent = Some(id);
                    self.loops[id.index()].may_stop = true;
                    pending.extend(tree.predecessors(self.get(inner).header));
                }
                Some(_) => {}
            }
        }
    }

    fn note_ways_out(&mut self, body: &Body, block: BlockId) {
        let tree = &body.tree;
        let is_irreducible = |&to: &BlockId| tree.rank(to) < tree.rank(block) && !tree.dominates(to, block);
        let may_stop = body.block(block).instructions.iter().any(|instruction| instruction.may_stop)
            || tree.successors(block).iter().any(is_irreducible);
        let (mut next, mut leaves) = (self.innermost[block.index()], true);
        while let Some(id) = next {
            leaves = leaves && tree.successors(block).iter().any(|&to| !self.contains(id, to));
            let natural = &mut self.loops[id.index()];
            natural.exiting.extend(leaves.then_some(block));
            let newly_stops = may_stop && !std::mem::replace(&mut natural.may_stop, true);
            next = natural.parent.filter(|_| leaves || newly_stops);
        }
    }
}
