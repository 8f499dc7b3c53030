//! `optd analyze`: puts the stored records of a file into words, or compares them with those of its previous build.

use bincode::{Decode, Encode};
use optd_jobs::{Blob, Emit, Failure, Level, Name, Options};
use optd_passes::{Difference, FunctionReport, differences};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::findings::{self, Findings, Version};
use crate::ledger::{Ledger, Previous};
use crate::runner::Stop;
use crate::trace::{Trace, Traced};
use crate::{BuildError, Cancel, Engine, Facts, QueryError, read, split};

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

impl Engine {
    /// The analyses of a file: those of its last build if they are current, else after analyzing what is new.
    pub fn analyze(&self, question: &Question, cancel: &Cancel) -> Result<Analyses, QueryError> {
        let inquiry = Inquiry { engine: self, question, cancel };
        self.store.recover();
        match (Ledger::find(&self.store, &question.file), question.topic) {
            (None, Topic::Changes) => Err(QueryError::NeverBuilt(question.file.clone())),
            (Some(ledger), Topic::Changes) => inquiry.changes(ledger),
            (ledger, _) => inquiry.records(ledger),
        }
    }
}

fn was_solved(ledger: &Ledger) -> bool {
    let options = &ledger.options;
    ledger.fallback.is_none()
        && ledger.facts != Facts::Ignored
        && options.level != Level::O0
        && options.passes.is_none()
}

fn newly_analyzed(trace: &Trace) -> usize {
    trace.functions().filter(|function| !function.ran.is_empty()).count()
}

impl Inquiry<'_> {
    fn records(&self, ledger: Option<Ledger>) -> Result<Analyses, QueryError> {
        let question = self.question;
        if let Some(ledger) = ledger.as_ref().filter(|ledger| self.is_current(ledger) && was_solved(ledger))
            && question.passes.is_none()
            && let Some(found) = self.load(&self.versions(&ledger.trace)?)
        {
            return self.answer(&ledger.options, found, 0);
        }

        let Some(input) = &question.input else {
            return Err(match ledger {
                _ if question.passes.is_some() => self.not_analyzed("--passes needs a .ll or .bc file"),
                None => QueryError::NeverBuilt(question.file.clone()),
                Some(Ledger { fallback: Some(fallback), .. }) => {
                    self.not_analyzed(&format!("it was compiled in one piece ({fallback})"))
                }
                Some(ledger) if !was_solved(&ledger) => self.not_analyzed("it was built without the solver"),
                Some(_) => self.not_analyzed(EVICTED),
            });
        };
        let built_with = ledger.map(|ledger| ledger.options);
        let options = match &question.passes {
            Some(_) => Options { passes: question.passes.clone(), emit: Emit::Bitcode, ..Options::default() },
            None => built_with.filter(|it| it.level != Level::O0 && it.passes.is_none()).unwrap_or_default(),
        };
        let trace = self.trace(&options, Facts::Applied, input)?;
        let found = self.load(&self.versions(&trace)?);
        let found = found.ok_or_else(|| self.not_analyzed("the cache cannot hold them; see `optd status`"))?;
        self.answer(&options, found, newly_analyzed(&trace))
    }

    /// Compares the file as it is with its last build, or that build with the one before if the file has not changed.
    fn changes(&self, ledger: Ledger) -> Result<Analyses, QueryError> {
        if let Some(fallback) = &ledger.fallback {
            return Err(self.not_analyzed(&format!("its last build was compiled in one piece ({fallback})")));
        }
        let edited = self.question.input.as_ref().filter(|_| !self.is_current(&ledger));
        let (old, analyzed, trace) = match (edited, ledger.previous) {
            (Some(input), _) => {
                let trace = self.trace(&ledger.options, ledger.facts, input)?;
                (Version::superseded(&ledger.trace, &trace), newly_analyzed(&trace), trace)
            }
            (None, Previous::None) => return self.answer(&ledger.options, Vec::new(), 0),
            (None, Previous::Whole) => return Err(self.not_analyzed("its previous build was compiled in one piece")),
            (None, Previous::Superseded(old)) => (old, 0, ledger.trace),
        };

        let mut old: FxHashMap<Name, Version> = old.into_iter().map(|it| (it.name.clone(), it)).collect();
        let mut pairs = Vec::new();
        for mut now in self.versions(&trace)? {
            let Some(mut was) = old.remove(&now.name) else { continue };
            // What the solver adds on one side alone is no change.
            if was.inputs.is_none() || now.inputs.is_none() {
                (was.inputs, now.inputs) = (None, None);
            }
            pairs.extend([was, now]);
        }
        let found = self.load(&pairs).ok_or_else(|| self.not_analyzed(EVICTED))?;
        let mut answer = self.answer(&ledger.options, found, analyzed)?;
        answer.changes = Some(answer.functions.chunks(2).flat_map(|pair| differences(&pair[0], &pair[1])).collect());
        answer.functions = answer.functions.into_iter().skip(1).step_by(2).collect();
        Ok(answer)
    }

    fn is_current(&self, ledger: &Ledger) -> bool {
        self.question.input.as_ref().is_none_or(|input| input.digest() == ledger.input)
    }

    fn not_analyzed(&self, why: &str) -> QueryError {
        QueryError::NotAnalyzed(self.question.file.clone(), why.into())
    }

    fn failed(&self, error: BuildError) -> QueryError {
        match error {
            BuildError::Failed(Failure::Refused(why)) => self.not_analyzed(&format!("it cannot be split ({why})")),
            other => QueryError::Failed(other.located(&self.question.file)),
        }
    }

    fn trace(&self, options: &Options, facts: Facts, input: &Blob) -> Result<Trace, QueryError> {
        let traced = self.engine.run(&self.question.file, self.cancel, &|_| {}, |runner, memo| {
            let module = read::read(runner, options, input, true)?;
            Ok(split::analyze(runner, options, facts, memo, module.split.map_err(Stop::from)?)?)
        });
        traced.map_err(|error| self.failed(error))
    }

    /// The functions that the question is about.
    fn versions(&self, trace: &Trace) -> Result<Vec<Version>, QueryError> {
        let functions: Vec<&Traced> = match &self.question.function {
            None => trace.functions().collect(),
            Some(name) => match &trace.find(name, Traced::is_function)[..] {
                [] => {
                    let file = self.question.file.clone();
                    return Err(QueryError::NoSuchSymbol { file, kind: "function", name: name.clone() });
                }
                found => found.iter().map(|&index| &trace.symbols[index]).collect(),
            },
        };
        Ok(functions.into_iter().filter_map(|function| Version::new(trace, function)).collect())
    }

    /// `None` if a record is missing from the store.
    fn load(&self, versions: &[Version]) -> Option<Vec<Findings>> {
        versions.iter().map(|version| version.load(&self.engine.store)).collect()
    }

    fn answer(&self, options: &Options, mut found: Vec<Findings>, mut analyzed: usize) -> Result<Analyses, QueryError> {
        if self.question.topic != Topic::Records {
            let ran = self.engine.run(&self.question.file, self.cancel, &|_| {}, |runner, _| {
                Ok(findings::add_scops(runner, options, &mut found)?)
            });
            analyzed = analyzed.max(ran.map_err(|error| self.failed(error))?);
        }
        let functions = found.into_iter().map(|findings| findings.report).collect();
        Ok(Analyses { file: self.question.file.clone(), cached: analyzed == 0, analyzed, functions, changes: None })
    }
}
