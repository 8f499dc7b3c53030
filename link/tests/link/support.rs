//! Makes partitions out of IR, and looks at what they become.

use std::fs;
use std::process::Command;

use optd_harness::stdout;
use optd_jobs::{Blob, Comdat, Fallback};
use optd_link::{Home, Merged, Partition, PlannedPiece, PlannedSymbol, Role, Scope};
use tempfile::TempDir;

const LLC: &str = "llc-22 -O1 -filetype=obj -relocation-model=pic -addrsig";

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn shell(&self, script: &str) -> String {
        stdout(Command::new("bash").args(["-euo", "pipefail", "-c", script]).current_dir(self.0.path()))
    }

    /// What the program prints. Both linkers must make one that prints the same, and must have nothing to say.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let [gnu, llvm] = ["bfd", "lld -Wl,--gc-sections,--icf=safe,-z,nostart-stop-gc"].map(|linker| {
            self.shell(&format!(
                "clang-22 -fuse-ld={linker} -Wl,--fatal-warnings {arguments} -o program 2>&1; ./program"
            ))
        });
        assert_eq!(gnu, llvm);
        gnu
    }

    /// Lines such as `t main`, in the order of the table.
    pub fn symbols(&self, object: &str) -> Vec<String> {
        let listed = self.shell(&format!("llvm-nm-22 --no-sort {object}"));
        listed.lines().map(|line| line[17..].to_owned()).collect()
    }

    pub fn count_sections(&self, name: &str) -> usize {
        self.shell("llvm-readelf-22 -SW all.o").matches(&format!("] {name} ")).count()
    }
}

/// A partition in the making. The placeholder `__optd.N_` means its symbol number N in every piece.
#[derive(Clone, Default)]
pub struct Plan {
    pub partition: Partition,
    options: &'static str,
}

pub fn plan() -> Plan {
    Plan::default()
}

impl Plan {
    pub fn options(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    pub fn symbol(mut self, id: u32, name: &str, scope: Scope, home: Home) -> Self {
        let (required, address_significant, bind_locally) = Default::default();
        let name = name.into();
        self.partition.symbols.push(PlannedSymbol {
            id,
            name,
            scope,
            home,
            required,
            address_significant,
            bind_locally,
        });
        self
    }

    pub fn global(self, name: &str, home: Home) -> Self {
        self.symbol(0, name, Scope::Global, home)
    }

    /// Changes the last symbol.
    pub fn that(mut self, change: impl FnOnce(&mut PlannedSymbol)) -> Self {
        change(self.partition.symbols.last_mut().unwrap());
        self
    }

    pub fn comdat(mut self, name: &str, deduplicate: bool) -> Self {
        self.partition.comdats.push(Comdat { name: name.into(), deduplicate });
        self
    }

    pub fn object(mut self, role: Role, object: Vec<u8>) -> Self {
        let statics =
            self.partition.symbols.iter().zip(0..).map(|(symbol, index)| symbol.scope.is_static().then_some(index));
        let piece = PlannedPiece {
            object: Blob::new(object),
            role,
            statics: statics.collect(),
            origins: vec![],
            holes: vec![],
            captions: vec![],
            callees: vec![],
        };
        self.partition.pieces.push(piece);
        self
    }

    pub fn piece(self, role: Role, ir: &str) -> Self {
        let folder = Folder::new().with("piece.ll", ir);
        folder.shell(&format!("{LLC} {} piece.ll -o piece.o", self.options));
        self.object(role, folder.read("piece.o"))
    }

    pub fn code(self, ir: &str) -> Self {
        self.piece(Role::Code, ir)
    }

    pub fn data(self, ir: &str) -> Self {
        self.piece(Role::Data, ir)
    }

    /// An unsplit piece with nothing that LLVM would add.
    pub fn assembled(self, text: &str) -> Self {
        let folder = Folder::new().with("piece.s", text);
        folder.shell("llvm-mc-22 -filetype=obj piece.s -o piece.o");
        self.object(Role::Unsplit, folder.read("piece.o"))
    }

    /// An unsplit piece with this top-level assembly.
    pub fn assembly(self, text: &str) -> Self {
        self.piece(Role::Unsplit, &module_asm(text))
    }
}

pub fn module_asm(text: &str) -> String {
    text.lines().map(|line| format!("module asm \"{}\"\n", line.trim().replace('"', "\\22"))).collect()
}

/// A `main` that prints what each of these functions returns.
pub fn printing(functions: &[&str]) -> String {
    let (mut declarations, mut body) = (String::new(), String::new());
    for function in functions {
        declarations += &format!("declare i32 @{function}()\n");
        body += &format!(
            "%{function} = call i32 @{function}()\ncall i32 (ptr, ...) @printf(ptr @format, i32 %{function})\n"
        );
    }
    format!(
        "@format = private constant [4 x i8] c\"%d \\00\"\ndeclare i32 @printf(ptr, ...)\n{declarations}\
         define i32 @main() {{\n{body}ret i32 0\n}}"
    )
}

/// `head` is all that comes between `define` and the name.
pub fn returning(head: &str, name: &str, value: i32) -> String {
    format!("define {head} i32 @{name}() {{ ret i32 {value} }}\n")
}

pub fn calling(name: &str, head: &str, callee: &str) -> String {
    format!("declare {head} i32 @{callee}()\ndefine i32 @{name}() {{ %r = call i32 @{callee}()\nret i32 %r }}\n")
}

pub fn merge(plans: &[&Plan]) -> Result<Vec<Merged>, Fallback> {
    plans.iter().map(|plan| optd_link::merge(&plan.partition)).collect()
}

pub fn write(plans: &[&Plan]) -> Result<Vec<u8>, Fallback> {
    optd_link::write(&merge(plans)?.iter().collect::<Vec<_>>())
}

/// A folder with the object `all.o`, in which binutils find nothing wrong.
#[track_caller]
pub fn linked(plans: &[&Plan]) -> Folder {
    let folder = Folder::new().with("all.o", write(plans).unwrap());
    assert_eq!(folder.shell("readelf -a -wf all.o 2>&1 >/dev/null"), "");
    folder
}

#[track_caller]
pub fn refusal(plans: &[&Plan]) -> String {
    write(plans).map(drop).unwrap_err().detail
}

#[track_caller]
pub fn assert_has(found: &[String], wanted: &[&str]) {
    for wanted in wanted {
        assert!(found.iter().any(|line| line == wanted), "{wanted} is not among {found:?}");
    }
}
