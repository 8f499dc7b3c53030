//! The linkers, a small program, and ways to link.

use serde_json::Value;

use crate::Project;

pub const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

/// With `main.o util.o`, it prints 19.
const MAIN: &str = r#"int printf(const char *, ...), scale(int), offset(int);
__attribute__((noinline)) int scaled(int x) { return scale(x) + 1; }
__attribute__((noinline)) int shifted(int x) { return offset(x) * 2; }
int main(int count, char **words) {
  printf("%d", scaled(count) + shifted(count));
}
"#;
/// `offset` can return anything. After a signed sum, its constant would decide a range that its caller relies on.
const UTIL: &str = "int scale(int x) { return x * 6; }
__attribute__((noinline)) int offset(int x) {
  return x + 5u;
}
int unused(int x) { return x - 1; }
";

/// Has `main.c` and `util.c`, and the objects that plain clang makes of them with these flags.
pub fn two_files(flags: &str) -> Project {
    let project = Project::new();
    project.write("main.c", MAIN);
    project.write("util.c", UTIL);
    project.shell(&format!("clang-22 -O2 {flags} -c main.c util.c"));
    project
}

/// Links through the launcher, which must go function by function and print nothing. Returns the log's line.
#[track_caller]
pub fn link(project: &Project, linker: &str, arguments: &str) -> Value {
    let printed = project.shell(&format!("optd-cc clang-22 -O2 -flto -fuse-ld={linker} {arguments} 2>&1"));
    let entry = project.last();
    assert!(entry["outcome"] == "per-function" && printed.is_empty(), "{linker} {arguments}: {entry}\n{printed}");
    entry
}

/// The names that a line of the log gives, sorted. There must be few enough for it to give all.
#[track_caller]
pub fn rebuilt(entry: &Value) -> Vec<String> {
    let mut names: Vec<String> = serde_json::from_value(entry["first_rebuilt"].clone()).unwrap();
    assert_eq!(entry["rebuilt"], names.len(), "{entry}");
    names.sort();
    names
}

#[track_caller]
pub fn edit(project: &Project, file: &str, from: &str, to: &str) {
    let text = project.text(file);
    assert!(text.contains(from), "{from:?} is not in {file}");
    project.write(file, text.replace(from, to));
}
