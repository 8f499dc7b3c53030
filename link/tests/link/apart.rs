//! The same partitions as several objects.

use optd_link::{Home, Scope};

use crate::support::*;
use crate::{sections, symbols, unsplit};

/// A folder with an object for each partition: `0.o`, `1.o` and so on.
fn apart(plans: &[Plan]) -> Folder {
    let merged = merge(&plans.iter().collect::<Vec<_>>()).unwrap();
    let lists: Vec<_> = merged.iter().map(|partition| [partition]).collect();
    let objects = optd_link::write_apart(&lists.iter().map(|list| &list[..]).collect::<Vec<_>>(), true).unwrap();
    let mut folder = Folder::new();
    for (number, object) in objects.into_iter().enumerate() {
        folder = folder.with(&format!("{number}.o"), object);
    }
    assert_eq!(folder.shell("readelf -a -wf ?.o 2>&1 >/dev/null"), "");
    folder
}

#[test]
fn only_the_statics_that_cross_become_hidden() {
    let mut plans = symbols::statics_of_one_name();
    let folder = apart(&plans);
    assert_eq!(folder.run("?.o"), "1 2 2 ");
    assert_has(&folder.symbols("0.o"), &["t value"]);
    assert_has(&folder.symbols("1.o"), &["U value.optd.2"]);
    assert_eq!(folder.shell("readelf -sW 2.o | awk '$8 == \"value.optd.2\" { print $5, $6 }'"), "GLOBAL HIDDEN\n");

    // Neither ids nor an edit elsewhere show in an object.
    plans[0] = plans[0].clone().symbol(9, "more", Scope::Static, Home::Here).code(&returning("hidden", "__optd.1_", 0));
    for symbol in plans.iter_mut().flat_map(|plan| &mut plan.partition.symbols) {
        symbol.id = 1000 - symbol.id;
    }
    let edited = apart(&plans);
    assert_eq!(["0.o", "1.o", "2.o"].map(|name| edited.read(name) == folder.read(name)), [false, true, true]);
}

#[test]
fn a_new_name_is_one_that_nothing_else_has() {
    let owner = plan().symbol(0, "f", Scope::Localized, Home::Here).code(&returning("", "f", 1));
    let user = plan().code(&returning("", "f.optd.0", 2)).code(&printing(&["f", "f.optd.0"]));
    let folder = apart(&[owner, user]).with("native.c", "int f(void) { return 3; }");
    assert_eq!(folder.run("?.o native.c"), "1 2 ");
}

#[test]
fn groups_labels_and_twins_work_across_objects() {
    assert_eq!(apart(&sections::split_group()).run("?.o"), "1 2 ");
    assert_eq!(apart(&sections::repeating()).run("?.o -lstdc++"), "1 2 3 ");
    assert_eq!(apart(&unsplit::labelled()).run("?.o"), "6 6 ");
    let mut plans = symbols::locally_bound();
    symbols::assert_binds_locally(apart(&plans), "?.o");
    plans.reverse();
    symbols::assert_binds_locally(apart(&plans), "?.o");
}
