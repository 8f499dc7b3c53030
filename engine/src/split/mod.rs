//! Builds a module one function at a time.
//!
//! [`Build`] holds the state. Each step is a file of methods on it, and each makes its units with [`compose`].

mod analyze;
mod assembly;
mod census;
mod compose;
mod data;
mod imports;
mod landing_pads;
mod optimize;
mod order;
mod pipeline;
mod program;
mod solve;
mod tracer;

use optd_jobs::{
    Blob, Emit, Failure, Fallback, Job, Level, Name, Optimized, Options, Piece, Reply, Split, Step,
    replace_placeholders,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::census::Census;
use self::compose::{Cast, Composer};
use self::program::{Form, Program, SymbolId};
use self::tracer::Tracer;
use crate::build::{Facts, Request};
use crate::ledger::Recipe;
use crate::memo::Memo;
use crate::runner::{Done, Runner, Stop, mismatched_reply};
use crate::statistics::Stage;
use crate::trace::Trace;

pub struct Built {
    pub output: Vec<u8>,
    /// How to make the same output again.
    pub recipe: Option<Recipe>,
    pub trace: Trace,
    pub warnings: Vec<String>,
}

/// A piece of the object, with the symbol behind each member of the unit that it came from.
struct Compiled {
    piece: Piece,
    members: Vec<SymbolId>,
    origins: Vec<u32>,
}

struct Build<'r, 'a> {
    runner: &'r mut Runner<'a>,
    options: &'r Options,
    program: Program,
    roots: Vec<SymbolId>,
    /// The units under way, by the tag that their job was started with.
    casts: Vec<Option<Cast>>,
    /// The encoded analysis record of each function.
    records: FxHashMap<SymbolId, Blob>,
    /// The machine code of each function.
    code: FxHashMap<SymbolId, Compiled>,
    /// The GPU functions whose latest body has no divergent branch.
    uniform: FxHashSet<SymbolId>,
    tracer: Tracer,
    warnings: Vec<String>,
}

pub fn build(runner: &mut Runner<'_>, request: &Request, memo: &mut Memo, split: Split) -> Result<Built, Stop> {
    run_steps(runner, request, memo, split).map_err(without_placeholders)
}

/// A job that fails is not known by its cast, so its statics cannot be named.
fn without_placeholders(mut stop: Stop) -> Stop {
    if let Stop::Failed(
        Failure::Refused(Fallback { detail: text, .. }) | Failure::Llvm(text) | Failure::Crashed(text),
    ) = &mut stop
    {
        *text = replace_placeholders(text, |_| Some("(static)"));
    }
    stop
}

fn run_steps(runner: &mut Runner<'_>, request: &Request, memo: &mut Memo, split: Split) -> Result<Built, Stop> {
    let options = &request.options;
    let mut build = Build::analyzed(runner, options, split)?;
    if options.passes.is_none() {
        build.solve_and_optimize(request.facts, memo)?;
    } else if build.is_piecewise() {
        build.compile_analyzed()?;
    }
    let live =
        if options.passes.is_some() && !build.is_piecewise() { build.definitions() } else { build.live_symbols() };
    if options.structurize && build.program.settings.gpu {
        build.structurize(&live)?;
    }
    build.correct_landing_pads(&live)?;
    build.runner.timeline.end_phase("optimize");
    let (output, recipe) = if build.is_piecewise() {
        build.object(&live).map(|output| (output, None))?
    } else {
        build.joined(&live, request.input())?
    };
    build.runner.timeline.end_phase("assemble");
    build.warnings.sort();
    build.warnings.dedup();
    Ok(Built { output, recipe, trace: build.tracer.finish(&build.program), warnings: build.warnings })
}

/// Goes no further than solving, except on a GPU: what diverges there shows only once callees are inlined.
pub fn analyze(
    runner: &mut Runner<'_>,
    options: &Options,
    facts: Facts,
    memo: &mut Memo,
    split: Split,
) -> Result<Trace, Stop> {
    let mut build = Build::analyzed(runner, options, split).map_err(without_placeholders)?;
    if build.program.settings.gpu && options.passes.is_none() {
        build.solve_and_optimize(facts, memo).map_err(without_placeholders)?;
    } else {
        build.solve(memo)?;
    }
    Ok(build.tracer.finish(&build.program))
}

/// Remembers a unit's cast and returns the tag that finds it again.
fn tag(casts: &mut Vec<Option<Cast>>, cast: Cast) -> u32 {
    casts.push(Some(cast));
    casts.len() as u32 - 1
}

impl<'r, 'a> Build<'r, 'a> {
    fn analyzed(runner: &'r mut Runner<'a>, options: &'r Options, split: Split) -> Result<Self, Stop> {
        let mut program = Program::new(split)?;
        let roots = if options.passes.is_some() {
            program.ids().filter(|&id| program[id].is_emittable()).collect()
        } else {
            program.resolve_aliases();
            program.roots(options.level)
        };
        let (casts, records, code, uniform, tracer, warnings) = Default::default();
        let mut build = Self { runner, options, program, roots, casts, records, code, uniform, tracer, warnings };
        build.analyze()?;
        build.runner.timeline.end_phase("analyze");
        Ok(build)
    }

    /// Whether each function gets its own machine code. Otherwise the output is made from the joined module.
    fn is_piecewise(&self) -> bool {
        self.options.emit == Emit::Object && !self.program.settings.gpu
    }

    /// The solver, and the rest of LLVM's default pipeline.
    fn solve_and_optimize(&mut self, facts: Facts, memo: &mut Memo) -> Result<(), Stop> {
        if facts != Facts::Ignored && self.options.level != Level::O0 {
            self.solve(memo)?;
            self.conclude(&memo.solver, facts)?;
        }
        self.runner.timeline.end_phase("solve");
        self.optimize()
    }

    /// Also notes which statics the code in that form never writes.
    fn take_census(&mut self, form: Form) -> Census {
        let census = Census::take(&self.program, &self.roots, form);
        for &id in census.reachable.iter().filter(|_| self.options.level != Level::O0) {
            self.program[id].never_written = census.is_never_written(&self.program, id);
        }
        census
    }

    /// A function and the tables of its labels, which no pass can be given apart.
    fn with_labels(&self, function: SymbolId) -> Vec<SymbolId> {
        let tables = self.program[function].guests.iter().copied();
        let tables = tables.filter(|&guest| self.program[guest].symbol.kind == optd_jobs::Kind::Variable);
        [function].into_iter().chain(tables).collect()
    }

    fn optimize_job(&self, step: Step, composer: Composer<'_>) -> Result<(Job, Cast), Stop> {
        let (unit, cast) = composer.finish(None)?;
        Ok((Job::Optimize { options: self.options.clone(), step, unit }, cast))
    }

    fn start(&mut self, stage: Stage, urgency: u64, (job, cast): (Job, Cast)) {
        self.runner.start(stage, tag(&mut self.casts, cast), urgency, job);
    }

    /// The cast of a job that has ended, which is also entered in the trace.
    fn claim(&mut self, done: &Done) -> Result<Cast, Stop> {
        let cast = self.casts.get_mut(done.tag as usize).and_then(Option::take).ok_or_else(mismatched_reply)?;
        self.tracer.note(done, &cast);
        if let Some(&function) = cast.members.first().filter(|_| done.ran && done.stage != Stage::Data) {
            self.runner.timeline.name_job(done.key, &self.program[function].symbol.name);
        }
        Ok(cast)
    }

    fn warn(&mut self, cast: &Cast, warnings: &[String]) {
        let name = |member: usize| cast.members.get(member).map(|&id| &*self.program[id].symbol.name);
        self.warnings.extend(warnings.iter().map(|warning| replace_placeholders(warning, name)));
    }

    /// Gives the subjects of an optimizing job their next form. Returns the definitions that passes created.
    fn record(&mut self, form: Form, cast: &Cast, result: Optimized) -> Result<Vec<SymbolId>, Stop> {
        self.warn(cast, &result.warnings);
        if result.uniformity.as_ref().is_some_and(|uniformity| !uniformity.has_divergent_branch()) {
            self.uniform.insert(cast.members[0]);
        } else {
            self.uniform.remove(&cast.members[0]);
        }
        Ok(self.program.record(form, cast, result)?)
    }

    fn compiled(&mut self, done: Done, cast: Cast) -> Result<Compiled, Stop> {
        let Reply::Piece(piece) = done.reply else { return Err(mismatched_reply()) };
        self.warn(&cast, &piece.warnings);
        Ok(Compiled { piece, members: cast.members, origins: cast.origins })
    }

    /// Waits for the code of all the functions that are being compiled.
    fn collect_code(&mut self) -> Result<(), Stop> {
        while let Some(done) = self.runner.next()? {
            let cast = self.claim(&done)?;
            let function = cast.members[0];
            let code = self.compiled(done, cast)?;
            self.code.insert(function, code);
        }
        Ok(())
    }

    /// What a symbol's final form refers to.
    fn final_references(&self, id: SymbolId) -> Vec<SymbolId> {
        let entry = &self.program[id];
        match self.code.get(&id) {
            Some(code) => {
                code.piece.references.iter().map(|reference| code.members[reference.symbol as usize]).collect()
            }
            None if !entry.is_emittable() || entry.host.is_some_and(|host| self.code.contains_key(&host)) => Vec::new(),
            None => self.program.references(id, Form::Finished).map(|(used, _)| used).collect(),
        }
    }

    /// The definitions that go into the output, in its order.
    fn live_symbols(&self) -> Vec<SymbolId> {
        let mut live = self.program.reach(&self.roots, |id| self.final_references(id));
        live.retain(|&id| self.program[id].is_emittable());
        live
    }

    fn joined(&mut self, live: &[SymbolId], input: &Blob) -> Result<(Vec<u8>, Option<Recipe>), Stop> {
        let composer = Composer::new(&self.program, compose::Purpose::Output, Form::Finished, live);
        let (mut unit, cast) = composer.finish(Some(&self.program.notes))?;
        // A static that a pass created may have the name of something that has to keep it.
        let (statics, others): (Vec<_>, Vec<_>) =
            unit.members.iter_mut().partition(|member| member.binding.linkage.is_local());
        let exported: FxHashSet<&Name> = others.iter().flat_map(|member| &member.name).collect();
        for name in statics.into_iter().flat_map(|member| &mut member.name) {
            while exported.contains(name) {
                *name = format!("{name}.local").into();
            }
        }
        let debug = self.program.debug_source(input, cast);
        let job = Job::Join { options: self.options.clone(), unit, debug };
        let is_stored = job.is_cacheable();
        let done = self.runner.run(Stage::Join, job)?;
        let Reply::Compiled(joined) = done.reply else { return Err(mismatched_reply()) };
        self.warnings.extend(joined.warnings);
        self.tracer.module_keys.extend(is_stored.then_some(done.key));
        let output = joined.output.bytes().map_err(|_| mismatched_reply())?.into_owned();
        Ok((output, is_stored.then_some(Recipe::Whole(done.key))))
    }
}
