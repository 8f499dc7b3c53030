//! Real Rust programs, each with some of its libraries beside it, so that those can be edited too.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::programs::{fetch, fetch_binary};
use crate::run;

pub struct RustProgram {
    pub package: &'static str,
    pub version: &'static str,
    pub binary: &'static str,
    /// The folder of its own sources.
    pub sources: &'static str,
    /// Names and versions.
    pub libraries: &'static [(&'static str, &'static str)],
    /// A script that runs `$PROGRAM`, in a folder `corpus` that holds ripgrep's sources.
    pub workload: &'static str,
}

pub const RIPGREP: RustProgram = RustProgram {
    package: "ripgrep",
    version: "15.2.0",
    binary: "rg",
    sources: "crates/core",
    libraries: &[("ignore", "0.4.29"), ("grep-searcher", "0.1.17"), ("grep-printer", "0.3.1")],
    workload: r#"$PROGRAM --sort path -n 'fn \w+\(&self' -g '*.rs' -g '!tests' .
        $PROGRAM --sort path -t rust -i -c 'unicode|\p{Greek}' .
        $PROGRAM --sort path -C1 -w -F -e PCRE2 -e encoding -r '<$0>' .
        $PROGRAM --sort path -U -o --column 'match\s+\w+\s*\{\n.*' crates"#,
};

/// An interpreter that is generic over its values, and made of boxed iterators.
pub const JAQ: RustProgram = RustProgram {
    package: "jaq",
    version: "3.1.2",
    binary: "jaq",
    sources: "src",
    libraries: &[("jaq-core", "3.1.2"), ("jaq-json", "2.0.3")],
    workload: r#"$PROGRAM -n '[range(20000) | {k: (. * 7919 % 1000), v: .}] | group_by(.k) | map(map(.v) | add) | max'
        $PROGRAM -n 'def fib: if . < 2 then . else (. - 1 | fib) + (. - 2 | fib) end; 20 | fib'
        $PROGRAM -Rs '[splits("\\s+") | ascii_downcase] | unique | tojson | fromjson | length' GUIDE.md"#,
};

/// A file server on tokio and hyper.
pub const DUFS: RustProgram = RustProgram {
    package: "dufs",
    version: "0.47.0",
    binary: "dufs",
    sources: "src",
    libraries: &[("hyper", "1.12.0"), ("headers", "0.4.2")],
    workload: r#"socket=$PWD/../dufs.socket; get="curl --silent --fail --unix-socket $socket"
        rm -f $socket; TOKIO_WORKER_THREADS=1 $PROGRAM --allow-all --bind $socket . > /dev/null & trap "kill $!" ERR
        $get --retry 60 --retry-delay 1 --retry-all-errors http://dufs/__dufs__/health
        $get 'http://dufs/{Cargo.toml,GUIDE.md,tests/util.rs}?[1-300]' | cksum
        $get --range 100-900 'http://dufs/README.md?[1-300]' | cksum
        $get 'http://dufs/crates/core/flags/?{json,simple,q=mod}&sort=name&[1-50]' | cksum
        $get --request PROPFIND 'http://dufs/tests/?[1-50]' | cksum
        kill -INT $!; wait $!"#,
};

pub const RUST_PROGRAMS: [&RustProgram; 3] = [&RIPGREP, &JAQ, &DUFS];

impl RustProgram {
    pub fn original(&self) -> PathBuf {
        fetch_binary(self.package, self.version, &fetch(self.libraries[0].0, self.libraries[0].1))
    }

    /// The program becomes `program` in `folder`, and each library a folder of its name.
    pub fn unpack(&self, folder: &Path) {
        let copy = |tree: &Path, name: &str| run(Command::new("cp").arg("-rT").arg(tree).arg(folder.join(name)));
        copy(&self.original(), "program");
        let manifest = folder.join("program/Cargo.toml");
        let mut text = std::fs::read_to_string(&manifest).expect("a manifest") + "[workspace]\n[patch.crates-io]\n";
        for (name, version) in self.libraries {
            copy(&fetch(name, version), name);
            text += &format!("{name}.path = \"../{name}\"\n");
        }
        std::fs::write(manifest, text).expect("a manifest");
    }
}
