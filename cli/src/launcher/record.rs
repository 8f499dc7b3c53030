//! The driver's own record of its arguments.
//!
//! Under `-grecord-command-line` the driver writes into the job every argument that it acted on, each in one spelling:
//! those of config files, response files, wrappers and `CCC_OVERRIDE_OPTIONS` too. Options that act in the driver
//! alone, such as `-MJ`, show nowhere else.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::triage::Arguments;

/// What goes in front of a command to ask about it. gcc knows this spelling too.
pub const QUESTION: [&str; 2] = ["-###", "-grecord-gcc-switches"];
/// The option of the job whose value is the record.
pub const OPTION: &str = "-dwarf-debug-flags";
/// The same for the record that `-frecord-command-line` puts into a section.
pub const SECTION_OPTION: &str = "-record-command-line";

const ON: &[u8] = b"-grecord-command-line";
const OFF: &[u8] = b"-gno-record-command-line";

/// Returns the arguments, and leaves the job as it would have been without the [`QUESTION`]. `None` if the command
/// turns the record off, or something has rewritten the question.
pub fn take(job: &mut Vec<OsString>) -> Option<Arguments> {
    let at = job.windows(2).rposition(|pair| pair[0] == OPTION)?;
    let record = job.drain(at..at + 2).next_back()?.into_vec();
    let mut words = split(&record);
    let question = words.windows(2).position(|pair| pair == [QUESTION[0].as_bytes(), ON])?;
    words.drain(question..question + QUESTION.len());
    if words.iter().rfind(|word| [ON, OFF].contains(word)) == Some(&ON) {
        job.splice(at..at, [OPTION.into(), OsString::from_vec(words.join(&b' '))]);
    }
    if let Some(at) = job.windows(2).rposition(|pair| pair[0] == SECTION_OPTION) {
        job[at + 1] = OsString::from_vec(words.join(&b' '));
    }
    let unescape = |word: &&[u8]| String::from_utf8_lossy(word).replace("\\ ", " ").replace("\\\\", "\\");
    Some(words.iter().skip(1).map(unescape).collect())
}

/// A backslash escapes a space or another backslash, and nothing is quoted.
fn split(record: &[u8]) -> Vec<&[u8]> {
    let mut escaped = false;
    let separates = |&byte: &u8| {
        let separates = byte == b' ' && !escaped;
        escaped = byte == b'\\' && !escaped;
        separates
    };
    record.split(separates).collect()
}
