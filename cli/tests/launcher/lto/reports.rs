//! `status`, `doctor`, `explain` and the progress bar cover links.

use std::process::Stdio;

use optd_harness::eventually;
use rustix::process::{Pid, Signal, kill_process};

use super::support::{edit, link, two_files};

#[test]
fn status_counts_links_and_doctor_says_why_one_was_handed_over() {
    let project = two_files("-flto");
    let entry = link(&project, "lld", "main.o util.o -o program");
    assert_eq!(project.cc("-O2 -flto -fuse-ld=lld -Wl,-mllvm,-inline-threshold=0 main.o util.o"), "option");
    let totals = project.status()["launcher"].take();
    assert_eq!(totals["links"], 1, "{totals}");
    assert_eq!((&totals["per_function"], &totals["real_compiler"]["option"]), (&1.into(), &1.into()), "{totals}");
    assert_eq!([&totals["functions"], &totals["rebuilt"]], [&entry["functions"], &entry["rebuilt"]], "{totals}");
    let advice = project.doctor();
    assert!(advice.contains("because of option") && advice.contains("inline-threshold"), "{advice}");
}

#[test]
fn explain_follows_an_edit_from_one_file_into_another() {
    let project = two_files("-flto");
    link(&project, "lld", "main.o util.o -o program");
    edit(&project, "util.c", "x * 6", "x * 7");
    project.shell("clang-22 -O2 -flto -c util.c");
    link(&project, "lld", "main.o util.o -o program");
    let explanation = project.optd(&["explain", "program", "scaled"]);
    assert!(explanation.contains("may inline scale") && explanation.contains("scale was edited"), "{explanation}");

    assert_eq!(project.cc("-O0 -flto -fuse-ld=lld main.o util.o -o program"), "unoptimized");
    assert_eq!(project.json(&["explain", "program"])["real_compiler"]["reason"], "unoptimized");
}

#[test]
fn a_long_link_shows_progress_only_on_a_terminal() {
    let project = two_files("-flto").with("OPTD_JOBS", "1").with("TERM", "xterm");
    project.rebuilt("-O2 -c a.c");
    let worker = project.shell(&format!("cat /proc/{}/task/*/children", project.status()["pid"]));
    let worker = Pid::from_raw(worker.trim().parse().unwrap()).unwrap();
    // The links last for as long as the only worker is suspended. The quiet one starts first, so it lasts longer.
    kill_process(worker, Signal::STOP).unwrap();
    let link = "optd-cc clang-22 -O2 -flto -fuse-ld=lld main.o util.o -o";
    let start = |script: String| project.command("bash").args(["-c", &script]).stdin(Stdio::null()).spawn().unwrap();
    let mut quiet = start(format!("{link} quiet >printed 2>&1"));
    eventually("its job runs", || project.status()["queue"]["running"] == 1);
    project.write("screen", "");
    let mut shown = start(format!("script -qefc 'stty cols 80 rows 24; {link} shown' /dev/null >screen"));
    eventually("the terminal names the program", || project.text("screen").contains("shown"));
    kill_process(worker, Signal::CONT).unwrap();

    assert!(quiet.wait().unwrap().success() && shown.wait().unwrap().success());
    assert_eq!(project.outcomes(), ["per-function"; 3]);
    assert_eq!((project.text("printed").as_str(), project.shell("./quiet; ./shown").as_str()), ("", "1919"));
}
