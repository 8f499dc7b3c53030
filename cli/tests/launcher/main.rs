//! `optd-cc` as a build system sees it, with real clang behind it.

mod build_systems;
mod cargo;
mod daemon;
mod debug_formats;
mod dependencies;
mod diagnostics;
mod direct;
mod files;
mod habits;
mod lto;
mod lto_projects;
mod modes;
mod older;
mod options;
mod prelink;
mod profiles;
mod programs;
mod projects;
mod records;
mod reuse;
mod sanitizers;
mod survey;

use std::fs;
use std::ops::Deref;
use std::process::Output;

use optd_harness::{Sandbox, run};
use serde_json::Value;

const ANSWER: &str = "int main(void) { return 42; }\n";

/// A sandbox with the means to compile in it and to see what became of each compile.
struct Project(Sandbox);

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Project {
    fn new() -> Self {
        let optd = std::env::var_os("OPTD_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_optd").into());
        let sandbox = Sandbox::new(optd);
        let ccache = sandbox.path("ccache").display().to_string();
        sandbox.write("a.c", ANSWER);
        Self(sandbox.with("CCACHE_DIR", &ccache))
    }

    fn with(self, name: &str, value: &str) -> Self {
        Self(self.0.with(name, value))
    }

    /// Runs a shell command line, whatever comes of it.
    fn attempt(&self, script: &str) -> Output {
        self.command("bash").args(["-c", script]).output().expect("bash")
    }

    fn script(&self, name: &str, body: &str) {
        // A file that this process wrote could still be open in a child of another test, and so fail to run.
        run(self.command("sh").args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0"; chmod +x "$0""#, name, body]));
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    fn log(&self) -> Vec<Value> {
        self.text("instance/state/launcher.log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn last(&self) -> Value {
        self.log().pop().expect("a line in the log")
    }

    fn outcome(&self) -> String {
        self.outcomes().pop().expect("a line in the log")
    }

    /// Runs clang through the launcher, which must succeed, and returns the outcome.
    #[must_use]
    fn cc(&self, arguments: &str) -> String {
        self.shell(&format!("optd-cc clang-22 {arguments}"));
        self.outcome()
    }

    /// Like [`Self::cc`] for a compile that must go function by function. Returns what was rebuilt.
    fn rebuilt(&self, arguments: &str) -> Vec<String> {
        assert_eq!(self.cc(arguments), "per-function", "{arguments}: {}", self.last());
        serde_json::from_value(self.last()["first_rebuilt"].take()).unwrap()
    }

    /// Checks that the launcher exits and prints as clang does, and leaves the same in `files`. Returns the outcome.
    #[must_use = "the real compiler is like clang, too"]
    fn like_clang(&self, arguments: &str, files: &[&str]) -> String {
        let observe = |compiler: &str| {
            let output = self.attempt(&format!("{compiler} {arguments}"));
            let contents: Vec<_> = files.iter().map(|name| fs::read(self.path(name)).expect(name)).collect();
            (output, contents)
        };
        let expected = observe("clang-22");
        files.iter().for_each(|name| fs::remove_file(self.path(name)).unwrap());
        let found = observe("optd-cc clang-22");
        assert_eq!(found.0, expected.0, "{arguments}");
        assert!(found.1 == expected.1, "{arguments}: {files:?} are not what clang writes");
        self.outcome()
    }

    /// Compiles here and in a new sandbox with copies of the `inputs`, and compares the `outputs`.
    fn assert_cold_build_is_the_same(&self, arguments: &str, inputs: &[&str], outputs: &[&str]) {
        let cold = Self::new();
        inputs.iter().for_each(|name| cold.write(name, self.read(name)));
        [self, &cold].into_iter().for_each(|side| _ = side.rebuilt(arguments));
        for name in outputs {
            assert!(self.read(name) == cold.read(name), "{arguments}: the warm {name} differs from the cold one");
        }
    }

    /// Links and runs a program, and returns its exit status.
    fn exit_status(&self, objects: &str) -> i32 {
        self.shell(&format!("clang++-22 {objects} -o program"));
        self.attempt("./program").status.code().expect("the program to exit")
    }

    /// `optd status --json`, with or without a daemon.
    fn status(&self) -> Value {
        serde_json::from_slice(&self.try_optd(&["status", "--json"]).stdout).unwrap()
    }

    fn doctor(&self) -> String {
        String::from_utf8(self.try_optd(&["doctor"]).stdout).unwrap()
    }
}
