//! Output for people: colour where there is a terminal, units, and names that are safe to print.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
pub use optd_daemon::text::{harmless, harmless_lines};
use optd_daemon::{Context, Result, text};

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
    note_as(&format!("{BAD}error:{BAD:#} "), message);
}

pub fn warning(message: &str) {
    note_as(&format!("{WARY}warning:{WARY:#} "), message);
}

pub fn note(message: &str) {
    note_as("", message);
}

fn note_as(label: &str, message: &str) {
    _ = writeln!(anstream::stderr(), "optd: {label}{}", harmless_lines(message, 2));
}

pub fn json(value: &impl serde::Serialize) -> Result<()> {
    _ = writeln!(std::io::stdout(), "{}", text::json(value).context(|| "cannot write JSON".into())?);
    Ok(())
}

pub fn symbol(name: &str) -> String {
    harmless(optd_engine::demangle(name))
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
