//! A thread for each build of the watches.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use optd_engine::{Cancel, Engine};

use super::refresh::Refresh;
use super::schedule::Outcome;
use crate::activity::Activity;
use crate::builds::KnownInputs;
use crate::{Result, threads};

pub struct Runs {
    engine: Arc<Engine>,
    activity: Activity,
    known: Arc<KnownInputs>,
    /// By output.
    cancels: HashMap<PathBuf, Cancel>,
}

impl Runs {
    pub fn new(engine: Arc<Engine>, activity: Activity) -> Self {
        Self { engine, activity, known: Arc::default(), cancels: HashMap::new() }
    }

    pub fn start(
        &mut self,
        mut refresh: Refresh,
        report: impl FnOnce(Refresh, Outcome) + Send + 'static,
    ) -> Result<()> {
        let (output, cancel) = (refresh.start.output.clone(), Cancel::default());
        let (engine, known, busy, cancelled) =
            (self.engine.clone(), self.known.clone(), self.activity.begin(), cancel.clone());
        threads::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| refresh.run(&engine, &known, &cancelled)));
            let bug = |_| Outcome::Failed(format!("{}: the daemon hit a bug; see its log", refresh.subject()));
            let outcome = outcome.unwrap_or_else(bug);
            report(refresh, outcome);
            drop(busy);
        })?;
        self.cancels.insert(output, cancel);
        Ok(())
    }

    pub fn ended(&mut self, output: &Path) {
        self.cancels.remove(output);
    }

    pub fn cancel(&self, output: &Path) {
        if let Some(cancel) = self.cancels.get(output) {
            cancel.cancel();
        }
    }

    pub fn cancel_all(&self) {
        for cancel in self.cancels.values() {
            cancel.cancel();
        }
    }
}
