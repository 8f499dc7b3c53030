//! The `simplify` and `finish` steps. They overlap: a function is finished as soon as it is simplified and
//! something that will be emitted refers to it.

use std::collections::VecDeque;

use optd_jobs::{Job, Reply, Step, Uses};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Build;
use super::census::Census;
use super::compose::{Cast, Composer, Purpose, Role};
use super::imports::{Rule, Site};
use super::order::Order;
use super::program::{Form, SymbolId};
use crate::runner::{Done, Progress, Stop};
use crate::statistics::Stage;

#[derive(Clone, Default)]
struct Status {
    /// Callees that are still to be simplified.
    waits_for: usize,
    simplified: bool,
    wanted: bool,
    /// Functions that it turned out to call, having only had their address before.
    late_callees: Vec<SymbolId>,
}

struct Schedule {
    census: Census,
    order: Order,
    status: Vec<Status>,
    /// Wanted functions, by a late callee that they are waiting for.
    blocked: FxHashMap<SymbolId, Vec<SymbolId>>,
    /// Symbols that have turned out to be needed.
    wishes: Vec<SymbolId>,
    progress: Progress,
}

impl Build<'_, '_> {
    pub(super) fn optimize(&mut self) -> Result<(), Stop> {
        let census = self.take_census(Form::Solved);
        self.foresee_landing_pads(&census);
        let functions: Vec<SymbolId> =
            census.reachable.iter().copied().filter(|&id| self.program[id].is_function()).collect();
        let order = Order::new(self.rule(&census), &functions);
        let status =
            order.callees.iter().map(|callees| Status { waits_for: callees.len(), ..Status::default() }).collect();
        let progress = Progress { stage: Stage::Simplify, done: 0, total: functions.len() as u32 };
        let mut schedule =
            Schedule { census, order, status, blocked: FxHashMap::default(), wishes: self.roots.clone(), progress };

        for &function in &functions {
            if schedule.status[function.index()].waits_for == 0 {
                self.simplify(&schedule, function)?;
            }
        }
        loop {
            while let Some(id) = schedule.wishes.pop() {
                self.want(&mut schedule, id)?;
            }
            match self.runner.next()? {
                Some(done) => self.advance(&mut schedule, done)?,
                None => return Ok(()),
            }
        }
    }

    fn rule<'s>(&'s self, census: &'s Census) -> Rule<'s> {
        Rule { program: &self.program, census, level: self.options.level }
    }

    fn simplify(&mut self, schedule: &Schedule, function: SymbolId) -> Result<(), Stop> {
        let callees = &schedule.order.callees[function.index()];
        let mut composer =
            Composer::new(&self.program, Purpose::Optimization, Form::Solved, &self.with_labels(function));
        self.import_callees(&mut composer, schedule, function, Form::Solved, callees);
        let job = self.optimize_job(Step::Simplify, composer)?;
        // Code generation for the function at the head of the chain takes about as long again.
        self.start(Stage::Simplify, schedule.order.urgency[function.index()] * 2, job);
        Ok(())
    }

    /// Shows `function` the callees in `settled`, and through its imports those that were settled for them. All of
    /// these were simplified before it whatever the timing, which is what keeps the result reproducible.
    fn import_callees(
        &self,
        composer: &mut Composer<'_>,
        schedule: &Schedule,
        function: SymbolId,
        form: Form,
        settled: &[SymbolId],
    ) -> bool {
        let mut any = false;
        let site = if form == Form::Solved { Site::Own } else { Site::Exposed };
        let mut callers = VecDeque::from([(function, form, settled, site)]);
        while let Some((caller, form, settled, site)) = callers.pop_front() {
            for (callee, uses) in
                self.program.references(caller, form).filter(|(callee, _)| settled.binary_search(callee).is_ok())
            {
                composer.settle(callee);
                let rule = self.rule(&schedule.census);
                let how = match schedule.order.in_one_cycle(function, callee) {
                    true => rule.decide_in_cycle(callee, uses, site),
                    false => rule.decide(callee, uses, site, Form::Simplified),
                };
                if let Some((how, version)) = how.zip(self.program[callee].at(Form::Simplified))
                    && uses.contains(Uses::CALLED)
                    && composer.import(callee, how)
                {
                    any = true;
                    callers.push_back((callee, how.form(), &version.settled, site.inside(how)));
                }
            }
        }
        any
    }

    fn advance(&mut self, schedule: &mut Schedule, done: Done) -> Result<(), Stop> {
        let cast = self.claim(&done)?;
        let function = cast.members[0];
        let Reply::Optimized(result) = done.reply else {
            let code = self.compiled(done, cast)?;
            self.code.insert(function, code);
            schedule.wishes.extend(self.final_references(function));
            return Ok(());
        };
        let form = match done.stage {
            Stage::Finish => Form::Finished,
            _ if schedule.status[function.index()].simplified => Form::Devirtualized,
            _ => Form::Simplified,
        };
        let created = self.record(form, &cast, result)?;
        schedule.status.resize(self.program.len(), Status::default());
        // The pipeline that creates a function goes on to simplify it.
        created.iter().for_each(|id| schedule.status[id.index()].simplified = true);
        match form {
            Form::Simplified => self.simplified(schedule, &cast),
            Form::Devirtualized => self.finish(schedule, function),
            _ => {
                for subject in self.with_labels(function) {
                    schedule.wishes.extend(self.final_references(subject));
                }
                Ok(())
            }
        }
    }

    fn simplified(&mut self, schedule: &mut Schedule, cast: &Cast) -> Result<(), Stop> {
        let function = cast.members[0];
        schedule.status[function.index()].simplified = true;
        schedule.status[function.index()].late_callees = self.late_callees(cast);
        schedule.progress.done += 1;
        (self.runner.report)(schedule.progress);

        for caller in std::mem::take(&mut schedule.order.callers[function.index()]) {
            schedule.status[caller.index()].waits_for -= 1;
            if schedule.status[caller.index()].waits_for == 0 {
                self.simplify(schedule, caller)?;
            }
        }
        let wanted = schedule.status[function.index()].wanted.then_some(function);
        for function in schedule.blocked.remove(&function).into_iter().flatten().chain(wanted) {
            self.devirtualize(schedule, function)?;
        }
        Ok(())
    }

    /// The functions that the result calls although no body in its unit did, sorted.
    fn late_callees(&self, cast: &Cast) -> Vec<SymbolId> {
        let program = &self.program;
        let function = cast.members[0];
        let only_declared = cast.members.iter().zip(&cast.roles).filter(|(_, role)| **role == Role::Declared);
        let mut candidates: FxHashSet<SymbolId> =
            only_declared.map(|(&id, _)| id).filter(|&id| program[id].is_function()).collect();
        let bodies = cast.members.iter().zip(&cast.roles).filter_map(|(&id, role)| match role {
            Role::Subject => program[id].at(Form::Solved),
            Role::Imported(how) => program[id].at(how.form()),
            _ => None,
        });
        bodies.flat_map(|body| body.callees()).for_each(|called| _ = candidates.remove(&called));
        let callees = program[function].at(Form::Simplified).into_iter().flat_map(|version| version.callees());
        let mut late: Vec<SymbolId> = callees.filter(|callee| candidates.contains(callee)).collect();
        late.retain(|&callee| !program[callee].symbol.interposable);
        late.sort_unstable();
        late
    }

    fn want(&mut self, schedule: &mut Schedule, id: SymbolId) -> Result<(), Stop> {
        let entry = &self.program[id];
        if !entry.is_emittable() || std::mem::replace(&mut schedule.status[id.index()].wanted, true) {
            return Ok(());
        }
        schedule.wishes.extend(self.program.companions(id));
        if !entry.is_function() {
            schedule.wishes.extend(self.program.references(id, Form::Input).map(|(used, _)| used));
        } else if schedule.status[id.index()].simplified {
            self.devirtualize(schedule, id)?;
        }
        Ok(())
    }

    /// Gives a function one more round if it has late callees to inline, and otherwise finishes it. Nothing imports
    /// the result of that round, so waiting for them cannot close a cycle.
    fn devirtualize(&mut self, schedule: &mut Schedule, function: SymbolId) -> Result<(), Stop> {
        let late = &schedule.status[function.index()].late_callees;
        if let Some(&pending) = late.iter().find(|callee| !schedule.status[callee.index()].simplified) {
            schedule.blocked.entry(pending).or_default().push(function);
            return Ok(());
        }
        if !late.is_empty() {
            let mut composer =
                self.simplified_unit(Purpose::Optimization, Form::Simplified, &self.with_labels(function));
            if self.import_callees(&mut composer, schedule, function, Form::Simplified, late) {
                let job = self.optimize_job(Step::Simplify, composer)?;
                self.start(Stage::Simplify, self.size(function) * 2, job);
                return Ok(());
            }
        }
        self.finish(schedule, function)
    }

    /// A unit that shows a function its callees as it saw them last.
    fn simplified_unit(&self, purpose: Purpose, form: Form, subjects: &[SymbolId]) -> Composer<'_> {
        let mut composer = Composer::new(&self.program, purpose, form, subjects);
        let settled = self.program[subjects[0]].at(form).into_iter().flat_map(|version| &version.settled);
        settled.for_each(|&callee| composer.settle(callee));
        composer
    }

    fn size(&self, function: SymbolId) -> u64 {
        self.program[function].at(Form::Devirtualized).map_or(0, |version| version.definition.size.into())
    }

    fn finish(&mut self, schedule: &mut Schedule, function: SymbolId) -> Result<(), Stop> {
        // The late passes rarely remove a reference, so its targets need not wait for them.
        let references = self.program.references(function, Form::Devirtualized);
        schedule.wishes.extend(references.map(|(used, _)| used));

        if self.is_piecewise() {
            return self.compile(function);
        }
        let composer = self.simplified_unit(Purpose::Optimization, Form::Devirtualized, &self.with_labels(function));
        let job = self.optimize_job(Step::Finish, composer)?;
        self.start(Stage::Finish, self.size(function), job);
        Ok(())
    }

    /// Starts the job that makes a function's piece from its latest form.
    pub(super) fn compile(&mut self, function: SymbolId) -> Result<(), Stop> {
        let subjects = [&[function], &self.program[function].guests[..]].concat();
        let (unit, cast) = self.simplified_unit(Purpose::Code, Form::Devirtualized, &subjects).finish(None)?;
        self.start(Stage::Finish, self.size(function), (Job::Compile { options: self.options.clone(), unit }, cast));
        Ok(())
    }
}
