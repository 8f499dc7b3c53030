//! Runs a program and keeps what it prints, in the form that it would have had on this process's own terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;
use std::process::{Command, Output, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

/// What it prints for a terminal all counts as standard error.
pub fn capture(command: &mut Command) -> io::Result<Output> {
    command.stdin(Stdio::null());
    if !io::stderr().is_terminal() {
        return command.output();
    }
    let (reader, writer) = terminal_like_ours()?;
    // LLVM takes the width of standard error from standard output.
    let stdout = if io::stdout().is_terminal() { writer.try_clone()?.into() } else { Stdio::piped() };
    let child = command.stdout(stdout).stderr(writer).spawn();
    // The terminal ends only once this process has closed its side too.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let child = child?;
    std::thread::scope(|scope| {
        let reading = scope.spawn(|| {
            let mut text = Vec::new();
            // A terminal ends with EIO where a pipe ends with nothing.
            _ = File::from(reader).read_to_end(&mut text);
            text
        });
        let output = child.wait_with_output()?;
        Ok(Output { stderr: reading.join().unwrap_or_default(), ..output })
    })
}

/// Compilers and linkers choose colours and line width by looking at their standard error, so that has to be a terminal too.
fn terminal_like_ours() -> io::Result<(OwnedFd, OwnedFd)> {
    let reader = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&reader)?;
    let name = pty::ptsname(&reader, Vec::new())?;
    let writer = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(io::stderr())?)?;
    Ok((reader, writer))
}
