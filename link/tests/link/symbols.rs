//! Symbols across partitions.

use optd_link::{Home, Role, Scope};

use crate::support::*;

/// Two inputs with a static `value` each, and a third into which the use of the second was inlined.
pub fn statics_of_one_name() -> [Plan; 3] {
    let with_static = |id, user, value| {
        let plan = plan().options("-function-sections").symbol(id, "value", Scope::Static, Home::Here);
        plan.code(&returning("hidden", "__optd.0_", value)).code(&calling(user, "hidden", "__optd.0_"))
    };
    let third = plan().symbol(3, "value", Scope::Static, Home::OtherPartition);
    let third = third.code(&calling("third", "hidden", "__optd.0_")).code(&printing(&["first", "second", "third"]));
    [with_static(7, "first", 1), third, with_static(3, "second", 2)]
}

#[test]
fn statics_go_by_id_and_ids_do_not_show() {
    let mut plans = statics_of_one_name();
    let folder = linked(&plans.each_ref());
    assert_eq!(folder.run("all.o"), "1 2 2 ");
    assert_eq!(folder.symbols("all.o").iter().filter(|line| *line == "t value").count(), 2);
    assert_eq!(folder.count_sections(".text.value"), 2);

    for symbol in plans.iter_mut().flat_map(|plan| &mut plan.partition.symbols) {
        symbol.id = 1000 - symbol.id;
    }
    assert!(write(&plans.each_ref()).unwrap() == folder.read("all.o"));
}

#[test]
fn what_the_program_should_define_is_not_left_undefined() {
    let user = plan().code(&calling("user", "", "gone"));
    let lost_static = plan().symbol(1, "gone", Scope::Static, Home::OtherPartition);
    let lost_static = lost_static.code(&calling("user", "hidden", "__optd.0_"));
    let dead = plan().global("gone", Home::Here);
    let mut own = user.clone();
    own.partition.symbols.clone_from(&dead.partition.symbols);
    for plans in [&[&user, &dead][..], &[&dead, &user], &[&own], &[&lost_static]] {
        assert!(refusal(plans).ends_with("no piece defines gone"));
    }
    assert_eq!(linked(&[&user]).symbols("all.o"), ["T user", "U gone"]);
    assert!(refusal(&[&user, &user.clone()]).ends_with("two pieces define user"));
    assert!(refusal(&[&dead]).ends_with("it has no piece"));
}

#[test]
fn references_are_merged_as_a_linker_would() {
    let first = plan().data(
        "@a = extern_weak global i8\n@b = extern_weak global i8\n@c = external protected global i8\n\
         @defined = global i8 0\n@first = global [3 x ptr] [ptr @a, ptr @b, ptr @c]",
    );
    let second = plan().data(
        "@a = extern_weak hidden global i8\n@b = external global i8\n@c = external hidden global i8\n\
         @defined = external hidden global i8\n@second = global [4 x ptr] [ptr @a, ptr @b, ptr @c, ptr @defined]",
    );
    for plans in [[&first, &second], [&second, &first]] {
        let listed = linked(&plans).shell("readelf -sW all.o | awk 'NR > 4 { print $8, $5, $6 }' | sort");
        assert_eq!(
            listed.lines().collect::<Vec<_>>(),
            [
                "a WEAK HIDDEN",
                "b GLOBAL DEFAULT",
                "c GLOBAL HIDDEN",
                "defined GLOBAL HIDDEN",
                "first GLOBAL DEFAULT",
                "second GLOBAL DEFAULT"
            ]
        );
    }
}

#[test]
fn definitions_prevail_as_in_a_linker() {
    let first = plan().code(&(returning("weak", "a", 1) + &returning("weak", "b", 2)));
    let first = first.data("@shared = common global [4 x i8] zeroinitializer, align 64");
    let second = plan().code(&(returning("", "a", 3) + &returning("weak", "b", 4))).code(&printing(&["a", "b"]));
    let second = second.data("@shared = common global [9 x i8] zeroinitializer, align 2");
    let folder = linked(&[&first, &second]);
    assert_eq!(folder.run("all.o"), "3 2 ");
    assert_eq!(folder.shell("readelf -sW all.o | awk '/shared/ { print $2, $3 }'"), "0000000000000040 9\n");
}

#[test]
fn an_address_is_significant_if_any_partition_says_so() {
    let twins = plan().options("-function-sections").symbol(0, "one", Scope::Static, Home::Here);
    let twins = twins.code(&["__optd.0_", "two", "three", "four"].map(|name| returning("hidden", name, 5)).concat());
    let main = plan().symbol(0, "one", Scope::Static, Home::OtherPartition).that(|one| one.address_significant = true);
    let main = main.global("two", Home::OtherPartition).that(|two| two.address_significant = true);
    let main = main.code(&printing(&["__optd.0_", "two", "three", "four"]));
    let folder = linked(&[&twins, &main]);
    assert_eq!(folder.run("all.o"), "5 5 5 5 ");
    let addresses = "nm -n program | grep -E ' (one|two|three|four)$' | cut -c-16 | uniq -c | awk '{ print $1 }'";
    assert_eq!(folder.shell(addresses).split_whitespace().collect::<String>(), "112");
}

/// Code that refers to an exported function as if it were local, from its own partition and from another.
pub fn locally_bound() -> [Plan; 2] {
    let taking = |name: &str, target: &str| {
        format!(
            "declare dso_local i32 @{target}()\ndefine i32 @{name}() {{ %p = alloca ptr\n\
                 store volatile ptr @{target}, ptr %p\n%f = load volatile ptr, ptr %p\n%r = call i32 %f()\nret i32 %r }}\n"
        )
    };
    let mut owner = plan();
    for (name, value) in [("near", 1), ("far", 2), ("unused", 3)] {
        owner = owner.global(name, Home::Here).that(|symbol| symbol.bind_locally = true);
        owner = owner.code(&returning("dso_local", name, value));
    }
    let other =
        plan().code(&(taking("a", "near") + &taking("b", "far"))).data("declare i32 @far()\n@table = global ptr @far");
    [other, owner.code(&taking("c", "near"))]
}

/// The library's code must reach its own definitions, and its data the program's.
#[track_caller]
pub fn assert_binds_locally(folder: Folder, objects: &str) {
    let main = "int printf(const char *, ...), a(void), b(void), c(void);
        extern int (*table)(void); int near(void) { return 8; } int far(void) { return 9; }
        int main(void) { printf(\"%d %d %d %d\", a(), b(), c(), table()); }";
    let folder = folder.with("main.c", main);
    for linker in ["bfd", "lld"] {
        let script = format!(
            "clang-22 -fuse-ld={linker} -shared {objects} -o lib.so; clang-22 main.c ./lib.so -o program; ./program"
        );
        assert_eq!(folder.shell(&script), "1 2 1 9");
    }
}

#[test]
fn code_of_any_partition_reaches_a_local_twin() {
    let folder = linked(&locally_bound().each_ref());
    let twins = folder.shell("readelf -sW all.o | grep -o '[.]L.*local'");
    assert_eq!(twins, ".Lnear$local\n.Lfar$local\n");
    assert_binds_locally(folder, "all.o");
}

#[test]
fn localized_symbols_are_found_by_name_and_end_up_local() {
    let owner =
        plan().symbol(0, "inner", Scope::Localized, Home::Here).symbol(1, "count", Scope::Localized, Home::Here);
    let owner = owner.code(&returning("weak hidden", "inner", 4)).data("@count = common global i32 0, align 4");
    let user = plan().code(&printing(&["inner", "next"])).code(
        "@count = external global i32\n\
         define i32 @next() { %old = atomicrmw add ptr @count, i32 1 monotonic\nret i32 %old }",
    );
    let folder = linked(&[&user, &owner]).with("other.c", "int count = 7; int inner(void) { return 9; }");
    assert_has(&folder.symbols("all.o"), &["t inner", "b count"]);
    assert_eq!(folder.run("all.o other.c"), "4 0 ");
}

#[test]
fn what_is_named_after_a_static_goes_with_it() {
    let start = |id, home| plan().options("-emulated-tls").symbol(id, "slot", Scope::Static, home);
    let owner = |id| start(id, Home::Here).data(&format!("@__optd.0_ = hidden thread_local global i32 {id}"));
    let user = start(6, Home::OtherPartition).code(
        "@__optd.0_ = external hidden thread_local global i32\n\
         define i32 @get() { %r = load i32, ptr @__optd.0_\nret i32 %r }",
    );
    let folder = linked(&[&owner(5), &user.code(&printing(&["get"])), &owner(6)]);
    assert_eq!(folder.run("all.o"), "6 ");
    assert_eq!(folder.symbols("all.o").iter().filter(|line| *line == "d __emutls_v.slot").count(), 2);
}

#[test]
fn a_required_variable_may_be_emulated() {
    let required = plan().options("-emulated-tls").global("slot", Home::Here).that(|slot| slot.required = true);
    assert!(refusal(&[&required.clone().data("")]).ends_with("no piece defines slot"));
    let symbols = linked(&[&required.data("@slot = thread_local global i32 0")]).symbols("all.o");
    assert_eq!(symbols, ["D __emutls_v.slot"]);
}

#[test]
fn a_static_may_have_the_name_of_a_global_that_inlined_code_calls() {
    let start = || plan().symbol(0, "getpagesize", Scope::Static, Home::Here);
    let finish =
        |plan: Plan| plan.code(&returning("hidden", "__optd.0_", 1)).code(&printing(&["__optd.0_", "getpagesize"]));
    let unlisted = finish(start());
    assert_eq!(refusal(&[&unlisted]), "getpagesize is both a local and a library symbol");
    assert_eq!(linked(&[&unlisted, &plan().code(&returning("", "getpagesize", 2))]).run("all.o"), "1 2 ");
    assert_has(&linked(&[&finish(start().global("getpagesize", Home::Outside))]).symbols("all.o"), &["U getpagesize"]);
}

#[test]
fn the_footprint_covers_names_and_relocations() {
    let name = "n".repeat(5000);
    let pointers = vec![format!("ptr @{name}"); 1000].join(", ");
    let plan = plan().piece(Role::Notes, &format!("@{name} = global [1000 x ptr] [{pointers}]"));
    let least = 5000 + 1000 * (8 + 24);
    assert!((least..least + 2000).contains(&merge(&[&plan]).unwrap()[0].footprint()));
}
