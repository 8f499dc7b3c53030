//! Programs that are rich in what csmith's lack: attributes, struct returns, `restrict`, sections, aliases, library
//! names, fortified calls, assembly and jumps into loops. clang compiles the same IR, and both programs must agree.

mod features;
mod grammar;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use fastrand::Rng;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use optd_harness::{Sandbox, run, seeds};

use self::features::{COMPANION, FEATURES, Feature, PRELUDE};
use self::grammar::Grammar;
use super::Flavour;
use crate::support::*;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// Each is given to about a third of the programs. Those marked also go to optd.
const FLAGS: [(&str, Option<&str>); 6] = [
    ("-fcf-protection", None),
    ("-fstack-protector-strong", None),
    ("-fno-semantic-interposition", None),
    ("-fno-plt", None),
    ("-ffunction-sections", Some("--function-sections")),
    ("-fdata-sections", Some("--data-sections")),
];

fn draw_features(random: &mut Rng, cxx: bool) -> Vec<&'static Feature> {
    let suitable = FEATURES.iter().filter(|feature| cxx || !feature.needs_cxx);
    let lots: Vec<&Feature> = suitable.flat_map(|feature| vec![feature; feature.weight as usize]).collect();
    (0..random.usize(4..9)).map(|_| lots[random.usize(..lots.len())]).collect()
}

/// Each feature's statements are a function, which `main` and perhaps a later one call.
fn source(random: &mut Rng, features: &[&Feature], cxx: bool) -> String {
    let (mut text, mut calls) = (PRELUDE.to_owned(), String::new());
    for (number, Feature { name, template, .. }) in features.iter().enumerate() {
        let earlier = (number > 0 && random.u8(..3) == 0).then(|| random.usize(..number));
        let earlier = earlier.map_or(String::new(), |earlier| format!("SEE(part{earlier}(‹argument›));"));
        let part = template.replace("---", "‹function› unsigned part№(unsigned x) { unsigned h = 0;");
        let mut grammar = Grammar::new(random, number);
        text += &grammar.expand(&format!("\n// {name}{part}\n{earlier} return h; }}\n"));
        calls += &grammar.expand(&format!("  printf(\"{name}: %u\\n\", part№(«seed¦‹k›»));\n"));
    }
    let text = if cxx { format!("extern \"C\" {{{text}}}\n") } else { text };
    format!("{text}int main(void) {{\n{calls}}}\n")
}

/// Whether each function begins with a landing pad. Whether a taken address survives is up to the optimizer.
fn landing_pads(object: &object::File<'_>) -> BTreeMap<String, bool> {
    let functions = object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    let describe = |symbol: object::Symbol<'_, '_>| {
        let code = object.section_by_index(symbol.section_index().unwrap()).unwrap().data().unwrap();
        (symbol.name().unwrap().to_owned(), code[symbol.address() as usize..].starts_with(&ENDBR64))
    };
    functions.map(describe).filter(|(name, _)| !name.contains("taken")).collect()
}

fn strong_symbols(object: &object::File<'_>) -> BTreeSet<String> {
    let strong = object.symbols().filter(|symbol| symbol.is_global() && !symbol.is_weak() && !symbol.is_undefined());
    strong.map(|symbol| symbol.name().unwrap().to_owned()).collect()
}

fn compare_objects(ours: &[u8], theirs: &[u8]) -> Result<(), String> {
    if ours.windows(7).any(|bytes| bytes == b"__optd.") {
        return Err("the object has a placeholder".into());
    }
    let [ours, theirs] = [ours, theirs].map(|bytes| object::File::parse(bytes).unwrap());
    if strong_symbols(&ours) != strong_symbols(&theirs) {
        return Err(format!("it exports {:?} and not {:?}", strong_symbols(&ours), strong_symbols(&theirs)));
    }
    let expected = landing_pads(&theirs);
    match landing_pads(&ours).into_iter().find(|(name, has)| expected.get(name).is_some_and(|wanted| wanted != has)) {
        Some((name, _)) => Err(format!("only one of the objects has a landing pad in {name}")),
        None => Ok(()),
    }
}

/// Returns whether every function was built by itself.
fn check(sandbox: &Sandbox, seed: u64, features: &[&Feature], flavour: &Flavour, random: &mut Rng) -> bool {
    let text = source(random, features, flavour.cxx);
    let names = [if flavour.cxx { "cpp" } else { "c" }, "bc", "o", "clang.o", "run"].map(|end| format!("{seed}.{end}"));
    let [source, input, ours, theirs, program] = &names;
    let chosen: Vec<_> = FLAGS.iter().filter(|_| random.u8(..3) == 0).collect();
    let flags: Vec<&str> = flavour.flags().into_iter().chain(chosen.iter().map(|flag| flag.0)).collect();
    let options: Vec<&str> = flavour.options().into_iter().chain(chosen.iter().filter_map(|flag| flag.1)).collect();
    let _failure = ShownOnFailure(format!("seed {seed}, {flags:?}:\n{text}"));

    sandbox.write(source, &text);
    emit_ir(sandbox, source, &flags, input);
    run(sandbox.command("clang-22").args(&flags).args(["-w", "-c", input, "-o", theirs]));
    let built = sandbox.build(input, ours, &options);
    let reasons = Vec::from_iter(features.iter().find_map(|feature| feature.unsplit));
    assert_eq!((built.fallback.as_deref(), built.unsplit_reasons()), (None, reasons), "{built:?}");

    let [printed, expected] = [ours, theirs].map(|object| flavour.output(sandbox, &[object, "companion.o"], program));
    let differing = printed.lines().zip(expected.lines()).find(|(ours, theirs)| ours != theirs);
    assert!(printed == expected, "optd's program and clang's print {differing:?}");
    assert_eq!(compare_objects(&sandbox.read(ours), &sandbox.read(theirs)), Ok(()));
    // A false claim shows here even if nothing that is printed depends on it.
    if random.u8(..4) == 0 {
        sandbox.build(input, ours, &[&options[..], &["--solver=check"]].concat());
        assert!(flavour.output(sandbox, &[ours, "companion.o"], program) == expected, "with --solver=check");
    }
    for name in &names {
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
    built.unsplit.is_empty()
}

struct ShownOnFailure(String);

impl Drop for ShownOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.0);
        }
    }
}

/// They share one cache, so a result that is keyed on too little meets a program that it does not fit.
#[test]
fn programs_with_attributes_behave_as_clangs() {
    let (seeds, sandbox, split) = (seeds(40, 5000), sandbox(), Mutex::new(BTreeMap::new()));
    let _daemon = sandbox.daemon();
    sandbox.write("companion.c", COMPANION);
    sandbox.shell("clang-22 -fPIC -c companion.c");
    each(&seeds, |&seed| {
        let (flavour, mut random) = (Flavour::of(seed), Rng::with_seed(seed));
        let features = draw_features(&mut random, flavour.cxx);
        let is_split = check(&sandbox, seed, &features, &flavour, &mut random);
        for feature in features.iter().filter(|_| is_split) {
            *split.lock().unwrap().entry(feature.name).or_insert(0) += 1;
        }
        println!("seed {seed} passed: split {is_split}, {flavour:?}");
    });
    println!("{} programs passed; those that were split had {:#?}", seeds.len(), split.into_inner().unwrap());
}
