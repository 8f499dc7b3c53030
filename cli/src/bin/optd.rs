fn main() -> std::process::ExitCode {
    optd::main()
}
