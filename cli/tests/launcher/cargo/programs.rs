//! What optd links behaves as what rustc does.

use crate::Project;

const RUN: &str = "target/release/features 2> errors || echo status $?";

fn behaves_as_rustcs(profile: &str, flags: &str, links: usize, expected: &[&str]) -> Project {
    let project = Project::workspace("features").profile(profile).with("RUSTFLAGS", flags);
    let theirs = project.shell(&format!("cargo build --release; {RUN}"));
    let ours = project.linked(links, &format!("optd cargo build --release; {RUN}")).0;
    assert_eq!(ours, theirs);
    for line in ["allocator true", "c 42", "assembly 33", "registry 42", "constructor true"].iter().chain(expected) {
        assert!(ours.contains(line), "{line}: {ours}");
    }
    project
}

#[test]
fn with_fat_lto_the_standard_library_is_part_of_the_program() {
    let project = behaves_as_rustcs("lto = true", "", 1, &["dropped while unwinding", "caught true"]);
    let external = project.shell("nm --demangle --extern-only --defined-only target/release/features");
    assert!(!external.contains("std::io::"), "{external}");
    assert!(!project.shell("readelf -SW target/release/features").contains(".debug_info"));
}

#[test]
fn backtraces_have_the_same_lines() {
    behaves_as_rustcs("debug = true\nlto = true", "", 1, &["frame at ./native/src/lib.rs:", "frame at ./src/main.rs:"]);
}

#[test]
fn the_profile_and_the_flags_count() {
    let profile = "opt-level = \"z\"\npanic = \"abort\"\nstrip = true";
    let project = behaves_as_rustcs(profile, "-Clink-arg=-fuse-ld=bfd", 1, &["status 134"]);
    let headers = project.shell("readelf -hSW -p .comment target/release/features");
    assert!(!headers.contains(".symtab") && !headers.contains("LLD"), "{headers}");
}

#[test]
fn optimized_build_scripts_and_proc_macros_work() {
    behaves_as_rustcs("build-override.opt-level = 2", "-Clink-arg=-fuse-ld=mold", 3, &["macro 42"]);
}

#[test]
fn c_links_against_both_kinds_of_library() {
    for profile in ["", "lto = true"] {
        let project = Project::workspace("features").profile(profile);
        let script = "build --release -p exported
            cc user.c target/release/libexported.a -o static; ./static
            cc user.c target/release/libexported.so -o shared; ./shared
            nm -D --defined-only --just-symbols target/release/libexported.so";
        let theirs = project.shell(&format!("cargo {script}"));
        assert_eq!(project.linked(2, &format!("optd cargo {script}")).0, theirs);
        assert!(theirs.starts_with("4\n4\nBASE\n"), "{theirs}");
    }
}

#[test]
fn instantiations_with_the_same_code_are_emitted_once() {
    let project = Project::workspace("small");
    project.write(
        "src/main.rs",
        "use std::hint::black_box;
        #[inline(never)] fn middle<T: Copy>(items: &[T]) -> T { items[items.len() / 2] }
        fn main() {
            let (a, b, c) = (black_box(&[1u32, 2][..]), black_box(&[3i32][..]), black_box(&[4u8][..]));
            println!(\"{} {} {}\", middle(a), middle(b), middle(c));
        }",
    );
    assert_eq!(project.linked(1, "optd cargo run --release").0, "2 3 4\n");
    assert_eq!(project.shell("nm --demangle target/release/small-app | grep -c small_app::middle"), "2\n");
}
