//! Programs of several inputs, as text IR, and random edits of them.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;

/// Any input may define these, but at most one strongly.
const FUNCTIONS: [&str; 8] = ["f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7"];
const VARIABLES: [&str; 3] = ["v0", "v1", "v2"];
/// These are also statics in some inputs.
const SHADOWED_FUNCTIONS: [&str; 3] = ["s0", "s1", "s2"];
const SHADOWED_VARIABLES: [&str; 2] = ["w0", "w1"];
/// Each input that uses one of these has the same definition of it, in a comdat.
const INLINES: [&str; 3] = ["i0", "i1", "i2"];
const WORDS: [&str; 4] = ["one", "two", "three", "four"];

/// Each changes the value that a function goes on to return.
#[derive(Clone, Debug)]
enum Step {
    Multiply(u8),
    /// With a constant for an argument, or with the value.
    Call(&'static str, Option<u8>),
    CallIf(&'static str, &'static str),
    /// Through a helper, so that the call is direct only once that is inlined.
    Apply(&'static str),
    ThroughTable(&'static str),
    Escape(&'static str),
    Load(&'static str),
    Store(&'static str),
    Letter(&'static str),
    /// With `printf`, which LLVM turns into `puts` of a new string, or with `puts`.
    Print(&'static str, bool),
    /// So many instructions, to take a function past a limit on imports.
    Pad(usize),
    Assembly,
}

#[derive(Clone, Debug)]
struct Definition {
    name: &'static str,
    linkage: &'static str,
    attribute: &'static str,
    value: u8,
    steps: Vec<Step>,
    /// The name of an alias, which only an `external` or `internal` definition has.
    alias: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    definitions: Vec<Definition>,
    has_debug_info: bool,
    first_line: usize,
    constructor: Option<Step>,
    has_assembly: bool,
}

#[derive(Debug)]
pub struct Program {
    pub inputs: Vec<Input>,
    inlines: Vec<Definition>,
    module_flag: Option<&'static str>,
    may_have_debug_info: bool,
    names: usize,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

fn is_variable(name: &str) -> bool {
    name.starts_with(['v', 'w'])
}

/// The step of an inline function must mean the same in every input.
fn step(random: &mut Rng, is_inline: bool) -> Step {
    let shadowed = if is_inline { 0 } else { 2 };
    let function = pick(random, &[&FUNCTIONS[..], &INLINES, &SHADOWED_FUNCTIONS.repeat(shadowed)].concat());
    let variable = pick(random, &[&VARIABLES[..], &SHADOWED_VARIABLES.repeat(shadowed)].concat());
    match random.u8(..20) {
        0..=3 => Step::Call(function, None),
        4..=6 => Step::Call(function, Some(random.u8(..3))),
        7 | 8 => Step::CallIf(variable, function),
        9 => Step::Apply(function),
        10 => Step::ThroughTable(function),
        11 => Step::Escape(function),
        12 => Step::Load(variable),
        13 => Step::Store(variable),
        14 => Step::Letter(pick(random, &WORDS)),
        15 => Step::Print(pick(random, &WORDS), random.u8(..4) == 0),
        16 => Step::Pad(pick(random, &[8, 20, 60])),
        17 => Step::Assembly,
        _ => Step::Multiply(random.u8(2..)),
    }
}

fn definition(random: &mut Rng, name: &'static str) -> Definition {
    let is_inline = INLINES.contains(&name);
    let linkage = match name.as_bytes()[0] {
        b'i' => "linkonce_odr",
        b's' | b'w' => pick(random, &["internal", "internal", "internal", "external"]),
        _ => pick(random, &["external", "external", "external", "weak"]),
    };
    Definition {
        name,
        linkage,
        attribute: pick(random, &["", "", "", "", "noinline", "inlinehint"]),
        value: random.u8(..3),
        steps: (0..random.usize(1..4)).map(|_| step(random, is_inline)).collect(),
        alias: (!is_inline && !is_variable(name) && random.u8(..8) == 0).then(|| pick(random, &FUNCTIONS)),
    }
}

fn any_definition(random: &mut Rng) -> Definition {
    let name = pick(random, &[&FUNCTIONS[..], &VARIABLES, &SHADOWED_FUNCTIONS, &SHADOWED_VARIABLES].concat());
    definition(random, name)
}

/// C that defines, weakly, whatever the inputs may leave undefined, and that calls `run`.
pub fn surroundings() -> String {
    let mut text = String::from("int printf(const char *, ...); int run(int, int); void *volatile escaped;\n");
    for (name, number) in FUNCTIONS.iter().chain(&SHADOWED_FUNCTIONS).zip(1..) {
        writeln!(text, "__attribute__((weak)) int {name}(int x, int fuel) {{ return x ^ {number}; }}").unwrap();
    }
    for name in VARIABLES.iter().chain(&SHADOWED_VARIABLES) {
        writeln!(text, "__attribute__((weak)) int {name} = 1;").unwrap();
    }
    text + "int main() { for (int x = 0; x < 3; x++) printf(\"%d\\n\", run(x, 4)); }\n"
}

impl Program {
    pub fn new(random: &mut Rng, module_flag: Option<&'static str>, may_have_debug_info: bool) -> Self {
        let inlines = INLINES.map(|name| definition(random, name)).into();
        let mut program = Self { inputs: Vec::new(), inlines, module_flag, may_have_debug_info, names: 0 };
        for _ in 0..3 {
            let input = program.input(random);
            program.inputs.push(input);
        }
        let steps = (0..5).map(|_| step(random, false)).collect();
        let run = Definition { name: "run", linkage: "external", attribute: "", value: 0, steps, alias: None };
        program.inputs[1].definitions.push(run);
        program.mend();
        program
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("input{}.ll", self.names)
    }

    fn input(&mut self, random: &mut Rng) -> Input {
        Input {
            name: self.name(),
            definitions: (0..random.usize(2..6)).map(|_| any_definition(random)).collect(),
            has_debug_info: self.may_have_debug_info && random.u8(..4) > 0,
            first_line: 1,
            constructor: None,
            has_assembly: false,
        }
    }

    /// Leaves each name with one definition in an input, and one strong definition in the program.
    fn mend(&mut self) {
        let mut strong = BTreeSet::new();
        for input in &mut self.inputs {
            let mut defined = BTreeSet::new();
            input.definitions.retain(|definition| defined.insert(definition.name));
            for definition in &mut input.definitions {
                if definition.linkage == "external" && !strong.insert(definition.name) {
                    definition.linkage = "weak";
                }
                let may_have_alias = definition.linkage != "weak";
                definition.alias.take_if(|alias| !(may_have_alias && defined.insert(alias) && strong.insert(alias)));
            }
        }
    }

    /// Returns the kind of edit.
    pub fn edit(&mut self, random: &mut Rng) -> &'static str {
        let at = random.usize(..self.inputs.len());
        let has_run = self.inputs[at].definitions.iter().any(|definition| definition.name == "run");
        let kind = match random.u8(..24) {
            0 | 1 if self.inputs.len() < 5 => {
                let input = self.input(random);
                self.inputs.insert(random.usize(..=self.inputs.len()), input);
                "input added"
            }
            2 | 3 if !has_run => {
                self.inputs.remove(at);
                "input removed"
            }
            4 | 5 => {
                self.inputs[at].name = self.name();
                if random.bool() {
                    self.edit_input(random, at);
                }
                "input renamed"
            }
            6 | 7 if self.inputs.len() > 1 => {
                let input = self.inputs.remove(at);
                self.inputs.insert((at + random.usize(1..=self.inputs.len())) % (self.inputs.len() + 1), input);
                "inputs reordered"
            }
            8 => {
                let index = random.usize(..INLINES.len());
                self.inlines[index] = definition(random, INLINES[index]);
                "inline function"
            }
            9 if self.inputs[at].definitions.len() > 1 => {
                let index = random.usize(..self.inputs[at].definitions.len());
                let (moved, to) = (self.inputs[at].definitions.remove(index), random.usize(..self.inputs.len()));
                self.inputs[to].definitions.insert(0, moved);
                "definition moved"
            }
            10 => {
                (0..self.inputs.len()).for_each(|at| _ = self.edit_input(random, at));
                "all inputs"
            }
            _ => self.edit_input(random, at),
        };
        self.mend();
        kind
    }

    fn edit_input(&mut self, random: &mut Rng, at: usize) -> &'static str {
        let input = &mut self.inputs[at];
        let (count, index) = (input.definitions.len(), random.usize(..input.definitions.len()));
        let chosen = &mut input.definitions[index];
        match random.u8(..18) {
            0 | 1 if count < 7 => {
                input.definitions.insert(index, any_definition(random));
                "definition added"
            }
            2 if count > 1 && chosen.name != "run" => {
                input.definitions.remove(index);
                "definition removed"
            }
            3 | 4 if chosen.name != "run" => {
                *chosen = Definition { steps: chosen.steps.clone(), ..definition(random, chosen.name) };
                "linkage or attribute"
            }
            5 => {
                input.first_line += 1;
                input.definitions.swap(0, index);
                "lines shifted"
            }
            6 => {
                input.constructor = input.constructor.is_none().then(|| Step::Store(pick(random, &VARIABLES)));
                "constructor"
            }
            7 if input.has_assembly || random.u8(..3) == 0 => {
                input.has_assembly ^= true;
                "top-level assembly"
            }
            _ if is_variable(chosen.name) => {
                chosen.value = (chosen.value + 1) % 3;
                "value"
            }
            _ => {
                let start = random.usize(..=chosen.steps.len());
                let end = chosen.steps.len().min(start + usize::from(random.bool() || chosen.steps.len() > 4));
                let added = (chosen.steps.len() < 6).then(|| step(random, false));
                chosen.steps.splice(start..end, added);
                "body"
            }
        }
    }

    /// `has_assembly` is false for an output that top-level assembly would make fall back.
    pub fn text(&self, input: &Input, has_assembly: bool) -> String {
        let mut writer = Writer { has_debug_info: input.has_debug_info, line: input.first_line, ..Writer::default() };
        for definition in &input.definitions {
            writer.define(definition);
        }
        if let Some(step) = &input.constructor {
            let steps = vec![step.clone()];
            writer.define(&Definition {
                name: "start",
                linkage: "internal",
                attribute: "",
                value: 0,
                steps,
                alias: None,
            });
            writer.text += "define internal void @construct() {\n  call i32 @start(i32 2, i32 1)\n  ret void\n}\n\
                @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] \
                [{ i32, ptr, ptr } { i32 65535, ptr @construct, ptr null }]\n";
        }
        while let Some(inline) =
            self.inlines.iter().find(|it| writer.used.contains(it.name) && !writer.defined.contains(it.name))
        {
            writer.define(inline);
        }
        if input.has_assembly && has_assembly {
            writer.text += "module asm \".pushsection .rodata; .byte 1; .popsection\"\n";
        }
        writer.finish(self.module_flag)
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    /// Constants, numbered in the order of their use, as front ends do.
    literals: Vec<String>,
    used: BTreeSet<&'static str>,
    defined: BTreeSet<&'static str>,
    has_debug_info: bool,
    metadata: Vec<String>,
    line: usize,
}

impl Writer {
    fn literal(&mut self, contents: String) -> String {
        self.literals.push(contents);
        format!("@.literal.{}", self.literals.len() - 1)
    }

    fn string(&mut self, text: &str, ending: &str) -> String {
        self.literal(format!("[{} x i8] c\"{text}{ending}\\00\"", text.len() + ending.len() / 3 + 1))
    }

    fn node(&mut self, text: String) -> String {
        self.metadata.push(text);
        format!("!{}", self.metadata.len() + 9)
    }

    fn define(&mut self, Definition { name, linkage, attribute, value, steps, alias }: &Definition) {
        self.defined.extend([*name].into_iter().chain(*alias));
        let linkage = linkage.strip_prefix("external").unwrap_or(linkage);
        if is_variable(name) {
            return writeln!(self.text, "@{name} = {linkage} dso_local global i32 {value}").unwrap();
        }
        if let Some(alias) = alias {
            writeln!(self.text, "@{alias} = dso_local alias i32 (i32, i32), ptr @{name}").unwrap();
        }
        let comdat = if linkage == "linkonce_odr" { "comdat" } else { "" };
        if !comdat.is_empty() {
            writeln!(self.text, "${name} = comdat any").unwrap();
        }
        let subprogram = self.has_debug_info.then(|| {
            let rest = "file: !1, type: !2, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !0";
            self.node(format!("distinct !DISubprogram(name: \"{name}\", scope: !1, line: {}, {rest})", self.line))
        });
        let attached = subprogram.as_ref().map_or(String::new(), |node| format!("!dbg {node}"));
        writeln!(
            self.text,
            "define {linkage} dso_local i32 @{name}(i32 %x0, i32 %fuel) {attribute} {comdat} {attached} {{"
        )
        .unwrap();

        let start = "%left = sub i32 %fuel, 1\n%spent = icmp eq i32 %fuel, 0\nbr i1 %spent, label %stop, label %go\n\
            stop:\nret i32 %x0\ngo:\n";
        let body: String = steps.iter().zip(0..).map(|(step, number)| self.step(step, number)).collect();
        for line in format!("{start}{body}ret i32 %x{}", steps.len()).lines() {
            self.line += 1;
            let scope = subprogram.as_ref().filter(|_| !line.ends_with(':'));
            let location = scope.map(|scope| format!(", !dbg !DILocation(line: {}, scope: {scope})", self.line));
            writeln!(self.text, "  {line}{}", location.unwrap_or_default()).unwrap();
        }
        self.text += "}\n";
    }

    /// Makes `%x{n + 1}` of `%x{n}`.
    fn step(&mut self, step: &Step, n: usize) -> String {
        let (x, y, t) = (format!("%x{n}"), format!("%x{}", n + 1), format!("%t{n}"));
        self.used.extend(match *step {
            Step::CallIf(variable, function) => vec![variable, function],
            Step::Apply(function) => vec!["apply", function],
            Step::Escape(function) => vec!["escaped", function],
            Step::Call(name, _) | Step::ThroughTable(name) | Step::Load(name) | Step::Store(name) => vec![name],
            Step::Print(_, is_direct) => vec![if is_direct { "puts" } else { "printf" }],
            Step::Multiply(_) | Step::Letter(_) | Step::Pad(_) | Step::Assembly => Vec::new(),
        });
        let sum = format!("{y} = add i32 {x}, {t}\n");
        match *step {
            Step::Multiply(factor) => format!("{t} = mul i32 {x}, {factor}\n{sum}"),
            Step::Call(function, constant) => {
                let argument = constant.map_or(x, |constant| constant.to_string());
                format!("{t} = call i32 @{function}(i32 {argument}, i32 %left)\n{sum}")
            }
            Step::CallIf(variable, function) => format!(
                "br label %before{n}\nbefore{n}:\n{t}.v = load i32, ptr @{variable}\n{t}.c = icmp eq i32 {t}.v, 1\n\
                 br i1 {t}.c, label %then{n}, label %after{n}\nthen{n}:\n{t} = call i32 @{function}(i32 {x}, i32 %left)\n\
                 br label %after{n}\nafter{n}:\n{y} = phi i32 [ {x}, %before{n} ], [ {t}, %then{n} ]\n"
            ),
            Step::Apply(function) => format!("{t} = call i32 @apply(ptr @{function}, i32 {x}, i32 %left)\n{sum}"),
            Step::ThroughTable(function) => {
                let table = self.literal(format!("[1 x ptr] [ptr @{function}]"));
                format!("{t}.f = load ptr, ptr {table}\n{t} = call i32 {t}.f(i32 {x}, i32 %left)\n{sum}")
            }
            Step::Escape(function) => format!("store volatile ptr @{function}, ptr @escaped\n{y} = add i32 {x}, 1\n"),
            Step::Load(variable) => format!("{t} = load i32, ptr @{variable}\n{sum}"),
            Step::Store(variable) => format!("{t} = and i32 {x}, 3\nstore i32 {t}, ptr @{variable}\n{sum}"),
            Step::Letter(word) => format!(
                "{t}.i = and i32 {x}, 1\n{t}.p = getelementptr i8, ptr {}, i32 {t}.i\n{t}.b = load i8, ptr {t}.p\n\
                 {t} = zext i8 {t}.b to i32\n{sum}",
                self.string(word, "")
            ),
            Step::Print(word, true) => format!("call i32 @puts(ptr {})\n{y} = add i32 {x}, 2\n", self.string(word, "")),
            Step::Print(word, false) => {
                format!("call i32 (ptr, ...) @printf(ptr {})\n{y} = add i32 {x}, 2\n", self.string(word, "\\0A"))
            }
            Step::Pad(count) => {
                let round = |k| format!("{t}.s{k} = lshr i32 {t}.{k}, 7\n{t}.{} = add i32 {t}.{k}, {t}.s{k}\n", k + 1);
                let rounds: String = (0..count).map(round).collect();
                format!("{t}.0 = xor i32 {x}, 91\n{rounds}{y} = xor i32 {t}.{count}, 5\n")
            }
            Step::Assembly => format!("{t} = call i32 asm \"\", \"=r,0\"(i32 {x})\n{sum}"),
        }
    }

    fn finish(mut self, module_flag: Option<&str>) -> String {
        for name in self.used.difference(&self.defined) {
            self.text += &match *name {
                "apply" => "define internal i32 @apply(ptr %f, i32 %x, i32 %fuel) {\n\
                    %y = call i32 %f(i32 %x, i32 %fuel)\n  ret i32 %y\n}\n"
                    .into(),
                "escaped" => "@escaped = external global ptr\n".into(),
                "printf" => "declare i32 @printf(ptr, ...)\n".into(),
                "puts" => "declare i32 @puts(ptr)\n".into(),
                _ if is_variable(name) => format!("@{name} = external global i32\n"),
                _ => format!("declare i32 @{name}(i32, i32)\n"),
            };
        }
        for (number, contents) in self.literals.iter().enumerate() {
            writeln!(self.text, "@.literal.{number} = private unnamed_addr constant {contents}").unwrap();
        }
        let mut flags = vec!["i32 8, !\"PIC Level\", i32 2", "i32 7, !\"PIE Level\", i32 2"];
        flags.extend(module_flag);
        if self.has_debug_info {
            flags.extend(["i32 7, !\"Dwarf Version\", i32 5", "i32 2, !\"Debug Info Version\", i32 3"]);
            self.text += "!llvm.dbg.cu = !{!0}\n!1 = !DIFile(filename: \"input.c\", directory: \"/\")\n\
                !0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, isOptimized: true, emissionKind: FullDebug)\n\
                !2 = !DISubroutineType(types: !{})\n";
        }
        let flags: Vec<String> = flags.into_iter().map(|flag| self.node(format!("!{{{flag}}}"))).collect();
        let metadata: String =
            self.metadata.iter().zip(10..).map(|(node, number)| format!("!{number} = {node}\n")).collect();
        format!(
            "source_filename = \"input.c\"\n{}!llvm.module.flags = !{{{}}}\n{metadata}",
            self.text,
            flags.join(", ")
        )
    }
}
