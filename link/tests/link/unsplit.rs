//! Pieces that are ordinary objects, with assembly and DWARF of their own.

use optd_link::{Home, Role, Scope};

use crate::support::*;

/// A local label that code calls: its own input's, and another's into which that code was inlined.
pub fn labelled() -> [Plan; 2] {
    let owner = plan().global("label", Home::Outside).assembly(".text\nnop\nlabel: mov $6, %eax; ret");
    [plan().code(&printing(&["own", "label"])), owner.code(&calling("own", "", "label"))]
}

#[test]
fn code_can_call_a_local_label() {
    let [other, owner] = labelled();
    let folder = linked(&[&other, &owner]);
    assert_eq!(folder.run("all.o"), "6 6 ");
    let labels: Vec<_> = folder.symbols("all.o").into_iter().filter(|line| line.ends_with(" label")).collect();
    assert_eq!(labels, ["t label"]);

    // Each input finds its own, and a third cannot tell which is meant.
    let second = plan().assembly(".text\nlabel: mov $7, %eax; ret").code(&printing(&["own", "label"]));
    assert_eq!(linked(&[&owner, &second]).run("all.o"), "6 7 ");
    let rival = plan().assembly(".text\nlabel: ret");
    assert!(refusal(&[&other, &owner, &rival]).starts_with("label is a label of one input's assembly"));
}

#[test]
fn assembly_can_spell_a_static_wherever_it_is_defined() {
    let start = plan().symbol(0, "inside", Scope::SpelledStatic, Home::Here);
    let start = start.symbol(1, "outside", Scope::SpelledStatic, Home::Here);
    let kept = "@llvm.used = appending global [1 x ptr] [ptr @inside]\n";
    let text =
        module_asm(".text\n.globl a, b\na: jmp inside\nb: jmp outside") + kept + &returning("internal", "inside", 1);
    let owner = start.piece(Role::Unsplit, &text).code(&returning("hidden", "__optd.1_", 2));
    let owner = owner.code(&calling("c", "hidden", "__optd.0_"));
    // The names mean nothing in another input.
    let other =
        plan().symbol(0, "inside", Scope::SpelledStatic, Home::OtherPartition).code(&returning("", "inside", 3));
    let other = other.code(&printing(&["a", "b", "c", "__optd.0_", "inside"]));
    let folder = linked(&[&owner, &other]);
    assert_eq!(folder.run("all.o"), "1 2 1 1 3 ");
    assert_has(&folder.symbols("all.o"), &["t inside", "t outside", "T inside"]);
}

#[test]
fn versions_and_bare_relocations_pass_through() {
    let text = module_asm(".symver old, api@V1\n.symver new, api@@V2\n.text\n.reloc ., R_X86_64_NONE\nnop");
    let owner = plan().piece(Role::Unsplit, &(text + &returning("", "old", 1) + &returning("", "new", 2)));
    let folder = linked(&[&plan().code(&calling("user", "", "new")), &owner]);
    let folder = folder.with("script", "V1 { global: api; local: *; }; V2 { global: api; } V1;");
    for linker in ["ld", "ld.lld-22"] {
        let script =
            format!("{linker} -shared --version-script script all.o -o all.so; nm -Dj all.so | grep api | sort");
        assert_eq!(folder.shell(&script), "api@@V2\napi@V1\n");
    }
    assert_eq!(folder.shell("readelf -rW all.o | grep -c R_X86_64_NONE"), "1\n");
}

#[test]
fn the_dwarf_of_each_partition_is_kept() {
    for version in [4, 5] {
        let described = |name: &str, line: usize| {
            let source = format!("{}int {name}(int x) {{ static int sum; return sum += x; }}", "\n".repeat(line - 1));
            let folder = Folder::new().with(&format!("{name}.c"), source);
            folder.shell(&format!("clang-22 -O1 -fPIC -gdwarf-{version} -gdwarf-aranges -c {name}.c -o piece.o"));
            plan().object(Role::Unsplit, folder.read("piece.o"))
        };
        let folder = linked(&[&described("first", 3), &described("second", 8)]);
        let places = folder.shell(
            "llvm-dwarfdump-22 --verify --quiet all.o; ld -shared all.o -o all.so
             nm all.so | awk '/ T / { print \"0x\" $1 }' | llvm-addr2line-22 -sfe all.so",
        );
        assert_eq!(places, "first\nfirst.c:3\nsecond\nsecond.c:8\n");
        assert_eq!(folder.count_sections(".debug_info"), 1);
    }
}
