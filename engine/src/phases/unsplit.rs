//! Compiles each input's unsplit group in one piece.

use optd_jobs::{Binding, Linkage, UnsplitMember, job};

use super::input_jobs::InputJobs;
use super::mode::Mode;
use super::resolve::Changes;
use crate::graph::{Defined, Graph, InputId, View};
use crate::plan::compose::shared_between_pieces;
use crate::plan::manifest::{Manifest, Role, Shown};
use crate::run::batch::Executor;
use crate::run::cancel::Stop;
use crate::statistics::Stage;

pub struct Unsplit(pub InputJobs);

impl Default for Unsplit {
    fn default() -> Self {
        Self(InputJobs::new(Stage::Unsplit))
    }
}

fn plan(view: &View<'_>, mode: &Mode, input: InputId) -> Option<(job::CompileUnsplit, Manifest)> {
    let slot = &view.unnoted().slots[&input];
    let extracted = slot.parts.extracted.as_ref()?;
    let (mut members, mut shown) = (Vec::new(), Vec::new());
    for &index in &extracted.members {
        let symbol = slot.ids[index as usize];
        let declaration = view.declaration(symbol);
        let is_subject = declaration.defined == Defined::Unsplit && view.home(symbol) == Some(input);
        let mut binding = declaration.binding;
        if declaration.is_local() {
            binding = shared_between_pieces(binding);
        } else if !is_subject && binding.linkage != Linkage::ExternalWeak {
            binding = Binding { linkage: Linkage::External, ..binding };
        }
        let is_spelled = slot.parts.division.spelled.binary_search(&index).is_ok();
        let spelling = is_spelled.then(|| slot.parts.split.symbols[index as usize].name.clone());
        members.push(UnsplitMember {
            name: declaration.global_name.clone().or(spelling),
            binding,
            comdat: declaration.comdat.as_deref().filter(|_| is_subject).cloned(),
            is_subject,
            retained: declaration.retained && is_subject,
            only_called: declaration.only_called_by_group && is_subject && view.settings().landing_pads,
        });
        shown.push(Shown { symbol, role: if is_subject { Role::Subject } else { Role::Declared }, print: 0 });
    }
    let (options, settings) = (mode.options.clone(), view.settings().clone());
    let job = job::CompileUnsplit { options, settings, bitcode: extracted.bitcode.clone(), members };
    Some((job, Manifest::plain(shown.into())))
}

impl Unsplit {
    /// Returns the inputs whose piece may have changed.
    pub fn update(
        &mut self,
        graph: &Graph,
        changes: &Changes,
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<Vec<InputId>, Stop> {
        self.0.update(graph, changes.reread.clone(), executor, |view, input| {
            Ok(plan(view, mode, input).into_iter().collect())
        })
    }
}
