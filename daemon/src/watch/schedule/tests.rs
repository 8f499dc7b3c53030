use super::*;
use crate::watch::key::WatchKey;

const LLVM: Digest = Digest([0; 20]);

fn source(input: &str) -> Source {
    Source { input: input.into(), watch: WatchKey { dir: Some(Path::new("ir").into()), out: Path::new("obj").into() } }
}

fn output(input: &str) -> PathBuf {
    Path::new(input).with_extension("o")
}

fn stamps(version: u8) -> Stamps {
    Stamps { inputs: Digest([version; 20]), output: Digest::default() }
}

fn done(version: u8) -> Outcome {
    let contents = Digest([version; 20]);
    let current = Current { inputs: contents, output: contents, toolchain: LLVM, stamps: Some(stamps(version)) };
    Outcome::Done(Some(current), Vec::new())
}

/// A schedule for one worker, in which waiters have numbers and `a.ll` is built to `a.o`.
struct Script(Schedule<u32>);

impl Script {
    fn new() -> Self {
        let mut schedule = Schedule::new();
        schedule.set_workers(1);
        Self(schedule)
    }

    /// With version 1 of `a.ll` being built.
    fn building() -> Self {
        let mut script = Self::new();
        script.see("a.ll", 1);
        assert_eq!(script.starts(), ["a.ll"]);
        script
    }

    fn scan(&mut self, input: &str, version: u8, retries: bool) {
        let sighting = Sighting { stamps: stamps(version), toolchain: Some(LLVM) };
        self.0.saw(&output(input), source(input), sighting, retries);
    }

    fn see(&mut self, input: &str, version: u8) {
        self.scan(input, version, false);
    }

    fn wait(&mut self, waiter: u32, input: &str, version: u8) {
        self.scan(input, version, true);
        self.0.wait(waiter, |path, _| path == output(input));
    }

    fn finish(&mut self, input: &str, outcome: Outcome) {
        self.0.finished(&output(input), outcome, false);
    }

    fn starts(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.0.next_start()).map(|start| start.source.input.spelled()).collect()
    }

    fn effects(&mut self) -> Vec<Effect> {
        std::iter::from_fn(|| self.0.next_effect()).collect()
    }

    /// Each with its errors and warnings.
    fn answers(&mut self) -> Vec<(u32, String)> {
        let text = |waited: Waited| waited.failures.into_iter().map(|it| it.error).chain(waited.warnings).collect();
        self.0.take_answers().into_iter().map(|(waiter, waited)| (waiter, text(waited))).collect()
    }
}

#[test]
fn only_a_change_builds_again() {
    let mut script = Script::building();
    script.finish("a.ll", done(1));
    assert_eq!(script.effects(), [Effect::Wrote(source("a.ll"))]);
    script.wait(1, "a.ll", 1);
    assert!(script.starts().is_empty());
    assert_eq!(script.answers(), [(1, String::new())]);
    script.see("a.ll", 2);
    assert_eq!(script.starts(), ["a.ll"]);
}

#[test]
fn an_altered_output_another_toolchain_and_young_stamps_are_changes() {
    let built = || {
        let mut script = Script::building();
        script.finish("a.ll", done(1));
        script
    };
    let altered = Stamps { output: Digest([9; 20]), ..stamps(1) };
    for (stamps, toolchain) in [(altered, Some(LLVM)), (stamps(1), None), (stamps(1), Some(Digest([9; 20])))] {
        let mut script = built();
        script.0.saw(&output("a.ll"), source("a.ll"), Sighting { stamps, toolchain }, false);
        assert_eq!(script.starts(), ["a.ll"]);
    }

    let mut script = built();
    script.0.follow_toolchain(Some(LLVM));
    assert!(script.starts().is_empty());
    script.0.follow_toolchain(None);
    let current = script.0.next_start().unwrap().current.unwrap();
    script.finish("a.ll", Outcome::Done(Some(Current { stamps: None, ..current }), Vec::new()));
    script.see("a.ll", 1);
    assert_eq!(script.starts(), ["a.ll"]);
}

#[test]
fn builds_start_in_order_and_few_at_a_time() {
    let mut script = Script::new();
    for input in ["c.ll", "a.ll", "d.ll", "b.ll", "d.ll"] {
        script.see(input, 1);
    }
    assert_eq!(script.starts(), ["c.ll", "a.ll"]);
    script.finish("a.ll", done(1));
    assert_eq!(script.starts(), ["d.ll"]);
    script.finish("c.ll", done(1));
    script.finish("d.ll", done(1));
    assert_eq!(script.starts(), ["b.ll"]);
}

#[test]
fn an_edit_cancels_the_build_that_it_overtakes() {
    let mut script = Script::building();
    script.see("a.ll", 1);
    assert_eq!(script.effects(), []);
    script.see("a.ll", 2);
    script.see("a.ll", 3);
    assert_eq!(script.effects(), [Effect::Cancel(output("a.ll"))]);
    assert!(script.starts().is_empty(), "two builds would write one output");
    script.finish("a.ll", Outcome::Failed("half written".into()));
    assert!(script.0.failures().is_empty());
    assert_eq!(script.starts(), ["a.ll"]);
}

#[test]
fn a_build_answers_only_the_waits_from_before_it_began() {
    let mut script = Script::new();
    script.wait(1, "a.ll", 1);
    assert_eq!(script.starts(), ["a.ll"]);
    script.wait(2, "a.ll", 2);
    assert_eq!(script.effects(), [], "a stream of edits would keep the first waiter for ever");
    script.finish("a.ll", done(1));
    assert_eq!(script.answers(), [(1, String::new())]);
    assert_eq!(script.starts(), ["a.ll"]);
    script.finish("a.ll", done(2));
    assert_eq!(script.answers(), [(2, String::new())]);
}

#[test]
fn a_wait_is_not_held_up_by_other_outputs() {
    let mut script = Script::building();
    script.wait(1, "b.ll", 1);
    assert_eq!(script.starts(), ["b.ll"]);
    script.finish("b.ll", done(1));
    assert_eq!(script.answers(), [(1, String::new())]);
}

#[test]
fn a_failure_stands_until_a_change_or_a_wait() {
    let mut script = Script::building();
    script.finish("a.ll", Outcome::Failed("bad".into()));
    script.see("a.ll", 1);
    assert!(script.starts().is_empty());
    script.wait(1, "a.ll", 1);
    assert_eq!(script.starts(), ["a.ll"]);
    script.finish("a.ll", Outcome::Failed("still bad".into()));
    assert_eq!(script.answers(), [(1, "still bad".into())]);
    script.see("a.ll", 2);
    assert_eq!(script.starts(), ["a.ll"]);
    script.finish("a.ll", done(2));
    assert!(script.0.failures().is_empty());
}

#[test]
fn a_warning_is_reported_once() {
    let mut script = Script::building();
    script.finish("a.ll", Outcome::Done(None, vec!["careful".into()]));
    for (waiter, expected) in [(1, "careful"), (2, "")] {
        script.wait(waiter, "a.ll", 1);
        assert_eq!(script.starts(), ["a.ll"]);
        script.finish("a.ll", Outcome::Done(None, Vec::new()));
        assert_eq!(script.answers(), [(waiter, expected.into())]);
    }
}

#[test]
fn an_output_that_is_written_after_its_input_went_is_deleted_before_a_wait_ends() {
    for input_is_gone in [true, false] {
        let mut script = Script::building();
        script.0.lost(&output("a.ll"), &source("a.ll"));
        script.0.wait(1, |_, _| false);
        assert_eq!((script.effects(), script.answers()), (vec![Effect::Cancel(output("a.ll"))], vec![]));
        script.0.finished(&output("a.ll"), done(1), input_is_gone);
        assert_eq!(script.effects(), Vec::from_iter(input_is_gone.then(|| Effect::Delete(output("a.ll")))));
        assert!(script.starts().is_empty());
        assert_eq!((script.answers(), script.0.standings().count()), (vec![(1, String::new())], 0));
    }
}

#[test]
fn an_input_that_vanishes_under_its_build_is_no_failure() {
    let mut script = Script::building();
    script.0.finished(&output("a.ll"), Outcome::Failed("cannot read".into()), true);
    assert_eq!(script.effects(), [Effect::Scan(source("a.ll"))]);
    assert!(script.0.failures().is_empty());
}

#[test]
fn two_sources_for_one_output_fail_until_one_goes() {
    let mut script = Script::new();
    script.see("a.ll", 1);
    script.wait(1, "a.bc", 1);
    assert!(script.starts().is_empty());
    assert!(script.answers()[0].1.starts_with("a.bc and a.ll would both be built to a.o"));
    script.0.lost(&output("a.ll"), &source("a.ll"));
    assert_eq!(script.starts(), ["a.bc"]);
}

#[test]
fn a_build_without_a_thread_waits_for_another_or_fails() {
    let mut script = Script::building();
    script.wait(1, "b.ll", 1);
    assert_eq!(script.starts(), ["b.ll"]);
    script.0.not_started(&output("b.ll"), "no thread".into());
    assert!(script.answers().is_empty());
    script.finish("a.ll", done(1));
    assert_eq!(script.starts(), ["b.ll"]);
    script.0.not_started(&output("b.ll"), "no thread".into());
    assert_eq!(script.answers(), [(1, "no thread".into())]);
    script.see("b.ll", 1);
    assert_eq!(script.starts(), ["b.ll"]);
}

#[test]
fn a_rebuild_forgets_what_was_current() {
    let mut script = Script::building();
    script.0.rebuild(&output("a.ll"));
    script.finish("a.ll", done(1));
    assert_eq!(script.0.next_start().unwrap().current, None);
}
