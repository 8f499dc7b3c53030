//! `cargo optd`, which is `optd cargo`. cargo passes the subcommand's own name first.

fn main() -> std::process::ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    optd::cargo(words.strip_prefix(&["optd".into()]).unwrap_or(&words))
}
