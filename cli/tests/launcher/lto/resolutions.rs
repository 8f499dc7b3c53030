//! Under each linker, a link through optd resolves its symbols as the same link without optd does.
//!
//! Each file in `cli/tests/resolutions/` has these lines, and then its files, each after a line `//--- NAME FLAGS`.
//!
//! | line | |
//! |---|---|
//! | `setup: SCRIPT` | runs once the sources are compiled |
//! | `link: ARGUMENTS` | makes `linked`; the next three belong to it |
//! | `run: SCRIPT` | in place of `./linked` |
//! | `prints: WORDS` | unless that depends on the linker |
//! | `unable: LINKERS` | those that fail or print something else even without optd; with it, they do that or are right |

use std::fs;
use std::path::{Path, PathBuf};

use optd_harness::effort;

use super::support::LINKERS;
use crate::Project;

const PRELUDE: &str = r#"
#ifdef __cplusplus
extern "C"
#endif
int printf(const char *, ...), puts(const char *);
#define WEAK __attribute__((weak))
#define HIDDEN __attribute__((visibility("hidden")))
"#;

#[derive(Default)]
struct Link<'t> {
    arguments: &'t str,
    run: Option<&'t str>,
    prints: Option<&'t str>,
    unable: Vec<&'t str>,
}

#[derive(Debug, PartialEq)]
struct Linked {
    /// With single spaces between the words.
    prints: String,
    status: Option<i32>,
    /// The defined dynamic symbols, sorted.
    exports: Vec<String>,
    needed: Vec<String>,
}

impl Link<'_> {
    /// The error is what a failed link printed.
    fn observe(&self, project: &Project, compiler: &str, linker: &str) -> Result<Linked, String> {
        let arguments = self.arguments;
        let link =
            project.attempt(&format!("rm -f linked; {compiler} -O2 -flto -fuse-ld={linker} {arguments} -o linked"));
        if !link.status.success() {
            return Err(String::from_utf8_lossy(&link.stderr).into_owned());
        }
        let ran = project.attempt(self.run.unwrap_or("./linked"));
        let (mut exports, mut needed) = (Vec::new(), Vec::new());
        for line in project.shell("readelf --wide --dynamic --dyn-syms linked").lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "(NEEDED)", .., library] => needed.push(library.to_owned()),
                [_, _, size, kind, binding @ ("GLOBAL" | "WEAK" | "UNIQUE"), visibility, section, name, ..]
                    if section != "UND" =>
                {
                    let size = if matches!(kind, "OBJECT" | "TLS") { size } else { "-" };
                    exports.push(format!("{name} {kind} {binding} {visibility} {size}"));
                }
                _ => {}
            }
        }
        exports.sort();
        let prints = String::from_utf8_lossy(&ran.stdout).split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Linked { prints, status: ran.status.code(), exports, needed })
    }

    /// Says what is wrong, if anything is.
    fn fault(&self, project: &Project, linker: &str) -> Option<String> {
        let is_right = |result: &Result<Linked, String>| {
            let as_stated = |linked: &Linked| self.prints.is_none_or(|words| linked.prints == words);
            result
                .as_ref()
                .is_ok_and(|linked| linked.status.is_some() && !linked.prints.is_empty() && as_stated(linked))
        };
        let is_unable = self.unable.contains(&linker);
        let theirs = self.observe(project, "clang-22", linker);
        if is_right(&theirs) == is_unable {
            return Some(format!("the case is wrong about the link without optd: {theirs:?}"));
        }
        let ours = self.observe(project, "optd-cc clang-22", linker);
        let entry = project.last();
        if ours.is_ok() && entry["outcome"] != "per-function" {
            return Some(format!("it was handed over: {entry}"));
        }
        let agrees = ours.as_ref().ok() == theirs.as_ref().ok() || (is_unable && is_right(&ours));
        (!agrees).then(|| format!("with optd: {ours:?}\n    without:   {theirs:?}"))
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/resolutions")
}

/// Writes and compiles a case's files, runs its setup, and returns its links.
fn prepare<'t>(project: &Project, case: &'t str, compiler: &str) -> Vec<Link<'t>> {
    let mut parts = case.split("//--- ");
    let header = parts.next().unwrap();
    project.write("prelude.h", PRELUDE);
    for part in parts {
        let (head, text) = part.split_once('\n').unwrap();
        let (name, flags) = head.split_once(' ').unwrap_or((head, ""));
        project.write(name, text);
        if let Some((stem, "c" | "cpp")) = name.split_once('.') {
            project.shell(&format!("{compiler} -O2 -w -include prelude.h {flags} -c {name} -o {stem}.o"));
        }
    }
    let mut links: Vec<Link> = Vec::new();
    for (key, value) in header.lines().filter_map(|line| line.split_once(": ")) {
        match (key, links.last_mut()) {
            ("setup", _) => _ = project.shell(value),
            ("link", _) => links.push(Link { arguments: value, ..Link::default() }),
            ("run", Some(link)) => link.run = Some(value),
            ("prints", Some(link)) => link.prints = Some(value),
            ("unable", Some(link)) => link.unable = value.split(' ').collect(),
            _ => panic!("{key:?} is unknown, or comes before any link"),
        }
    }
    assert!(!links.is_empty());
    links
}

fn check(name: &str) {
    let case = fs::read_to_string(folder().join(name).with_extension("txt")).unwrap();
    let mut faults = Vec::new();
    for compiler in &["clang-22", "optd-cc clang-22"][..effort(1, 2) as usize] {
        let project = Project::new();
        for link in prepare(&project, &case, compiler) {
            for linker in LINKERS {
                if let Some(fault) = link.fault(&project, linker) {
                    faults.push(format!("{linker} {}, compiled by {compiler}\n    {fault}", link.arguments));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! cases {
    ($($name:ident)*) => {
        $(
            #[test]
            fn $name() {
                check(stringify!($name));
            }
        )*

        #[test]
        fn every_case_is_listed() {
            assert_eq!(fs::read_dir(folder()).unwrap().count(), [$(stringify!($name)),*].len());
        }
    };
}

cases! {
    aliases archives as_needed callbacks comdats commons constructors defsym executables exports lazy_members
    library_calls linker_scripts module_assembly sections shared_libraries thread_locals version_scripts weak wrap
}
