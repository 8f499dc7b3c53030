//! ripgrep's codegen units as one program, against rustc's fat LTO, with edits to one of its libraries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use optd_harness::programs::{fetch, fetch_binary};
use optd_harness::{Sandbox, run, stdout};

use crate::kept::{self, Kept};
use crate::measure::{Report, quantile, timed};
use crate::timeline;
use crate::warm::Warm;

/// Functions of the crate `ignore` that [`SEARCHES`] reach. Each gets a line in turn, and keeps it.
const EDITED: [(&str, &str); 9] = [
    ("gitignore.rs", "add_line"),
    ("walk.rs", "should_skip_entry"),
    ("dir.rs", "matched_ignore"),
    ("types.rs", "select"),
    ("gitignore.rs", "matched_stripped"),
    ("dir.rs", "add_parents"),
    ("walk.rs", "build_parallel"),
    ("types.rs", "add_defaults"),
    ("dir.rs", "matched_dir_entry"),
];

/// rustc rebuilds after the second edit of each so many.
const PEER_STRIDE: usize = 3;

/// They run in ripgrep's own source. The last is an error, whose message is compared.
const SEARCHES: &str = r#"
    "$0" --sort path -n 'fn \w+\(&self' -g '*.rs' -g '!tests' .
    "$0" -j2 -t rust -i -c 'unicode|\p{Greek}' . | sort
    "$0" --sort path -C1 -w -F -e PCRE2 -e encoding -r '<$0>' .
    "$0" --sort path -U -o --column 'match\s+\w+\s*\{\n.*' crates
    "$0" '(' . 2>&1 || echo $?"#;

/// Stands in for the linker. It keeps the command line, and the objects, which rustc is about to delete.
const RECORDER: &str = r#"#!/bin/bash -e
here=$(dirname "$0") objects=() previous=
rm -rf "$here/objects"; mkdir "$here/objects"
for word; do
    if [[ $previous == -o ]]; then touch "$word"; word=rg; fi
    if [[ $word == *.o ]]; then objects+=("$word"); word=$here/objects/${word##*/}; fi
    printf '%s\n' "$word"; previous=$word
done > "$here/arguments"
cp "${objects[@]}" "$here/objects"
"#;

struct Ripgrep {
    /// Has the crates `ripgrep` and `ignore`, and the target folders `fat` and `units`.
    folder: PathBuf,
    /// As they were downloaded.
    ripgrep: PathBuf,
    ignore: PathBuf,
}

/// What rustc asked of the linker.
struct Link {
    bitcode: Vec<String>,
    rest: Vec<String>,
}

fn cargo(folder: &Path, target: &str, profile: [(&str, &str); 3]) -> Command {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--target-dir"]).arg(folder.join(target)).current_dir(folder.join("ripgrep"));
    for (key, value) in profile.into_iter().chain([("DEBUG", "0")]) {
        cargo.env(format!("CARGO_PROFILE_RELEASE_{key}"), value);
    }
    cargo.env_remove("CARGO_INCREMENTAL").env("RUSTC_WRAPPER", "").env("CARGO_ENCODED_RUSTFLAGS", "");
    cargo
}

fn build_fat(folder: &Path) {
    run(&mut cargo(folder, "fat", [("LTO", "fat"), ("CODEGEN_UNITS", "1"), ("INCREMENTAL", "false")]));
}

fn build_units(folder: &Path) {
    let flags = format!("-Clinker-plugin-lto\x1f-Cno-prepopulate-passes\x1f-Clinker={}/recorder", folder.display());
    let mut cargo = cargo(folder, "units", [("LTO", "off"), ("CODEGEN_UNITS", "256"), ("INCREMENTAL", "true")]);
    // With a target, the flags do not reach build scripts.
    let host = stdout(Command::new("rustc").args(["--print", "host-tuple"]));
    run(cargo.args(["--target", host.trim()]).env("CARGO_ENCODED_RUSTFLAGS", flags));
}

fn symbols<'a>(options: &[&str], files: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let names =
        stdout(Command::new("llvm-nm-22").args(["--just-symbol-name", "--extern-only"]).args(options).args(files));
    names.lines().filter(|line| !line.is_empty() && !line.ends_with(':')).map(String::from).collect()
}

impl Link {
    /// What the standard library and the C runtime need of the bitcode.
    fn exports(&self) -> Vec<String> {
        let native = self.rest.iter().filter(|word| word.ends_with(".o") || word.ends_with(".rlib"));
        let mut needed = symbols(&["--undefined-only", "--no-llvm-bc"], native);
        needed.insert("main".into());
        symbols(&["--defined-only"], self.bitcode.iter()).intersection(&needed).cloned().collect()
    }

    fn list_inputs(&self, sandbox: &Sandbox) {
        sandbox.write("inputs", self.bitcode.iter().map(|path| format!("{path}\n")).collect::<String>());
    }
}

impl Ripgrep {
    fn new(kept: &Kept) -> Self {
        let ignore = fetch("ignore", "0.4.29");
        let ripgrep = fetch_binary("ripgrep", "15.2.0", &ignore);
        let folder = kept.made("ripgrep/rustc", |folder| {
            for (tree, name) in [(&ripgrep, "ripgrep"), (&ignore, "ignore")] {
                run(Command::new("cp").arg("-rT").arg(tree).arg(folder.join(name)));
            }
            kept::write(folder.join("recorder"), RECORDER);
            let patch = r#"printf '[workspace]\n[patch.crates-io]\nignore.path = "../ignore"\n' >> ripgrep/Cargo.toml"#;
            kept::shell(folder, &format!("chmod +x recorder; {patch}"));
            build_units(folder);
            build_fat(folder);
        });
        Self { folder, ripgrep, ignore }
    }

    fn source(&self, file: &str) -> PathBuf {
        self.folder.join("ignore/src").join(file)
    }

    /// Undoes the edits of the last run.
    fn restore(&self) {
        for (file, _) in EDITED {
            kept::write(self.source(file), kept::read(self.ignore.join("src").join(file)));
        }
    }

    fn edit(&self, index: usize) {
        let (file, function) = EDITED[index];
        let mut text = String::from_utf8(kept::read(self.source(file))).expect("UTF-8");
        let start = ['(', '<'].iter().filter_map(|next| text.find(&format!("fn {function}{next}"))).min();
        let body = start.and_then(|start| Some(start + text[start..].find("{\n")? + 2)).expect("the function");
        let attributes = text[body..].split_inclusive('\n').take_while(|line| line.trim_start().starts_with("#!["));
        let place = body + attributes.map(str::len).sum::<usize>();
        text.insert_str(
            place,
            &format!("if std::env::var_os(\"EDITS\").is_some() {{ eprintln!(\"edit {index}\") }}\n"),
        );
        kept::write(self.source(file), text);
    }

    fn compile(&self) -> Link {
        build_units(&self.folder);
        let is_bitcode = |word: &String| match word.ends_with(".o") {
            true => kept::read(word.into()).starts_with(b"BC\xc0\xde"),
            false => word.ends_with(".rlib") && Path::new(word).starts_with(&self.folder),
        };
        let arguments = String::from_utf8(kept::read(self.folder.join("arguments"))).expect("UTF-8");
        let (bitcode, rest) = arguments.lines().map(String::from).partition(is_bitcode);
        Link { bitcode, rest }
    }

    fn search(&self, rg: &Path) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", SEARCHES]).arg(rg).current_dir(&self.ripgrep);
        bash.env_remove("RIPGREP_CONFIG_PATH").env_remove("EDITS");
        bash
    }

    /// Links optd's object. It must find what rustc's build finds, and have the first `edits` edits and no other.
    fn check(&self, sandbox: &Sandbox, link: &Link, edits: usize) {
        run(sandbox.command("cc").arg("ripgrep.o").args(&link.rest));
        let [ours, theirs] = [sandbox.path("rg"), self.folder.join("fat/release/rg")];
        let [found, expected] = [&ours, &theirs].map(|rg| stdout(&mut self.search(rg)));
        assert!(
            expected.lines().count() > 100 && found == expected,
            "after {edits} edits ripgrep finds something else"
        );
        let said = String::from_utf8_lossy(&run(self.search(&ours).env("EDITS", "1")).stderr).into_owned();
        let seen: BTreeSet<String> = said.lines().map(String::from).collect();
        assert_eq!(seen, (0..edits).map(|index| format!("edit {index}")).collect());
    }
}

pub fn prepare(kept: &Kept) {
    Ripgrep::new(kept);
}

pub fn measure(optd: &Path, kept: &Kept, report: &mut Report) {
    let (ripgrep, sandbox) = (Ripgrep::new(kept), Sandbox::new(optd));
    ripgrep.restore();
    let link = ripgrep.compile();
    link.list_inputs(&sandbox);
    let mut arguments = ["@inputs", "-O3", "-o", "ripgrep.o"].map(String::from).to_vec();
    arguments.extend(link.exports().iter().map(|name| format!("--export={name}")));
    let warm = Warm::new(sandbox, &kept.folder("ripgrep/cache"), &arguments);
    ripgrep.check(&warm.sandbox, &link, 0);

    let (mut ours, mut theirs, mut front_end) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..EDITED.len() {
        ripgrep.edit(index);
        let (link, cost) = timed(|| ripgrep.compile());
        front_end.push(cost.wall);
        link.list_inputs(&warm.sandbox);
        ours.push(warm.build());
        if index % PEER_STRIDE == 1 {
            theirs.push(timed(|| build_fat(&ripgrep.folder)).1.wall);
        }
        ripgrep.check(&warm.sandbox, &link, index + 1);
    }
    report.judge_samples("ripgrep against fat LTO: edit", "s", &timeline::seconds(&ours), &theirs, 1.0 / 50.0);
    report.state("ripgrep: rustc writing the bitcode, median", "s", quantile(&front_end, 0.5));
    timeline::describe("ripgrep", &ours, report);
    warm.describe("ripgrep", report);
}
