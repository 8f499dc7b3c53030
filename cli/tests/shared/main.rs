//! The shared cache, through the real binaries and real servers.

mod archives;
mod faults;
mod real;
mod reuse;
mod servers;
mod settings;

use std::ops::Deref;

use optd_harness::servers::Server;
use optd_harness::{Built, Sandbox, UNOPTIMIZED, run};
use serde_json::Value;

/// A program in which each function calls the one before it.
#[derive(Clone, Copy)]
struct Chain {
    length: usize,
    /// The number of the function that is edited.
    edit: Option<usize>,
}

const CHAIN: Chain = Chain { length: 24, edit: None };
const EDITED: Chain = Chain { edit: Some(7), ..CHAIN };

impl Chain {
    fn factor(self, function: usize) -> u32 {
        2 * function as u32 + if self.edit == Some(function) { 1001 } else { 3 }
    }

    fn source(self) -> String {
        let link = |n: usize| {
            let body = format!("unsigned y = f{}(x); return (y ^ y >> 7) * {}u;", n - 1, self.factor(n));
            format!("__attribute__((noinline)) unsigned f{n}(unsigned x) {{ {body} }}\n")
        };
        let links: String = (1..=self.length).map(link).collect();
        format!(
            "int printf(const char *, ...);\nunsigned f0(unsigned x) {{ return x; }}\n{links}\
             int main(int argc, char **argv) {{ printf(\"%u\", f{}(argc)); }}",
            self.length
        )
    }

    fn result(self) -> String {
        (1..=self.length).fold(1u32, |y, n| (y ^ y >> 7).wrapping_mul(self.factor(n))).to_string()
    }

    /// The object that an instance without a remote makes from nothing.
    fn cold(self) -> Vec<u8> {
        let alone = Machine::new("off");
        alone.build(self);
        alone.read("chain.o")
    }
}

/// An instance with an empty cache, in a folder of its own.
struct Machine(Sandbox);

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Machine {
    /// The timeout is long enough for a busy machine.
    fn new(remote: &str) -> Self {
        let optd = std::env::var_os("OPTD_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_optd").into());
        let sandbox = Sandbox::new(optd).with("NO_PROXY", "*");
        Self(sandbox).with("OPTD_REMOTE", remote).with("OPTD_REMOTE_TIMEOUT", "60s")
    }

    fn with(self, name: &str, value: &str) -> Self {
        Self(self.0.with(name, value))
    }

    fn reader(server: &Server) -> Self {
        Self::new(&server.url).with("OPTD_REMOTE_MODE", "read-only")
    }

    /// Builds `chain.o`, and checks what it computes.
    fn build(&self, chain: Chain) -> Built {
        self.write("chain.c", chain.source());
        run(self.command("clang-22").args(UNOPTIMIZED).arg("chain.c"));
        let built = self.0.build("chain.bc", "chain.o", &["--strict"]);
        assert_eq!(self.shell("clang-22 chain.o -o chain && ./chain"), chain.result());
        built
    }

    /// Returns the warnings.
    fn wait_for_uploads(&self) -> String {
        String::from_utf8_lossy(&run(self.command(self.binary("optd")).args(["wait", "--uploads"])).stderr).into()
    }

    fn publish(&self, chain: Chain) -> &Self {
        self.build(chain);
        assert_eq!(self.wait_for_uploads(), "");
        self
    }

    fn remote(&self) -> Value {
        self.json(&["status"])["remote"].take()
    }

    fn count(&self, counter: &str) -> u64 {
        self.remote()[counter].as_u64().unwrap()
    }

    /// What optd prints on both streams, and whether it succeeds.
    fn attempt(&self, arguments: &[&str]) -> (String, bool) {
        let output = self.try_optd(arguments);
        (String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(), output.status.success())
    }

    #[track_caller]
    fn assert_fails(&self, arguments: &[&str], fragment: &str) {
        let (text, success) = self.attempt(arguments);
        assert!(!success && text.contains(fragment), "{arguments:?} should fail with {fragment:?}: {text}");
    }
}

/// Runs a test against each kind of server that is there.
fn with_each_server(test: impl Fn(Server)) {
    test(Server::redis());
    test(Server::webdav());
    optd_harness::servers::weed().inspect(|weed| test(Server::s3(weed)));
}
