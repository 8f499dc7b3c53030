//! A real program's sources, copied into a sandbox so that they can be edited.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use optd_harness::programs::{self, Program, fetch};
use optd_harness::{Sandbox, UNOPTIMIZED, run, stdout};

use crate::edits::{self, Editor, Language};

/// Each is a copy of the sources. Front ends run in two at once, with relative paths, so both give the same IR.
pub const LANES: [&str; 2] = ["left", "right"];

const RUST_FEATURES: [&str; 9] = [
    "std",
    "unicode",
    "unicode-age",
    "unicode-bool",
    "unicode-case",
    "unicode-gencat",
    "unicode-perl",
    "unicode-script",
    "unicode-segment",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Sqlite,
    Lua,
    Leveldb,
    Rust,
}

pub struct Project {
    pub sandbox: Sandbox,
    pub name: &'static str,
    pub language: Language,
    /// The files that are compiled, and those that hold their functions.
    pub units: Vec<String>,
    pub editable: Vec<String>,
    /// A header, and the first line of a struct in it.
    pub structure: Option<(&'static str, &'static str)>,
    flags: Vec<String>,
    /// What the units are linked with.
    libraries: Vec<String>,
}

impl Workload {
    pub fn open(self, optd: &Path) -> Project {
        let tree = match self {
            Self::Sqlite => programs::sqlite_sources(),
            Self::Lua => programs::lua_sources(),
            Self::Leveldb => programs::leveldb_sources(),
            Self::Rust => fetch("regex-syntax", "0.8.12").join("src"),
        };
        self.open_tree(optd, &tree)
    }

    /// The release before the one that [`Self::open`] gives.
    pub fn open_previous(self, optd: &Path) -> Option<Project> {
        let tree = match self {
            Self::Sqlite => fetch("libsqlite3-sys", "0.40.0").join("sqlite3"),
            Self::Lua => fetch("lua-src", "548.1.2").join("lua-5.4.8"),
            Self::Leveldb | Self::Rust => return None,
        };
        Some(self.open_tree(optd, &tree))
    }

    pub fn open_tree(self, optd: &Path, tree: &Path) -> Project {
        let sandbox = Sandbox::new(optd);
        let [lane, other] = LANES;
        run(sandbox.command("cp").arg("-r").arg(tree).arg(lane));
        let list = |pattern: &str| -> Vec<String> {
            sandbox.shell(&format!("cd {lane} && printf '%s\\n' {pattern}")).lines().map(String::from).collect()
        };
        let (name, language, units, editable, structure, program) = match self {
            Self::Sqlite => {
                let structure = Some(("sqlite3.c", "struct Select {"));
                ("SQLite", Language::C, list("sqlite3.c"), list("sqlite3.c"), structure, Some(Program::sqlite_at(tree)))
            }
            Self::Lua => {
                let (editable, program) = (list("*.c"), Program::lua_at(&sandbox, tree));
                sandbox.shell(&format!("sed 's|{}/||' onelua.c >{lane}/onelua.c", tree.display()));
                let structure = Some(("lstate.h", "typedef struct global_State {"));
                ("Lua", Language::C, list("onelua.c"), editable, structure, Some(program))
            }
            Self::Leveldb => {
                let program = Program::leveldb();
                let relative = |source: &PathBuf| source.strip_prefix(tree).expect("a source").display().to_string();
                let units: Vec<String> = program.sources.iter().map(relative).collect();
                let structure = Some(("db/version_edit.h", "struct FileMetaData {"));
                ("LevelDB", Language::Cpp, units.clone(), units, structure, Some(program))
            }
            Self::Rust => {
                let editable = list("{.,ast,hir}/*.rs");
                run(sandbox
                    .command("cp")
                    .arg(programs::workload("regex-syntax.rs"))
                    .arg(format!("{lane}/workload.rs")));
                sandbox.shell(&format!("echo 'mod workload;' >>{lane}/lib.rs"));
                ("regex-syntax", Language::Rust, list("lib.rs"), editable, None, None)
            }
        };
        sandbox.write("support.c", edits::SUPPORT);
        sandbox.shell(&format!("cp -r {lane} {other} && clang-22 -c support.c"));
        let (flags, libraries) = match program {
            Some(program) => {
                run(program.compiler(&sandbox).args(["-O2", "-c", "-o", "workload.o"]).arg(&program.workload));
                let flags = program.flags.iter().map(|flag| flag.replace(&*tree.to_string_lossy(), ".")).collect();
                (flags, "workload.o -lm -lpthread".to_owned())
            }
            None => {
                let flags = RUST_FEATURES.iter().map(|feature| format!("--cfg=feature=\"{feature}\"")).collect();
                (flags, sandbox.shell(&format!("echo {}", programs::rust_libraries())))
            }
        };
        let libraries = libraries.split_whitespace().chain(["support.o"]).map(String::from).collect();
        Project { sandbox, name, language, units, editable, structure, flags, libraries }
    }
}

impl Project {
    /// The compiler with the project's flags, behind `launchers`, to be run in a lane.
    pub fn compiler(&self, lane: &str, launchers: &[&str]) -> Command {
        let compiler = match self.language {
            Language::C => "clang-22",
            Language::Cpp => "clang++-22",
            Language::Rust => "rustc",
        };
        self.compiler_named(compiler, lane, launchers)
    }

    pub fn compiler_named(&self, compiler: &str, lane: &str, launchers: &[&str]) -> Command {
        let words = [launchers, &[compiler]].concat();
        let mut command = self.sandbox.command(words[0]);
        command.args(&words[1..]).args(&self.flags).current_dir(self.sandbox.path(lane));
        command
    }

    /// A unit's unoptimized bitcode. `None` if it does not compile.
    pub fn bitcode(&self, lane: &str, unit: usize) -> Option<Vec<u8>> {
        let mut command = self.compiler(lane, &[]);
        match self.language {
            Language::Rust => command
                .args(["--edition=2021", "--crate-type=lib", "--crate-name=regex_syntax", "--cap-lints=allow"])
                .args(["-Copt-level=2", "-Cno-prepopulate-passes", "-Ccodegen-units=1", "--emit=llvm-bc"]),
            Language::C | Language::Cpp => command.args(UNOPTIMIZED).arg("-w"),
        };
        let compiled = command.args([&self.units[unit], "-o", "unit.bc"]).output().expect("a compiler");
        compiled.status.success().then(|| self.sandbox.read(format!("{lane}/unit.bc")))
    }

    /// The bitcode of every unit, as the lane has them now.
    pub fn all_bitcode(&self, lane: &str) -> Vec<Vec<u8>> {
        (0..self.units.len()).map(|unit| self.bitcode(lane, unit).expect("a unit that compiles")).collect()
    }

    pub fn unit_of(&self, file: &str) -> usize {
        self.units.iter().position(|unit| unit == file).unwrap_or(0)
    }

    /// Runs `action` while a file in the lane holds `text`.
    pub fn with_edit<T>(&self, lane: &str, file: &str, text: &str, action: impl FnOnce() -> T) -> T {
        let path = format!("{lane}/{file}");
        let original = self.sandbox.read(&path);
        self.sandbox.write(&path, text);
        let result = action();
        self.sandbox.write(&path, original);
        result
    }

    pub fn text(&self, file: &str) -> String {
        String::from_utf8(self.sandbox.read(format!("{}/{file}", LANES[0]))).expect("UTF-8")
    }

    /// An editor of the functions that get as far as `bitcode`, whether or not they are inlined away later.
    pub fn editor(&self, bitcode: &[Vec<u8>]) -> Editor {
        let mut compiled = BTreeSet::new();
        for unit in bitcode {
            self.sandbox.write("names.bc", unit);
            let names = self.sandbox.shell("llvm-nm-22 --defined-only --demangle --just-symbol-name names.bc");
            compiled.extend(names.split(|character: char| !edits::is_in_name(character)).map(String::from));
        }
        Editor::new(
            self.language,
            self.editable.iter().map(|file| (file.clone(), self.text(file))).collect(),
            &compiled,
        )
    }

    /// The name of each unit's file with this ending, in the sandbox.
    pub fn files(&self, ending: &str) -> Vec<String> {
        (0..self.units.len()).map(|unit| format!("{unit}.{ending}")).collect()
    }

    /// Links the objects with the workload, as `program`.
    pub fn link(&self, objects: &[String], flags: &[&str]) {
        run(self.sandbox.command("clang++-22").args(flags).args(objects).args(&self.libraries).args(["-o", "program"]));
    }

    /// What the workload prints.
    pub fn results(&self, objects: &[String]) -> String {
        self.link(objects, &[]);
        self.run()
    }

    pub fn run(&self) -> String {
        stdout(&mut self.sandbox.command(self.sandbox.path("program")))
    }
}
