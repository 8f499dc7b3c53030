//! `optd-calls` on two builds by clang, of which one may not inline.

use optd_harness::Sandbox;

#[test]
fn calls_that_only_the_first_program_makes_are_listed_by_frequency() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_optd-calls"));
    sandbox.write(
        "program.c",
        "volatile int sum; static void rare(void) { sum++; } static void often(int n) { sum += n; }\n\
         __attribute__((noinline)) void in_both(int n) { for (int i = 0; i < n; i++) often(i); }\n\
         int main(int count, char **words) { for (int i = 0; i < 300; i++) in_both(count), rare(); }",
    );
    let listed = sandbox.shell(
        "clang-22 -O2 -fno-inline program.c -o ours; clang-22 -O2 program.c -o them; optd-calls ours them -- a b",
    );
    let lines: Vec<&str> = listed.lines().map(str::trim).collect();
    assert!(lines[0].contains(" instructions against ") && lines[0].contains(": 1.0"), "{listed}");
    assert_eq!(lines[1..3], ["900 more calls to often, most from in_both", "300 more calls to rare, most from main"]);
    assert!(!listed.contains("to in_both"), "{listed}");
}
