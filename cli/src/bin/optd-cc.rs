//! The compiler launcher. It is `optd cc` as one word, which ccache's `CCACHE_PREFIX` needs.

fn main() -> std::process::ExitCode {
    optd::launch(&std::env::args_os().skip(1).collect::<Vec<_>>())
}
