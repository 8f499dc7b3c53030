//! How a symbol is written.

use std::fmt::Write;

/// `@name`, quoted and escaped as in LLVM's assembly. The result is printable ASCII.
pub(crate) fn global_name(name: &str) -> String {
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-$._".contains(&byte)) {
        return format!("@{name}");
    }
    let mut quoted = String::from("@\"");
    for byte in name.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => quoted.push(byte.into()),
            _ => _ = write!(quoted, "\\{byte:02X}"),
        }
    }
    quoted + "\""
}
