//! A path is bytes. Two that differ in any of them are two files, and none of them steers a terminal.

use crate::support::*;

#[test]
fn paths_that_differ_in_a_byte_that_is_not_utf8_are_different_files() {
    let sandbox = sandbox();
    let names = [r"$'\xe9'", r"$'\xe8'", r"'\xE9'", r"$'\xef\xbf\xbd'"];
    for (length, name) in names.iter().enumerate() {
        sandbox.write("next", chain(length));
        sandbox.shell(&format!("mkdir -p ir; mv next ir/{name}.ll"));
    }
    sandbox.shell("optd watch ir --out obj");
    for (length, name) in names.iter().enumerate() {
        let explained = sandbox.shell(&format!("optd wait ir/{name}.ll; optd explain obj/{name}.o --json"));
        assert_contains(&explained, &[&format!("\"functions\":{},", length + 3)]);
    }
    assert_contains(&sandbox.shell(r"optd explain ir/$'\xe9'.ll"), &[r"ir/\xE9.ll: 3 functions"]);
    // An output goes with its input, even if that is deleted while no daemon runs.
    assert_eq!(sandbox.shell(r"optd stop > log; rm ir/$'\xe9'.ll; optd wait; ls obj | wc -l"), "3\n");

    sandbox.shell(r"optd build ir/$'\xe8'.ll -o ir/$'\xe7'.ll --emit ll");
    sandbox.shell(r"optd export $'\xe9'; test -s $'\xe9'; optd import $'\xe9'");
}

#[test]
fn an_instance_may_be_at_any_path_but_a_watch_is_refused_there() {
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(1));
    let said = sandbox.shell(
        r#"export OPTD_DIR=$PWD/$'\xe9'; optd build a.ll -o a.o; optd status --json; optd stop
        printf '[[watch]]\ndir = "ir"\nout = "obj"' > $OPTD_DIR/config.toml; ! optd config --json 2>&1"#,
    );
    assert_contains(&said, &[r#"/\\xE9/cache""#, r"/\xE9/ir is not valid UTF-8"]);
}

#[test]
fn no_path_starts_a_line_or_turns_the_text_around() {
    let name = "a\nforged\t\x1b[2J\u{9b}\u{61c}\u{200e}\u{200f}\u{2028}\u{202e}\u{2067}";
    let sandbox = sandbox().with("NAME", name).with("CLICOLOR_FORCE", "1");
    sandbox.write(format!("{name}/{name}.ll"), "nonsense");
    sandbox.write(format!("{name}.ll"), "define void @\"\\0Aforged\\C2\\9B\\E2\\80\\8F\"() {\n  ret void\n}\n");
    sandbox.write(format!("{name}.c"), "int one(void) { return 1; }");
    let said = sandbox.shell(
        r#"exec 2>&1; set +e
        optd watch "$NAME" --out "$NAME.out" --json; optd wait; optd-cc clang-22 -O0 -c "$NAME.c"
        optd build "$NAME.ll" -o a.o --trace trace.json --json; optd build "$NAME.absent" -o a.o
        for command in explain analyze 'invalidate --dry-run'; do
            for file in "$NAME".{ll,c,absent}; do optd $command "$file"; optd $command "$file" --json; done
        done
        optd status; optd status --json; optd doctor; OPTD_DIR=$NAME optd config; optd unwatch "$NAME.absent"
        cat trace.json instance/state/{optd,launcher}.log"#,
    );
    assert_contains(&said, &[r"a\nforged\t\u{1b}[2J\u{9b}\u{61c}", r"\u009b\u061c", "traceEvents"]);
    let is_raw = |character: char| !character.is_ascii() || character == '\t';
    assert!(!said.contains(is_raw) && !said.contains("\nforged") && !said.contains("\x1b[2J"), "{said}");
}
