//! Edits near the top of files whose code is full of line numbers, through `optd-cc`.

use std::path::Path;

use optd_harness::{Sandbox, UNOPTIMIZED};

use crate::launcher::rebuilt;
use crate::measure::{Report, quantile, timed};

const EDITS: usize = 3;

/// Its scripts run in a sandbox, with sources and tools from Debian's packages.
struct Case {
    name: &'static str,
    /// Writes the source, with `$EDITS` edits.
    write: &'static str,
    compile: &'static str,
    /// Links `$OBJECT`, and prints what it does with its line numbers.
    check: &'static str,
}

const CASES: [Case; 2] = [
    Case {
        name: "a new test in a googletest file",
        write: r#"added=$(for n in $(seq $EDITS); do echo -n "TEST(Added, Case$n) {\n  EXPECT_EQ(\"0\", Print($n));\n}\n"; done)
            sed "s/^TEST(PrintEnumTest, AnonymousEnum)/$added&/" /usr/src/googletest/googletest/test/googletest-printers-test.cc >unit.cc"#,
        compile: "clang++-22 -I/usr/src/googletest/googletest/include unit.cc",
        check: r"root=/usr/src/googletest/googletest
            test -e gtest_main.o || clang++-22 -I$root -I$root/include -c $root/src/gtest{-all,_main}.cc
            clang++-22 $OBJECT gtest-all.o gtest_main.o -o tests
            ./tests --gtest_list_tests --gtest_output=xml:list.xml >/dev/null; cat list.xml
            ./tests --gtest_print_time=0 || test $? = 1",
    },
    Case {
        name: "a comment in a Cython module",
        write: r#"library=$(/usr/bin/python3 -c 'import difflib; print(difflib.__file__)')
            { for n in $(seq $EDITS); do echo '# A comment.'; done; cat $library; } >unit.py; cython3 -3 unit.py"#,
        compile: "clang-22 -fPIC $(/usr/bin/python3-config --includes) unit.c",
        check: r#"clang-22 -shared $OBJECT -o unit.so
            /usr/bin/python3 -c 'import unit; print(list(unit.ndiff("kitten", "sitting")))'
            /usr/bin/python3 -c 'import unit; unit.get_close_matches("a", [1])' 2>&1 || test $? = 1"#,
    },
];

pub fn measure(optd: &Path, report: &mut Report) {
    for Case { name, write, compile, check } in CASES {
        let sandbox = Sandbox::new(optd);
        let time = |command: &str| timed(|| sandbox.shell(&format!("{command} -w -O2 -c"))).1.wall;
        let (mut ours, mut clang, mut front_end, mut functions) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for edits in 0..=EDITS {
            sandbox.shell(&format!("EDITS={edits}; {write}"));
            let seconds = time(&format!("optd-cc {compile} -o optd.o"));
            if edits > 0 {
                ours.push(seconds);
                functions.push(rebuilt(&sandbox) as f64);
                clang.push(time(&format!("{compile} -o clang.o")));
                front_end.push(time(&format!("{compile} {} -o unit.bc", UNOPTIMIZED.join(" "))));
                let [ours, theirs] = ["optd.o", "clang.o"].map(|it| sandbox.shell(&format!("OBJECT={it}; {check}")));
                assert_eq!(ours, theirs, "{name}");
            }
        }
        let [ours, clang, front_end, functions] = [ours, clang, front_end, functions].map(|it| quantile(&it, 0.5));
        report.judge(format!("{name}, against clang"), "s", ours, clang, 1.0 / 3.0);
        report.judge(format!("{name}, against the front end alone"), "s", ours, front_end, 1.5);
        report.state(format!("{name}, rebuilt"), "functions", functions);
    }
}
