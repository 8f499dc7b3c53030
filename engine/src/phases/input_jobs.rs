//! A few pieces for each input, as a phase keeps them between builds.

use optd_jobs::{Digest, Fallback, Job, Piece};
use rustc_hash::FxHashMap;

use super::jobs::{Tally, named_failure, with_names};
use super::results::piece_footprint;
use crate::graph::{Graph, InputId, Readers, View};
use crate::plan::manifest::Manifest;
use crate::run::batch::{Batch, Done, Executor};
use crate::run::cancel::Stop;
use crate::statistics::Stage;

pub struct Compiled {
    pub done: Done<Piece>,
    pub manifest: Manifest,
}

pub struct InputJobs {
    stage: Stage,
    pieces: FxHashMap<InputId, Vec<Compiled>>,
    readers: Readers,
    all: Tally,
    bytes: usize,
}

impl Compiled {
    fn footprint(&self) -> usize {
        size_of::<Self>() + piece_footprint(&self.done.reply) + self.manifest.footprint()
    }
}

impl InputJobs {
    pub fn new(stage: Stage) -> Self {
        let (pieces, readers, all, bytes) = Default::default();
        Self { stage, pieces, readers, all, bytes }
    }

    pub fn pieces(&self, input: InputId) -> &[Compiled] {
        self.pieces.get(&input).map_or(&[], Vec::as_slice)
    }

    pub fn keys(&self) -> impl Iterator<Item = Digest> {
        self.pieces.values().flatten().map(|piece| piece.done.key)
    }

    pub fn warnings<'w>(&'w self, graph: &'w Graph) -> impl Iterator<Item = String> + 'w {
        let pieces = self.pieces.values().flatten();
        pieces.flat_map(|piece| piece.done.reply.warnings.iter().map(|text| with_names(text, graph, &piece.manifest)))
    }

    pub fn footprint(&self) -> usize {
        self.bytes + self.readers.footprint()
    }

    /// Plans the pieces of the `stale` inputs again, and of those that have read something that has changed. Returns all
    /// these inputs.
    pub fn update<J: Job<Reply = Piece>>(
        &mut self,
        graph: &Graph,
        mut stale: Vec<InputId>,
        executor: &mut Executor<'_>,
        plan: impl Fn(&View<'_>, InputId) -> Result<Vec<(J, Manifest)>, Fallback>,
    ) -> Result<Vec<InputId>, Stop> {
        stale.extend(self.readers.of(graph.log()).into_iter().map(InputId));
        stale.sort_unstable();
        stale.dedup();
        let (mut running, mut ended) = (Batch::new(self.stage), Vec::new());
        for &input in &stale {
            let mut earlier = FxHashMap::default();
            for piece in self.pieces.remove(&input).unwrap_or_default() {
                self.all.remove(piece.done.microseconds);
                self.bytes -= piece.footprint();
                earlier.insert(piece.done.key, piece.done);
            }
            let view = View::new(graph, None);
            let planned = if graph.slots.contains_key(&input) { plan(&view, input)? } else { Vec::new() };
            self.readers.set(input.0, view.into_reads());
            for (index, (job, manifest)) in planned.into_iter().enumerate() {
                let keyed = executor.keyed(job);
                match earlier.remove(&keyed.key) {
                    Some(done) => ended.push((input, index, Compiled { done, manifest })),
                    None => running.start(executor, 0, (input, index, manifest), keyed),
                }
            }
        }

        let mut fetched = Tally::default();
        while let Some(((input, index, manifest), done)) = running.next(executor)? {
            let done = done.map_err(|failure| named_failure(failure, graph, &manifest))?;
            fetched.add(done.microseconds);
            ended.push((input, index, Compiled { done, manifest }));
        }
        ended.sort_unstable_by_key(|&(input, index, _)| (input, index));
        for (input, _, piece) in ended {
            self.all.add(piece.done.microseconds);
            self.bytes += piece.footprint();
            self.pieces.entry(input).or_default().push(piece);
        }
        self.all.count_kept(fetched, self.stage, executor);
        Ok(stale)
    }
}
