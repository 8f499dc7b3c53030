//! The daemon's way into the engine for builds, and what it remembers about their files.

use std::collections::VecDeque;

use optd_engine::{BuildError, Built, Cancel, Engine, Progress, Question, Request};
use optd_jobs::Digest;
use parking_lot::Mutex;

use crate::inputs::Known;

/// About 100 bytes each.
const MAX_MODULES: usize = 100_000;
const MAX_OUTPUTS: usize = 1000;

/// What `optd build` last found in the inputs of each output, the newest first. The command itself has no memory.
#[derive(Default)]
pub struct KnownInputs(Mutex<VecDeque<(String, Known, usize)>>);

impl KnownInputs {
    pub fn recall(&self, output: &str) -> Known {
        self.0.lock().iter().find(|entry| entry.0 == output).map(|entry| entry.1.clone()).unwrap_or_default()
    }

    pub fn remember(&self, output: String, known: Known) {
        if known.is_empty() {
            return;
        }
        let modules = known.values().map(|contents| contents.count()).sum();
        let mut entries = self.0.lock();
        entries.retain(|entry| entry.0 != output);
        let mut total = modules;
        let fits = |entry: &&(String, Known, usize)| {
            total += entry.2;
            total <= MAX_MODULES
        };
        let kept = entries.iter().take(MAX_OUTPUTS - 1).take_while(fits).count();
        entries.truncate(kept);
        entries.push_front((output, known, modules));
    }
}

fn output_key(path: &str) -> [u8; 20] {
    Digest::of(&("IR written for the program", path)).0
}

pub fn build(
    engine: &Engine,
    request: &Request,
    cancel: &Cancel,
    report: &dyn Fn(Progress),
) -> Result<Built, BuildError> {
    let built = engine.build(request, cancel, report)?;
    let is_named_by_output = request.aliases.is_empty();
    if is_named_by_output && request.options.emit.is_ir() {
        engine.store().put_replaceable(&output_key(&request.file), &Digest::of_bytes(&built.output).0);
    }
    Ok(built)
}

/// A question about the IR that was written for a program is about that program, and not about a new input.
pub fn interpret(engine: &Engine, mut question: Question) -> Question {
    let written = || engine.store().get_replaceable(&output_key(&question.file));
    question.input.take_if(|input| written().is_some_and(|digest| digest == input.digest().0));
    question
}
