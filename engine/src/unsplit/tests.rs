use optd_jobs::{
    AssemblySymbol, Binding, Blob, DebugInfo, Definition, InlineAssembly, Inlining, Linkage, Reference, Settings,
    Symbol, Syntax, Visibility,
};

use super::*;

/// A module in which symbols go by name. One that is only mentioned is declared.
struct Module(Split);

fn module() -> Module {
    let settings = Settings {
        encoded: Blob::new(Vec::new()),
        names_target: true,
        shared_library: false,
        gpu: false,
        landing_pads: false,
        takes_holes: true,
        shadowed: Vec::new(),
    };
    Module(Split {
        settings,
        notes: Blob::new(Vec::new()),
        source: "".into(),
        assembly: String::new(),
        assembly_symbols: Vec::new(),
        syntax: Some(Syntax::X86),
        symbols: Vec::new(),
        refusals: Vec::new(),
        debug: DebugInfo::Absent,
        blocks: None,
    })
}

impl Module {
    fn number(&mut self, name: &str) -> u32 {
        let symbols = &mut self.0.symbols;
        if symbols.iter().all(|symbol| *symbol.name != *name) {
            let (linkage, visibility) = (Linkage::External, Visibility::Default);
            symbols.push(Symbol {
                name: name.into(),
                kind: Kind::Function,
                header: Blob::new(Vec::new()),
                binding: Binding { linkage, visibility, dso_local: true, constant: false, unnamed_address: 0 },
                comdat: None,
                interposable: false,
                exact: true,
                plain_data: false,
                sized: false,
                thread_local: false,
                sections: Vec::new(),
                alignment: 0,
                bytes: 0,
                is_library: name == "memcpy",
                scalar: None,
                definition: None,
            });
        }
        symbols.iter().position(|symbol| *symbol.name == *name).unwrap() as u32
    }

    fn change(mut self, name: &str, change: impl FnOnce(&mut Symbol)) -> Self {
        let number = self.number(name);
        change(&mut self.0.symbols[number as usize]);
        self
    }

    fn define(mut self, kind: Kind, name: &str, uses: &[(&str, Uses)]) -> Self {
        self.number(name);
        let references = uses.iter().map(|&(used, uses)| Reference::new(self.number(used), uses));
        let definition = Definition {
            body: Blob::new(Vec::new()),
            references: references.collect(),
            origins: Vec::new(),
            immediates: Vec::new(),
            trails: None,
            image: None,
            size: 1,
            inlining: Inlining::Allowed,
            assembly: Vec::new(),
        };
        self.change(name, |symbol| (symbol.kind, symbol.definition) = (kind, Some(definition)))
    }

    fn function(self, name: &str, callees: &[&str]) -> Self {
        self.define(Kind::Function, name, &callees.iter().map(|&callee| (callee, Uses::CALLED)).collect::<Vec<_>>())
    }

    fn variable(self, name: &str, section: Option<&str>) -> Self {
        self.define(Kind::Variable, name, &[]).change(name, |it| it.sections.extend(section.map(str::to_owned)))
    }

    fn alias(self, name: &str, target: &str) -> Self {
        self.define(Kind::Alias, name, &[(target, Uses::WHOLE | Uses::ESCAPES)])
    }

    fn inline(self, name: &str, template: &str) -> Self {
        let statement = InlineAssembly { template: template.into(), constraints: "i".into() };
        self.function(name, &[]).change(name, |it| it.definition.as_mut().unwrap().assembly.push(statement))
    }

    fn always_inlined(self, name: &str) -> Self {
        self.change(name, |it| it.definition.as_mut().unwrap().inlining = Inlining::Always)
    }

    fn top_level(mut self, assembly: &str) -> Self {
        self.0.assembly = assembly.into();
        self
    }

    fn refuse(mut self, name: &str) -> Self {
        let number = self.number(name);
        self.0.refusals.push((number, Fallback::new(Reason::UnknownIr, name)));
        self
    }

    fn names(&self, numbers: &[u32]) -> String {
        let mut names: Vec<&str> = numbers.iter().map(|&number| &*self.0.symbols[number as usize].name).collect();
        names.sort_unstable();
        names.join(" ")
    }

    fn group(&self) -> Option<String> {
        find(&self.0, true).unwrap().group.map(|group| self.names(&group.definitions))
    }

    #[track_caller]
    fn assert_group(&self, expected: &str) {
        assert_eq!(self.group().as_deref(), Some(expected));
    }
}

#[test]
fn plain_ir_has_hosts_and_no_group() {
    let module = (module().function("f", &["g"]).alias("a", "f").alias("b", "a"))
        .define(Kind::Variable, "labels", &[("f", Uses::LABEL)])
        .inline("clock", "rdtsc; call g; call elsewhere");
    let division = find(&module.0, true).unwrap();
    assert!(division.group.is_none());
    let hosts: Vec<_> = division.hosts.iter().map(|&(guest, host)| module.names(&[guest, host])).collect();
    assert_eq!(hosts, ["a f", "b f", "f labels"]);
    assert_eq!(module.names(&division.spelled), "g");
    assert_eq!(division.words, ["call", "elsewhere", "rdtsc"].map(Name::from));
}

#[test]
fn top_level_assembly_takes_neither_its_callers_nor_its_callees() {
    let module = (module().function("main", &["fast"]).function("slow", &[]).inline("clock", "rdtsc; ret"))
        .top_level(".text\n.globl fast\n.type fast,@function\nfast: call slow\nret\n.size fast, . - fast");
    module.assert_group("");
    assert_eq!(module.names(&find(&module.0, true).unwrap().spelled), "fast slow");
}

#[test]
fn assembly_takes_the_definitions_that_it_must_see() {
    for assembly in [".set other, f", "other = f + 1", ".symver f, f@V1", ".weak f", ".size f, 4"] {
        let module = module().function("f", &[]).alias("a", "f").function("main", &["f", "other"]);
        module.top_level(assembly).assert_group("a f");
    }
}

#[test]
fn assembly_takes_the_users_of_an_outside_symbol_that_it_renames() {
    for assembly in [".symver old, old@V1", ".weakref old, new", ".set old, new"] {
        module().function("user", &["old"]).function("main", &["user"]).top_level(assembly).assert_group("user");
    }
}

#[test]
fn statements_go_with_the_names_that_they_share() {
    let base = || module().inline("apart", "movl $$1, %eax");
    base().inline("sets", ".set n, 1").inline("reads", "movl $$n, %eax").assert_group("reads sets");
    base().inline("has", "here: nop").inline("jumps", "jmp here").assert_group("has jumps");
    let defining = || base().top_level(".macro mark name\n\\name: nop\n.endm");
    defining().inline("marks", "mark spot").inline("jumps", "jmp spot").assert_group("jumps marks");
    let computing = base().top_level(".macro mark name\nat_\\name\\()_end: nop\n.endm");
    computing.inline("marks", "mark spot").assert_group("apart marks");
}

#[test]
fn names_that_macros_make_up_at_top_level_come_from_llvm() {
    let mut module = (module().function("helper_1", &[]).inline("jumps", "jmp entry_1").inline("apart", "nop"))
        .top_level(".irp n,1\nentry_\\n: jmp helper_\\n\n.endr");
    let found = [("entry_1", true), ("helper_1", false)];
    module.0.assembly_symbols = found.map(|(name, is_defined)| AssemblySymbol { name: name.into(), is_defined }).into();
    module.assert_group("jumps");
    assert_eq!(module.names(&find(&module.0, true).unwrap().spelled), "helper_1");
}

#[test]
fn a_table_is_in_the_group_whole_or_not_at_all() {
    let row = ".pushsection rows,\"aw\"; .byte 1; .popsection";
    let base = || module().inline("adds", row).variable("last", Some("rows")).variable("apart", Some("other"));
    assert_eq!(base().function("f", &[]).refuse("f").group().as_deref(), Some("f"));
    base().top_level(row).assert_group("adds last");
    base().refuse("last").assert_group("adds last");
    base().always_inlined("adds").function("f", &["adds"]).refuse("f").assert_group("adds f last");
    base().inline("measures", ".byte . - rows").assert_group("adds last measures");
    base().inline("computes", ".pushsection r${0:c}; .popsection").assert_group("adds apart computes last");
}

#[test]
fn what_must_be_inlined_takes_its_users() {
    let module = (module().inline("inner", ".set n, 1").always_inlined("inner"))
        .function("outer", &["inner"])
        .always_inlined("outer")
        .function("caller", &["outer"])
        .define(Kind::Function, "forces", &[("caller", Uses::CALLED | Uses::FORCED_INLINE)])
        .define(Kind::Variable, "llvm.used", &[("inner", Uses::ESCAPES)])
        .function("main", &["forces"]);
    module.assert_group("caller forces inner outer");
}

#[test]
fn labels_and_odd_aliases_take_what_they_point_into() {
    let base = || module().function("f", &[]).function("g", &[]).function("main", &["f", "g"]);
    base().define(Kind::Variable, "t", &[("f", Uses::LABEL), ("g", Uses::LABEL)]).assert_group("f g t");
    base().define(Kind::Function, "h", &[("f", Uses::LABEL)]).assert_group("f h");
    base().define(Kind::Variable, "t", &[("f", Uses::LABEL)]).alias("a", "t").assert_group("a f t");
    base().define(Kind::Alias, "a", &[("f", Uses::ESCAPES), ("g", Uses::ESCAPES)]).assert_group("a f g");
    base().alias("a", "b").alias("b", "a").assert_group("a b");
}

#[test]
fn a_list_of_constructors_goes_with_all_its_keys() {
    let list = |keys: &[&str]| {
        let keys = keys.iter().map(|&key| (key, Uses::KEY));
        let uses: Vec<_> = keys.chain([("start", Uses::ESCAPES)]).collect();
        let base = module().function("f", &[]).variable("v", None).function("start", &[]);
        base.define(Kind::Variable, "llvm.global_ctors", &uses)
    };
    assert_eq!(list(&["v"]).group(), None);
    list(&["v", "f"]).assert_group("f llvm.global_ctors v");
    list(&["v"]).refuse("v").assert_group("llvm.global_ctors v");
}

#[test]
fn a_replaceable_alias_of_a_variable_takes_its_users_if_another_name_is_used() {
    let strong = || module().variable("real", None).alias("other", "real");
    let weak = || strong().change("other", |alias| alias.interposable = true);
    let using = |module: Module, user, name| module.define(Kind::Function, user, &[(name, Uses::WRITTEN)]);
    assert_eq!(using(weak(), "f", "real").group(), None);
    assert_eq!(using(weak(), "f", "other").group(), None);
    assert_eq!(using(using(strong(), "f", "real"), "g", "other").group(), None);
    using(using(weak(), "f", "real"), "g", "other").assert_group("g other real");
}

#[test]
fn each_reason_is_given_once_with_its_functions() {
    let module = (module().top_level(".macro m\n.endm").inline("expands", "m"))
        .inline("first", "a: nop")
        .inline("second", "b: nop")
        .variable("v", None)
        .refuse("v");
    let causes = find(&module.0, true).unwrap().group.unwrap().causes;
    let causes = causes.iter().map(|(why, functions)| format!("{why} [{}]", module.names(functions)));
    let expected = [
        "module-asm: the module has top-level assembly [expands]",
        "inline-asm: @first has assembly that defines the label a [first second]",
        "unknown-ir: v []",
    ];
    assert_eq!(causes.collect::<Vec<_>>(), expected);
}

#[test]
fn assembly_that_reaches_every_function_is_refused() {
    let cases = [
        (".cfi_sections .debug_frame", "uses .cfi_sections"),
        (".symver memcpy, memcpy@V1", "renames memcpy"),
        (".set memset, other", "renames memset"),
        (".globl hidden", "export the static hidden"),
        (".macro export n\n.globl \\n\n.endm\nexport hidden", "export the static hidden"),
        (".quad .text", "start of .text"),
        (".quad .L.str", "private label .L.str"),
        (".section .eh_frame", "that LLVM writes"),
        ("call __optd.0_", "reserved"),
        (".ascii \"open", "leaves a quote"),
    ];
    let statements = [
        ("call ${0:c}_slow", "out of an operand"),
        ("1: ${:uid}: jmp 1b", "both with and without"),
        ("spin${:uid}: jmp spin7", "another name for the label spin%="),
    ];
    let base =
        || module().function("hidden", &["memcpy"]).change("hidden", |it| it.binding.linkage = Linkage::Internal);
    let top_level = cases.map(|(text, expected)| (base().top_level(text), Reason::ModuleAsm, expected));
    let inline = (cases.iter().chain(&statements))
        .map(|&(text, expected)| (base().inline("f", text), Reason::InlineAsm, expected));
    for (module, reason, expected) in top_level.into_iter().chain(inline) {
        let refusal = find(&module.0, true).unwrap_err();
        assert!(refusal.reason == reason && refusal.detail.contains(expected), "{expected}: {refusal}");
    }
}
