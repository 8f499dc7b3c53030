//! Eviction: forget what was used longest ago, then give back the space by rewriting the emptiest packs and the index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use rustix::io::Errno;

use crate::Key;
use crate::index::Entry;
use crate::pack::Place;
use crate::parts::Parts;
use crate::turns::Turn;

/// What an entry takes in a newly written index, and how many times over sled stores an attachment there.
const INDEX_BYTES_PER_ENTRY: u64 = 200;
const INDEX_GROWTH: u64 = 3;

/// Goes well below the limit, so that the next few builds do not evict again.
pub fn shrink(parts: &Parts, turn: &Turn, limit: u64) -> io::Result<()> {
    retain(parts, turn, limit / 10 * 7, limit / 10 * 8, limit)
}

/// Keeps the most recently used `live_bytes`, and rewrites packs until the store takes at most `disk_bytes` or
/// none has anything dead in it.
pub fn retain(parts: &Parts, turn: &Turn, live_bytes: u64, disk_bytes: u64, limit: u64) -> io::Result<()> {
    turn.begin_evicting();
    let uses = std::mem::take(&mut *parts.pending_uses.lock());
    let with_use = |(key, entry): (Key, Entry)| {
        let last_used = uses.get(&key).copied().unwrap_or(entry.last_used);
        (last_used, entry.place.length.into(), key, Some(Entry { last_used, ..entry }))
    };
    let replaceables = parts.replaceables.list()?.into_iter().map(|file| (file.last_used, file.size, file.key, None));
    let mut all: Vec<(u64, u64, Key, Option<Entry>)> =
        parts.index.entries()?.into_iter().map(with_use).chain(replaceables).collect();
    all.sort_unstable_by_key(|&(last_used, ..)| Reverse(last_used));

    let (mut live, mut kept, mut in_index) = (Vec::new(), 0, 0);
    for (_, size, key, entry) in all {
        let indexed = match entry {
            Some(_) if kept <= live_bytes => {
                INDEX_BYTES_PER_ENTRY
                    + parts.index.attachment(&key)?.map_or(0, |bytes| bytes.len() as u64) * INDEX_GROWTH
            }
            _ => 0,
        };
        kept += size + indexed;
        match entry {
            Some(entry) if kept <= live_bytes => {
                live.push((key, entry));
                in_index += indexed;
            }
            None if kept > live_bytes => parts.replaceables.delete(&key),
            _ => {}
        }
    }
    keep_only(parts, live, disk_bytes.saturating_sub(in_index + parts.replaceables.bytes()), limit)
}

/// Rewrites packs until they take at most `pack_bytes`, and then the index. Packs go first to make room for the two
/// indexes. Until then the old one points at packs that are gone, so a crash in between loses their entries.
pub fn keep_only(parts: &Parts, live: Vec<(Key, Entry)>, pack_bytes: u64, limit: u64) -> io::Result<()> {
    let mut by_pack: BTreeMap<u32, Vec<(Key, Entry)>> = BTreeMap::new();
    live.into_iter().for_each(|(key, entry)| by_pack.entry(entry.place.pack).or_default().push((key, entry)));
    let used =
        |pack| by_pack.get(&pack).into_iter().flatten().map(|(_, entry)| u64::from(entry.place.length)).sum::<u64>();
    let mut wasteful: Vec<(u32, u64)> =
        parts.packs.sizes().into_iter().filter(|&(pack, size)| used(pack) < size).collect();
    wasteful.sort_by_cached_key(|&(pack, size)| used(pack) * 1000 / size);

    parts.packs.seal();
    let mut live = Vec::new();
    let compact = || {
        for (pack, _) in wasteful {
            if parts.packs.bytes() <= pack_bytes {
                break;
            }
            for (key, entry) in by_pack.remove(&pack).unwrap_or_default() {
                if let Some(place) = copy(parts, entry.place, limit)? {
                    live.push((key, Entry { place, ..entry }));
                }
            }
            parts.packs.delete(pack)?;
        }
        live.extend(by_pack.into_values().flatten());
        live.sort_unstable_by_key(|&(key, _)| key);
        parts.index.rewrite(&live)
    };
    // The first error is the one to report.
    compact().inspect_err(|_| _ = salvage(parts, &live))
}

fn copy(parts: &Parts, place: Place, limit: u64) -> io::Result<Option<Place>> {
    let record = match parts.packs.read_record(place) {
        // A bad sector must not stand in the way of every eviction.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => None,
        other => other?,
    };
    record.map(|record| parts.packs.append(&record, limit)).transpose()
}

/// Makes the old index true again after a compaction that failed part of the way.
fn salvage(parts: &Parts, live: &[(Key, Entry)]) -> io::Result<()> {
    for (key, entry) in live {
        parts.index.insert(key, *entry)?;
    }
    let packs = parts.packs.sizes();
    for (key, entry) in parts.index.entries()? {
        if !packs.contains_key(&entry.place.pack) {
            parts.index.remove(&key)?;
        }
    }
    parts.index.flush()
}
