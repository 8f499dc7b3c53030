//! GPU modules, their uniformity and `--structurize`.

use std::collections::BTreeMap;

use optd_harness::kernels::{AMDGCN, NVPTX, STRUCTURIZE};
use optd_harness::seeds;
use serde_json::Value;

use super::*;

const AS_IT_IS: &str = "--passes=no-op-function";

/// The divergent values, and the blocks of the divergent branches, by function.
type Divergent = BTreeMap<String, [Vec<String>; 2]>;

fn divergent_by_optd(sandbox: &Sandbox, input: &str) -> Divergent {
    let of_function = |function: &Value| {
        let word = |value: &Value| value.as_str().unwrap().to_owned();
        let [values, branches] =
            ["divergent_values", "branches"].map(|key| function["uniformity"][key].as_array().unwrap());
        let blocks =
            branches.iter().filter(|branch| !branch["divergence"].is_null()).map(|branch| word(&branch["block"]));
        (word(&function["name"]), [values.iter().map(word).collect(), blocks.collect()])
    };
    sandbox.json(&["analyze", input, AS_IT_IS])["functions"].as_array().unwrap().iter().map(of_function).collect()
}

fn divergent_by_opt(sandbox: &Sandbox, input: &str) -> Divergent {
    let printed = sandbox.shell(&format!(
        "opt-22 {input} | opt-22 -discard-value-names -passes='print<uniformity>' -disable-output 2>&1"
    ));
    let of_function = |section: &str| {
        let (mut values, mut blocks, mut block) = (Vec::new(), Vec::new(), "");
        for line in section.lines() {
            block = line.strip_prefix("BLOCK ").unwrap_or(block);
            let words: Vec<&str> = line.trim().strip_prefix("DIVERGENT:").unwrap_or("").split_whitespace().collect();
            match words[..] {
                ["br" | "switch", ..] => blocks.push(format!("%{}", block.trim_start_matches('%'))),
                [value, "=", ..] => values.push(value.to_owned()),
                [.., argument] if block.is_empty() => values.push(argument.to_owned()),
                _ => {}
            }
        }
        values.sort_by_key(|value| value[1..].parse::<u32>().unwrap());
        (section.split('\'').next().unwrap().to_owned(), [values, blocks])
    };
    printed.split("UniformityInfo for function '").skip(1).map(of_function).collect()
}

/// Returns how many functions there are, and how many of them have a divergent branch.
fn compare_with_opt(sandbox: &Sandbox, input: &str) -> [usize; 2] {
    let divergent = divergent_by_opt(sandbox, input);
    assert_eq!(divergent_by_optd(sandbox, input), divergent);

    // opt would lower a uniform function's switches, and mark its branches as seen.
    let mut expected = listing::by_opt(sandbox, input, "no-op-function");
    let mut changed = listing::by_opt(sandbox, input, STRUCTURIZE);
    changed.retain(|name, _| !divergent[name][1].is_empty());
    let counts = [expected.len(), changed.len()];
    expected.extend(changed);
    let (ours, fallback) = listing::by_optd(sandbox, input, &["--structurize", AS_IT_IS]);
    assert_eq!(fallback, None);
    listing::assert_same(&ours, &expected);
    counts
}

#[test]
fn llvms_own_tests_come_out_as_from_opt() {
    let Some(folder) = outside_data("llvm-tests") else { return };
    let (sandbox, counts) = (sandbox(), std::sync::Mutex::new([0; 2]));
    each(&["structurizecfg", "uniformity"].map(|name| files(&folder.join(name), &["ll"])).concat(), |file| {
        let (name, text) = (file.file_name().unwrap().to_str().unwrap(), std::fs::read_to_string(file).unwrap());
        let triple = if text.contains("target triple") { "" } else { "target triple = \"amdgcn--\"\n" };
        sandbox.write(name, format!("{triple}{text}"));
        let found = compare_with_opt(&sandbox, name);
        counts.lock().unwrap().iter_mut().zip(found).for_each(|(sum, count)| *sum += count);
    });
    let [functions, structurized] = counts.into_inner().unwrap();
    println!("{functions} functions were compared, of which {structurized} were structurized");
    assert!(structurized > 4);
}

#[test]
fn kernels_come_out_as_from_opt() {
    let sandbox = sandbox();
    for target in [AMDGCN, NVPTX] {
        compile(&sandbox, "unit.cl", &kernels::opencl(5, None), &target);
        sandbox.build("unit.bc", "optimized.bc", &["--emit=bc", "--strict"]);
        let [functions, structurized] = compare_with_opt(&sandbox, "optimized.bc");
        assert!(functions == 10 && structurized >= 5, "{structurized} of {functions}");
    }
}

#[test]
fn kernels_go_on_to_a_code_object_or_ptx_and_an_edit_rebuilds_one() {
    let sandbox = sandbox();
    for (target, options) in [(AMDGCN, "--emit=obj"), (AMDGCN, "--emit=asm"), (NVPTX, "--emit=asm"), (NVPTX, "-O3")] {
        let options = [options, "--structurize", "--strict"];
        let [_, edited, same] = [None, Some(1), Some(1)].map(|edited| {
            compile(&sandbox, "unit.cl", &kernels::opencl(5, edited), &target);
            sandbox.try_optd(&["status", "--zero"]);
            sandbox.build("unit.bc", "unit.out", &options)
        });
        // For nvptx, clang forbids inlining a kernel's body into the kernel.
        assert_eq!(edited.rebuilt, ["__clang_ocl_kern_imp_k1", "k1"][..if target == NVPTX { 1 } else { 2 }]);
        assert!(same.rebuilt.is_empty() && sandbox.json(&["status"])["steps"]["join"]["misses"] == 0);
        assert_as_if_cold(&sandbox, "unit.out", &options);
        if target == NVPTX {
            assert_contains(&text(&sandbox, "unit.out"), &[".target sm_52", ".entry k4(", ".shared", "%tid.x"]);
        } else if options[0] == "--emit=asm" {
            assert_contains(&text(&sandbox, "unit.out"), &[".amdhsa_kernel k4", "s_barrier"]);
        } else {
            let notes = sandbox.shell("ld.lld-22 -shared unit.out -o unit.hsaco && llvm-readelf-22 -h -n unit.hsaco");
            assert_contains(&notes, &["gfx900", "k0.kd", "k4.kd", ".group_segment_fixed_size: 256"]);
        }
    }
}

/// The arguments that a kernel asks of the runtime depend on what its callees do.
#[test]
fn kernels_ask_for_what_clangs_ask_for() {
    let sandbox = sandbox();
    let source = "
        __attribute__((noinline)) static int helper(int x) { return x * __builtin_amdgcn_workitem_id_y(); }
        kernel void calls(global int *out) { out[0] = helper(out[1]); }
        kernel void first(int n) { printf(\"one %d\\n\", n); }
        kernel void second(float x) { if (x > 1) printf(\"two %f\\n\", x); else printf(\"three %f\\n\", x); }";
    compile(&sandbox, "unit.cl", source, &AMDGCN);
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    sandbox.shell(&format!("clang-22 -O2 {} -c unit.cl -o plain.o", AMDGCN.join(" ")));
    let [ours, theirs] = ["unit.o", "plain.o"]
        .map(|object| sandbox.shell(&format!("llvm-readelf-22 -n {object} | grep -E 'value_kind|kernarg'")));
    assert_contains(&sandbox.shell("llvm-readelf-22 -n unit.o"), &["one %d", "two %f", "three %f"]);
    assert_eq!(ours, theirs);
}

#[test]
fn nvvm_reflect_sees_its_string() {
    let sandbox = sandbox();
    let module = "target triple = \"nvptx64-nvidia-cuda\"\n@name = private constant [12 x i8] c\"__CUDA_ARCH\\00\"\n\
        declare i32 @__nvvm_reflect(ptr)\n\
        define i32 @arch() \"target-cpu\"=\"sm_80\" {\n  %a = call i32 @__nvvm_reflect(ptr @name)\n  ret i32 %a\n}\n";
    sandbox.write("unit.ll", module);
    sandbox.build("unit.ll", "out.ll", &["--emit=ll", "--strict"]);
    assert_contains(&text(&sandbox, "out.ll"), &["ret i32 800"]);
}

#[test]
fn only_a_function_that_diverges_once_optimized_reaches_the_pass() {
    let sandbox = sandbox();
    let source = "#define KERNEL __attribute__((amdgpu_kernel)) void
        void effect(int);
        static inline void guarded(int x) { if (x > 3) effect(1); else if (x) { effect(2); effect(3); } }
        KERNEL uniform(int n) { guarded(n); switch (n) { case 7: effect(4); case 9: effect(5); case 20: effect(6); } }
        KERNEL divergent(void) { guarded(__builtin_amdgcn_workitem_id_x()); }";
    compile(&sandbox, "unit.c", source, &AMDGCN);
    let (plain, _) = listing::by_optd(&sandbox, "unit.bc", &[]);
    let (structurized, _) = listing::by_optd(&sandbox, "unit.bc", &["--structurize"]);
    assert_eq!(sandbox.json(&["status"])["steps"]["structurize"]["misses"], 1);
    assert!(plain["uniform"].contains("switch") && structurized["uniform"] == plain["uniform"]);
    assert_ne!(structurized["divergent"], plain["divergent"]);

    // A module that is built whole gets the same treatment.
    let (whole, fallback) = listing::by_optd(&sandbox, "unit.bc", &["--structurize", "--passes=default<O2>"]);
    let by_opt = listing::by_opt(&sandbox, "unit.bc", &format!("default<O2>,function({STRUCTURIZE})"));
    assert!(fallback.is_some() && whole["uniform"].contains("switch"));
    assert_eq!(whole["divergent"], by_opt["divergent"]);
}

#[test]
fn what_is_not_structurized_is_reported() {
    let sandbox = sandbox();
    let warnings = |source: &str, flags: &[&str]| {
        compile(&sandbox, "unit.c", &format!("void g(void); {source}"), flags);
        sandbox.build("unit.bc", "unit.ll", &["--structurize", "--emit=ll", "--strict"]).warnings.concat()
    };
    let branches = "void f(int x) { if (x) g(); }";
    assert_eq!(warnings(branches, &AMDGCN), "");
    assert_contains(&warnings(branches, &[]), &["only amdgcn and nvptx"]);
    assert_contains(&warnings(&format!("__attribute__((optnone)) {branches}"), &AMDGCN), &["@f is marked optnone"]);
    assert_contains(&warnings("void f(int x) { if (x) asm goto(\"\" :::: out); g(); out:; }", &AMDGCN), &["callbr"]);
}

#[test]
fn analyze_names_the_source_of_each_divergence() {
    let sandbox = sandbox();
    let source = "#define KERNEL __attribute__((amdgpu_kernel)) void
        #define LANE __builtin_amdgcn_workitem_id_x()
        typedef __attribute__((address_space(1))) int *Global;
        void effect(void);
        __attribute__((noinline)) static int lane(void) { return LANE; }
        void argument(int x) { if (x) effect(); }
        KERNEL uniform(int n) { if (n) effect(); }
        KERNEL thread(int n) { if (LANE + n > 4) effect(); }
        KERNEL call(void) { if (lane()) effect(); }
        KERNEL atomic(Global p) { if (__atomic_fetch_add(p, 1, 0)) effect(); }
        KERNEL join(int a, int b) { if (LANE) { effect(); a = b; } effect(); if (a > 2) effect(); }
        KERNEL leave(void) { int i = 0; do i += 3; while (i < LANE); effect(); if (i > 9) effect(); }";
    compile(&sandbox, "unit.c", source, &AMDGCN);
    for (function, source) in [
        ("argument", "is divergent: it depends on the argument %0"),
        ("uniform", "uniform branches: %1"),
        ("thread", "the result of @llvm.amdgcn.workitem.id.x"),
        ("call", "the result of @lane"),
        ("atomic", "each thread's own atomicrmw"),
        ("join", "a phi that joins divergent paths"),
        ("leave", "a loop that threads leave at different times"),
    ] {
        let report = sandbox.optd(&["analyze", "unit.bc", "--function", function]);
        assert_contains(report.split("after optimization").next().unwrap(), &[source]);
        assert_eq!(report.contains("is divergent"), function != "uniform");
    }
    assert_contains(&sandbox.optd(&["analyze", "unit.bc", "--dot"]), &["served from the cache", "divergent: "]);
}

/// No GPU is at hand, so host programs pose as nvptx while they are structurized, and then run on the host.
fn structurize_for_the_host(sandbox: &Sandbox, name: &str) {
    let retarget = |triple: &str| format!("sed 's/^target triple.*/{triple}/; s/\"target-[a-z]*\"=\"[^\"]*\"//g'");
    let as_gpu = retarget("target triple = \"nvptx64-nvidia-cuda\"");
    sandbox.shell(&format!("llvm-dis-22 {name}.bc -o - | {as_gpu} > {name}.ll"));
    let options = ["--passes=sroa,simplifycfg", "--structurize", "--emit=ll", "--strict"];
    assert_eq!(sandbox.build(&format!("{name}.ll"), &format!("{name}.out.ll"), &options).warnings, [""; 0]);
    sandbox.shell(&format!("{} {name}.out.ll | clang-22 -w -x ir -c - -o {name}.o", retarget("")));
}

#[test]
fn structurized_code_computes_the_same() {
    let sandbox = sandbox();
    let source = "int printf(const char *, ...);
        int choose(int x) { switch (x % 7) { case 0: x += 3; case 1: printf(\"a\"); break; case 4: return x * x; default: x--; } return x; }
        int tangle(int x) { if (x & 1) goto b; a: x += 5; printf(\"b\"); b: x *= 3; printf(\"c\"); if (x < 900) goto a; return x; }
        int escape(int x) { for (int i = 0; i < x; i++) for (int j = 0; j < i; j++) {
          if (i * j == 12) return printf(\"d\"); if (j == 2) break; if (i + j == 17) goto out; } x = -x; out: return x; }
        int main(void) { for (int x = 0; x < 40; x++) printf(\" %d %d %d\\n\", choose(x), tangle(x), escape(x)); }";
    compile(&sandbox, "unit.c", source, &[]);
    structurize_for_the_host(&sandbox, "unit");
    assert_eq!(sandbox.json(&["status"])["steps"]["structurize"]["misses"], 3);
    assert_eq!(output_of(&sandbox, "unit.o"), output_of(&sandbox, "unit.bc"));
    check_random_programs(&sandbox, &seeds(3, 40), |seed| structurize_for_the_host(&sandbox, &seed.to_string()));
}
