//! `analyze --changes`.

use optd_harness::kernels::AMDGCN;

use super::*;

const CHECK: [&str; 4] = ["analyze", "unit.bc", "--changes", "--check"];

/// Builds one version and asks what the next did, before and after building that too. Returns the answer, and whether
/// `--check` fails.
fn changes(file: &str, flags: &[&str], [old, new]: [&str; 2]) -> (String, bool) {
    let sandbox = sandbox();
    compile(&sandbox, file, old, flags);
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    compile(&sandbox, file, new, flags);
    let unbuilt = sandbox.try_optd(&CHECK);
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    sandbox.optd(&["stop"]);
    assert_eq!(sandbox.try_optd(&CHECK), unbuilt);
    assert!(unbuilt.stderr.is_empty() && matches!(unbuilt.status.code(), Some(0 | 1)), "{unbuilt:?}");
    let answer = sandbox.optd(&CHECK[..3]);
    assert_eq!(answer.as_bytes(), unbuilt.stdout);
    (answer, !unbuilt.status.success())
}

fn function(body: &str) -> String {
    format!("void opaque(void); void f(int n, float x, int *restrict a, int *restrict b) {{ {body} }}")
}

const COUNTED: &str = "for (int i = 0; i < n; i++) a[i] = b[i];";

#[test]
fn each_loss_fails_the_check_and_its_reverse_is_a_gain() {
    let assuming = |condition| format!("__builtin_assume({condition}); {COUNTED}");
    let cases = [
        (COUNTED.into(), "for (int i = 0; b[i]; i++) a[i] = b[i];".into(), "lost its trip count"),
        (COUNTED.into(), "for (int i = 0; i < n; i++) a[b[i]] = 1;".into(), "lost its static control part: Non affine"),
        (assuming("n < 64"), assuming("n < x"), "is now ignored: not affine"),
        (assuming("n < 64"), format!("{COUNTED} opaque(); __builtin_assume(n < 64);"), "now ignored: not dominating"),
    ];
    each(&cases, |(good, bad, loss): &(String, String, &str)| {
        let (answer, fails) = changes("unit.c", &[], [&function(good), &function(bad)]);
        assert_contains(&answer, &["f\n", "loss: ", loss]);
        assert!(fails);
        let (answer, fails) = changes("unit.c", &[], [&function(bad), &function(good)]);
        assert!(answer.contains("gain: ") && !answer.contains("loss: ") && !fails, "{answer}");
    });
}

#[test]
fn a_kernels_branch_that_turns_divergent_is_a_loss() {
    let kernel = |tested: &str| format!("void effect(void); kernel void k(int n) {{ if ({tested} > 3) effect(); }}");
    let (answer, fails) = changes("unit.cl", &AMDGCN, [&kernel("n"), &kernel("__builtin_amdgcn_workitem_id_x()")]);
    assert_contains(&answer, &["loss: after optimization, branch in %1 turned divergent", "workitem.id.x"]);
    assert!(fails);
}

#[test]
fn a_loss_can_come_from_another_function() {
    let source = |more: &str| {
        format!(
            "static int limit = 40; void opaque(void); void f(void) {{ for (int i = 0; i < limit; i++) opaque(); }} {more}"
        )
    };
    let (answer, fails) = changes("unit.c", &[], [&source(""), &source("void set(int n) { limit = n; }")]);
    assert!(fails && answer.contains("lost its trip count; the backedge was taken 40 times"), "{answer}");
}

#[test]
fn renumbering_adding_and_deleting_lose_nothing() {
    let uncounted = "while (*b) opaque();";
    let old = function(&format!("{COUNTED} opaque(); for (int i = 0; i < 10; i++) b[i] = 0;"));
    for (body, said) in [
        (
            format!("if (x) opaque(); {uncounted} {COUNTED} opaque(); for (int i = 0; i < 10; i++) b[i] = 0;"),
            "no changes",
        ),
        (COUNTED.into(), "no changes"),
        (format!("{COUNTED} opaque(); for (int i = 0; i < 12; i++) b[i] = 0;"), "12 times instead of 10"),
    ] {
        let (answer, fails) = changes("unit.c", &[], [&old, &function(&body)]);
        assert!(!fails && answer.contains(said), "{answer}");
    }
}

#[test]
fn it_says_when_there_is_nothing_to_compare_with() {
    let sandbox = sandbox();
    compile(&sandbox, "unit.c", &function(COUNTED), &[]);
    assert_fails(sandbox.try_optd(&CHECK), 1, &["no build of", "optd build"]);
    assert_fails(sandbox.try_optd(&["analyze", "unit.bc", "--check"]), 2, &["--changes"]);
    sandbox.build("unit.bc", "unit.o", &[]);
    assert_contains(&sandbox.optd(&CHECK), &["nothing to compare"]);

    // Building one version twice leaves the one before it as the previous, and the output finds it too.
    compile(&sandbox, "unit.c", &function("while (*b) opaque();"), &[]);
    sandbox.build("unit.bc", "unit.o", &[]);
    sandbox.optd(&["invalidate", "unit.bc"]);
    sandbox.build("unit.bc", "unit.o", &[]);
    let change = &sandbox.json(&["analyze", "unit.o", "--changes"])["changes"][0];
    assert!(change["function"] == "f" && change["topic"] == "trip-count" && change["effect"] == "loss", "{change}");

    sandbox.build("unit.bc", "unit.o", &["--passes=globalopt"]);
    assert_fails(sandbox.try_optd(&CHECK), 1, &["last build was compiled in one piece"]);
    sandbox.build("unit.bc", "unit.o", &[]);
    assert_fails(sandbox.try_optd(&CHECK), 1, &["previous build was compiled in one piece"]);
}
