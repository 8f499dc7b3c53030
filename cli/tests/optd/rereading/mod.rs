//! Reading an input again, without the functions that are still the same, gives exactly what reading all of it gives.
//! These tests talk to a worker themselves, since a build shows only what it needs of that.

mod source;

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use fastrand::Rng;
use optd_harness::{Sandbox, effort, seeds};
use optd_jobs::{
    Answer, AnyJob, Blob, Failure, Greeting, Job, Level, Module, Options, Patch, Reading, Share, job, wire,
};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::{each, emit_ir, sandbox};
use source::Source;

/// Damaged bitcode can ask for any amount.
const MEMORY_LIMIT: u64 = 3 << 30;

struct Worker {
    process: Child,
    socket: UnixStream,
}

impl Worker {
    fn start(sandbox: &Sandbox) -> Self {
        let (mut socket, theirs) = UnixStream::pair().unwrap();
        let mut command = sandbox.command(sandbox.binary("optd-worker"));
        let process = command.stdin(OwnedFd::from(theirs)).stderr(Stdio::null()).spawn().unwrap();
        drop(command);
        let limit = Rlimit { current: Some(MEMORY_LIMIT), maximum: Some(MEMORY_LIMIT) };
        prlimit(Some(Pid::from_child(&process)), Resource::Data, limit).unwrap();
        wire::receive::<Greeting>(&mut socket).unwrap();
        Self { process, socket }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

struct Reader {
    sandbox: Sandbox,
    worker: Option<Worker>,
    options: Options,
}

impl Reader {
    fn new() -> Self {
        Self { sandbox: sandbox(), worker: None, options: Options::default() }
    }

    /// Like the daemon, it gives a job a second, new worker: damaged bitcode can spoil one for the jobs that follow.
    fn run<J: Job>(&mut self, job: J) -> Option<J::Reply> {
        let job: AnyJob = job.into();
        for _ in 0..2 {
            let socket = &mut self.worker.get_or_insert_with(|| Worker::start(&self.sandbox)).socket;
            match wire::send(socket, &job).and_then(|()| wire::receive::<Result<Answer, Failure>>(socket)) {
                Err(_) | Ok(Err(Failure::Crashed(_))) => self.worker = None,
                Ok(answer) => return Some(answer.ok()?.open().unwrap()),
            }
        }
        None
    }

    fn read(&mut self, input: &[u8]) -> Option<Module> {
        let (options, input) = (self.options.clone(), Blob::new(input.into()));
        match self.run(job::Read { options, input, for_analysis: false, share: Share::ALL })? {
            Reading::Whole(module) => Some(module),
            other => panic!("{other:?}"),
        }
    }

    fn patch(&mut self, input: &[u8], earlier: &Module) -> Option<Patch> {
        let (options, earlier) = (self.options.clone(), earlier.split.as_ref().ok()?.blocks.clone()?);
        self.run(job::Reread { options, input: Blob::new(input.into()), earlier })?
    }

    /// Checks the law. Returns the module and how many functions were kept, unless it has to be read in full.
    #[track_caller]
    fn reread(&mut self, input: &[u8], earlier: &Module) -> Option<(Module, usize)> {
        let patch = self.patch(input, earlier)?;
        let kept = patch.kept.len();
        let patched = patch.apply(earlier.split.as_ref().unwrap()).expect("a patch that fits");
        let whole = self.read(input).expect("what can be read again to be readable");
        let is_same = wire::encode(&patched).unwrap() == wire::encode(&whole).unwrap();
        assert!(is_same, "patched: {patched:?}\nread in full: {whole:?}");
        Some((patched, kept))
    }

    fn compile(&self, file: &str, text: &str, flags: &[&str]) -> Vec<u8> {
        self.sandbox.write(file, text);
        emit_ir(&self.sandbox, file, flags, "unit.bc");
        self.sandbox.read("unit.bc")
    }

    fn assemble(&self, text: &str) -> Vec<u8> {
        self.sandbox.write("unit.ll", text);
        self.sandbox.shell("llvm-as-22 --disable-verify unit.ll -o unit.bc");
        self.sandbox.read("unit.bc")
    }
}

#[test]
fn random_edits_are_reread_as_they_are_read() {
    const FLAGS: [&[&str]; 4] = [&[], &["-fPIC", "-flto=thin"], &["-fno-discard-value-names"], &["-O0"]];
    each(&seeds(4, 200), |&seed| {
        let (mut reader, mut random) = (Reader::new(), Rng::with_seed(seed));
        let (is_cxx, flags) = (seed % 2 == 1, FLAGS[(seed + seed / 4) as usize % FLAGS.len()]);
        let file = if is_cxx { "unit.cpp" } else { "unit.c" };
        let mut source = Source::new(is_cxx, &mut random);
        let mut module = reader.read(&reader.compile(file, &source.text(), flags)).unwrap();
        let (mut functions, mut kept) = (0, 0);
        for _ in 0..effort(12, 40) {
            source.edit(&mut random);
            let input = reader.compile(file, &source.text(), flags);
            let count;
            // The first or last `asm` statement brings or takes a kind of metadata, which means reading in full.
            (module, count) = reader.reread(&input, &module).unwrap_or_else(|| (reader.read(&input).unwrap(), 0));
            (functions, kept) = (functions + module.functions.len(), kept + count);
        }
        assert!(kept * 2 > functions && kept < functions, "{kept} of {functions} functions were kept");

        let with_label = reader.compile(file, &source.with_label_address().text(), flags);
        assert!(reader.reread(&with_label, &module).is_none());
    });
}

#[test]
fn only_the_edited_function_is_parsed_when_every_table_moves() {
    let program = |first: &str| {
        format!(
            "struct Pair {{ int a, b; }}; int puts(const char *); int total;
             void first(struct Pair *p) {{ {first} }}
             int second(struct Pair *p) {{ for (int i = 0; i < p->a; i++) total += puts(\"second\"); return p->b; }}
             int third(struct Pair *p) {{ return second(p) + puts(\"third\"); }}"
        )
    };
    let mut reader = Reader::new();
    let earlier = reader.read(&reader.compile("unit.c", &program(""), &[])).unwrap();
    let edit = "struct New { double d; short s; }; extern struct New made; _Noreturn void stop(long, const char *);
                stop(made.s, \"first\");";
    assert_eq!(reader.reread(&reader.compile("unit.c", &program(edit), &[]), &earlier).unwrap().1, 2);
}

#[test]
fn what_bears_on_every_body_means_reading_in_full() {
    let text = "int f(int x) { return x + 1; }";
    let mut reader = Reader::new();
    let plain = reader.compile("unit.c", text, &[]);
    let earlier = reader.read(&plain).unwrap();
    assert_eq!(reader.reread(&plain, &earlier).unwrap().1, 1);
    for flags in [&["-g"][..], &["-S"], &["-fPIC", "-fsemantic-interposition"], &["--target=aarch64-linux-gnu"]] {
        assert!(reader.reread(&reader.compile("unit.c", text, flags), &earlier).is_none(), "{flags:?}");
    }
    assert!(reader.reread(&plain[..plain.len() / 2], &earlier).is_none());
    reader.options.level = Level::O0;
    assert!(reader.reread(&plain, &earlier).is_none());
}

/// Each pair differs only outside the function's block, or only in which of two things that look alike it means.
#[test]
fn a_change_to_what_a_body_refers_to_is_noticed() {
    let text = "%A = type { i32 }\n%B = type { i32 }\n%C = type { i8, %A }\n$f = comdat any\n\
        @x = global i32 0\n@y = global i32 0\n@pool = global ptr getelementptr (i8, ptr @x, i64 1)\n\
        declare void @callee(ptr)\ndeclare i32 @one(...)\ndeclare i32 @two(...)\ndeclare i32 @llvm.ctpop.i32(i32)\n\
        define void @f(ptr %p) section \"here\" comdat personality ptr @one {\n\
          %a = alloca %A\n%b = alloca %B\n%c = alloca %C\ncall void @callee(ptr byval(%A) %p) #0\n\
          %n = load i32, ptr @x, !range !3, !noalias !0\nstore i32 %n, ptr @y, !noalias !1\n\
          store ptr getelementptr (i8, ptr @x, i64 1), ptr %p\n%bits = call i32 @llvm.ctpop.i32(i32 %n)\nret void\n}\n\
        attributes #0 = { \"key\"=\"value\" }\n!shared = !{!0, !1, !3}\n!0 = !{!4}\n!1 = !{!5}\n!2 = distinct !{!2}\n\
        !3 = !{i32 0, i32 9}\n!4 = distinct !{!4, !2}\n!5 = distinct !{!5, !2}\n";
    let edits = [
        ("alloca %B", "alloca %A"),
        ("{ i8, %A }", "{ i8, %B }"),
        ("%B = type { i32 }", "%B = type { float }"),
        ("byval(%A)", "byval(%B)"),
        ("\"value\"", "\"other\""),
        ("comdat any", "comdat nodeduplicate"),
        ("\"here\"", "\"there\""),
        ("personality ptr @one", "personality ptr @two"),
        ("ptr @y, ", "ptr @x, "),
        ("i64 1", "i64 2"),
        ("i32 9", "i32 8"),
        ("!1 = !{!5}", "!1 = !{!4}"),
        ("declare void @callee(ptr)", "declare fastcc void @callee(ptr)"),
        ("declare void @callee(ptr)", "declare void @callee(ptr, i32)"),
        ("llvm.ctpop.i32", "llvm.bswap.i32"),
    ];
    let mut reader = Reader::new();
    let earlier = reader.read(&reader.assemble(text)).unwrap();
    for (old, new) in edits {
        assert!(text.contains(old), "{old}");
        assert!(reader.reread(&reader.assemble(&text.replace(old, new)), &earlier).is_some(), "{new}");
    }
}

#[test]
fn a_kept_function_stays_refused_and_known_to_assembly() {
    let text = |more: &str| {
        format!(
            "module asm \".globl named\"\n{more}\n@other = global i8 0\ndefine internal void @named() {{ ret void }}\n\
             define dllexport ptr @refused() {{ ret ptr @other }}\n"
        )
    };
    let mut reader = Reader::new();
    let earlier = reader.read(&reader.assemble(&text(""))).unwrap();
    let (module, kept) = reader.reread(&reader.assemble(&text("@first = global i8 0")), &earlier).unwrap();
    let split = module.split.unwrap();
    assert_eq!((kept, split.refusals.len(), split.assembly.trim()), (2, 1, ".globl named"));
}

/// LLVM's reader drops all `!tbaa` once it has met a bad one.
#[test]
fn bad_alias_metadata_in_one_function_is_not_kept_from_the_others() {
    let text = |tag: &str| {
        format!(
            "define void @f(ptr %p) {{\nstore i8 0, ptr %p, !tbaa {tag}\nret void\n}}\n\
             define void @g(ptr %p) {{\nstore i8 1, ptr %p, !tbaa !0\nret void\n}}\n\
             !0 = !{{!1, !1, i64 0}}\n!1 = !{{!\"char\", !2, i64 0}}\n!2 = !{{!\"root\"}}\n!3 = !{{!1, !1, i64 5}}\n"
        )
    };
    let mut reader = Reader::new();
    let [good, bad] = ["!0", "!3"].map(|tag| reader.assemble(&text(tag)));
    for (before, after) in [(&good, &bad), (&bad, &good)] {
        let earlier = reader.read(before).unwrap();
        assert!(reader.reread(after, &earlier).is_none());
    }
}

/// What LLVM makes of a damaged body can differ from one run to the next, so only damage that changes no fingerprint
/// is compared.
#[test]
fn damage_to_a_body_is_noticed() {
    each(&seeds(2, 40), |&seed| {
        let (mut reader, mut random) = (Reader::new(), Rng::with_seed(seed));
        let (file, source) = (["unit.c", "unit.cpp"][seed as usize % 2], Source::new(seed % 2 == 1, &mut random));
        let sound = reader.compile(file, &source.text(), &["-D__asm__(...)="]);
        let earlier = reader.read(&sound).unwrap();
        let mut outcomes = [0; 2];
        for _ in 0..effort(150, 2000) {
            let mut damaged = sound.clone();
            damaged[random.usize(..sound.len())] ^= 1 << random.u32(..8);
            let keeps_all = reader.patch(&damaged, &earlier).is_some_and(|it| it.kept.len() == earlier.functions.len());
            assert!(!keeps_all || reader.reread(&damaged, &earlier).is_some());
            outcomes[usize::from(keeps_all)] += 1;
        }
        assert!(!outcomes.contains(&0), "{outcomes:?}");
    });
}
