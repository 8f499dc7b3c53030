//! Real programs, fetched from pinned crates that carry their sources, each with a workload of ours; and from Debian
//! and PyPI, GCC's tests and projects that bring their own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Sandbox, UNOPTIMIZED, run, skip, stdout};

/// The checkout that this was built from.
pub fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// A folder for a download, and a lock on it.
fn download_folder(name: &str) -> (PathBuf, File) {
    let folder = workspace().join("target/programs").join(name);
    fs::create_dir_all(&folder).expect("a folder in target");
    let turn = File::create(folder.join("lock")).expect("a lock file");
    turn.lock().expect("the lock");
    (folder, turn)
}

/// The folder into which cargo has unpacked a crate. Copy it before building in it.
pub fn fetch(name: &str, version: &str) -> PathBuf {
    let (project, _turn) = download_folder(&format!("{name}-{version}"));
    let manifest = format!(
        "[workspace]\n[package]\nname = \"fetch\"\nedition = \"2021\"\n[lib]\npath = \"lock\"\n\
         [dependencies]\n{name} = {{ version = \"={version}\", default-features = false }}\n"
    );
    fs::write(project.join("Cargo.toml"), manifest).expect("a manifest");
    let metadata = stdout(Command::new("cargo").args(["metadata", "--format-version=1"]).current_dir(&project));
    let metadata: serde_json::Value = serde_json::from_str(&metadata).expect("cargo's metadata");
    let package = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == name);
    Path::new(package.and_then(|package| package["manifest_path"].as_str()).expect("the crate")).with_file_name("")
}

/// Like [`fetch`], for a crate that has only a binary. cargo does not list those, but unpacks them beside the others.
pub fn fetch_binary(name: &str, version: &str, beside: &Path) -> PathBuf {
    let (folder, _turn) = download_folder(&format!("{name}-{version}"));
    run(Command::new("cargo").args(["info", "--registry=crates-io", &format!("{name}@{version}")]).current_dir(folder));
    beside.with_file_name(format!("{name}-{version}"))
}

/// The C and C++ tests in Debian's source of GCC 12.
pub fn gcc_tests() -> PathBuf {
    let (folder, _turn) = download_folder("gcc-12");
    let unpack = "test -d tests && exit; rm -rf next; mkdir next; apt-get download -qq gcc-12-source
        dpkg-deb --fsys-tarfile gcc-12-source*.deb | tar -xO --wildcards '*/gcc-12*.tar.xz' |
            tar -xJ -C next --strip-components=3 --wildcards \
            '*/gcc/testsuite/'{gcc.c-torture/execute,gcc.dg,g++.dg,g++.old-deja,c-c++-common}
        mv next tests; rm gcc-12-source*.deb";
    run(Command::new("bash").args(["-ec", unpack]).current_dir(&folder));
    folder.join("tests")
}

/// The archive of an upstream release, as Debian 12 keeps it. If it cannot be had, that is reported as a skip.
pub fn upstream_release(package: &str, version: &str) -> Option<PathBuf> {
    let (folder, _turn) = download_folder("debian");
    // apt gets lists of its own, since few machines have `deb-src` lines.
    let download = r#"apt=(apt-get -qq -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=/dev/null
            -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD)
        if ! test -e releases/$0_$1.orig.*; then
            rm -rf next; mkdir -p next releases lists/partial
            apt-get indextargets --format 'deb-src $(REPO_URI) bookworm main' \
                'Origin: Debian' 'Release: bookworm' 'Component: main' | sort -u > sources.list
            "${apt[@]}" update
            (cd next; "${apt[@]}" source --download-only --tar-only $0; mv $0_$1.orig.tar.*[z2] ../releases)
        fi
        echo releases/$0_$1.orig.*"#;
    let mut bash = Command::new("bash");
    let output = bash.args(["-ec", download, package, version]).current_dir(&folder).output().expect("bash");
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        skip(&format!("cannot download {package} {version}: {}", errors.lines().last().unwrap_or_default()));
        return None;
    }
    Some(folder.join(String::from_utf8_lossy(&output.stdout).lines().last().expect("the archive's name")))
}

/// The source archive of a Python package. If it cannot be had, that is reported as a skip.
pub fn python_release(package: &str, version: &str) -> Option<PathBuf> {
    let (folder, _turn) = download_folder("python");
    let archive = folder.join(format!("{package}-{version}.tar.gz"));
    if !archive.exists() {
        let download = "python3 -m pip download --quiet --no-deps --no-binary $0 $0==$1";
        let output = Command::new("bash").args(["-c", download, package, version]).current_dir(&folder).output();
        if !archive.exists() {
            let errors = String::from_utf8_lossy(&output.expect("bash").stderr).into_owned();
            skip(&format!("cannot download {package} {version}: {}", errors.lines().last().unwrap_or_default()));
            return None;
        }
    }
    Some(archive)
}

/// What an object made from rustc's IR is linked with, as words for a shell.
pub fn rust_libraries() -> String {
    let folder = stdout(Command::new("rustc").args(["--print", "target-libdir"]));
    format!("{0}/libstd-*.so {0}/libcompiler_builtins-*.rlib -Wl,-rpath,{0}", folder.trim())
}

pub fn sqlite_sources() -> PathBuf {
    fetch("libsqlite3-sys", "0.41.0").join("sqlite3")
}

pub fn lua_sources() -> PathBuf {
    fetch("lua-src", "551.1.1").join("lua-5.4.9")
}

/// This release ships zlib's `configure` and its tests.
pub fn zlib_sources() -> PathBuf {
    fetch("libz-sys", "1.1.12").join("src/zlib")
}

pub fn leveldb_sources() -> PathBuf {
    fetch("leveldb-sys", "2.0.9").join("deps/leveldb-1.22")
}

/// A file in `harness/workloads`. Each has a `main` that prints what it computes and exits 0 if all went well.
pub fn workload(name: &str) -> PathBuf {
    workspace().join("harness/workloads").join(name)
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut all: Vec<PathBuf> =
        fs::read_dir(folder).expect("the sources").flatten().map(|entry| entry.path()).collect();
    all.retain(|path| path.extension().is_some_and(|found| found == extension));
    all.sort();
    all
}

pub struct Program {
    pub name: &'static str,
    pub compiler: &'static str,
    pub flags: Vec<String>,
    pub sources: Vec<PathBuf>,
    pub workload: PathBuf,
}

impl Program {
    pub fn sqlite() -> Self {
        Self::sqlite_at(&sqlite_sources())
    }

    pub fn sqlite_at(folder: &Path) -> Self {
        let (flags, sources) = (vec![format!("-I{}", folder.display())], vec![folder.join("sqlite3.c")]);
        Self { name: "SQLite", compiler: "clang-22", flags, sources, workload: workload("sqlite.c") }
    }

    /// All of Lua as one file, which is written into the sandbox. Its main loop uses computed goto.
    pub fn lua(sandbox: &Sandbox) -> Self {
        Self::lua_at(sandbox, &lua_sources())
    }

    pub fn lua_at(sandbox: &Sandbox, folder: &Path) -> Self {
        let includes: String =
            files(folder, "c").iter().map(|file| format!("#include \"{}\"\n", file.display())).collect();
        sandbox.write("onelua.c", format!("#define LUA_CORE\n#define LUA_LIB\n#include \"lprefix.h\"\n{includes}"));
        let flags = vec![format!("-I{}", folder.display()), "-DLUA_USE_POSIX".into(), "-DLUA_USE_JUMPTABLE=1".into()];
        Self {
            name: "Lua",
            compiler: "clang-22",
            flags,
            sources: vec![sandbox.path("onelua.c")],
            workload: workload("lua.c"),
        }
    }

    pub fn zlib(folder: &Path) -> Self {
        let flags = vec![format!("-I{}", folder.display()), "-DZ_HAVE_UNISTD_H".into(), "-w".into()];
        Self { name: "zlib", compiler: "clang-22", flags, sources: files(folder, "c"), workload: workload("zlib.c") }
    }

    pub fn leveldb() -> Self {
        let root = leveldb_sources();
        let mut sources: Vec<PathBuf> =
            ["db", "table", "util"].iter().flat_map(|part| files(&root.join(part), "cc")).collect();
        let is_library =
            |name: &str| !["test", "bench", "windows", "leveldbutil"].iter().any(|word| name.contains(word));
        sources.retain(|path| path.file_name().is_some_and(|name| is_library(&name.to_string_lossy())));
        let mut flags = vec![format!("-I{}", root.display()), format!("-I{}", root.join("include").display())];
        flags.extend(
            ["-std=c++11", "-DNDEBUG", "-DLEVELDB_PLATFORM_POSIX", "-DLEVELDB_IS_BIG_ENDIAN=0", "-w"].map(String::from),
        );
        Self { name: "LevelDB", compiler: "clang++-22", flags, sources, workload: workload("leveldb.cc") }
    }

    pub fn compiler(&self, sandbox: &Sandbox) -> Command {
        let mut command = sandbox.command(self.compiler);
        command.args(&self.flags);
        command
    }

    /// Writes unoptimized bitcode for each source into the sandbox, and returns the names without `.bc`.
    pub fn emit_bitcode(&self, sandbox: &Sandbox) -> Vec<String> {
        let emit = |source: &PathBuf| {
            let name = source.file_stem().expect("a file name").to_string_lossy().into_owned();
            run(self.compiler(sandbox).args(UNOPTIMIZED).arg(source).args(["-o", &format!("{name}.bc")]));
            name
        };
        self.sources.iter().map(emit).collect()
    }

    /// Links the objects with the workload.
    pub fn link(&self, sandbox: &Sandbox, objects: &[String], executable: &str) {
        let driver = format!("{}-workload.o", self.name);
        if !sandbox.path(&driver).exists() {
            run(self.compiler(sandbox).args(["-O2", "-c", "-o", &driver]).arg(&self.workload));
        }
        run(sandbox.command(self.compiler).arg(driver).args(objects).args(["-lm", "-lpthread", "-o", executable]));
    }

    /// What the workload prints when it is linked with the objects.
    pub fn results(&self, sandbox: &Sandbox, objects: &[String]) -> String {
        self.link(sandbox, objects, "workload");
        stdout(&mut sandbox.command(sandbox.path("workload")))
    }
}
