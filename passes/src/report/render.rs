//! A report as text and as a Graphviz graph.

use std::collections::BTreeMap;
use std::fmt;

use super::function::{FunctionReport, LoopReport};
use super::uniformity::Uniformity;
use crate::name::global_name;

impl LoopReport {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![match (&self.backedge_taken, &self.constant) {
            (Some(count), Some(constant)) if count != constant => {
                format!("backedge-taken count is {count} = {constant}")
            }
            (Some(count), _) | (None, Some(count)) => format!("backedge-taken count is {count}"),
            (None, None) => "unpredictable backedge-taken count".into(),
        }];
        if self.constant.is_none() {
            lines.extend(self.constant_max.iter().map(|max| format!("constant max backedge-taken count is {max}")));
        }
        if self.backedge_taken.is_none() {
            lines.extend(self.symbolic_max.iter().map(|max| format!("symbolic max backedge-taken count is {max}")));
        }
        lines.extend(self.inductions.iter().map(|induction| format!("{} = {}", induction.value, induction.evolution)));
        lines
    }
}

/// A report that has static control parts shows only those.
impl fmt::Display for FunctionReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "function {}", global_name(&self.name))?;
        if let Some(scops) = &self.scops {
            return scops.fmt(f);
        }
        let mut section = |title: &str, lines: &[String]| {
            if !lines.is_empty() {
                writeln!(f, "  {title}")?;
            }
            lines.iter().try_for_each(|line| writeln!(f, "    {line}"))
        };
        section("inputs", &self.inputs)?;
        for natural in &self.loops {
            let inside = natural.parent.as_ref().map_or(String::new(), |parent| format!(" in loop {parent}"));
            section(&format!("loop {}{inside}", natural.header), &natural.lines())?;
        }
        let predicates = self.predicates.iter().map(|it| match &it.to {
            Some(to) => format!("{}: {} on the edge {} -> {to}", it.subject, it.condition, it.from),
            None => format!("{}: {} assumed in {}", it.subject, it.condition, it.from),
        });
        section("predicates", &predicates.collect::<Vec<_>>())?;
        let ranges =
            self.ranges.iter().map(|it| format!("{}: {}  U: {} S: {}", it.value, it.known, it.unsigned, it.signed));
        section("ranges", &ranges.collect::<Vec<_>>())?;
        section("conclusions", &self.conclusions)?;
        let lines = |uniformity: &Option<Uniformity>| uniformity.as_ref().map(Uniformity::lines).unwrap_or_default();
        section("uniformity", &lines(&self.uniformity))?;
        section("uniformity after optimization", &lines(&self.optimized_uniformity))
    }
}

impl FunctionReport {
    /// The control flow graph, with loops on their headers and predicates on their edges. What never runs is dashed.
    pub fn graphviz(&self) -> impl fmt::Display {
        Graphviz(self)
    }
}

struct Graphviz<'a>(&'a FunctionReport);

impl fmt::Display for Graphviz<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        // The lines of each block, under `None`, and of each edge from it.
        let mut notes = BTreeMap::<(&str, Option<&str>), Vec<String>>::new();
        for natural in &report.loops {
            notes.entry((&natural.header, None)).or_default().extend(natural.lines());
        }
        for predicate in &report.predicates {
            let prefix = if predicate.to.is_some() { "" } else { "assume " };
            let lines = notes.entry((&predicate.from, predicate.to.as_deref())).or_default();
            lines.push(format!("{prefix}{}", predicate.condition));
        }
        for branch in report.uniformity.iter().flat_map(|uniformity| &uniformity.branches) {
            let block = report.blocks.iter().find(|block| block.label == branch.block.to_string());
            if let Some((block, source)) = block.zip(branch.divergence.as_ref()) {
                notes.entry((&block.label, None)).or_default().push(format!("divergent: {source}"));
            }
        }
        let notes = |from, to| notes.get(&(from, to)).into_iter().flatten();
        let style = |is_live| if is_live { "solid" } else { "dashed" };

        let name = global_name(&report.name);
        writeln!(f, "digraph \"{}\" {{", escape(&name))?;
        writeln!(f, "  label=\"{}\";", label([&name].into_iter().chain(&report.inputs).chain(&report.conclusions)))?;
        writeln!(f, "  node [shape=box, fontname=monospace];")?;
        for block in &report.blocks {
            let (id, text) = (escape(&block.label), label([&block.label].into_iter().chain(notes(&block.label, None))));
            writeln!(f, "  \"{id}\" [label=\"{text}\", style={}];", style(block.reached))?;
            for (to, is_taken) in &block.successors {
                let text = label(notes(&block.label, Some(to)));
                writeln!(f, "  \"{id}\" -> \"{}\" [label=\"{text}\", style={}];", escape(to), style(*is_taken))?;
            }
        }
        writeln!(f, "}}")
    }
}

fn label<'a>(lines: impl Iterator<Item = &'a String>) -> String {
    lines.map(|line| escape(line) + "\\l").collect()
}

/// For a quoted string, in which Graphviz also reads character entities.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
