//! Symbols' names as their source has them.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// A mangled name can refer back to its own parts, and so double in length with every few bytes.
const MAX_DEMANGLED: usize = 16 << 10;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The name stays as it is unless Rust or C++ has mangled it.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let looks_like_rust = name.starts_with("_R") || name.contains("17h") && name.ends_with('E');
    let mut text = Bounded(String::new());
    let written = match looks_like_rust.then(|| rustc_demangle::try_demangle(name)) {
        Some(Ok(rust)) => write!(text, "{rust:#}").is_ok(),
        _ if name.starts_with("_Z") => cpp_demangle::Symbol::new(name)
            .is_ok_and(|symbol| symbol.structured_demangle(&mut text, &Default::default()).is_ok()),
        _ => false,
    };
    if written { text.0.into() } else { name.into() }
}
