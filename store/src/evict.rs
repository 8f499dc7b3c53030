//! Eviction: forget what was used longest ago, then give back the space by rewriting the emptiest packs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use crate::index::Entry;
use crate::{Key, Parts};

/// Goes well below the limit, so that the next few builds do not evict again.
pub fn shrink(parts: &Parts, limit: u64) -> io::Result<()> {
    retain(parts, limit / 10 * 7, limit / 10 * 8, limit)
}

/// Keeps the most recently used `live_bytes`, and rewrites packs until the store takes at most `disk_bytes` or
/// none has anything dead in it. The caller holds `parts.writing`.
pub fn retain(parts: &Parts, live_bytes: u64, disk_bytes: u64, limit: u64) -> io::Result<()> {
    parts.record_uses()?;
    let entries = parts.index.entries()?.into_iter();
    let sheets = parts.sheets.list()?.into_iter();
    let mut all: Vec<(u64, u64, Key, Option<Entry>)> = entries
        .map(|(key, entry)| (entry.last_used, entry.place.length.into(), key, Some(entry)))
        .chain(sheets.map(|sheet| (sheet.last_used, sheet.size, sheet.key, None)))
        .collect();
    all.sort_unstable_by_key(|&(last_used, ..)| Reverse(last_used));

    let mut live: BTreeMap<u32, Vec<(Key, Entry)>> = BTreeMap::new();
    let mut kept = 0;
    for (_, size, key, entry) in all {
        kept += size + parts.index.attachment(&key)?.map_or(0, |attachment| attachment.len() as u64);
        match entry {
            Some(entry) if kept <= live_bytes => live.entry(entry.place.pack).or_default().push((key, entry)),
            Some(_) => _ = parts.index.remove(&key)?,
            None if kept <= live_bytes => {}
            None => parts.sheets.delete(&key),
        }
    }

    let used =
        |pack| live.get(&pack).into_iter().flatten().map(|(_, entry)| u64::from(entry.place.length)).sum::<u64>();
    let mut wasteful: Vec<(u32, u64)> =
        parts.packs.sizes().into_iter().filter(|&(pack, size)| used(pack) < size).collect();
    wasteful.sort_by_cached_key(|&(pack, size)| used(pack) * 1000 / size);
    parts.packs.seal();
    for (pack, _) in wasteful {
        if parts.bytes() <= disk_bytes {
            break;
        }
        for (key, entry) in live.remove(&pack).unwrap_or_default() {
            match parts.packs.read_record(entry.place) {
                Some(record) => {
                    parts.index.insert(&key, Entry { place: parts.packs.append(&record, limit)?, ..entry })?
                }
                None => _ = parts.index.remove(&key)?,
            }
        }
        // The index must stop pointing at a pack before the pack goes.
        parts.index.flush()?;
        parts.packs.delete(pack)?;
    }
    Ok(())
}
