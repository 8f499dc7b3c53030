#[global_allocator]
static ALLOCATOR: optd_daemon::Allocator = optd_daemon::Allocator;

fn main() -> std::process::ExitCode {
    optd::main()
}
