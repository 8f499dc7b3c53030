//! A watch may build the IR that another writes, but not if that was made from its own outputs. It would never end.

use std::path::PathBuf;

use super::watched::Watched;

/// The outputs of the other watches that `reader` feeds and is fed by, directly or not.
pub fn feedback(reader: &Watched, all: &[&Watched]) -> Vec<PathBuf> {
    let mut fed = vec![reader];
    let mut next = 0;
    while let Some(&writer) = fed.get(next) {
        for &watched in all {
            if watched.reads_from(writer) && !fed.iter().any(|known| known.key == watched.key) {
                fed.push(watched);
            }
        }
        next += 1;
    }
    fed[1..].iter().filter(|writer| reader.reads_from(writer)).map(|writer| writer.watch.out.clone()).collect()
}
