//! How the inputs of one program are named, read, watched and asked about.

use std::fs;

use optd_engine::Stamp;
use optd_harness::Sandbox;
use serde_json::json;

use crate::support::*;

const MAIN: &str = "@format = private constant [4 x i8] c\"%d\\0A\\00\"\ndeclare i32 @printf(ptr, ...)\n\
    declare i32 @tens()\ndeclare i32 @ones()\n\
    define i32 @main() {\n  %t = call i32 @tens()\n  %o = call i32 @ones()\n  %n = add i32 %t, %o\n  \
    call i32 (ptr, ...) @printf(ptr @format, i32 %n)\n  ret i32 0\n}\n";

fn returning(name: &str, value: u32) -> String {
    format!("define i32 @{name}() noinline {{\n  ret i32 {value}\n}}\n")
}

/// `main`, `tens` and `ones`, each as `.ll` and as `.bc`. Together they print 42.
fn three_modules() -> Sandbox {
    let sandbox = sandbox();
    sandbox.write("main.ll", MAIN);
    sandbox.write("tens.ll", returning("tens", 40));
    sandbox.write("ones.ll", returning("ones", 2));
    sandbox.shell("for name in main tens ones; do llvm-as-22 $name.ll; done");
    sandbox
}

/// The object that a shell's words for the inputs give.
fn object_from(sandbox: &Sandbox, inputs: &str) -> Vec<u8> {
    sandbox.shell(&format!("rm -f all.o; optd build {inputs} -o all.o"));
    sandbox.read("all.o")
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, code: i32, fragments: &[&str]) {
    assert_fails(sandbox.try_optd(&arguments.split(' ').collect::<Vec<_>>()), code, fragments);
}

/// Returns once the files are old enough for their stamps to be trusted.
fn let_settle(sandbox: &Sandbox, last_written: &str) {
    eventually("the files have settled", || Stamp::settled(&sandbox.path(last_written)).is_some());
}

#[test]
fn a_constructor_is_evaluated_only_while_no_other_input_may_have_an_earlier_one() {
    let sandbox = sandbox();
    let constructor = "__attribute__((constructor)) static void";
    sandbox.write("first.c", format!("extern int digits; {constructor} one(void) {{ digits = digits * 10 + 1; }}"));
    let main = r#"int printf(const char *, ...), digits; int main(void) { printf("%d", digits); }"#;
    sandbox.write("second.c", format!("{main} {constructor} two(void) {{ digits = digits * 10 + 2; }}"));
    emit_ir(&sandbox, "first.c", &[], "first.bc");
    emit_ir(&sandbox, "second.c", &[], "second.bc");
    for restart in ["", "optd stop"] {
        for (inputs, printed, has_constructor) in [("second.bc", "2", false), ("first.bc second.bc", "12", true)] {
            sandbox.shell(restart);
            object_from(&sandbox, inputs);
            assert_eq!(output_of(&sandbox, "all.o"), printed);
            assert_eq!(sandbox.shell("llvm-nm-22 all.o").contains("two"), has_constructor);
        }
    }
}

#[test]
fn text_bitcode_and_standard_input_make_one_program() {
    let sandbox = three_modules();
    let report = sandbox.json(&["build", "main.ll", "tens.bc", "ones.ll", "-o", "all.o"]);
    assert_eq!((&report["functions"], &report["fallback"], &report["unsplit"]), (&json!(3), &json!(null), &json!([])));
    assert_eq!(output_of(&sandbox, "all.o"), "42\n");
    assert_eq!(strong_symbols(&sandbox, "all.o").len(), 3);

    sandbox.shell("cat tens.bc | optd build main.ll - <(cat ones.ll) --export main --export ones -o - > piped.o");
    assert_eq!(output_of(&sandbox, "piped.o"), "42\n");
    assert_eq!(strong_symbols(&sandbox, "piped.o"), ["main FUNC DEFAULT", "ones FUNC DEFAULT"]);
}

#[test]
fn an_archive_gives_its_members_in_order() {
    let sandbox = three_modules();
    let [forward, backward] =
        ["tens.bc ones.bc", "ones.bc tens.bc"].map(|it| object_from(&sandbox, &format!("main.bc {it}")));
    assert!(forward != backward);
    sandbox.write("lib.rmeta", "rust");
    sandbox.shell(
        "mkdir lib x y; cp tens.bc 'a name of more than sixteen bytes.o'; cp tens.bc x/same.o; cp ones.bc y/same.o
         llvm-ar-22 qc gnu.a a\\ name*.o ones.bc; llvm-ar-22 qc --format=bsd bsd.a a\\ name*.o ones.bc
         llvm-ar-22 qc --thin lib/thin.a x/same.o y/same.o; ar qcTS lib/gnu-thin.a tens.bc ones.bc
         llvm-ar-22 qc namesakes.a x/same.o y/same.o; llvm-ar-22 qc x.rlib lib.rmeta tens.bc ones.bc
         llvm-ar-22 qc empty.a; llvm-ar-22 qc backward.a ones.bc tens.bc; llvm-ar-22 qc whole.a main.bc tens.bc ones.bc",
    );
    for archive in ["gnu.a", "bsd.a", "lib/thin.a", "lib/gnu-thin.a", "namesakes.a", "x.rlib", "empty.a <(cat gnu.a)"] {
        assert!(object_from(&sandbox, &format!("main.bc {archive} 2> said")) == forward, "{archive}");
        assert_eq!(sandbox.read("said"), b"", "{archive}");
    }
    assert!(object_from(&sandbox, "main.bc backward.a") == backward);
    assert!(object_from(&sandbox, "whole.a") == forward);
    assert_eq!(sandbox.json(&["explain", "all.o"])["file"], json!(sandbox.path("all.o")));
}

#[test]
fn native_members_are_left_out_aloud() {
    let sandbox = three_modules();
    sandbox.shell("llc-22 -filetype=obj ones.bc; llvm-ar-22 qc mixed.a tens.bc ones.o; llvm-ar-22 qc native.a ones.o");
    let said = sandbox.shell("optd build main.bc mixed.a -o all.o --json 2>&1");
    let warning = "mixed.a: left out what is not LLVM IR (ones.o)";
    assert_contains(&said, &[&format!("warning: {warning}"), &format!("\"warnings\":[\"{warning}")]);
    assert_eq!(output_of(&sandbox, "all.o ones.o"), "42\n");
    assert_refused(
        &sandbox,
        "build main.bc native.a -o all.o",
        1,
        &["native.a has no member that is LLVM IR", "linker"],
    );
}

#[test]
fn an_error_names_the_input_at_fault() {
    let sandbox = three_modules();
    sandbox.write("bad.ll", "\nnonsense");
    sandbox.shell(
        "head -c 100 ones.bc > cut.bc; llvm-ar-22 qcS cut.a tens.bc cut.bc; llvm-ar-22 qc twice.a tens.bc tens.bc
         head -c -200 twice.a > short.a; llvm-ar-22 qc empty.a; llvm-ar-22 qc --thin thin.a tens.bc ones.bc; rm ones.bc
         echo kept > all.o",
    );
    let cases: [(&str, &[&str]); 9] = [
        ("main.ll bad.ll tens.ll", &["error: bad.ll:2:1: "]),
        ("main.ll absent.ll", &["cannot read absent.ll"]),
        ("main.ll cut.a", &["error: cut.a(cut.bc): "]),
        ("main.ll twice.a", &["twice.a(tens.bc)", "twice.a(tens.bc #2)"]),
        ("main.ll short.a", &["short.a is a damaged archive"]),
        ("main.ll thin.a", &["thin archive thin.a", "ones.bc"]),
        ("empty.a", &["empty.a has no members"]),
        ("main.ll ./all.o", &["all.o is both the input and the output"]),
        ("- main.ll -", &["standard input can be read only once"]),
    ];
    for (inputs, fragments) in cases {
        assert_refused(&sandbox, &format!("build {inputs} -o all.o"), 1, fragments);
    }
    assert_refused(&sandbox, "build -o all.o", 2, &["<IN>"]);
    assert_refused(&sandbox, "build main.ll --export= -o all.o", 2, &["--export"]);
    assert_eq!(sandbox.read("all.o"), b"kept\n");
}

#[test]
fn a_response_file_is_read_however_it_was_saved() {
    let sandbox = three_modules();
    let expected = object_from(&sandbox, "main.bc tens.bc ones.bc --export main");
    sandbox
        .shell(r#"cp tens.bc "Zoë's tens.bc"; cp tens.bc $'\xe9.bc'; cp tens.bc @tens.bc; mv tens.bc 'the tens.bc'"#);
    sandbox.write("rest", "ones.bc --export main");
    let listed = "main.bc\r\nZoë's tens.bc\r\nones.bc\r\n--export=main\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{listed}").encode_utf16().flat_map(order).collect();
    let spellings: [Vec<u8>; 11] = [
        listed.into(),
        format!("\u{feff}{listed}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        "main.bc\rthe tens.bc\r@rest".into(),
        "main.bc\nthe\\ tens.bc\nones.bc\n--export\nmain\n".into(),
        "\"main.bc\"\t'the tens.bc'  @rest".into(),
        "# the inputs\n\n  main.bc \\\n  \"Zoë's tens.bc\" # moved\n \t\n@rest\n".into(),
        b"main.bc \xe9.bc @rest".into(),
        b"main.bc\n\xe9.bc\n@rest".into(),
        "main.bc @tens.bc @rest".into(),
    ];
    for spelling in spellings {
        sandbox.write("list", &spelling);
        assert!(object_from(&sandbox, "@list") == expected, "{}", spelling.escape_ascii());
    }
    sandbox.shell("optd build @list -o @rest");
    assert!(sandbox.read("@rest") == expected);
}

#[test]
fn a_response_file_that_cannot_be_read_says_why() {
    let sandbox = three_modules();
    sandbox.write("open", "main.ll\n\"tens.ll\n");
    sandbox.write("outer", "main.ll @inner");
    sandbox.write("inner", "@./outer");
    for (file, fragment) in
        [("open", "open:2: a quote"), ("outer", "outer includes itself"), ("main.bc", "not text"), ("absent", "absent")]
    {
        assert_refused(&sandbox, &format!("build @{file} -o all.o"), 1, &[fragment]);
    }
}

#[test]
fn an_edit_reads_only_the_file_that_changed() {
    if fs::read("/proc/self/io").is_err() {
        return skip("this kernel does not count what a process reads");
    }
    const PADDING: u64 = 1 << 20;
    let sandbox = sandbox();
    let write = |name: &str, text: &str| sandbox.write(name, format!("{text};{}\n", " ".repeat(PADDING as usize)));
    write("main.ll", MAIN);
    write("tens.ll", &returning("tens", 40));
    write("extra.ll", &returning("extra", 0));
    sandbox.shell("llvm-ar-22 qcS full.a tens.ll; llvm-ar-22 qcS --thin thin.a extra.ll; optd start");
    write("ones.ll", &returning("ones", 2));
    // A shell's count includes its children's, once they have ended.
    let files_read = |options: &str| {
        let script =
            format!("optd build main.ll full.a thin.a ones.ll -o all.o {options}; grep rchar /proc/$$/io; true");
        sandbox.shell(&script).trim().trim_start_matches("rchar: ").parse::<u64>().unwrap() / PADDING
    };
    let_settle(&sandbox, "ones.ll");
    assert_eq!([files_read(""), files_read(""), files_read("--verify")], [8, 0, 4], "hashed, and then sent");

    // Neither the size nor the time of modification gives this edit away.
    for (ones, printed) in [(3, "43\n"), (4, "44\n")] {
        sandbox.shell("touch -r ones.ll times");
        write("ones.ll", &returning("ones", ones));
        sandbox.shell("touch -r times ones.ll");
        assert_eq!(files_read(""), 2);
        assert_eq!(output_of(&sandbox, "all.o"), printed);
    }
    sandbox.shell("cp main.ll copy; mv copy main.ll");
    assert!(files_read("") <= 2, "a file that has its old contents is hashed, and not sent");
}

#[test]
fn a_large_input_and_its_output_pass_through_whole() {
    let sandbox = sandbox();
    let text: String = (0..100_000).map(|number| format!("{number},")).collect();
    sandbox.write("big.ll", format!("@text = constant [{} x i8] c\"{text}\"\n{}", text.len(), printing(7)));
    sandbox.shell("optd build big.ll -o new/big.o; cat big.ll | optd build - -o - | cmp - new/big.o");
    assert!(sandbox.read("new/big.o").windows(text.len()).any(|window| window == text.as_bytes()));
    assert_eq!(output_of(&sandbox, "new/big.o"), "7\n");
    assert_eq!(sandbox.json(&["explain", "new/big.o"])["file"], json!(sandbox.path("big.ll")));
    assert_refused(&sandbox, "build big.ll -o big.ll", 1, &["both the input and the output"]);
    assert_refused(&sandbox, "build big.ll -o big.ll/big.o", 1, &["cannot write big.ll/big.o"]);
}

#[test]
fn renamed_inputs_are_not_read_again() {
    let sandbox = three_modules();
    let before = object_from(&sandbox, "main.bc tens.bc ones.bc");
    sandbox.shell("optd status --zero; mv main.bc 1.o; mv tens.bc 2.o; llvm-ar-22 qc new.rlib 2.o ones.bc");
    assert!(sandbox.build("1.o", "all.o", &["new.rlib"]).rebuilt.is_empty());
    assert!(sandbox.read("all.o") == before);
    let status = sandbox.json(&["status"]);
    assert_eq!((status["steps"]["read"]["misses"].as_u64().unwrap_or(0), &status["builds"]), (0, &json!(1)));
}

#[test]
fn a_program_is_found_by_its_output() {
    let sandbox = three_modules();
    for (output, emit) in [("all.o", "obj"), ("all.ll", "ll")] {
        let build = || sandbox.build("main.ll", output, &["tens.ll", "ones.ll", "--emit", emit]);
        for ones in [2, if emit == "obj" { 3 } else { 4 }] {
            sandbox.write("ones.ll", returning("ones", ones));
            build();
        }
        assert_contains(&sandbox.optd(&["explain", output, "ones"]), &["was edited"]);
        let analyses = sandbox.json(&["analyze", output]);
        assert_eq!((&analyses["cached"], analyses["functions"].as_array().unwrap().len()), (&json!(true), 3));
        assert_contains(&sandbox.optd(&["invalidate", output, "--function", "tens"]), &["tens"]);
        assert!(build().rebuilt("tens"));
    }
    sandbox.optd(&["stop"]);
    assert_contains(&sandbox.optd(&["explain", "all.ll", "tens"]), &["optd invalidate"]);
    assert_refused(&sandbox, "explain ones.ll", 1, &["no build of"]);

    // Once it is no longer what optd wrote, it is an input like any other.
    sandbox.write("all.ll", returning("other", 1));
    assert_eq!(sandbox.json(&["analyze", "all.ll"])["functions"][0]["name"], "other");
    // An output leads to whatever was last built to it.
    for inputs in ["tens.ll", "tens.ll ones.ll", "ones.ll"] {
        object_from(&sandbox, inputs);
        assert_eq!(sandbox.json(&["explain", "all.o"])["functions"], inputs.split(' ').count());
    }
}

#[test]
fn status_counts_groups_that_cannot_be_split() {
    let sandbox = three_modules();
    sandbox.write("ones.ll", format!("module asm \".globl marker\"\nmodule asm \"marker:\"\n{}", returning("ones", 2)));
    let report = sandbox.json(&["build", "main.ll", "tens.ll", "ones.ll", "-o", "all.o"]);
    assert_eq!((&report["fallback"], &report["unsplit"][0]["input"]), (&json!(null), &json!("ones.ll")));
    let reason = report["unsplit"][0]["reason"].as_str().unwrap();
    assert_eq!(sandbox.json(&["status"])["unsplit"], json!({ reason: 1 }));
    assert_contains(&sandbox.optd(&["status"]), &[&format!("unsplit    {reason}: 1 build")]);
}

#[test]
fn graphs_keep_to_their_memory_and_lose_nothing_by_it() {
    let sandbox = three_modules();
    let graphs = || {
        let graphs = &sandbox.json(&["status"])["graphs"];
        ["programs", "bytes", "limit"].map(|field| graphs[field].as_u64().unwrap())
    };
    let build = |output| sandbox.build("main.ll", output, &["tens.ll", "ones.ll"]);
    build("first.o");
    let [programs, one, limit] = graphs();
    let memory = sandbox.shell(
        "echo $(($(sed -n 's/MemTotal://; s/kB//p; q' /proc/meminfo) * 1024))
        cat /sys/fs/cgroup/memory{.max,/memory.limit_in_bytes} || true",
    );
    let memory = memory.lines().filter_map(|line| line.parse::<u64>().ok()).min().unwrap();
    assert!(programs == 1 && one > 0 && limit >> 20 == (memory >> 23).max(768), "{limit} of {memory}");
    sandbox.write("instance/config.toml", "graph_memory = \"768MiB\"");
    sandbox.optd(&["reload"]);
    assert_contains(&sandbox.optd(&["status"]), &["of 768.0 MiB for 1 program"]);

    sandbox.write("instance/config.toml", format!("graph_memory = {}", one * 3 / 2));
    sandbox.optd(&["reload"]);
    build("second.o");
    let [programs, bytes, limit] = graphs();
    assert!(programs == 1 && bytes <= limit && limit == one * 3 / 2, "{programs} in {bytes} of {limit}");

    sandbox.write("ones.ll", returning("ones", 3));
    let rebuilt = build("first.o");
    assert!(rebuilt.rebuilt("ones") && !rebuilt.rebuilt("tens"));
    assert_eq!(output_of(&sandbox, "first.o"), "43\n");
    assert_contains(&sandbox.optd(&["explain", "first.o", "ones"]), &["was edited"]);
}

#[test]
fn a_watch_keeps_a_program_current_across_restarts() {
    let sandbox = three_modules();
    sandbox.shell("mkdir ir; mv ones.ll ir; optd watch main.ll tens.ll ir/ones.ll --export main -o out/all.o");
    let printed_after_wait = |path| {
        sandbox.optd(&["wait", path]);
        output_of(&sandbox, "out/all.o")
    };
    assert_eq!(printed_after_wait("out/all.o"), "42\n");
    assert!(sandbox.read("out/all.o") == object_from(&sandbox, "main.ll tens.ll ir/ones.ll --export main"));
    let watch = &sandbox.json(&["status"])["watches"][0];
    assert_eq!((&watch["inputs"][2], &watch["exports"]), (&json!(sandbox.path("ir/ones.ll")), &json!(["main"])));
    assert_contains(&sandbox.optd(&["status"]), &["3 inputs -> ", "1 program: 1 current"]);

    sandbox.shell("optd stop; rm -r ir");
    assert_refused(&sandbox, "wait", 1, &["cannot read", "ir/ones.ll"]);
    assert_eq!(output_of(&sandbox, "out/all.o"), "42\n");
    sandbox.write("ir/ones.ll", returning("ones", 3));
    assert_eq!(printed_after_wait("ir"), "43\n");
    sandbox.shell("optd invalidate out/all.o --function tens; optd wait tens.ll");
    assert_contains(&sandbox.optd(&["explain", "out/all.o", "tens"]), &["optd invalidate"]);
    assert_refused(&sandbox, "wait tens.bc", 1, &["nothing watches"]);

    sandbox.shell("optd watch main.ll tens.ll ones.bc -o out/all.o");
    assert_eq!(printed_after_wait("out"), "42\n");
    sandbox.shell("optd unwatch out/all.o; optd stop; test -e out/all.o");
    assert_refused(&sandbox, "wait out/all.o", 1, &["nothing watches"]);
}

#[test]
fn events_alone_keep_a_program_and_its_thin_archive_current() {
    let sandbox = three_modules();
    sandbox.shell("mkdir a b; mv tens.ll a; mv ones.ll b; llvm-ar-22 qcS --thin thin.a b/ones.ll");
    let config = "[[watch]]\ninputs = [\"../main.ll\", \"../a/tens.ll\", \"../thin.a\"]\nexport = [\"main\"]\nout = \"../kept.o\"";
    sandbox.write("instance/config.toml", config);
    sandbox.optd(&["start"]);
    let until_current = || {
        let expected = object_from(&sandbox, "main.ll a/tens.ll thin.a --export main");
        eventually("the program is current", || fs::read(sandbox.path("kept.o")).is_ok_and(|found| found == expected));
    };
    until_current();
    sandbox.write("b/ones.ll", returning("ones", 3));
    until_current();
    fs::remove_dir_all(sandbox.path("a")).unwrap();
    eventually("the loss is noticed", || sandbox.json(&["status"])["watches"][0]["failed"] == 1);
    sandbox.write("a/tens.ll", returning("tens", 50));
    until_current();
    assert_eq!(output_of(&sandbox, "kept.o"), "53\n");
    assert_contains(&sandbox.optd(&["config"]), &["inputs = [", "export = [\"main\"]"]);
}

#[test]
fn a_program_that_cannot_be_watched_is_refused() {
    let sandbox = three_modules();
    sandbox.shell("mkdir ir; mkfifo pipe.ll");
    for (arguments, fragment) in [
        ("main.ll absent.ll -o all.o", "absent.ll: it is not a file"),
        ("main.ll ir -o all.o", "either one folder"),
        ("ir --export main -o all.o", "either one folder"),
        ("main.ll pipe.ll -o all.o", "pipe.ll: it is not a file"),
        ("main.ll tens.ll -o ir", "one file"),
        ("main.ll tens.ll -o tens.ll", "both an input and the output"),
        ("main.ll tens.ll -o -", "no standard input or output"),
        ("main.ll tens.ll -o all.o --ignore x", "--ignore is for a folder"),
    ] {
        assert_refused(&sandbox, &format!("watch {arguments}"), 1, &[fragment]);
    }
    sandbox.shell("optd watch tens.ll -o all.o; optd wait; mv pipe.ll tens.ll");
    assert_refused(&sandbox, "wait", 1, &["tens.ll: it is not a regular file"]);
    sandbox.write("instance/config.toml", "[[watch]]\ndir = \"ir\"\nexport = [\"main\"]\nout = \"obj\"");
    assert_refused(&sandbox, "reload", 1, &["config.toml:1", "either dir"]);
}
