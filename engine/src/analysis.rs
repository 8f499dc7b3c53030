//! `optd analyze`: puts the stored records of a file into words, or compares them with those of its previous build.

use bincode::{Decode, Encode};
use optd_jobs::{Blob, Digest, Emit, Failure, Fallback, Level, Name, Options, wire};
use optd_passes::{Difference, FunctionReport, differences};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::build::build_error;
use crate::engine::Engine;
use crate::history::findings::{self, Analyzed, Findings};
use crate::history::record::{self, Configuration, History, Previous};
use crate::history::trace::{Trace, Traced};
use crate::phases::mode::Mode;
use crate::phases::read::{self, Reader};
use crate::program::Program;
use crate::request::{BuildError, Facts, Input, QueryError};
use crate::run::batch::Executor;
use crate::run::cancel::{Cancel, Stop};

const EVICTED: &str = "they have left the cache; build it again";

#[derive(Clone, Debug, Encode, Decode)]
pub struct Question {
    pub file: String,
    /// The file's contents, if it is IR. Otherwise only its last build can answer.
    pub input: Option<Blob>,
    pub function: Option<String>,
    /// A function pipeline to run before the analyses, instead of LLVM's early passes.
    pub passes: Option<String>,
    pub topic: Topic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Topic {
    Records,
    /// The records, and the static control parts too.
    Scops,
    Changes,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Analyses {
    pub file: String,
    /// Whether every record came from the cache.
    pub cached: bool,
    /// How many functions had to be analyzed to answer.
    pub analyzed: usize,
    /// For [`Topic::Changes`], only those whose analyses may have changed.
    pub functions: Vec<FunctionReport>,
    /// `None` unless they were asked for and the file has had another version.
    pub changes: Option<Vec<Difference>>,
}

struct Inquiry<'a> {
    engine: &'a Engine,
    question: &'a Question,
    cancel: &'a Cancel,
}

/// What an inquiry takes from a program's history, so that it need not keep that locked.
struct LastBuild {
    built_with: Configuration,
    contents: Digest,
    fallback: Option<Fallback>,
    previous: Previous,
    /// The functions that the question is about.
    functions: Result<Vec<Analyzed>, QueryError>,
    /// Only if it is going to be compared with the file as it is now.
    trace: Option<Trace>,
}

/// What analyzing the file as it is now has given.
struct Fresh {
    functions: Vec<Analyzed>,
    superseded: Vec<Analyzed>,
    /// For how many functions LLVM ran.
    analyzed: usize,
}

impl Engine {
    /// The analyses of a program: those of its last build if they are current, else after analyzing what is new.
    pub fn analyze(&self, question: &Question, cancel: &Cancel) -> Result<Analyses, QueryError> {
        let inquiry = Inquiry { engine: self, question, cancel };
        self.store().recover();
        let last = self.with_history(&question.file, |kept, file| inquiry.last_build(kept.get(self.store(), file)));
        match (last, question.topic) {
            (None, Topic::Changes) => Err(QueryError::NeverBuilt(question.file.clone())),
            (Some(last), Topic::Changes) => inquiry.changes(last),
            (last, _) => inquiry.records(last),
        }
    }
}

impl LastBuild {
    fn was_solved(&self) -> bool {
        let Configuration { options, facts, .. } = &self.built_with;
        self.fallback.is_none() && *facts != Facts::Ignored && options.level != Level::O0 && options.passes.is_none()
    }
}

impl Inquiry<'_> {
    fn last_build(&self, history: &History) -> LastBuild {
        let is_compared = self.question.topic == Topic::Changes && !self.is_current(history.contents);
        LastBuild {
            built_with: history.built_with.clone(),
            contents: history.contents,
            fallback: history.fallback.clone(),
            previous: history.previous.clone(),
            functions: self.functions(&history.trace),
            trace: is_compared.then(|| wire::encode(&history.trace).and_then(|it| wire::decode(&it)).ok()).flatten(),
        }
    }

    fn records(&self, last: Option<LastBuild>) -> Result<Analyses, QueryError> {
        let question = self.question;
        let (mut built_with, mut obstacle) = (None, None);
        if let Some(last) = last {
            obstacle = Some(match &last.fallback {
                Some(fallback) => format!("it was compiled in one piece ({fallback})"),
                None if !last.was_solved() => "it was built without the solver".into(),
                None => EVICTED.into(),
            });
            if self.is_current(last.contents)
                && last.was_solved()
                && question.passes.is_none()
                && let Some(found) = self.load(&last.functions?)
            {
                return self.answer(&last.built_with.options, found, 0);
            }
            built_with = Some(last.built_with);
        }

        let Some(input) = &question.input else {
            return Err(match obstacle {
                _ if question.passes.is_some() => self.not_analyzed("--passes needs a .ll or .bc file"),
                None => QueryError::NeverBuilt(question.file.clone()),
                Some(obstacle) => self.not_analyzed(&obstacle),
            });
        };
        let mut built_with = Configuration { facts: Facts::Applied, ..built_with.unwrap_or_default() };
        if question.passes.is_some() {
            built_with.options = Options { passes: question.passes.clone(), emit: Emit::Bitcode, ..Options::default() };
        } else if built_with.options.level == Level::O0 || built_with.options.passes.is_some() {
            built_with.options = Options::default();
        }
        let fresh = self.analyze(&built_with, input, Trace::default())?;
        let found = self.load(&fresh.functions);
        let found = found.ok_or_else(|| self.not_analyzed("the cache cannot hold them; see `optd status`"))?;
        self.answer(&built_with.options, found, fresh.analyzed)
    }

    /// Compares the file as it is with its last build, or that build with the one before if the file has not changed.
    fn changes(&self, last: LastBuild) -> Result<Analyses, QueryError> {
        if let Some(fallback) = &last.fallback {
            return Err(self.not_analyzed(&format!("its last build was compiled in one piece ({fallback})")));
        }
        let options = &last.built_with.options;
        let Fresh { functions, superseded, analyzed } =
            match (self.question.input.as_ref().zip(last.trace), last.previous) {
                (Some((input, trace)), _) => self.analyze(&last.built_with, input, trace)?,
                (None, Previous::None) => return self.answer(options, Vec::new(), 0),
                (None, Previous::Whole) => {
                    return Err(self.not_analyzed("its previous build was compiled in one piece"));
                }
                (None, Previous::Superseded(superseded)) => {
                    Fresh { functions: last.functions?, superseded, analyzed: 0 }
                }
            };

        let mut old: FxHashMap<Name, Analyzed> = superseded.into_iter().map(|it| (it.name.clone(), it)).collect();
        let mut pairs = Vec::new();
        for mut now in functions {
            let Some(mut was) = old.remove(&now.name) else { continue };
            // What the solver adds on one side alone is no change.
            if was.inputs.is_none() || now.inputs.is_none() {
                (was.inputs, now.inputs) = (None, None);
            }
            pairs.extend([was, now]);
        }
        let found = self.load(&pairs).ok_or_else(|| self.not_analyzed(EVICTED))?;
        let mut answer = self.answer(options, found, analyzed)?;
        answer.changes = Some(answer.functions.chunks(2).flat_map(|pair| differences(&pair[0], &pair[1])).collect());
        answer.functions = answer.functions.into_iter().skip(1).step_by(2).collect();
        Ok(answer)
    }

    fn is_current(&self, contents: Digest) -> bool {
        self.question.input.as_ref().is_none_or(|input| input.digest() == contents)
    }

    fn not_analyzed(&self, why: &str) -> QueryError {
        QueryError::NotAnalyzed(self.question.file.clone(), why.into())
    }

    fn run<T>(
        &self,
        inputs: &[Input],
        mut work: impl FnMut(&mut Executor<'_>) -> Result<T, Stop>,
    ) -> Result<T, QueryError> {
        let bytes = inputs.iter().filter_map(|input| input.bytes.as_ref()).map(Blob::footprint).sum();
        let work = |executor: &mut Executor<'_>| work(executor).map_err(|stop| build_error(stop, inputs));
        self.engine.with_executor(bytes, self.cancel, &|_| {}, work).map_err(|error| match error {
            BuildError::Failed(Failure::Refused(why)) => self.not_analyzed(&format!("it cannot be split ({why})")),
            other => QueryError::Failed(other.located(&self.question.file)),
        })
    }

    /// Analyzes the file as it is now, in a graph that is not kept.
    fn analyze(&self, built_with: &Configuration, input: &Blob, mut earlier: Trace) -> Result<Fresh, QueryError> {
        let Configuration { options, facts, exports, .. } = built_with;
        let inputs = [Input::new(self.question.file.clone(), input.clone())];
        let (trace, superseded, analyzed) = self.run(&inputs, |executor| {
            let parts = read::parts(&Reader { options, for_analysis: true }.read(&inputs, &[], executor)?)?;
            let (settings, _) = read::settings(&parts, options, executor)?;
            let (options, exports) = (options.clone(), exports.clone());
            let mode = Mode { options, facts: *facts, exports, is_link: false, is_gpu: settings.gpu };
            let mut program = Program::new(mode, settings);
            program.build_for_analysis(&inputs, &parts, executor)?;
            let (trace, superseded) = record::compare(std::mem::take(&mut earlier), &program);
            let ran = |function: &&Traced| {
                function.jobs.iter().any(|job| job.stage.step().is_some() && executor.ran(job.key))
            };
            let analyzed = trace.functions().filter(ran).count();
            Ok((trace, superseded, analyzed))
        })?;
        Ok(Fresh { functions: self.functions(&trace)?, superseded, analyzed })
    }

    /// The functions that the question is about.
    fn functions(&self, trace: &Trace) -> Result<Vec<Analyzed>, QueryError> {
        let functions: Vec<&Traced> = match &self.question.function {
            None => trace.functions().collect(),
            Some(name) => match &trace.find(name, Traced::is_function)[..] {
                [] => {
                    let file = self.question.file.clone();
                    return Err(QueryError::NoSuchSymbol { file, kind: "function", name: name.clone() });
                }
                found => found.iter().map(|&(_, function)| function).collect(),
            },
        };
        Ok(functions
            .into_iter()
            .filter_map(|function| Analyzed::new(function, trace.gpu, |id| trace.name(id)))
            .collect())
    }

    /// `None` if a record is missing from the store.
    fn load(&self, functions: &[Analyzed]) -> Option<Vec<Findings>> {
        functions.iter().map(|function| function.load(self.engine.store())).collect()
    }

    fn answer(&self, options: &Options, mut found: Vec<Findings>, mut analyzed: usize) -> Result<Analyses, QueryError> {
        if self.question.topic != Topic::Records {
            analyzed = analyzed.max(self.run(&[], |executor| findings::add_scops(executor, options, &mut found))?);
        }
        let functions = found.into_iter().map(|findings| findings.report).collect();
        Ok(Analyses { file: self.question.file.clone(), cached: analyzed == 0, analyzed, functions, changes: None })
    }
}
