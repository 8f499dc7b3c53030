//! An instance belongs to one user, and names in IR are only data.

use std::os::unix::process::CommandExt;

use crate::support::*;

const NOBODY: u32 = 65534;

#[test]
fn open_folders_are_closed() {
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(1));
    let modes = sandbox.shell(
        "umask 0; mkdir -p instance/cache instance/state; optd build a.ll -o a.o
         cd instance; stat -c %a cache state optd.sock | xargs",
    );
    assert_eq!(modes, "700 700 600\n");
}

#[test]
fn another_user_is_refused_at_both_ends() {
    if !rustix::process::geteuid().is_root() {
        return skip("only root can act as another user");
    }
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(1));
    for folder in ["instance", "instance/cache", "instance/state"] {
        sandbox.shell(&format!("mkdir -p {folder}; chown {NOBODY} {folder}"));
        assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), 1, &[folder, "another user"]);
        assert_eq!(sandbox.shell("find instance -mindepth 1 -user 0"), "", "the owner is locked out");
        sandbox.shell("rm -r instance");
    }
    let under_sudo = format!("mkdir home; chown {NOBODY} home; ! SUDO_UID={NOBODY} OPTD_DIR=home/new optd start 2>&1");
    assert_contains(&sandbox.shell(&under_sudo), &["home belongs to another user"]);
    assert_eq!(sandbox.shell("ls home"), "");

    // With the modes out of the way, the peer's user is all that is left to check.
    sandbox.shell("optd start; cp $(command -v optd) .; chmod 755 . instance optd; chmod 666 instance/optd.sock");
    let script = "$s = IO::Socket::UNIX->new(Peer => 'instance/optd.sock') or die; print sysread $s, $hello, 4";
    let greeted =
        |user: u32| optd_harness::stdout(sandbox.command("perl").args(["-MIO::Socket::UNIX", "-e", script]).uid(user));
    assert_eq!([greeted(0), greeted(NOBODY)], ["4", "0"]);
    let status = sandbox.command(sandbox.path("optd")).arg("status").uid(NOBODY).output().unwrap();
    assert_fails(status, 1, &["another user"]);

    sandbox.shell(&format!("rm -r instance/cache; mkdir instance/cache; chown {NOBODY} instance/cache"));
    sandbox.build("a.ll", "a.o", &[]);
    assert_contains(&sandbox.optd(&["status"]), &["keeping nothing", "another user"]);
    assert_eq!(sandbox.shell("find instance/cache -type f"), "");
}

/// As IR spells them.
const NAMES: [&str; 9] = [
    "../../escaped",
    "$(touch escaped)`touch escaped`;touch escaped",
    r"\1B]0;title\07\1B[2J",
    r"\C2\9B2J\7F",
    r"a\E2\80\AEb",
    r"line\0Abreak\0D",
    r"\22];escaped->node;x[label=\22",
    r"{<|>}\5C",
    "%s%n{}",
];

/// The statements of a Graphviz file without what is in quotes.
fn outside_quotes(graph: &str) -> String {
    let (mut quoted, mut escaped) = (false, false);
    let is_outside = |&character: &char| {
        quoted ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        !quoted
    };
    graph.chars().filter(is_outside).collect()
}

#[test]
fn names_steer_no_path_shell_terminal_or_graph() {
    let sandbox = sandbox().with("CLICOLOR_FORCE", "1");
    let module = |names: &[&str], bound: u32| -> String {
        let define = |name: &&str| {
            format!(
                "@\"v{name}\" = internal global i32 {bound}\n\
                 define i32 @\"{name}\"(i32 %\"a{name}\") {{\n  %v = load i32, ptr @\"v{name}\"\n  \
                 %c = icmp ult i32 %\"a{name}\", %v\n  br i1 %c, label %\"t{name}\", label %e\n\
                 \"t{name}\":\n  %r = call i32 @\"{name}\"(i32 %v)\n  ret i32 %r\ne:\n  ret i32 0\n}}\n"
            )
        };
        names.iter().map(define).collect()
    };
    let mut printed = Vec::new();
    for bound in [5, 6] {
        sandbox.write("work/deep/a.ll", format!("source_filename = \"../../escaped\"\n{}", module(&NAMES, bound)));
        assert_eq!(
            sandbox.build("work/deep/a.ll", "work/deep/a.o", &["--function-sections", "--strict"]).functions,
            NAMES.len()
        );
    }
    sandbox.shell("clang-22 -O2 -w -c work/deep/a.ll -o plain.o; for o in plain.o work/deep/a.o; do llvm-nm-22 -gj $o | md5sum; done | uniq -d | grep -q .");
    for command in ["explain", "analyze", "invalidate --dry-run", "explain --json", "analyze --json", "analyze --dot"] {
        printed.push(sandbox.shell(&format!("optd {command} work/deep/a.ll 2>&1")));
    }
    let graph = outside_quotes(printed.last().unwrap());
    assert!(graph.matches("digraph").count() == NAMES.len() && !graph.contains("escaped"), "{graph}");
    assert_eq!(graph.matches('{').count(), graph.matches('}').count(), "{graph}");

    sandbox.write("ir/\x1b[2J.ll", format!("define void @f() {{\n  call void @\"{}\"()\n  ret void\n}}\n", NAMES[2]));
    printed.push(sandbox.shell("optd watch ir --out obj; optd wait 2>&1 || true; optd status; optd doctor || true"));
    printed.push(sandbox.shell("cat instance/state/optd.log"));
    for text in &printed {
        let steers = ["\x1b]", "\x1b[2J", "\x07", "\u{9b}", "\x7f", "\u{202e}", "\r"];
        assert!(!steers.iter().any(|control| text.contains(control)), "{text:?}");
    }
    assert_eq!(sandbox.shell("find . -name '*escaped*'"), "");
}

#[test]
fn a_name_that_doubles_with_every_few_bytes_is_left_mangled() {
    let digit = |index: u32| char::from_digit(index, 36).unwrap().to_ascii_uppercase();
    let doublings: String = (0..34).map(digit).map(|last| format!("S_IS{last}_S{last}_E")).collect();
    let name = format!("_Z1f1AIiiE{doublings}");
    let sandbox = sandbox();
    sandbox.write(
        "a.ll",
        format!(
            "define void @{name}() {{\n  ret void\n}}\ndefine void @_Z1f1AIiiES_IS0_S0_E() {{\n  unreachable\n}}\n"
        ),
    );
    sandbox.build("a.ll", "a.o", &[]);
    assert_contains(&sandbox.optd(&["explain", "a.ll"]), &[&name, "f(A<int, int>, A<A<int, int>, A<int, int> >)"]);
    assert_fails(sandbox.try_optd(&["explain", "a.ll", "absent"]), 1, &["no function"]);
}
