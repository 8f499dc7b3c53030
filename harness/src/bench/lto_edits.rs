//! One-function edits of a whole program, each compiled and linked by optd, full LTO and ThinLTO.

use std::collections::BTreeSet;
use std::process::Command;

use optd_harness::lto::{Logged, Tree, Way};
use optd_harness::run;

use crate::edits::{Edit, Editor, KINDS, Kind, Language, is_in_name};
use crate::measure::{quantile, timed};

const WAYS: [Way; 3] = [Way::Optd, Way::Full, Way::Thin];
/// Full LTO's link does the same work whatever the edit, so it is timed on no more than these.
const FULL_LINKS: usize = 3;

/// Wall seconds.
#[derive(Clone, Copy)]
pub struct Steps {
    pub compile: f64,
    pub link: f64,
}

pub struct Timed {
    pub optd: Steps,
    pub thin: Steps,
    /// Its link is the median of those that were timed.
    pub full: Steps,
    pub rebuilt_by_compile: usize,
    pub rebuilt_by_link: usize,
    /// Of optd's program. `None` after a changed constant, which may change anything.
    pub results: Option<String>,
}

fn seconds(mut command: Command) -> f64 {
    timed(|| run(&mut command)).1.wall
}

fn editor(tree: &Tree) -> Editor {
    let text = |source: &String| String::from_utf8(tree.sandbox.read(format!("source/{source}"))).expect("UTF-8");
    let sources = tree.sources.iter().filter(|source| !source.ends_with(".S"));
    let files: Vec<_> = sources.map(|source| (source.clone(), text(source))).collect();
    // The objects no longer name the functions that were inlined, so any may be drawn, and `time_thin` judges.
    let words = files.iter().flat_map(|(_, text)| text.split(|character| !is_in_name(character)));
    let names: BTreeSet<String> = words.map(String::from).collect();
    let language = if tree.application.compiler.contains("++") { Language::Cpp } else { Language::C };
    Editor::new(language, files, &names)
}

fn thin_code(tree: &Tree) -> String {
    let program = tree.program(Way::Thin);
    tree.sandbox.shell(&format!("llvm-objcopy-22 -O binary -j .text -j .rodata {program} - | md5sum"))
}

/// `None` if the edit does not compile, or lies in code that is compiled out or that the link drops.
fn time_thin(tree: &Tree, source: &str, original_code: &str) -> Option<Steps> {
    let (output, compile) = timed(|| tree.compile(Way::Thin, source).output().expect("clang"));
    let link = output.status.success().then(|| seconds(tree.link(Way::Thin)))?;
    (thin_code(tree) != original_code).then_some(Steps { compile: compile.wall, link })
}

/// Runs `action` with the edit in place, then puts the source and its objects back.
fn with_edit<T>(tree: &Tree, edit: &Edit, action: impl FnOnce() -> T) -> T {
    let source = format!("source/{}", edit.file);
    let paths = WAYS.iter().map(|&way| tree.object(way, &edit.file)).chain([source.clone()]);
    let originals: Vec<_> = paths.map(|path| (tree.sandbox.read(&path), path)).collect();
    tree.sandbox.write(source, &edit.text);
    let result = action();
    for (contents, path) in originals {
        tree.sandbox.write(path, contents);
    }
    result
}

/// Every way must have built the unedited program.
pub fn time(tree: &Tree, count: usize) -> Vec<Timed> {
    let (mut editor, original_code) = (editor(tree), thin_code(tree));
    let (mut all, mut full_links) = (Vec::new(), Vec::new());
    while all.len() < count {
        // A changed constant comes last, so that even a short run checks some results.
        let kind = KINDS[(all.len() + 1) % KINDS.len()];
        let edit = editor.next(kind);
        let place = format!("{}:{}", edit.file, edit.text[..edit.offset].matches('\n').count() + 1);
        let Some(times) = with_edit(tree, &edit, || {
            let thin = time_thin(tree, &edit.file, &original_code)?;
            let compile = seconds(tree.compile(Way::Optd, &edit.file));
            let rebuilt_by_compile = Logged::last(&tree.sandbox).rebuilt;
            let optd = Steps { compile, link: seconds(tree.link(Way::Optd)) };
            let rebuilt_by_link = Logged::last(&tree.sandbox).rebuilt;
            let full = Steps { compile: seconds(tree.compile(Way::Full, &edit.file)), link: f64::NAN };
            // They are spread over the run, because the machine's speed drifts.
            if full_links.len() * count < (all.len() + 1) * FULL_LINKS {
                full_links.push(seconds(tree.link(Way::Full)));
            }
            let results = (kind != Kind::Constant).then(|| tree.results(Way::Optd, ""));
            Some(Timed { optd, thin, full, rebuilt_by_compile, rebuilt_by_link, results })
        }) else {
            println!("  {place}, {kind:?}: left out, since it does not reach the program");
            continue;
        };
        let Timed { optd, thin, rebuilt_by_compile, rebuilt_by_link, .. } = &times;
        println!(
            "  {place}, {kind:?}: optd {:.3} + {:.3} s, rebuilding {rebuilt_by_compile} + {rebuilt_by_link}; \
             ThinLTO {:.3} + {:.3} s",
            optd.compile, optd.link, thin.compile, thin.link
        );
        all.push(times);
        // The daemon remembers the last link, which must differ from the next by one edit.
        run(&mut tree.link(Way::Optd));
    }
    let link = quantile(&full_links, 0.5);
    all.into_iter().map(|times| Timed { full: Steps { link, ..times.full }, ..times }).collect()
}
