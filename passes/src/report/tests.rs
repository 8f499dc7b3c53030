use super::*;
use crate::testing::build::{Item, caller, classifier, counter, int, program, solve};
use crate::{Inputs, Slot, SymbolId, analyze};

fn inputs(items: &[Item], function: u32) -> Inputs {
    solve(program(items)).function(SymbolId(function)).unwrap().inputs().clone()
}

fn counter_inputs(limit: i128) -> Inputs {
    inputs(&[Item::Exported(counter(1)), Item::Constant(limit)], 0)
}

fn limit(_: Slot) -> String {
    "limit".into()
}

#[test]
fn an_explanation_runs_from_the_global_through_the_trip_count() {
    let explanation = explain(&analyze(&counter(1)), &counter_inputs(5), &counter_inputs(9), &limit);
    assert!(explanation.conclusions_changed);
    assert_eq!(explanation.causes[0].symbol.as_deref(), Some("limit"));
    assert_eq!(
        explanation.lines().collect::<Vec<_>>(),
        ["@limit 5 -> 9", "trip count of loop %1 5 -> 9", "constant %3 5 -> 9", "result 5 -> 9"]
    );
}

#[test]
fn an_explanation_says_where_a_change_stopped() {
    let record = analyze(&classifier());
    let given = |n| inputs(&[Item::Exported(caller(1, &[int(n)])), Item::Local(classifier())], 1);
    let lines = |new: &Inputs| explain(&record, &given(3), new, &limit).to_string();
    assert_eq!(lines(&given(3)), "");
    assert_eq!(lines(&given(4)), "argument %0 3 -> 4\nbranch in %1 still goes to %3\n");
    assert_eq!(lines(&given(12)), "argument %0 3 -> 12\nbranch in %1 now goes to %4, not %3\nresult 1 -> 2\n");
    assert!(lines(&Inputs(Vec::new())).contains("branch in %1 no longer decided"));
}

#[test]
fn reach_lists_only_what_depends_on_its_source() {
    let record = analyze(&counter(1));
    let reached = reach(&record, Source::Slot(Slot(1)), &limit);
    assert_eq!((reached.trip_counts, reached.verdicts), (vec!["%1".into()], vec!["branch in %1".into()]));
    assert_eq!(reached.predicates, ["%2 slt %3 on the edge %1 -> %5", "%2 sge %3 on the edge %1 -> %7"]);
    assert!(reached.result && reached.expressions.contains(&"%3 = (load @limit)".into()));
    assert_eq!(reach(&record, Source::Slot(Slot(0)), &limit), Reach::default());
    assert_eq!(reach(&record, Source::Arguments, &limit), Reach::default());
}

#[test]
fn a_report_uses_the_notation_of_llvm() {
    let text = FunctionReport::new("sum", &analyze(&counter(1)), &counter_inputs(5), &limit).to_string();
    for line in ["backedge-taken count is 5", "%2 = {0,+,1}<nsw><%1>", "%2: [0,6)  U: [0,6) S: [0,6)", "%3 is 5"] {
        assert!(text.lines().any(|found| found.trim() == line), "{line} is not in\n{text}");
    }
}

#[test]
fn names_are_escaped() {
    let hostile = "a\"];\n\x1b\\&b";
    let report = FunctionReport::new(hostile, &analyze(&counter(1)), &counter_inputs(5), &|_| hostile.into());
    assert!(report.to_string().starts_with("function @\"a\\22];\\0A\\1B\\5C&b\"\n"));
    let graph = report.graphviz().to_string();
    assert!(graph.starts_with(r#"digraph "@\"a\\22];\\0A\\1B\\5C&amp;b\"" {"#));
    assert!(!graph.contains('\x1b') && !graph.contains("a\"]"));
}
