//! Paths as text that loses nothing, and text that cannot steer a terminal.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub trait PathText {
    /// For keys, the socket and JSON. A byte that is not UTF-8 becomes `\xE9`, and no two paths are spelled alike.
    fn spelled(&self) -> String;

    /// For messages.
    fn shown(&self) -> String {
        harmless(self.spelled())
    }
}

impl PathText for Path {
    fn spelled(&self) -> String {
        let mut text = String::new();
        for chunk in self.as_os_str().as_bytes().utf8_chunks() {
            text += &chunk.valid().replace(r"\x", r"\x5Cx");
            text.extend(chunk.invalid().iter().map(|byte| format!(r"\x{byte:02X}")));
        }
        text
    }
}

/// Undoes [`PathText::spelled`].
pub fn to_path(spelled: &str) -> PathBuf {
    let mut pieces = spelled.split(r"\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_at_checked(2).map(|(digits, rest)| (u8::from_str_radix(digits, 16), rest)) {
            Some((Ok(byte), rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            _ => bytes.extend(r"\x".bytes().chain(piece.bytes())),
        }
    }
    OsString::from_vec(bytes).into()
}

/// Controls, the separators of lines and paragraphs, and the marks that show text in another order (`Bidi_Control`).
fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) { escaped.push_str(&spell(character)) } else { escaped.push(character) }
    }
    escaped
}

/// Text from a user's files as one line, with whatever could steer a terminal spelled out.
pub fn harmless(text: impl Display) -> String {
    escape(&text.to_string(), |character| character.escape_default().to_string())
}

/// The same for text that has lines of its own. With an `indent`, none of them can pass for the next message.
pub fn harmless_lines(text: impl Display, indent: usize) -> String {
    let lines: Vec<String> = text.to_string().trim_end().replace('\t', " ").split('\n').map(harmless).collect();
    lines.join(&format!("\n{:indent$}", ""))
}

/// One line of JSON that is as harmless.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    // JSON must escape the first 32 controls only, and the rest can be nowhere but in a string.
    Ok(escape(&serde_json::to_string(value)?, |character| format!("\\u{:04x}", u32::from(character))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_has_a_spelling_of_its_own() {
        let cases: [(&[u8], &str); 5] = [
            ("/é/a\\b".as_bytes(), r"/é/a\b"),
            (b"\xe9.ll", r"\xE9.ll"),
            (br"\xE9.ll", r"\x5CxE9.ll"),
            (b"\\\xe9x", r"\\xE9x"),
            (b"\xc3\xff\\x", r"\xC3\xFF\x5Cx"),
        ];
        for (bytes, spelling) in cases {
            let path = PathBuf::from(OsString::from_vec(bytes.into()));
            assert_eq!((path.spelled().as_str(), &to_path(spelling)), (spelling, &path));
        }
    }
}
