//! A C or C++ file that can be edited at random. It is compiled, and never run.

use fastrand::Rng;

/// In these, `#` stands for a number, and `@` for one of the functions.
const STATEMENTS: [&str; 24] = [
    "x += #;",
    "x = x * # ^ counter;",
    "counter += x;",
    "note(\"text #\");",
    "note(\"shared\");",
    "printf(\"%d %f\", x, #.5);",
    "x += @(x, p);",
    "callback = @;",
    "x += callback(x, p);",
    "{ extern int outside#(int); x = outside#(x); }",
    "{ extern long far#; far# = x; }",
    "for (int i = 0; i < x; i++) table[i & 7] += #;",
    "_Pragma(\"nounroll\") while (x > #) x /= 2;",
    "switch (x) { case #: x++; break; case -1: return 3; default: x--; }",
    "x = x > # && p ? p->first : table[3];",
    "p->inner.weight *= #.25f;",
    "{ struct Item copy = *p; copy.first = #; *p = copy; }",
    "{ struct { char tag; long rest[# + 1]; } local = { 1 }; note(&local.tag); }",
    "{ static int calls[2] = { # }; calls[1] += x; }",
    "x += __atomic_fetch_add(&counter, #, __ATOMIC_ACQ_REL) + __sync_bool_compare_and_swap(&counter, x, #);",
    "{ Quad q = { x, #, 2, 3 }; q += __builtin_shufflevector(q, q, 3, 2, 1, 0); x = q[x & 3]; }",
    "x = ((__int128)x << 70) % (((__int128)# << 66) + 1) + __builtin_popcount(x) + per_thread;",
    "{ _Pragma(\"STDC FENV_ACCESS ON\") p->inner.weight += #; }",
    "__asm__(\"add $#, %0\" : \"+r\"(x));",
];

const CXX_STATEMENTS: [&str; 5] = [
    "try { x = @(x, p); } catch (int thrown) { x = thrown + #; }",
    "if (x == #) throw x;",
    "{ Guard guard; x += @(#, p); }",
    "x += scaled<#>(x);",
    "{ Shape shape; Shape *some = &shape; x += some->area(#); }",
];

const LABEL: &str = "{ __label__ there; void *volatile where = &&there; goto *where; there: x++; }";

const QUALIFIERS: [&str; 9] = [
    "",
    "static",
    "static __attribute__((noinline))",
    "static inline __attribute__((always_inline))",
    "static __attribute__((preserve_most))",
    "__attribute__((weak))",
    "__attribute__((visibility(\"hidden\"), cold))",
    "__attribute__((section(\"one\")))",
    "__attribute__((section(\"other\"), aligned(64)))",
];

const FIELDS: [&str; 4] = ["", "int padding;", "float padding;", "char padding[24];"];
const FUNCTIONS: usize = 8;

const PRELUDE: &str = "int printf(const char *, ...); void note(const char *); int counter, table[8];
    extern __thread int per_thread; typedef int Quad __attribute__((vector_size(16)));
    typedef int Function(int, struct Item *); int (*callback)(int, struct Item *);\n";

const CXX_PRELUDE: &str = "struct Guard { ~Guard() { note(\"gone\"); } };
    struct Shape { virtual int area(int side) { return side * side; } };
    template <int N> int scaled(int x) { return x * N; }\n";

#[derive(Clone)]
struct Function {
    number: usize,
    qualifier: &'static str,
    statements: Vec<(&'static str, u32)>,
}

#[derive(Clone)]
pub struct Source {
    is_cxx: bool,
    field: &'static str,
    functions: Vec<Function>,
}

impl Source {
    pub fn new(is_cxx: bool, random: &mut Rng) -> Self {
        let function = |number| Function { number, qualifier: QUALIFIERS[number % 2], statements: Vec::new() };
        let mut source = Self { is_cxx, field: "", functions: (0..FUNCTIONS).map(function).collect() };
        for (index, statement) in source.choices().into_iter().enumerate() {
            source.functions[index % FUNCTIONS].statements.push((statement, random.u32(..40)));
        }
        source
    }

    fn choices(&self) -> Vec<&'static str> {
        [&STATEMENTS[..], if self.is_cxx { &CXX_STATEMENTS } else { &[] }].concat()
    }

    pub fn edit(&mut self, random: &mut Rng) {
        let (choices, which) = (self.choices(), random.usize(..FUNCTIONS));
        let Function { qualifier, statements, .. } = &mut self.functions[which];
        let position = random.usize(..=statements.len());
        match random.u32(..10) {
            0 | 1 if position < statements.len() => statements[position].1 = random.u32(..40),
            2 | 3 if position < statements.len() => _ = statements.remove(position),
            4 => *qualifier = QUALIFIERS[random.usize(..QUALIFIERS.len())],
            5 => self.functions.swap(which, random.usize(..FUNCTIONS)),
            6 => self.field = FIELDS[random.usize(..FIELDS.len())],
            _ => statements.insert(position, (choices[random.usize(..choices.len())], random.u32(..40))),
        }
    }

    pub fn with_label_address(&self) -> Self {
        let mut source = self.clone();
        let exported = source.functions.iter_mut().find(|function| function.number == 0).unwrap();
        (exported.qualifier, exported.statements) = ("", vec![(LABEL, 0)]);
        source
    }

    pub fn text(&self) -> String {
        let mut text = format!("struct Item {{ int first; {} struct {{ float weight; }} inner; }};\n", self.field);
        text.extend([PRELUDE, if self.is_cxx { CXX_PRELUDE } else { "" }]);
        let head = |it: &Function| format!("{} int f{}(int x, struct Item *p)", it.qualifier, it.number);
        text.extend(self.functions.iter().map(|function| head(function) + ";\n"));
        for function in &self.functions {
            text += &(head(function) + " {\n");
            for &(statement, number) in &function.statements {
                let callee = format!("((Function *)f{})", number as usize % FUNCTIONS);
                text += &statement.replace('#', &number.to_string()).replace('@', &callee);
            }
            text += "\nreturn x; }\n";
        }
        // Nothing else may be using the statics.
        let all: String = self.functions.iter().map(|function| format!("(void *)f{}, ", function.number)).collect();
        text + &format!("void *all[] = {{ {all} }};\n")
    }
}
