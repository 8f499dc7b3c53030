//! The store by itself: its limit, its formats, and damage at random.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use optd_store::{Key, Store};

fn key(number: u64) -> Key {
    *blake3::hash(&number.to_le_bytes()).as_bytes().first_chunk().unwrap()
}

/// Sized like a build's results, a third of which have an analysis record.
fn entry(number: u64) -> (Vec<u8>, Option<Vec<u8>>) {
    let mut random = Rng::with_seed(number);
    let mut bytes = |most| (0..random.usize(1..most)).map(|_| random.u8(..)).collect::<Vec<_>>();
    (bytes(4000), number.is_multiple_of(3).then(|| bytes(3000)))
}

fn put(store: &Store, number: u64) {
    let (value, attachment) = entry(number);
    store.put(&key(number), &value, attachment.as_deref());
}

/// Whether the store has the entry. What it has must be right.
fn has(store: &Store, number: u64) -> bool {
    let (value, attachment) = entry(number);
    assert!(store.get_attachment(&key(number)).is_none_or(|found| Some(found) == attachment));
    store.get(&key(number)).inspect(|found| assert!(*found == value)).is_some()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn size(folder: &Path) -> u64 {
    files(folder).iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

/// sled's lock can outlive its last user by a moment.
fn reopen(folder: &Path, limit: u64) -> Store {
    let store = Store::open(folder, limit);
    for _ in 0..3000 {
        if !store.usage().problem.is_some_and(|problem| problem.contains("lock")) {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
        store.recover();
    }
    assert_eq!(store.usage().problem, None);
    store
}

#[test]
fn the_whole_folder_keeps_to_the_limit_and_stays_useful() {
    for limit in [300_000, 6_000_000] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), limit);
        let (count, mut least) = (limit / 700, limit);
        for number in 0..count {
            put(&store, number);
            assert!(has(&store, 0), "what is in use stays");
            if number % 20 == 0 {
                store.flush();
                let size = size(folder.path());
                assert!(size <= limit && size.abs_diff(store.usage().bytes) < limit / 50, "{size} of {limit}");
                least = if number > count / 2 { least.min(size) } else { least };
            }
        }
        let kept = (0..count).filter(|&number| has(&store, number)).count() as u64;
        assert!(kept < count / 2 && has(&store, count - 1) && least > limit / 2, "{kept} entries, {least} bytes");
        assert_eq!(store.usage().damaged, 0);
    }
}

#[test]
fn readers_lose_nothing_to_a_compaction() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), u64::MAX);
    (0..100).for_each(|number| put(&store, number));
    std::thread::scope(|scope| {
        let compacting = scope.spawn(|| {
            for _ in 0..10 {
                put(&store, 0);
                store.collect(u64::MAX);
            }
        });
        while !compacting.is_finished() {
            assert!((0..100).all(|number| has(&store, number)));
        }
    });
    assert_eq!(store.usage().damaged, 0);
    drop(store);

    // What a crash in the middle of the next compaction leaves.
    let unfinished = folder.path().join("v1/index-11");
    drop(sled::open(&unfinished).unwrap().insert(key(1), &[0; 20]));
    let store = reopen(folder.path(), u64::MAX);
    assert!((0..100).all(|number| has(&store, number)) && !unfinished.exists());
    assert_eq!(store.get_attachment(&key(3)), entry(3).1);
}

/// Every byte is spelled out here, so that no change to the code can change what is tested.
#[test]
fn a_folder_in_format_1_opens_whole() {
    let record = hex::decode(concat!(
        "4f505231",
        "6d953a1e0c79b35cc24394e9c5083a2a",
        "0707070707070707070707070707070707070707",
        "02000000",
        "6869"
    ))
    .unwrap();
    let place = hex::decode(concat!("05000000", "03000000", "2e000000", "0100000000000000")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("v1");
    for (name, bytes) in [
        ("packs/00000005.pack".into(), [b"gap", &record[..]].concat()),
        (format!("sheets/{}", "07".repeat(20)), record.clone()),
    ] {
        let path = root.join::<String>(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let index = sled::open(root.join("index")).unwrap();
    index.insert([7; 20], place).unwrap();
    index.open_tree("attachments").unwrap().insert([7; 20], record).unwrap();
    index.open_tree("attachments").unwrap().insert("bytes", &46u64.to_le_bytes()).unwrap();
    index.flush().unwrap();
    drop(index);

    let store = reopen(folder.path(), 1 << 30);
    for _ in 0..2 {
        let found = [store.get(&[7; 20]), store.get_attachment(&[7; 20]), store.get_replaceable(&[7; 20])];
        assert_eq!(found, [b"hi"; 3].map(|value| Some(value.to_vec())));
        assert_eq!((store.count(), store.usage().damaged), (1, 0));
        store.collect(u64::MAX);
    }
}

#[test]
fn damage_at_random_gives_misses_and_heals() {
    for seed in 0..if std::env::var_os("OPTD_SOAK").is_some() { 3000 } else { 60 } {
        let (mut random, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let mut store = Store::open(folder.path(), 1 << 30);
        for round in 0..2 {
            (round * 20..round * 20 + 20).for_each(|number| put(&store, number));
            store.put_replaceable(&key(0), b"latest");
            store.flush();
            drop(store);
            // The second opening makes sled write a snapshot.
            store = reopen(folder.path(), 1 << 30);
        }
        drop(store);

        let mut victims = files(folder.path());
        victims.sort();
        let victim = random.choice(victims).unwrap();
        let mut bytes = fs::read(&victim).unwrap();
        let at = random.usize(..bytes.len().clamp(1, 60_000));
        match random.u32(..4) {
            0 => bytes.truncate(at),
            1 => bytes.iter_mut().skip(at).take(random.usize(1..300)).for_each(|byte| *byte = random.u8(..)),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.u32(..8)),
        }
        if random.u32(..8) == 0 { fs::remove_file(&victim) } else { fs::write(&victim, bytes) }.unwrap();

        let store = reopen(folder.path(), 1 << 30);
        assert!(store.get_replaceable(&key(0)).is_none_or(|found| found == b"latest"));
        // Each pass is a build. The first may find that the index is corrupt, and the next may find the lock held.
        let healed = (0..100).any(|_| {
            store.recover();
            (0..40).filter(|&number| !has(&store, number)).map(|number| put(&store, number)).count() == 0
        });
        assert!(healed, "seed {seed}, {}: {:?}", victim.display(), store.usage());
    }
}

#[test]
fn a_rebuilt_index_has_nothing_that_was_removed_or_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 1 << 30);
    put(&store, 1);
    // A value that is itself a record.
    let record = fs::read(folder.path().join("v1/packs/00000000.pack")).unwrap();
    store.put(&key(2), &record, None);
    store.put(&key(3), b"replaced", None);
    put(&store, 3);
    put(&store, 4);
    assert!((1..=3).all(|number| store.remove(&key(number))));
    drop(store);
    fs::remove_dir_all(folder.path().join("v1/index")).unwrap();
    let store = reopen(folder.path(), 1 << 30);
    assert_eq!(store.keys(), [key(4)]);
}

#[test]
fn writers_lose_nothing_to_a_compaction() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 1 << 30);
    let (mut random, mut model) = (Rng::with_seed(1), BTreeMap::<u64, u64>::new());
    let check = |store: &Store, number: u64, version: Option<&u64>| {
        let (value, attachment) = version.map(|&version| entry(version)).unzip();
        assert!(store.get(&key(number)) == value && store.get_attachment(&key(number)) == attachment.flatten());
    };
    std::thread::scope(|scope| {
        let compacting = scope.spawn(|| {
            for _ in 0..20 {
                store.collect(u64::MAX);
            }
        });
        for version in (0..).take_while(|&version| version < 500 || !compacting.is_finished()) {
            let number = random.u64(..300);
            check(&store, number, model.get(&number));
            if random.u32(..4) == 0 {
                assert_eq!(store.remove(&key(number)), model.remove(&number).is_some());
            } else {
                let (value, attachment) = entry(version);
                store.put(&key(number), &value, attachment.as_deref());
                model.insert(number, version);
            }
        }
    });
    assert_eq!(store.usage().damaged, 0);
    store.commit();
    drop(store);
    let store = reopen(folder.path(), 1 << 30);
    for number in 0..300 {
        check(&store, number, model.get(&number));
    }
    assert_eq!(store.count(), model.len());
}

#[test]
fn closing_in_mid_eviction_loses_nothing_that_was_to_stay() {
    let (folder, limit) = (tempfile::tempdir().unwrap(), 16 << 20);
    let (mut random, mut next) = (Rng::with_seed(2), 1);
    put(&reopen(folder.path(), limit), 0);
    for _ in 0..6 {
        let store = reopen(folder.path(), limit);
        assert!((next.max(200) - 200..next).all(|number| has(&store, number)));
        while !store.is_evicting() {
            put(&store, next);
            next += 1;
        }
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
        assert_eq!(store.usage().damaged, 0);
    }
}

#[test]
fn a_touch_counts_as_a_use_also_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 1 << 30);
    for number in 0..100 {
        put(&store, number);
    }
    store.commit();
    let limit = store.usage().bytes * 3 / 2;
    store.set_limit(limit);
    assert!(store.touch(&key(0)) && store.contains(&key(1)) && !store.touch(&key(100)));
    store.flush();
    drop(store);
    let store = reopen(folder.path(), limit);
    assert!(store.touch(&key(2)));
    store.collect(50_000);
    assert_eq!([0, 1, 2, 3, 99].map(|number| store.touch(&key(number))), [true, false, true, false, true]);
}

/// More keys than stay in memory, which takes few if they all begin alike.
#[test]
fn uses_that_leave_memory_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 1 << 30);
    let keys: Vec<Key> = (0..3000).map(|number| [&[0, 0], &key(number)[2..]].concat().try_into().unwrap()).collect();
    for key in &keys {
        store.put(key, key, None);
    }
    for key in &keys[..1500] {
        assert_eq!(store.get(key).unwrap(), key);
    }
    let later: BTreeSet<Key> = store.keys().split_off(1500).into_iter().collect();
    assert!(later == keys[..1500].iter().copied().collect());
}

#[test]
fn a_replaceable_value_takes_its_room_once_and_ages_like_an_entry() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 1 << 20);
    assert_eq!(store.get_replaceable(&key(0)), None);
    for round in 0..100 {
        store.put_replaceable(&key(0), &[round; 50_000]);
        assert_eq!(store.get_replaceable(&key(0)).unwrap(), [round; 50_000]);
    }
    assert!(store.usage().bytes < 60_000 && store.get(&key(0)).is_none());
    store.put_replaceable(&key(1), b"in use");
    for number in 0..1000 {
        put(&store, number);
        assert_eq!(store.get_replaceable(&key(1)).unwrap(), b"in use");
    }
    assert_eq!(store.get_replaceable(&key(0)), None);
}

#[test]
fn the_epoch_moves_when_something_is_lost_and_not_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 8 << 20);
    let moves = |action: &dyn Fn()| {
        let before = store.epoch();
        action();
        store.epoch() != before
    };
    let put_all = |numbers: std::ops::Range<u64>| {
        for number in numbers {
            put(&store, number);
        }
    };
    assert!(!moves(&|| {
        put_all(0..50);
        assert!(has(&store, 1) && !has(&store, 50) && store.touch(&key(2)) && !store.remove(&key(50)));
        for _ in 0..40 {
            store.put_replaceable(&key(0), &[0; 100_000]);
        }
        store.flush();
        store.recover();
        store.set_limit(8 << 20);
        put(&store, 0);
        store.collect(u64::MAX);
    }));
    assert!(moves(&|| assert!(store.remove(&key(1)))));
    assert!(moves(&|| store.put(&key(1), &vec![0; 5 << 20], None)), "it is too large to be kept");
    assert!(moves(&|| store.collect(50_000)));
    assert!(moves(&|| put_all(100..600)), "over an eighth of the limit");
    assert!(moves(&|| {
        store.set_limit(500_000);
        store.wait_for_eviction();
    }));
    assert!(moves(&|| {
        for pack in files(&folder.path().join("v1/packs")) {
            fs::write(pack, "").unwrap();
        }
        assert!(!has(&store, 599));
    }));
    assert!(moves(&|| assert!(store.clear() > 0)));
    assert!(moves(&|| {
        fs::remove_dir_all(folder.path().join("v1")).unwrap();
        store.recover();
    }));
}
