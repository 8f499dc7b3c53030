//! The compiler launcher. It is `optd cc` as one word, which ccache's `CCACHE_PREFIX` needs.

fn main() -> std::process::ExitCode {
    optd::launch_as(&std::env::args_os().collect::<Vec<_>>())
}
