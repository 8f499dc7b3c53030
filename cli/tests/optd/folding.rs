//! `--merge-functions` emits equal statics once, and no program can tell.

use std::fmt::Write;

use fastrand::Rng;
use optd_harness::{Sandbox, effort, seeds};

use crate::support::*;

/// `outer` calls `inner`, which reads a literal, so each is equal to its twin only once what it uses is.
const TWINS: &str = r#"
    #define STATIC static __attribute__((noinline))
    STATIC int inner(int x) { return "a literal"[x & 7] * x; }
    STATIC int outer(int x) { return inner(x) + inner(x + 1); }
    STATIC int recursive(int x) { return x < 2 ? x : recursive(x - 1) * recursive(x - 2) + 1; }
    STATIC int other_literal(int x) { return WORD[x & 3] + 9 * x; }
    STATIC int compared(int x) { return x * 77; }
    int (*NAME(int *x))(int) { *x = outer(*x) + recursive(*x & 7) + other_literal(*x); return compared; }"#;

fn build(sandbox: &Sandbox, inputs: &[String], options: &[&str]) {
    let inputs = inputs.iter().map(String::as_str);
    let command = ["build", "--strict", "--export", "main", "-o", "out.o"];
    sandbox.optd(&command.into_iter().chain(inputs).chain(options.to_vec()).collect::<Vec<_>>());
}

fn function_names(sandbox: &Sandbox) -> Vec<String> {
    let names = sandbox.shell("llvm-nm-22 --defined-only out.o | sed -n 's/.* t //p'");
    names.lines().map(|name| name.split('.').next().unwrap().into()).collect()
}

#[test]
fn equal_functions_are_emitted_once_unless_their_address_or_their_debug_info_matters() {
    let sandbox = sandbox();
    sandbox.write("twins.c", TWINS);
    sandbox.write(
        "main.c",
        "int printf(const char *, ...), (*a(int *))(int), (*b(int *))(int), (*volatile p)(int), (*volatile q)(int);\n\
         int main(int x, char **_) { int y = x; p = a(&x); q = b(&y); printf(\"%d %d %d\\n\", x, y, p == q); }",
    );
    let inputs = ["a.bc", "b.bc", "main.bc"].map(String::from);
    let copies = |debug: &str, options: &[&str]| {
        emit_ir(&sandbox, "twins.c", &[debug, "-DNAME=a", "-DWORD=\"left\""], "a.bc");
        emit_ir(&sandbox, "twins.c", &[debug, "-DNAME=b", "-DWORD=\"right\""], "b.bc");
        emit_ir(&sandbox, "main.c", &[debug], "main.bc");
        build(&sandbox, &inputs, options);
        assert_eq!(output_of(&sandbox, "out.o"), output_of(&sandbox, &inputs.join(" ")));
        let names = function_names(&sandbox);
        let count = |wanted| names.iter().filter(|&name| name == wanted).count();
        ["inner", "outer", "recursive", "other_literal", "compared"].map(count)
    };
    assert_eq!(copies("-g0", &[]), [2; 5]);
    assert_eq!(copies("-g0", &["--merge-functions"]), [1, 1, 1, 2, 2]);
    assert_eq!(copies("-g", &["--merge-functions"]), [2; 5]);
    sandbox.shell("llvm-dwarfdump-22 --verify --quiet out.o");
}

const FUNCTIONS: usize = 7;

/// There are so few kinds that many are equal.
#[derive(Clone, Copy)]
struct Function {
    number: usize,
    word: &'static str,
    callee: Option<usize>,
    is_called: bool,
    is_compared: bool,
}

impl Function {
    fn new(number: usize, random: &mut Rng) -> Self {
        let word = if random.u8(..4) == 0 { "other" } else { "usual" };
        let callee = [None, number.checked_sub(1), number.checked_sub(1), Some(random.usize(..FUNCTIONS))];
        let (is_called, is_compared) = (random.u8(..4) > 0, random.u8(..8) == 0);
        Self { number, word, callee: callee[random.usize(..callee.len())], is_called, is_compared }
    }
}

fn source(file: usize, functions: &[Function]) -> String {
    let mut text = String::from("extern volatile int noise; void note(int (*)(int));\n");
    (0..FUNCTIONS).for_each(|number| writeln!(text, "static __attribute__((noinline)) int f{number}(int);").unwrap());
    let mut uses = String::new();
    for Function { number, word, callee, is_called, is_compared } in functions {
        let call = callee.map_or("0".into(), |callee| format!("(x > 0 ? f{callee}(x - noise) : 0)"));
        writeln!(text, "static int f{number}(int x) {{ return ({call} * 3 + \"{word}\"[noise]) % 1009; }}").unwrap();
        uses.extend(is_called.then(|| format!("sum = (sum * 5 + f{number}(noise + 3)) % 9973; ")));
        uses.extend(is_compared.then(|| format!("note(f{number}); ")));
    }
    text + &format!("int run{file}(void) {{ int sum = 0; {uses} return sum; }}\n")
}

const MAIN: &str = r#"
    int printf(const char *, ...), run0(void), run1(void), run2(void), (*volatile seen[32])(int), count;
    volatile int noise = 1;
    void note(int (*function)(int)) {
        for (int index = 0; index < count; index++) printf("%d", seen[index] == function);
        seen[count++] = function;
    }
    int main(void) { int a = run0(), b = run1(), c = run2(); printf(" %d %d %d\n", a, b, c); }"#;

#[test]
fn after_each_edit_the_same_functions_are_folded_as_in_a_cold_build() {
    each(&seeds(4, 16), |&seed| {
        let (warm, mut random) = (sandbox(), Rng::with_seed(seed));
        let flags = [["-fcf-protection=none"], ["-fcf-protection"]][seed as usize % 2];
        let mut files = [(); 3].map(|()| (0..FUNCTIONS).map(|it| Function::new(it, &mut random)).collect::<Vec<_>>());
        let compile = |name: &str, text: &str| {
            warm.write(format!("{name}.c"), text);
            emit_ir(&warm, format!("{name}.c"), &flags, &format!("{name}.bc"));
            warm.path(format!("{name}.bc")).display().to_string()
        };
        let mut inputs = vec![compile("main", MAIN)];
        inputs.extend(files.iter().enumerate().map(|(file, it)| compile(&file.to_string(), &source(file, it))));
        let _daemon = warm.daemon();
        build(&warm, &inputs, &["--merge-functions"]);

        for step in 0..effort(8, 40) {
            let (file, place) = (random.usize(..files.len()), random.usize(..FUNCTIONS));
            match random.u8(..6) {
                0 => random.shuffle(&mut inputs),
                1 => random.shuffle(&mut files[file]),
                _ => files[file][place] = Function::new(files[file][place].number, &mut random),
            }
            compile(&file.to_string(), &source(file, &files[file]));
            let cold = warm.fresh();
            let _daemon = cold.daemon();
            [&warm, &cold].into_iter().for_each(|sandbox| build(sandbox, &inputs, &["--merge-functions"]));
            assert!(warm.read("out.o") == cold.read("out.o"), "seed {seed}, edit {step}");
            assert_eq!(output_of(&warm, "out.o"), output_of(&warm, &inputs.join(" ")), "seed {seed}, edit {step}");
        }
        let folded = function_names(&warm).len();
        build(&warm, &inputs, &[]);
        assert!(folded < function_names(&warm).len(), "seed {seed} folds nothing");
    });
}
