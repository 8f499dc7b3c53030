//! `optd export` and `optd import`.

use crate::*;

fn exported(secret: &str) -> Vec<u8> {
    let machine = Machine::new("off").with("OPTD_REMOTE_SECRET", secret);
    machine.build(CHAIN);
    assert!(machine.optd(&["export", "new/cache.optd"]).starts_with("exported "));
    machine.read("new/cache.optd")
}

#[test]
fn an_archive_warms_another_machine() {
    let machine = Machine::new("off");
    machine.write("cache.optd", exported(""));
    let size = || machine.shell("cat instance/cache/*/packs/* | wc -c");
    machine.optd(&["import", "cache.optd"]);
    let once = size();
    machine.optd(&["import", "cache.optd"]);
    assert_eq!(size(), once);
    assert_eq!(machine.build(EDITED).rebuilt, ["f7"]);
    assert_eq!(machine.read("chain.o"), EDITED.cold());
}

#[test]
fn a_wrong_file_is_an_error_and_supplies_nothing() {
    let archive = exported("ours");
    let mut flipped = archive.clone();
    flipped[archive.len() / 2] ^= 1;
    let machine = Machine::new("off").with("OPTD_REMOTE_SECRET", "ours");
    for (bytes, cause) in [
        (&exported("")[..], "another remote_secret"),
        (&flipped, "damaged"),
        (&archive[..archive.len() / 2], "cut short"),
        (b"", "not a file that"),
    ] {
        machine.write("cache.optd", bytes);
        machine.assert_fails(&["import", "cache.optd"], cause);
    }
    machine.shell("mkfifo pipe");
    machine.assert_fails(&["import", "absent"], "No such file");
    for (command, file) in [("import", "pipe"), ("export", "pipe"), ("export", "."), ("export", "/dev/stdout")] {
        machine.assert_fails(&[command, file], "not a regular file");
    }
    assert_eq!(machine.json(&["invalidate", "--all", "--dry-run"])["results"], 0);
    machine.write("cache.optd", archive);
    machine.optd(&["import", "cache.optd"]);
    assert!(machine.build(CHAIN).rebuilt.is_empty());
}
