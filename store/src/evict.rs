//! Eviction: choose what was used longest ago, delete the emptiest packs once the rest of their records have been
//! copied, and rewrite the index. Packs go first to make room for the two indexes.
//!
//! Readers and writers go on meanwhile. No lock is held for more than one record or one shard, and each step leaves a
//! store that opens with everything that was to be kept.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

use crate::entry::Entry;
use crate::pack::Place;
use crate::parts::Parts;
use crate::turns::Turn;
use crate::{generation, record};

/// Percentages of the limit. An eviction starts early, so that there is room to write while it runs, and goes well below
/// that, so that the next few builds do not start another.
const START_AT: u64 = 90;
const KEEP_LIVE: u64 = 65;
const KEEP_ON_DISK: u64 = 75;

/// What an entry takes in a newly written index, and how many times over sled stores an attachment there.
const INDEX_BYTES_PER_ENTRY: u32 = 200;
const INDEX_GROWTH: u32 = 3;

/// Starts an eviction on a thread of its own if one is due, after a writer has `added` so many bytes.
pub fn keep_to(parts: &Arc<Parts>, limit: u64, added: u64) -> io::Result<()> {
    let share = move |percent| limit / 100 * percent;
    let due = || {
        // Even an empty index takes some room, which no eviction can free.
        let holds_anything = parts.packs.bytes() + parts.replaceables.bytes() > 0;
        Some(parts.bytes()).filter(|&bytes| holds_anything && bytes > share(START_AT))
    };
    if let Some(turn) = parts.turns.take_if(due)? {
        let parts = parts.clone();
        std::thread::Builder::new().name("evict".into()).spawn(move || {
            let outcome = Eviction { parts: &parts, turn: &turn, limit }.run(share(KEEP_LIVE), share(KEEP_ON_DISK));
            generation::close(parts);
            turn.end(outcome);
        })?;
    }
    parts.turns.hold_back(added, limit)
}

/// Keeps the most recently used `size` bytes, and nothing that is dead.
pub fn collect(parts: &Parts, size: u64, limit: u64) -> io::Result<()> {
    Eviction { parts, turn: &parts.turns.wait(parts.bytes())?, limit }.run(size, 0)
}

/// Returns how many entries there were. Being used meanwhile saves none of them.
pub fn clear(parts: &Parts) -> io::Result<usize> {
    let turn = parts.turns.wait(parts.bytes())?;
    let count = parts.count()?;
    for pack in parts.packs.seal().into_keys() {
        parts.packs.delete(pack)?;
    }
    parts.epoch.advance();
    parts.index.rewrite(|entry| parts.holds(entry), || turn.may_go_on()).map(|()| count)
}

/// The higher, the longer an entry stays. A rebuilt index has no times, and then the later record wins.
type Rank = (u64, Place);

fn rank(entry: Entry) -> Rank {
    (entry.last_used, entry.place)
}

/// An entry, or a replaceable value. There is one for each, so it does without the key.
struct Candidate {
    rank: Rank,
    /// What keeping it takes besides its record in a pack.
    other_bytes: u32,
}

const IN_NO_PACK: Place = Place { pack: 0, offset: 0, length: 0 };

struct Choice {
    /// The highest rank that goes. Whatever is used or put from now on ranks above it.
    cutoff: Option<Rank>,
    /// The records that stay, by pack.
    live: BTreeMap<u32, Vec<Place>>,
    other_bytes: u64,
}

impl Choice {
    fn new(mut candidates: Vec<Candidate>, live_bytes: u64) -> Self {
        candidates.sort_unstable_by_key(|candidate| Reverse(candidate.rank));
        let (mut choice, mut bytes) = (Self { cutoff: None, live: BTreeMap::new(), other_bytes: 0 }, 0);
        for Candidate { rank: rank @ (_, place), other_bytes } in candidates {
            bytes += u64::from(place.length) + u64::from(other_bytes);
            if bytes > live_bytes {
                choice.cutoff = Some(rank);
                break;
            }
            choice.other_bytes += u64::from(other_bytes);
            if place != IN_NO_PACK {
                choice.live.entry(place.pack).or_default().push(place);
            }
        }
        choice
    }

    fn keeps(&self, rank: Rank) -> bool {
        Some(rank) > self.cutoff
    }

    /// Which packs to rewrite, the emptiest first, so that all take at most `bytes` or none has anything dead in it.
    fn wasteful(&self, sizes: BTreeMap<u32, u64>, bytes: u64) -> Vec<u32> {
        let mut excess = sizes.values().sum::<u64>().saturating_sub(bytes);
        let used = |pack| self.live.get(&pack).into_iter().flatten().map(|place| u64::from(place.length)).sum::<u64>();
        let mut packs: Vec<_> = sizes.into_iter().map(|(pack, size)| (pack, size, used(pack))).collect();
        packs.retain(|&(_, size, used)| used < size);
        packs.sort_by_key(|&(_, size, used)| used * 1000 / size);
        let mut chosen = Vec::new();
        for (pack, size, used) in packs {
            if excess > 0 {
                chosen.push(pack);
                excess = excess.saturating_sub(size - used);
            }
        }
        chosen
    }
}

struct Eviction<'a> {
    parts: &'a Parts,
    turn: &'a Turn,
    limit: u64,
}

impl Eviction<'_> {
    /// Keeps the most recently used `live_bytes`, in at most `disk_bytes` if rewriting packs can bring that about.
    fn run(&self, live_bytes: u64, disk_bytes: u64) -> io::Result<()> {
        let Self { parts, turn, .. } = self;
        let (sealed, replaceables) = (parts.packs.seal(), parts.replaceables.list()?);
        let mut candidates = self.entries()?;
        candidates.extend(replaceables.iter().map(|file| Candidate {
            rank: (file.last_used, IN_NO_PACK),
            other_bytes: file.size.try_into().unwrap_or(u32::MAX),
        }));
        let choice = Choice::new(candidates, live_bytes);

        for file in replaceables.iter().filter(|file| !choice.keeps((file.last_used, IN_NO_PACK))) {
            parts.replaceables.evict(file);
        }
        let wasteful = choice.wasteful(sealed, disk_bytes.saturating_sub(choice.other_bytes));
        let keeps = |entry| choice.keeps(rank(entry)) && parts.holds(entry);
        let outcome = (wasteful.into_iter().try_for_each(|pack| self.vacate(pack, &choice)))
            .and_then(|()| parts.index.rewrite(keeps, || turn.may_go_on()));
        if choice.cutoff.is_some() {
            parts.epoch.advance();
        }
        outcome
    }

    fn entries(&self) -> io::Result<Vec<Candidate>> {
        let mut candidates = Vec::new();
        for shard in self.parts.index.shards() {
            self.turn.may_go_on()?;
            let attachments = shard.attachments()?;
            for (key, entry) in shard.entries()?.into_iter().filter(|&(_, entry)| self.parts.holds(entry)) {
                let attached = attachments.get(&key).map_or(0, Vec::len) as u32;
                let other_bytes = INDEX_BYTES_PER_ENTRY + attached * INDEX_GROWTH;
                candidates.push(Candidate { rank: rank(entry), other_bytes });
            }
        }
        Ok(candidates)
    }

    fn vacate(&self, pack: u32, choice: &Choice) -> io::Result<()> {
        let mut live = choice.live.get(&pack).cloned().unwrap_or_default();
        live.sort_unstable();
        self.copy(&live)?;
        // These were to go, and have been used since.
        let mut revived = Vec::new();
        for shard in self.parts.index.shards() {
            let kept = shard.recent_entries().filter(|&entry| entry.place.pack == pack && choice.keeps(rank(entry)));
            revived.extend(kept.map(|entry| entry.place));
        }
        self.copy(&revived)?;
        self.parts.index.flush()?;
        self.parts.packs.delete(pack)
    }

    /// Copies the records that the index still points at.
    fn copy(&self, places: &[Place]) -> io::Result<()> {
        let Parts { index, packs, epoch, .. } = self.parts;
        for &place in places {
            self.turn.may_go_on()?;
            let record = match packs.read_record(place) {
                // A bad sector must not stand in the way of every eviction.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => None,
                other => other?,
            };
            let record = record.unwrap_or_default();
            let Some((key, _)) = record::check(&record) else {
                if record::void_length(&record).is_none() {
                    epoch.advance();
                }
                continue;
            };
            let mut shard = index.shard(&key);
            if let Some(entry) = shard.peek(&key)?.filter(|entry| entry.place == place) {
                shard.update(&key, Entry { place: packs.append(&record, self.limit)?, ..entry })?;
            }
        }
        Ok(())
    }
}
