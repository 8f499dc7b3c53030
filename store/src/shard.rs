//! The part of the index for one range of keys. Whoever changes an entry holds its shard's lock.
//!
//! In a large index nearly every look-up makes sled read a page from disk, so the entries in use stay in memory. Their
//! times of use wait there too, since a warm build has thousands of hits and should write nothing for them.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::entry::{self, Entry};
use crate::generation::Generation;
use crate::record::Key;

/// With ten million entries, work on a whole shard still takes only a tenth of a second.
pub const SHARDS: usize = 1024;
const KEYS_PER_SHARD: usize = (1 << 16) / SHARDS;

/// What fills a hash table of 1,024 slots. All shards together hold 917,504 entries in 49 MiB.
const MAX_RECENT: usize = 896;

pub struct Shard {
    keys: RangeInclusive<Key>,
    generation: Arc<Generation>,
    /// The one before, for as long as it is the valid one on disk. It gets every change too.
    outgoing: Option<Arc<Generation>>,
    recent: FxHashMap<Key, Recent>,
}

#[derive(Clone, Copy)]
struct Recent {
    entry: Entry,
    /// The time of use that sled has.
    saved: u64,
}

pub fn number_of(key: &Key) -> usize {
    usize::from(u16::from_be_bytes([key[0], key[1]])) / KEYS_PER_SHARD
}

fn key_starting_with(prefix: usize, rest: u8) -> Key {
    let mut key = [rest; 20];
    key[..2].copy_from_slice(&(prefix as u16).to_be_bytes());
    key
}

impl Shard {
    pub fn new(number: usize, generation: Arc<Generation>) -> Self {
        let first = number * KEYS_PER_SHARD;
        let keys = key_starting_with(first, 0)..=key_starting_with(first + KEYS_PER_SHARD - 1, u8::MAX);
        Self { keys, generation, outgoing: None, recent: FxHashMap::default() }
    }

    pub fn get(&mut self, key: &Key) -> io::Result<Option<Entry>> {
        if let Some(recent) = self.recent.get(key) {
            return Ok(Some(recent.entry));
        }
        let Some(entry) = self.generation.get(key)? else { return Ok(None) };
        self.remember(key, entry).map(|()| Some(entry))
    }

    /// For an entry that [`Self::get`] has just found.
    pub fn note_use(&mut self, key: &Key) {
        if let Some(recent) = self.recent.get_mut(key) {
            recent.entry.last_used = entry::now();
        }
    }

    fn remember(&mut self, key: &Key, entry: Entry) -> io::Result<()> {
        if let Some(recent) = self.recent.get_mut(key) {
            *recent = Recent { entry, saved: entry.last_used };
            return Ok(());
        }
        if self.recent.len() >= MAX_RECENT {
            let mut all: Vec<(Key, Recent)> = self.recent.drain().collect();
            all.sort_unstable_by_key(|(_, recent)| recent.entry.last_used);
            self.recent.extend(all.split_off(MAX_RECENT / 8));
            for (key, recent) in all.into_iter().filter(|(_, recent)| recent.entry.last_used != recent.saved) {
                self.set(&key, Some(recent.entry))?;
            }
        }
        self.recent.insert(*key, Recent { entry, saved: entry.last_used });
        Ok(())
    }

    fn set(&self, key: &Key, entry: Option<Entry>) -> io::Result<Option<Entry>> {
        if let Some(outgoing) = &self.outgoing {
            outgoing.set(key, entry)?;
        }
        self.generation.set(key, entry)
    }

    fn attach(&self, key: &Key, record: Option<&[u8]>) -> io::Result<()> {
        self.outgoing.iter().chain([&self.generation]).try_for_each(|generation| generation.attach(key, record))
    }

    /// Returns the entry that was there.
    pub fn insert(&mut self, key: &Key, entry: Entry, attachment: Option<&[u8]>) -> io::Result<Option<Entry>> {
        // First, so that no crash leaves the entry without it.
        if attachment.is_some() {
            self.attach(key, attachment)?;
        }
        let replaced = self.set(key, Some(entry))?;
        // Looking for one costs a large page, which new keys are spared.
        if attachment.is_none() && replaced.is_some() {
            self.attach(key, None)?;
        }
        self.remember(key, entry).map(|()| replaced)
    }

    /// Leaves the attachment as it is, and does not count as a use.
    pub fn update(&mut self, key: &Key, entry: Entry) -> io::Result<()> {
        self.set(key, Some(entry))?;
        if let Some(recent) = self.recent.get_mut(key) {
            *recent = Recent { entry, saved: entry.last_used };
        }
        Ok(())
    }

    /// Like [`Self::get`], but it pushes nothing out of memory.
    pub fn peek(&self, key: &Key) -> io::Result<Option<Entry>> {
        self.recent.get(key).map_or_else(|| self.generation.get(key), |recent| Ok(Some(recent.entry)))
    }

    pub fn remove(&mut self, key: &Key) -> io::Result<Option<Entry>> {
        self.recent.remove(key);
        let removed = self.set(key, None)?;
        self.attach(key, None).map(|()| removed)
    }

    pub fn attachment(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        self.generation.attachment(key)
    }

    pub fn attachments(&self) -> io::Result<FxHashMap<Key, Vec<u8>>> {
        Ok(self.generation.attachments(self.keys.clone())?.into_iter().collect())
    }

    pub fn entries(&self) -> io::Result<Vec<(Key, Entry)>> {
        let latest = |(key, saved)| (key, self.recent.get(&key).map_or(saved, |recent| recent.entry));
        Ok(self.generation.entries(self.keys.clone())?.into_iter().map(latest).collect())
    }

    pub fn recent_entries(&self) -> impl Iterator<Item = Entry> {
        self.recent.values().map(|recent| recent.entry)
    }

    /// Saves the times of use that are more than `slack` from the saved ones.
    pub fn save_uses(&mut self, slack: Duration) -> io::Result<()> {
        let is_behind = |recent: &Recent| Duration::from_micros(recent.entry.last_used.abs_diff(recent.saved)) > slack;
        let behind = self.recent.iter().filter(|(_, recent)| is_behind(recent));
        let mut behind: Vec<(Key, Entry)> = behind.map(|(key, recent)| (*key, recent.entry)).collect();
        behind.sort_unstable_by_key(|&(key, _)| key);
        behind.into_iter().try_for_each(|(key, entry)| self.update(&key, entry))
    }

    /// Copies the entries that `keeps` accepts, and reads from `next` from now on.
    pub fn move_to(&mut self, next: &Arc<Generation>, keeps: impl Fn(Entry) -> bool) -> io::Result<()> {
        let attachments = self.attachments()?;
        for (key, entry) in self.entries()?.into_iter().filter(|&(_, entry)| keeps(entry)) {
            if let Some(record) = attachments.get(&key) {
                next.attach(&key, Some(record))?;
            }
            next.set(&key, Some(entry))?;
        }
        self.recent = self.recent.drain().filter(|(_, recent)| keeps(recent.entry)).collect();
        self.outgoing = Some(std::mem::replace(&mut self.generation, next.clone()));
        Ok(())
    }

    /// Ends a move, either way.
    pub fn settle_on(&mut self, generation: &Arc<Generation>) {
        (self.generation, self.outgoing) = (generation.clone(), None);
    }
}
