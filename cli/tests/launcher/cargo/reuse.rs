//! What an edit costs, and what is shared.

use optd_harness::servers::Server;

use super::support::SMALL_PRINTS;
use crate::Project;

const BUILD: &str = "optd cargo build --release; target/release/small-app";

#[test]
fn an_edit_rebuilds_its_function_and_gives_the_bytes_of_a_clean_build() {
    let project = Project::workspace("small");
    assert_eq!(project.linked(1, BUILD).0, SMALL_PRINTS);
    project.replace("series/src/lib.rs", "term * term", "term * term * term");
    let (printed, log) = project.linked(1, BUILD);
    assert_eq!(printed, "2025 3628800 false\n");
    // The closure, the iterator's functions that inline it, and `sum`.
    let rebuilt = log[0]["first_rebuilt"].to_string();
    assert!(log[0]["rebuilt"].as_u64() < Some(10) && rebuilt.contains("6series3sum17h"), "{log:?}");
    assert!(!rebuilt.contains("product") && !rebuilt.contains("main"), "{rebuilt}");
    let explanation = project.optd(&["explain", "target/release/small-app"]);
    assert!(explanation.contains("series::sum") && !explanation.contains("product"), "{explanation}");

    let warm = project.read("target/release/small-app");
    assert_eq!(project.linked(1, &format!("cargo clean; {BUILD}")).1[0]["rebuilt"], 0);
    project.shell(&format!("optd stop; rm -r target instance; {BUILD}"));
    assert!(project.read("target/release/small-app") == warm);
}

#[test]
fn a_second_checkout_rebuilds_nothing() {
    let project = Project::workspace("small");
    let script = format!("mkdir second; cp -r Cargo.toml src series second; {BUILD}; cd second; {BUILD}");
    assert_eq!(project.linked(2, &script).1[1]["rebuilt"], 0);
}

#[test]
fn another_machine_rebuilds_nothing_with_the_shared_cache() {
    let server = Server::redis();
    let [first, second] = [(); 2].map(|()| {
        let project = Project::workspace("small").profile("lto = true\ndebug = 1");
        project.with("OPTD_REMOTE", &server.url).with("OPTD_REMOTE_TIMEOUT", "60s")
    });
    assert_ne!(first.linked(1, &format!("{BUILD}; optd wait --uploads")).1[0]["rebuilt"], 0);
    let (printed, log) = second.linked(1, BUILD);
    assert!(printed == SMALL_PRINTS && log[0]["rebuilt"] == 0, "{printed} {log:?}");
}

#[test]
fn plain_cargo_and_optd_cargo_keep_each_others_work() {
    let project = Project::workspace("small");
    let build = |cargo: &str| {
        let messages = project.shell(&format!("{cargo} build --release 2>&1"));
        assert_eq!(project.shell("target/release/small-app"), SMALL_PRINTS);
        (messages.contains("Compiling"), project.read("target/release/small-app"))
    };
    let [plain, ours, plain_again, ours_again] = ["cargo", "optd cargo", "cargo", "cargo optd"].map(build);
    assert_eq!([plain.0, ours.0, plain_again.0, ours_again.0], [true, true, false, false]);
    assert!(plain.1 == plain_again.1 && ours.1 == ours_again.1 && plain.1 != ours.1);
}

#[test]
fn a_large_function_is_inlined_at_its_only_call_only_in_a_loop() {
    let project = Project::workspace("small");
    let steps = |count: u64| (1..=count).map(|n| format!("x = (x ^ (x >> 7)).wrapping_mul({n}1);")).collect::<String>();
    let large = |name: &str| format!("fn {name}(mut x: u64) -> u64 {{ {} x }}\n", steps(100));
    let body = format!("let mut x = once(std::env::args().count() as u64); {}", steps(20));
    let main = format!("fn main() {{ {body} while x % 5 != 0 {{ x = often(x + 1); }} println!(\"{{x}}\"); }}");
    project.write("src/main.rs", large("once") + &large("often") + &main);
    let expected = project.shell("cargo run");
    assert_eq!(project.linked(1, BUILD).0, expected);
    let symbols = project.shell("nm --demangle target/release/small-app");
    assert!(symbols.contains("small_app::once") && !symbols.contains("small_app::often"), "{symbols}");

    project.replace("src/main.rs", "fn once(mut x: u64) -> u64 {", "fn once(mut x: u64) -> u64 { x ^= 3;");
    assert_eq!(project.linked(1, BUILD).1[0]["rebuilt"], 1);
}
