//! History never shows: after any sequence of edits, a warm build gives the bytes of a cold one.

use fastrand::Rng;
use optd_harness::effort;

use crate::support::*;

const FUNCTIONS: usize = 24;
const GLOBALS: usize = 5;

/// A program as parts that can each be drawn again. Calls may form cycles; `fuel` ends them.
struct Program {
    functions: Vec<(&'static str, Vec<String>)>,
    globals: Vec<(&'static str, u32)>,
    padding: usize,
}

fn qualifier(random: &mut Rng) -> &'static str {
    let all = [
        "",
        "static",
        "static",
        "static",
        "static inline",
        "__attribute__((weak))",
        "__attribute__((noinline)) static",
    ];
    all[random.usize(..all.len())]
}

fn global(random: &mut Rng) -> (&'static str, u32) {
    (["", "static", "static", "static _Thread_local"][random.usize(..4)], random.u32(..40))
}

fn statement(random: &mut Rng) -> String {
    let (number, callee, global) = (random.u32(1..60), random.usize(..FUNCTIONS), random.usize(..GLOBALS));
    match random.u32(..12) {
        0 => format!("x = x * {number} + y;"),
        1 => format!("printf(\"s{number} %u\\n\", x);"),
        2 => format!("printf(\"line {number}\\n\");"),
        3 => format!("for (unsigned i = 0; i < g{global} % 50; i++) x += i ^ y;"),
        4 => format!("if (y < {number}) x ^= g{global}; else x += f{callee}(x, {number});"),
        5 => format!("g{global} += x & 3;"),
        6 => format!(
            "switch (x % 6) {{ case 0: x = {number}; break; case 1: x = 9; break; case 2: x = 71; break; case 3: x = 5; }}"
        ),
        7 => format!("x += apply(f{callee}, x);"),
        8 => format!("{{ static struct record r = {{.b = {number}}}; r.b += x; x ^= r.b + sizeof r; }}"),
        9 => format!("if (g{global} > {number}) return {number};"),
        _ => format!("x -= f{callee}(x >> 1, {number});"),
    }
}

impl Program {
    fn new(random: &mut Rng) -> Self {
        let function =
            |random: &mut Rng| (qualifier(random), (0..random.usize(1..4)).map(|_| statement(random)).collect());
        let functions = (0..FUNCTIONS).map(|_| function(random)).collect();
        Self { functions, globals: (0..GLOBALS).map(|_| global(random)).collect(), padding: 1 }
    }

    fn edit(&mut self, random: &mut Rng) {
        let (linkage, body) = &mut self.functions[random.usize(..FUNCTIONS)];
        match random.u32(..8) {
            0 => *linkage = qualifier(random),
            1 => self.globals[random.usize(..GLOBALS)] = global(random),
            2 => self.padding = random.usize(1..20),
            3 | 4 if body.len() > 1 => _ = body.remove(random.usize(..body.len())),
            _ => body.insert(random.usize(..=body.len()), statement(random)),
        }
    }

    fn source(&self) -> String {
        let mut text = format!(
            "int printf(const char *, ...);\nstruct record {{ char a[{}]; unsigned b; }};\nstatic int fuel;\n",
            self.padding
        );
        text += "static unsigned apply(unsigned (*f)(unsigned, unsigned), unsigned x) { return f(x, 7); }\n";
        for (index, (linkage, value)) in self.globals.iter().enumerate() {
            text += &format!("{linkage} unsigned g{index} = {value};\n");
        }
        for (index, (linkage, _)) in self.functions.iter().enumerate() {
            text += &format!("{linkage} unsigned f{index}(unsigned, unsigned);\n");
        }
        for (index, (linkage, body)) in self.functions.iter().enumerate() {
            text += &format!(
                "{linkage} unsigned f{index}(unsigned x, unsigned y) {{ if (--fuel < 0) return y; {} return x; }}\n",
                body.join(" ")
            );
        }
        let calls: String =
            (0..6).map(|index| format!("fuel = 60; printf(\"%u\\n\", f{index}(n, {index}));")).collect();
        text + &format!("int main(int n, char **v) {{ {calls} }}\n")
    }
}

#[test]
fn warm_equals_cold_with_one_worker_and_with_two() {
    let seeds: Vec<u64> = (0..effort(4, 100)).collect();
    each(&seeds, |&seed| {
        let mut random = Rng::with_seed(seed);
        let mut program = Program::new(&mut random);
        let level = ["-O2", "-O3", "-Os", "-O1"][seed as usize % 4];
        let caches = ["1", "2", ["1", "2"][seed as usize % 2]].map(|jobs| sandbox().with("OPTD_JOBS", jobs));
        let [first, _, cold] = &caches;
        let mut reused = 0;
        for step in 0..effort(10, 50) {
            first.write("unit.c", program.source());
            emit_ir(first, "unit.c", &[level, ["-fPIE", "-fPIC"][seed as usize / 2 % 2]], "unit.bc");
            cold.optd(&["invalidate", "--all"]);
            let builds = caches.each_ref().map(|cache| {
                cache.write("unit.bc", first.read("unit.bc"));
                cache.build("unit.bc", "unit.o", &[level, "--strict"])
            });
            assert_eq!(builds[2].rebuilt.len(), builds[2].functions);
            reused += builds[0].functions - builds[0].rebuilt.len();
            assert!(caches.iter().all(|cache| cache.read("unit.o") == cold.read("unit.o")), "after edit {step}");
            first.shell("clang-22 -w -O0 -c unit.c -o plain.o");
            assert_eq!(output_of(first, "unit.o"), output_of(first, "plain.o"), "after edit {step}");
            program.edit(&mut random);
        }
        assert!(reused > 0);
    });
}
