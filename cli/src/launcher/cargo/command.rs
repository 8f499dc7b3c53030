//! cargo's command line, as far as it decides what is built and where.
//!
//! What is wrong with it is left for cargo to say.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::settings::Settings;
use crate::launcher::refusal::{Reason, Refusal};

/// The options of cargo and of `cargo run` whose value may be the next argument.
#[rustfmt::skip]
const WITH_VALUE: [&str; 22] = [
    "-C", "-Z", "--color", "--config", "--explain", "-p", "--package", "--bin", "--example", "-F", "--features", "-j",
    "--jobs", "--profile", "--target", "--target-dir", "--manifest-path", "-m", "--lockfile-path", "--message-format",
    "--path", "--root",
];
/// Ends an alias that names itself.
const MAX_ALIASES: usize = 16;

/// Those that make programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subcommand {
    Build,
    Run,
    Test,
    Bench,
    Install,
    Clean,
}

/// An argument that is cargo's own, with its value if it is an option that has one.
struct Argument {
    name: OsString,
    value: Option<OsString>,
    /// How it was typed.
    words: Vec<OsString>,
}

pub struct Command {
    arguments: Vec<Argument>,
    /// The position of the subcommand among them.
    subcommand: Option<usize>,
    /// For the program or the tests.
    rest: Vec<OsString>,
}

impl Argument {
    fn option(name: &str, value: &OsStr) -> Self {
        Self { name: name.into(), value: Some(value.into()), words: vec![name.into(), value.into()] }
    }

    fn is_positional(&self) -> bool {
        !self.name.as_bytes().starts_with(b"-") && !self.name.as_bytes().starts_with(b"+")
    }
}

impl Command {
    /// With the user's aliases expanded.
    pub fn read(given: &[OsString]) -> (Self, Settings) {
        let mut command = Self::parse(given);
        let mut settings = command.settings();
        for _ in 0..MAX_ALIASES {
            let Some(position) = command.subcommand else { break };
            let name = command.arguments[position].name.to_string_lossy();
            // Of the names below, only the single letters can be given another meaning.
            let is_built_in = name.len() > 1 && command.subcommand().is_some();
            let Some(alias) = settings.words(&format!("alias.{name}")).filter(|_| !is_built_in) else { break };
            command.arguments[position].words = alias.into_iter().map(OsString::from).collect();
            command = Self::parse(&command.words());
            settings = command.settings();
        }
        (command, settings)
    }

    fn parse(given: &[OsString]) -> Self {
        let mut command = Self { arguments: Vec::new(), subcommand: None, rest: Vec::new() };
        let mut words = given.iter();
        while let Some(word) = words.next() {
            let mut argument = Argument { name: word.clone(), value: None, words: vec![word.clone()] };
            if word == "--" || argument.is_positional() && command.subcommand() == Some(Subcommand::Run) {
                command.rest = [word].into_iter().chain(words).cloned().collect();
                break;
            }
            if let Some(equals) = word.as_bytes().iter().position(|&byte| byte == b'=')
                && word.as_bytes().starts_with(b"--")
            {
                let [name, value] = [&word.as_bytes()[..equals], &word.as_bytes()[equals + 1..]].map(OsStr::from_bytes);
                (argument.name, argument.value) = (name.into(), Some(value.into()));
            } else if WITH_VALUE.iter().any(|option| word == option) {
                argument.value = words.next().cloned();
                argument.words.extend(argument.value.clone());
            } else if argument.is_positional() {
                command.subcommand.get_or_insert(command.arguments.len());
            }
            command.arguments.push(argument);
        }
        command
    }

    /// `cargo install` pays no heed to the folder that it is run in.
    fn settings(&self) -> Settings {
        let is_install = self.subcommand() == Some(Subcommand::Install);
        let start = if is_install { self.value("--path") } else { Some(".".as_ref()) };
        Settings::load(start.map(Path::new), self.values("--config"))
    }

    pub fn subcommand(&self) -> Option<Subcommand> {
        // `-C` has cargo look for everything in another folder.
        if self.has("-h") || self.has("--help") || self.has("-C") {
            return None;
        }
        Some(match self.arguments.get(self.subcommand?)?.name.to_str()? {
            "build" | "b" => Subcommand::Build,
            "run" | "r" => Subcommand::Run,
            "test" | "t" => Subcommand::Test,
            "bench" => Subcommand::Bench,
            "install" if !self.has("--list") => Subcommand::Install,
            "clean" if self.has_release() || self.has("--profile") => Subcommand::Clean,
            _ => return None,
        })
    }

    /// What rustup is asked for, without its `+`.
    pub fn toolchain(&self) -> Option<&OsStr> {
        self.arguments.first()?.name.as_bytes().strip_prefix(b"+").map(OsStr::from_bytes)
    }

    pub fn profile(&self, subcommand: Subcommand) -> &str {
        self.value("--profile").and_then(OsStr::to_str).unwrap_or(match subcommand {
            Subcommand::Bench => "bench",
            Subcommand::Install if self.has("--debug") => "dev",
            Subcommand::Install => "release",
            _ if self.has_release() => "release",
            Subcommand::Test => "test",
            _ => "dev",
        })
    }

    /// `-r` can be among other letters, as in `-qr`, unless it is in the value of one.
    fn has_release(&self) -> bool {
        let has_letter = |name: &OsStr| match name.as_bytes() {
            [b'-', letters @ ..] => letters.iter().find(|letter| !b"qv".contains(letter)) == Some(&b'r'),
            _ => false,
        };
        self.has("--release") || self.arguments.iter().any(|argument| has_letter(&argument.name))
    }

    fn has(&self, option: &str) -> bool {
        self.arguments.iter().any(|argument| argument.name == option)
    }

    pub fn values<'c>(&'c self, option: &'c str) -> impl Iterator<Item = &'c OsStr> {
        self.arguments.iter().filter(move |it| it.name == option).filter_map(|argument| argument.value.as_deref())
    }

    pub fn value<'c>(&'c self, option: &'c str) -> Option<&'c OsStr> {
        self.values(option).last()
    }

    /// Adds a `--config` that wins over the user's. cargo heeds only those on one side of the subcommand.
    pub fn configure(&mut self, key: &str, path: &Path) -> Result<(), Refusal> {
        let not_text = || Reason::Cargo.because(format!("cargo's config cannot hold the path {}", path.display()));
        let setting = format!("{key}={}", toml::Value::from(path.to_str().ok_or_else(not_text)?));
        let last = self.arguments.iter().rposition(|argument| argument.name == "--config");
        let position = last.or(self.subcommand).map_or(0, |position| position + 1);
        self.arguments.insert(position, Argument::option("--config", setting.as_ref()));
        self.subcommand = self.subcommand.map(|it| it + usize::from(position <= it));
        Ok(())
    }

    /// For an option of the subcommand's.
    pub fn replace(&mut self, option: &str, value: &OsStr) {
        self.arguments.retain(|argument| argument.name != option);
        self.arguments.push(Argument::option(option, value));
    }

    pub fn words(&self) -> Vec<OsString> {
        self.arguments.iter().flat_map(|argument| &argument.words).chain(&self.rest).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Command {
        Command::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn the_arguments_of_the_program_choose_no_profile() {
        for (line, profile) in [
            ("+stable --color always run -p x -qr", "release"),
            ("run -p r file --release", "dev"),
            ("run -pr", "dev"),
            ("test filter --profile=fast -- --release", "fast"),
            ("install --path . --debug", "dev"),
        ] {
            let command = parse(line);
            assert_eq!(command.profile(command.subcommand().unwrap()), profile, "{line}");
            assert_eq!(command.words().join(" ".as_ref()), line);
        }
    }

    #[test]
    fn a_setting_goes_after_those_of_the_user() {
        for (line, expected) in [
            ("run file", "run --config k=\"/p\" file"),
            ("--config a=1 build -r", "--config a=1 --config k=\"/p\" build -r"),
            ("test --config=a=1 -- --config", "test --config=a=1 --config k=\"/p\" -- --config"),
        ] {
            let mut command = parse(line);
            command.configure("k", "/p".as_ref()).unwrap();
            assert_eq!(command.words().join(" ".as_ref()), expected);
            assert!(command.subcommand().is_some());
        }
    }
}
