//! Output for people: colour where there is a terminal, units, and names that are safe to print.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use optd_daemon::{Context, Result};

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARY: Style = AnsiColor::Yellow.on_default().bold();

/// Like `println!`, but a reader that has gone away is no reason to panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        _ = writeln!(anstream::stdout(), $($argument)*);
    }};
}
pub(crate) use say;

pub fn error(message: &str) {
    _ = writeln!(anstream::stderr(), "optd: {BAD}error:{BAD:#} {}", harmless(message));
}

pub fn warning(message: &str) {
    _ = writeln!(anstream::stderr(), "optd: {WARY}warning:{WARY:#} {}", harmless(message));
}

pub fn note(message: &str) {
    _ = writeln!(anstream::stderr(), "optd: {}", harmless(message));
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    let text = serde_json::to_string(value).context(|| "cannot write JSON".into())?;
    // JSON must escape the first 32 controls only, and the rest can be nowhere but in a string.
    let text = escape(&text, |character| format!("\\u{:04x}", u32::from(character)));
    _ = writeln!(std::io::stdout(), "{text}");
    Ok(())
}

/// Controls, and the marks that make a terminal show text in another order.
fn steers(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) { escaped.push_str(&spell(character)) } else { escaped.push(character) }
    }
    escaped
}

/// Text from a user's files, with whatever could steer a terminal spelled out.
pub fn harmless(text: impl Display) -> String {
    escape(&text.to_string(), |character| character.escape_default().to_string())
}

pub fn symbol(name: &str) -> String {
    harmless(optd_engine::demangle(name)).replace('\n', "\\n")
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..60.0 => format!("{seconds:.1} s"),
        _ => humantime::format_duration(Duration::from_secs(seconds as u64)).to_string(),
    }
}

/// `1 file`, `2 files`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
