//! How cost grows with the input, and what the daemon is like under load and at rest.

use std::path::Path;
use std::time::Duration;

use optd_harness::{Sandbox, UNOPTIMIZED, eventually, run};

use crate::measure::{MIB, Report, quantile, timed};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

pub fn call_chain(size: usize) -> String {
    let link = |n| format!("__attribute__((noinline)) int f{}(int x) {{ return f{n}(x ^ {n}) + {n}; }}", n + 1);
    format!("int f0(int);\n{}", lines(size, link))
}

fn call_cycle(size: usize) -> String {
    let link =
        |n| format!("static int f{n}(int x) {{ return note(x) ? f{}(x + {n}) * f{}(x) : 0; }}", (n + 1) % size, n / 2);
    let declarations = lines(size, |n| format!("static int f{n}(int);"));
    format!("int note(int);\n{declarations}{}int start(int x) {{ return f0(x); }}", lines(size, link))
}

/// Callees that differed only in a call's constant argument would all be one job.
fn many_callees(size: usize) -> String {
    let callees = lines(size, |n| format!("__attribute__((noinline)) static void f{n}(int x) {{ note(x ^ {n}); }}"));
    format!("int note(int);\n{callees}void all(int x) {{\n{}}}", lines(size, |n| format!("  f{n}(x);")))
}

fn huge_function(size: usize) -> String {
    let step = |n| format!("  if (note(x) > {n}) x = note(x + {n});");
    format!("int note(int);\nint huge(int x) {{\n{}  return x;\n}}", lines(size, step))
}

fn huge_block(size: usize) -> String {
    let step = |n| format!("  x = x * {} + y; y ^= x >> {};", n * 2 + 3, n % 7 + 1);
    format!("unsigned huge(unsigned x, unsigned y) {{\n{}  return x + y;\n}}", lines(size, step))
}

fn table_of_numbers(size: usize) -> String {
    format!(
        "const int table[] = {{{}}};\nint get(int i) {{ return table[i]; }}",
        lines(size, |n| format!("{},", n * 31 % 9973))
    )
}

fn table_of_pointers(size: usize) -> String {
    let rows = lines(size, |n| format!("{{\"name {n}\", &v{n}}},"));
    let variables = lines(size, |n| format!("static int v{n} = {n};"));
    format!(
        "{variables}static const struct {{ const char *n; int *v; }} t[] = {{{rows}}};\nint *get(int i) {{ return t[i].v + *t[i].n; }}"
    )
}

pub fn emit(sandbox: &Sandbox, source: String) {
    sandbox.write("unit.c", source);
    run(sandbox.command("clang-22").args(UNOPTIMIZED).arg("unit.c"));
}

/// Processor time, peak memory, and clang's processor time.
fn cold_cost(optd: &Path, source: String) -> [f64; 3] {
    let sandbox = Sandbox::new(optd);
    emit(&sandbox, source);
    let daemon = sandbox.daemon();
    let (_, client) = timed(|| sandbox.build("unit.bc", "unit.o", &["--strict"]));
    let (cpu, peak) = (daemon.cpu_seconds() + client.cpu, daemon.peak_bytes() as f64 / MIB);
    let (_, clang) = timed(|| sandbox.shell("clang-22 -O2 -c unit.bc -o clang.o"));
    [cpu, peak, clang.cpu]
}

pub fn tiny_functions(optd: &Path, report: &mut Report) {
    for (name, source) in [("in a chain", call_chain as fn(usize) -> String), ("with one caller", many_callees)] {
        let [ours, _, clangs] = cold_cost(optd, source(10_000));
        report.judge(format!("10,000 tiny functions {name}: cold CPU"), "s", ours, clangs, 2.0);
    }
}

pub fn growth(optd: &Path, report: &mut Report) {
    let shapes = [
        ("a call chain", call_chain as fn(usize) -> String, 3000),
        ("a call cycle", call_cycle, 500),
        ("a caller", many_callees, 1000),
        ("one function", huge_function, 400),
        ("one block", huge_block, 1000),
        ("a table of numbers", table_of_numbers, 300_000),
        ("a table of pointers", table_of_pointers, 10_000),
    ];
    for (name, source, size) in shapes {
        let [small, large] = [size, size * 10].map(|size| cold_cost(optd, source(size)));
        for (index, (what, unit)) in [("CPU", "s"), ("memory", "MiB"), ("clang's CPU", "s")].into_iter().enumerate() {
            report.compare(format!("{name} of {} against {size}: {what}", size * 10), unit, large[index], small[index]);
        }
    }
}

pub fn daemon(optd: &Path, report: &mut Report) {
    let sandbox = Sandbox::new(optd).with("OPTD_IDLE_TIMEOUT", "5s");
    let daemon = sandbox.daemon();
    let status = || timed(|| sandbox.optd(&["status"])).1.wall * 1e3;
    let at_rest: Vec<f64> = (0..50).map(|_| status()).collect();
    report.state("resident memory of a new daemon", "MiB", daemon.resident_bytes() as f64 / MIB);

    emit(&sandbox, call_chain(3000));
    for number in 0..10_000 {
        sandbox.write(
            format!("ir/{}/{number}.ll", number / 100),
            format!("define i32 @f() {{\n  ret i32 {}\n}}\n", number % 100),
        );
    }
    let mut under_load = Vec::new();
    std::thread::scope(|scope| {
        let work = "optd watch ir --out obj; optd build unit.bc -o unit.o & optd wait; optd wait; optd wait; wait $!";
        let work = scope.spawn(|| sandbox.shell(work));
        while !work.is_finished() {
            under_load.push(status());
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    for (name, fraction) in [("median", 0.5), ("p99", 0.99), ("slowest", 1.0)] {
        let [ours, peer] = [&under_load, &at_rest].map(|samples| quantile(samples, fraction));
        report.compare(format!("status under 10,000 files and a cold build, to at rest: {name}"), "ms", ours, peer);
    }

    eventually("the workers are gone", || daemon.workers().is_empty());
    std::thread::sleep(Duration::from_secs(6));
    let before = daemon.cpu_seconds();
    std::thread::sleep(Duration::from_secs(20));
    report.state("CPU of the idle daemon in 20 s", "s", daemon.cpu_seconds() - before);
    report.state("its resident memory, with those files watched", "MiB", daemon.resident_bytes() as f64 / MIB);
    report.state("its largest resident memory", "MiB", daemon.peak_bytes() as f64 / MIB);
}
