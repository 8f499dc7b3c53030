//! What the arguments alone say about a command, without starting a process.
//!
//! This only ever refuses, so a misreading costs a hit and nothing more. Accepting is up to clang's driver.

use std::ffi::OsString;
use std::path::Path;

use super::refusal::{self, Reason, Refusal};

/// Ends a response file that names itself.
const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

const SOURCE_EXTENSIONS: [&str; 10] = ["c", "cc", "cpp", "cxx", "c++", "C", "i", "ii", "s", "S"];
/// Options whose next argument names a file that is written.
const NAMES_OUTPUT: [&str; 4] = ["-o", "-MF", "-MT", "-MQ"];

/// A command's arguments, with each response file replaced by what it holds.
pub struct Arguments(Vec<String>);

impl FromIterator<String> for Arguments {
    fn from_iter<Words: IntoIterator<Item = String>>(words: Words) -> Self {
        Self(words.into_iter().collect())
    }
}

impl Arguments {
    pub fn expand(given: &[OsString]) -> Self {
        let mut pending: Vec<String> = given.iter().rev().map(|word| word.to_string_lossy().into_owned()).collect();
        let (mut words, mut files) = (Vec::new(), 0);
        while let Some(word) = pending.pop() {
            match word.strip_prefix('@').filter(|_| files < MAX_RESPONSE_FILES).and_then(read_response_file) {
                Some(contents) => {
                    files += 1;
                    pending.extend(contents.into_iter().rev());
                }
                None => words.push(word),
            }
        }
        Self(words)
    }

    fn words(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Each argument with the one before it.
    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        std::iter::once("").chain(self.words()).zip(self.words())
    }

    pub fn triage(&self) -> Result<(), Refusal> {
        if let Some((reason, word)) = self.words().find_map(|word| Some((other_work(word)?, word))) {
            return Err(reason.because(word));
        }
        if !self.words().any(|word| matches!(word, "-c" | "--compile")) {
            return Err(Reason::Link.because("there is no -c"));
        }
        if let Some(word) =
            self.words().find(|word| word.strip_prefix('@').is_some_and(|file| Path::new(file).exists()))
        {
            return Err(Reason::Stream.because(word));
        }
        match self.words().rfind(|word| word.starts_with("-O") || word.starts_with("--optimize")) {
            None => return Err(Reason::Unoptimized.because("there is no -O")),
            Some("-O0") => return Err(Reason::Unoptimized.because("-O0")),
            Some(_) => {}
        }
        let words = self.words().filter(|word| !refusal::is_left_to_driver(word));
        let mut refused = words.filter_map(|word| Some((refusal::family(word)?, word)));
        refused.find(|(_, word)| !self.may_cancel(word)).map_or(Ok(()), |(reason, word)| Err(reason.because(word)))
    }

    /// Whether `-fx=y` meets a `-fno-x`. Which of them wins is for the driver to say.
    fn may_cancel(&self, option: &str) -> bool {
        let feature = option.strip_prefix("-f").and_then(|rest| rest.split('=').next());
        feature.is_some_and(|feature| self.words().any(|word| word.starts_with(&format!("-fno-{feature}"))))
    }

    /// The file to name in the log: the source, or else the output.
    pub fn subject(&self) -> Option<&str> {
        let source = self.pairs().find(|(before, word)| source_extension(before, word).is_some());
        source.or_else(|| self.pairs().find(|(before, _)| *before == "-o")).map(|(_, word)| word)
    }

    /// Whether an argument starts in this way.
    pub fn has(&self, start: &str) -> bool {
        self.words().any(|word| word.starts_with(start))
    }

    /// The file that `-o` names, if there is no doubt about it and a later `-o` would override it.
    pub fn output(&self) -> Option<&str> {
        let mut named = self.pairs().filter(|(before, _)| *before == "-o").map(|(_, word)| word);
        // clang and Rust disagree on the extension of a name that is empty or starts with a dot.
        let is_odd = |name: &str| name.is_empty() || name.starts_with('.');
        let is_plain = |file: &&str| !file.starts_with('-') && !file.rsplit('/').next().is_some_and(is_odd);
        let file = named.next().filter(is_plain).filter(|file| !file.contains(char::REPLACEMENT_CHARACTER))?;
        (named.next().is_none() && self.words().all(|word| word != "--")).then_some(file)
    }

    /// The sources and the dependency file, in which the compiles of one target differ.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let names_file = |(before, word): &(&str, &str)| *before == "-MF" || source_extension(before, word).is_some();
        self.pairs().filter(names_file).map(|(_, word)| word)
    }

    /// What the compiles of one target have in common.
    pub fn without_file_names(&self) -> Vec<&str> {
        let blank =
            |before, word| if NAMES_OUTPUT.contains(&before) { Some("") } else { source_extension(before, word) };
        self.pairs().map(|(before, word)| blank(before, word).unwrap_or(word)).collect()
    }
}

/// Leaves a pipe unread, since the compiler must still find its contents there.
fn read_response_file(path: &str) -> Option<Vec<String>> {
    std::fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_RESPONSE_BYTES)?;
    shlex::split(&String::from_utf8_lossy(&std::fs::read(path).ok()?).replace("\r\n", "\n"))
}

fn source_extension<'a>(before: &str, word: &'a str) -> Option<&'a str> {
    let (_, extension) = word.rsplit_once('.').filter(|_| !word.starts_with('-') && !NAMES_OUTPUT.contains(&before))?;
    SOURCE_EXTENSIONS.contains(&extension).then_some(extension)
}

/// The options that ask for something other than an object.
fn other_work(option: &str) -> Option<Reason> {
    match option {
        "-E" | "-M" | "-MM" => Some(Reason::Preprocess),
        "-S" | "-fsyntax-only" | "-emit-llvm" | "--analyze" | "--precompile" => Some(Reason::NotAnObject),
        "-###" | "-v" | "--version" | "--help" | "-dumpversion" | "-dumpmachine" | "-time" => Some(Reason::Query),
        _ => ["-print-", "--print-", "-ccc-"].iter().any(|prefix| option.starts_with(prefix)).then_some(Reason::Query),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(line: &str) -> Arguments {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn the_last_level_counts_and_a_cancelled_option_is_left_to_the_driver() {
        let reason = |line| arguments(line).triage().err().map(|refusal| refusal.reason);
        assert_eq!(reason("-O0 -O2 -c a.c"), None);
        assert_eq!(reason("-O2 -O0 -c a.c"), Some(Reason::Unoptimized));
        assert_eq!(reason("-O2 -c a.c -flto -funified-lto"), Some(Reason::Lto));
        assert_eq!(reason("-O2 -c a.c -flto -funified-lto -fno-unified-lto"), None);
    }

    #[test]
    fn commands_that_differ_only_in_their_files_ask_the_same_question() {
        let first = arguments("-O2 -c a.c -o a.o -MF a.d");
        assert_eq!(first.without_file_names(), arguments("-O2 -c x/b.c -o b.o -MF b.d").without_file_names());
        assert_ne!(first.without_file_names(), arguments("-O2 -c a.S -o a.o -MF a.d").without_file_names());
        assert_ne!(first.without_file_names(), arguments("-O2 -c a.c -o a.o -MF").without_file_names());
    }
}
