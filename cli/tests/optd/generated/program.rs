//! A random C or C++ program, made of parts that can each be drawn again. It has no undefined behaviour.
//!
//! Calls go to functions with higher numbers, which lets LLVM infer attributes, or else use up `fuel`, which ends
//! the cycles. It includes no header, since parsing those would be most of a test's time.

use fastrand::Rng;

const FUNCTIONS: usize = 9;
const GLOBALS: usize = 4;
const MAX_STATEMENTS: usize = 5;

const LINKAGES: [&str; 8] = [
    "",
    "",
    "static",
    "static",
    "static",
    "INLINE",
    "__attribute__((weak))",
    "__attribute__((visibility(\"hidden\")))",
];

const ATTRIBUTES: [&str; 14] = [
    "",
    "",
    "",
    "noinline",
    "noinline",
    "noinline",
    "always_inline",
    "cold",
    "flatten",
    "minsize",
    "optnone, noinline",
    "used, aligned(64)",
    "section(\".text.apart\")",
    "preserve_most, noinline",
];

const STORAGES: [&str; 9] = [
    "",
    "static",
    "static",
    "static",
    "static const",
    "static volatile",
    "static __thread",
    "__thread",
    "__attribute__((weak))",
];

const FIELDS: [&str; 6] = [
    "unsigned char #",
    "unsigned short #",
    "unsigned #",
    "unsigned long #",
    "unsigned # : 5",
    "char gap_#[$]; unsigned #",
];

/// `$` is a number, `@` a later function, `~` any function and `#` a global's number.
const STATEMENTS: [&str; 40] = [
    "x = x * $ + y;",
    "x ^= y / $ + g#;",
    "printf(\"s$ %u\\n\", x);",
    "printf(\"line $\\n\");",
    "for (unsigned i = 0; i < g# % 50; i++) x += i ^ y;",
    "for (int i = 0; i < (int)(y & 63); i++) if (i > $) x += table[i & 7];",
    "if (y < $) x ^= g#; else x += @(x, $);",
    "if (g# > $) return $;",
    "if (y > $) return y & $;",
    "BUMP#(x & 3);",
    "switch (x % 6) { case 0: x = $; break; case 1: x = 9; break; case 2: x = 71; break; case 3: x = 5; }",
    "x -= @(x >> 1, $);",
    "x += @($, y);",
    "if (@(x, $) > $) x++;",
    "if (fuel > 0) { fuel--; x += ~(x, $); }",
    "if (fuel > 0) { fuel--; x += apply(PLAIN(~), x); }",
    "if (fuel > 0) { fuel--; x += handlers[y & 1](x, $); }",
    "{ static struct record r; r.b += x; x ^= r.b + sizeof r; }",
    "x += weigh(make(x + $));",
    "shared.a += $; x += weigh(shared);",
    "x += table[$ & 7] + (\"text $\")[y & 3];",
    "x += hook(x) + outside;",
    "x += peek(&g#);",
    "x += (unsigned)((y & 255) * 0.$);",
    "{ unsigned v[24]; for (int i = 0; i < 24; i++) v[i] = x * i + $; x = v[y % 24]; }",
    "for (int i = 0; i < $ % 8; i++) x = x * rates[i] + i;",
    "for (const unsigned *p = rates + $ % 4; p != rates + 5; p++) x += *p ^ y;",
    "if (y < $ % 8) x += rates[y];",
    "x += rates[4 + (y & 3)] + sum(rates + $ % 4, 2);",
    "x += peek(&rates[$ % 8]) + last(rates);",
    "x += entries[$ % 3].name[y & 1] + entries[y & 1].weight;",
    "x += entries[$ % 3].step(x, y);",
    "x += choose($ % 5, x);",
    "x += choose(y & 1, x) + choose(1, y);",
    "if (y % 8 < 3) x += choose(y % 8, x + $);",
    "for (int i = 2; i < 4; i++) x += choose(i, x);",
    "if (x % 3 == $ % 3) note(\"at\", __LINE__);",
    "x += fail(__LINE__) + hook(__LINE__);",
    "{ int line; if (x & 1) { line = __LINE__; hook(y); } else line = $ + __LINE__; note(\"or\", line); }",
    "switch (y % 5) { case 0: note(\"a\", __LINE__); break; case 1: note(\"a\", $); break; case 3: note(\"a\", 90); }",
];

const ARMS: [&str; 6] = [
    "return x * $;",
    "return $;",
    "return x / ($ + how);",
    "return rates[($ + how) & 7];",
    "note(\"arm\", __LINE__); return x;",
    "outside += $;",
];

const CXX_STATEMENTS: [&str; 9] = [
    "if (x % 64 == $) throw Error{x};",
    "try { x += @(x, $); risky(x); } catch (const Error &error) { x = error.code + $; }",
    "{ Guard guard{$}; x += @(x, y); }",
    "x += scaled<$ % 4>(x) + scaled<2>((unsigned char)y);",
    "x += counter();",
    "{ Square square; Shape &shape = square; x += shape.area(y); }",
    "{ Shape *shape = y & 1 ? new Square : new Shape; x += shape->area($); delete shape; }",
    "x += twice([&](unsigned v) { return v * $ + y; });",
    "{ static unsigned first = hook($); x += first + started.value; }",
];

/// Another unit of the program, which replaces a weak function and writes an exported variable.
pub const COMPANION: &str = "extern unsigned outside;\nunsigned hook(unsigned x) { return outside++ + (x & 1); }\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Body,
    Constant,
    Linkage,
    Attribute,
    Layout,
    CallGraph,
    /// One entry of a constant table.
    Entry,
    /// One arm of an inline function.
    Arm,
    /// Moves code, which changes only numbering and line numbers.
    Position,
}

#[derive(Clone)]
struct Statement {
    pattern: &'static str,
    number: u32,
    callee: usize,
    global: usize,
}

#[derive(Clone)]
struct Function {
    linkage: &'static str,
    attribute: &'static str,
    body: Vec<Statement>,
}

#[derive(Clone)]
pub struct Program {
    cxx: bool,
    functions: [Function; FUNCTIONS],
    order: [usize; FUNCTIONS],
    globals: [(&'static str, u32); GLOBALS],
    fields: [(&'static str, &'static str); 3],
    packed: bool,
    /// The constants of the helpers, the tables and `main`.
    numbers: [u32; 8],
    handlers: [usize; 2],
    /// The numbers in `rates` and `entries`.
    entries: [u32; 11],
    arms: [(&'static str, u32); 5],
    blank_lines: usize,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn number(random: &mut Rng) -> u32 {
    random.u32(1..60)
}

impl Statement {
    fn new(random: &mut Rng, cxx: bool, suits: impl Fn(&str) -> bool) -> Self {
        let choices: &[_] = if cxx && random.u32(..3) == 0 { &CXX_STATEMENTS } else { &STATEMENTS };
        let choices: Vec<_> = choices.iter().copied().filter(|pattern| suits(pattern)).collect();
        let (callee, global) = (random.usize(..FUNCTIONS), random.usize(..GLOBALS));
        Self { pattern: pick(random, &choices), number: number(random), callee, global }
    }

    fn source(&self, owner: usize) -> String {
        let later = match FUNCTIONS - owner - 1 {
            0 => "leaf".into(),
            choices => format!("f{}", owner + 1 + self.callee % choices),
        };
        let text = self.pattern.replace('$', &self.number.to_string()).replace('#', &self.global.to_string());
        text.replace('@', &later).replace('~', &format!("f{}", self.callee))
    }
}

impl Program {
    pub fn new(random: &mut Rng, cxx: bool) -> Self {
        let function = |random: &mut Rng| Function {
            linkage: pick(random, &LINKAGES),
            attribute: pick(random, &ATTRIBUTES),
            body: (0..random.usize(1..4)).map(|_| Statement::new(random, cxx, |_| true)).collect(),
        };
        Self {
            cxx,
            functions: std::array::from_fn(|_| function(random)),
            order: std::array::from_fn(|index| index),
            globals: std::array::from_fn(|_| (pick(random, &STORAGES), number(random))),
            fields: ["a", "b", "c"].map(|name| (name, pick(random, &FIELDS))),
            packed: false,
            numbers: std::array::from_fn(|_| number(random)),
            handlers: std::array::from_fn(|_| random.usize(..FUNCTIONS)),
            entries: std::array::from_fn(|_| number(random)),
            arms: std::array::from_fn(|_| (pick(random, &ARMS), number(random))),
            blank_lines: 0,
        }
    }

    /// Makes one edit, which is sure to change the source.
    pub fn edit(&mut self, random: &mut Rng) -> Edit {
        let before = self.source();
        loop {
            let edit = self.attempt_edit(random);
            if self.source() != before {
                return edit;
            }
        }
    }

    fn attempt_edit(&mut self, random: &mut Rng) -> Edit {
        use Edit::*;
        let common = [Body, Constant, Linkage, CallGraph, Entry, Arm, Position];
        let edit = pick(random, &[&common[..], &common, &[Body, Attribute, Layout]].concat());
        let function = &mut self.functions[random.usize(..FUNCTIONS)];
        let (body, global) = (&mut function.body, &mut self.globals[random.usize(..GLOBALS)]);
        let at = random.usize(..body.len());
        match (edit, random.u32(..4)) {
            (Body, 0) if body.len() > 1 => _ = body.remove(at),
            (Body, 1 | 2) if body.len() < MAX_STATEMENTS => body.insert(at, Statement::new(random, self.cxx, |_| true)),
            (Body, _) => body[at] = Statement::new(random, self.cxx, |_| true),
            (Constant, 0) => global.1 = number(random),
            (Constant, 1) => self.numbers[random.usize(..self.numbers.len())] = number(random),
            (Constant, _) => body[at].number = number(random),
            (Linkage, 0 | 1) => global.0 = pick(random, &STORAGES),
            (Linkage, _) => function.linkage = pick(random, &LINKAGES),
            (Attribute, _) => function.attribute = pick(random, &ATTRIBUTES),
            (Layout, 0) => self.packed ^= true,
            (Layout, 1) => random.shuffle(&mut self.fields),
            (Layout, _) => self.fields[random.usize(..3)].1 = pick(random, &FIELDS),
            (CallGraph, 0) => self.handlers[random.usize(..2)] = random.usize(..FUNCTIONS),
            (CallGraph, 1) => body.iter_mut().for_each(|statement| statement.callee = random.usize(..FUNCTIONS)),
            (CallGraph, _) => body[at] = Statement::new(random, self.cxx, |pattern| pattern.contains(['@', '~'])),
            (Entry, _) => self.entries[random.usize(..self.entries.len())] = number(random),
            (Arm, 0) => self.arms[random.usize(..self.arms.len())].0 = pick(random, &ARMS),
            (Arm, _) => self.arms[random.usize(..self.arms.len())].1 = number(random),
            (Position, 0 | 1) => self.blank_lines = random.usize(..9),
            (Position, _) => random.shuffle(&mut self.order),
        }
        edit
    }

    fn head(&self, index: usize) -> String {
        let Function { linkage, attribute, .. } = self.functions[index];
        format!("{linkage} __attribute__(({attribute})) unsigned f{index}(unsigned x, unsigned y)")
    }

    /// What stands for a function where its address is taken. One of another calling convention cannot.
    fn pointer(&self, index: usize) -> String {
        if self.functions[index].attribute.contains("preserve") { "leaf".into() } else { format!("f{index}") }
    }

    fn declarations(&self) -> String {
        let [n0, n1, n2, n3, ..] = self.numbers;
        let fields: String = self
            .fields
            .iter()
            .map(|(name, form)| form.replace('#', name).replace('$', &n0.to_string()) + "; ")
            .collect();
        let packed = if self.packed { "__attribute__((packed))" } else { "" };
        let (external, inline) = if self.cxx { ("extern \"C\"", "inline") } else { ("extern", "static inline") };
        let mut text = format!(
            "#define INLINE {inline}
             #define PLAIN(f) plain_##f
             {external} int printf(const char *, ...);
             {external} __attribute__((weak)) unsigned hook(unsigned x) {{ return {n1}; }}
             typedef unsigned (*handler)(unsigned, unsigned);
             struct {packed} record {{ {fields} }};
             unsigned outside = {n1};
             static int fuel;
             static struct record shared;
             static const unsigned table[8] = {{{n2}, 1, 4, {n3}, 5, 9, 2, 6}};
             static unsigned leaf(unsigned x, unsigned y) {{ return y < {n3} ? x + y : x ^ {n2}; }}
             static unsigned apply(handler f, unsigned x) {{ return f(x, 7); }}
             static unsigned peek(const volatile unsigned *p) {{ return *p; }}
             static struct record make(unsigned v) {{ struct record r; r.a = v; r.b = v >> 3; r.c = {n0}; return r; }}
             __attribute__((noinline)) static unsigned weigh(struct record r) {{ return r.a + 3u * r.b + r.c; }}\n"
        );
        for (index, (storage, value)) in self.globals.iter().enumerate() {
            let bump = if storage.contains("const") { String::new() } else { format!("g{index} = g{index} + (v)") };
            text += &format!("{storage} unsigned g{index} = {value};\n#define BUMP{index}(v) {bump}\n");
        }
        for index in 0..FUNCTIONS {
            text += &format!("{};\n#define plain_f{index} {}\n", self.head(index), self.pointer(index));
        }
        let [first, second] = self.handlers.map(|index| self.pointer(index));
        text + &format!("static handler handlers[] = {{{first}, {second}}};\n")
    }

    /// Tables, an inline function and loggers, of each of which a user may reach only a part.
    fn parts(&self) -> String {
        let [rates @ .., first, second, third] = self.entries;
        let rates = rates.map(|rate| rate.to_string()).join(", ");
        let [a, b, c, d, e] = self.arms.map(|(arm, number)| arm.replace('$', &number.to_string()));
        format!(
            "static const unsigned rates[8] = {{{rates}}};
             static const struct entry {{ const char *name; short weight; handler step; }} entries[] =
                 {{{{\"one\", {first}, leaf}}, {{\"two\" + 1, {second}, leaf}}, {{\"n{third}\", 3, leaf}}}};
             static unsigned sum(const unsigned *p, int n) {{ unsigned s = 0; for (int i = 0; i < n; i++) s += p[i]; return s; }}
             static unsigned last(const unsigned *p) {{ return peek(p + 7); }}
             __attribute__((noinline)) static void note(const char *what, int line) {{ printf(\"%s %d\\n\", what, line); }}
             static unsigned fail(int line) {{ note(\"failed\", line); return 11; }}
             static inline unsigned choose(int how, unsigned x) {{
                 switch (how) {{ case 0: {a} case 1: {b} case 2: {c} case 3: {d} }}
                 {e} return x;
             }}\n"
        )
    }

    fn classes(&self) -> String {
        let [n0, .., n4, n5, n6, _] = self.numbers;
        let base = if self.packed { "virtual Shape" } else { "Shape" };
        format!(
            "struct Error {{ unsigned code; }};
             struct Guard {{ unsigned id; ~Guard() {{ printf(\"left %u\\n\", id + {n4}); }} }};
             struct Shape {{ unsigned side = {n5}; virtual ~Shape(); virtual unsigned area(unsigned v) {{ return v + side; }} }};
             struct Square : {base} {{ char gap[{n0}]; unsigned more = 2; unsigned area(unsigned v) override {{ return v * side * more; }} }};
             Shape::~Shape() {{ outside += side; }}
             namespace {{ struct Started {{ unsigned value; Started() : value(hook({n6})) {{}} }} started; }}
             inline unsigned counter() {{ static unsigned calls = {n6}; return calls++; }}
             inline void risky(unsigned x) {{ if (x % 4 == {n4} % 4) throw Error{{{n5}}}; }}
             template <int N, class T> unsigned scaled(T v) {{ return v * (N + {n4}u); }}
             template <class F> unsigned twice(F f) {{ return f(f({n6})); }}\n"
        )
    }

    pub fn source(&self) -> String {
        let mut text = "\n".repeat(self.blank_lines) + &self.declarations() + &self.parts();
        if self.cxx {
            text += &self.classes();
        }
        for index in self.order {
            let body: String = self.functions[index].body.iter().map(|each| each.source(index) + "\n").collect();
            text += &format!("{} {{\n{body}return x;\n}}\n", self.head(index));
        }
        text += "int main(int count, char **arguments) {\n";
        for (index, argument) in self.numbers[3..].iter().enumerate() {
            let call = format!("fuel = 6; printf(\"%u\\n\", f{index}(count, {argument}));");
            text += &match self.cxx {
                true => format!("try {{ {call} }} catch (Error error) {{ printf(\"threw %u\\n\", error.code); }}\n"),
                false => call + "\n",
            };
        }
        text + "printf(\"%u %u %u %u %u\\n\", g0, g1, g2, g3, outside);\n}\n"
    }
}
