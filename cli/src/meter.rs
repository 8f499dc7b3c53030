//! A progress bar on standard error, if that is a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use optd_engine::Progress;

/// A build that ends sooner shows no progress.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub struct Meter {
    begun: Instant,
    name: String,
    bar: Option<ProgressBar>,
}

impl Meter {
    pub fn new(name: String) -> Self {
        Self { begun: Instant::now(), name, bar: None }
    }

    pub fn show(&mut self, progress: Option<Progress>) {
        let Some(Progress { stage, done, total }) = progress.filter(|_| self.begun.elapsed() > QUIET_TIME) else {
            return;
        };
        let new_bar =
            || ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_elapsed(self.begun.elapsed());
        let bar = self.bar.get_or_insert_with(new_bar);
        let template = if total == 0 { "{msg} {elapsed}" } else { "{msg} {bar:24} {pos}/{len} functions {elapsed}" };
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.update(|state| {
            state.set_len(total.into());
            state.set_pos(done.into());
        });
        bar.set_message(format!("{}: {stage}", self.name));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
