//! What is known of an input once it has been read, and how the store keeps that.
//!
//! An edit changes a few symbols but renumbers many. So symbols are stored in runs, without their names and numbers,
//! each under the hash of its contents, and two versions of an input share nearly all of them.

use std::sync::Arc;

use bincode::{Decode, Encode};
use optd_jobs::{Blob, DebugInfo, Digest, Extracted, Fallback, Name, Split, Symbol, wire};
use optd_store::Store;
use rustc_hash::FxHashSet;

use crate::unsplit::Division;

/// A run ends where a symbol's own contents say so, after about this many.
const RUN_LENGTH: u32 = 64;

#[derive(Clone, Encode, Decode)]
pub struct Summary {
    /// The names of the functions that it defines.
    pub functions: Vec<Name>,
    pub warnings: Vec<String>,
    /// Whether its assembly reads other files, so that equal IR does not mean equal output.
    pub includes_files: bool,
    pub parts: Result<Arc<Parts>, Fallback>,
    /// Whether it was read as a program's only input, if that matters. The constructors of such an input are evaluated.
    pub is_alone: Option<bool>,
    /// The store's entries that hold it.
    pub keys: Vec<Digest>,
    /// About how many bytes of memory it takes.
    pub footprint: usize,
}

#[derive(Clone, Encode, Decode)]
pub struct Parts {
    pub split: Split,
    pub division: Division,
    /// The IR of its unsplit group.
    pub extracted: Option<Extracted>,
}

/// The entry under a summary's own key.
#[derive(Encode, Decode)]
struct Head {
    /// Without symbols and debug info.
    summary: Summary,
    names: Vec<Name>,
    /// Each definition's references, origins and immediates.
    numbers: Vec<u32>,
    runs: Vec<Digest>,
    debug: Option<Digest>,
}

fn numbers(symbol: &mut Symbol) -> impl Iterator<Item = &mut u32> {
    let definition = symbol.definition.iter_mut();
    definition.flat_map(|it| {
        it.references.iter_mut().map(|reference| &mut reference.symbol).chain(&mut it.origins).chain(&mut it.immediates)
    })
}

fn put(store: &Store, key: Digest, value: &impl Encode) {
    if let Ok(bytes) = wire::encode(value).and_then(|bytes| wire::encode(&Blob::compressed(&bytes))) {
        store.put(&key.0, &bytes, None);
    }
}

fn get<T: Decode<()>>(store: &Store, key: Digest) -> Option<T> {
    wire::decode(&wire::decode::<Blob>(&store.get(&key.0)?).ok()?.bytes().ok()?).ok()
}

/// Stores a value under a hash of its `contents`, unless it is there.
fn put_once(store: &Store, contents: impl std::hash::Hash, value: &impl Encode) -> Digest {
    let key = Digest::of(&(optd_jobs::SOURCE, contents));
    if !store.touch(&key.0) {
        put(store, key, value);
    }
    key
}

/// Lets equal headers share their bytes, and returns how much memory it all takes then.
pub fn compact(split: &mut Split) -> usize {
    let mut headers: FxHashSet<Blob> = FxHashSet::default();
    let mut bytes = size_of_val(&*split.symbols) + split.notes.footprint();
    if let DebugInfo::Described(description) = &split.debug {
        bytes += description.footprint();
    }
    for symbol in &mut split.symbols {
        match headers.get(&symbol.header) {
            Some(header) => symbol.header = header.clone(),
            None => _ = headers.insert(symbol.header.clone()),
        }
        bytes += symbol.name.len() + 2 * size_of::<usize>();
        if let Some(definition) = &symbol.definition {
            bytes += definition.body.footprint() + size_of_val(&*definition.references);
            bytes += size_of_val(&*definition.immediates) + definition.image.as_ref().map_or(0, |it| it.footprint());
        }
    }
    bytes + headers.iter().map(Blob::footprint).sum::<usize>()
}

impl Summary {
    /// Also fills in [`Self::keys`].
    pub fn save(&mut self, store: &Store, key: Digest) {
        let (names, numbers_so_far, runs, debug) = Default::default();
        let mut head = Head { summary: self.clone(), names, numbers: numbers_so_far, runs, debug };
        head.summary.keys.clear();
        if let Ok(parts) = &mut head.summary.parts {
            let split = &mut Arc::make_mut(parts).split;
            let mut symbols = std::mem::take(&mut split.symbols);
            let nameless = Name::default();
            for symbol in &mut symbols {
                head.names.push(std::mem::replace(&mut symbol.name, nameless.clone()));
                head.numbers.extend(numbers(symbol).map(std::mem::take));
            }
            let ends_run = |symbol: &Symbol| {
                symbol.definition.as_ref().is_some_and(|it| it.body.digest().abbreviated().is_multiple_of(RUN_LENGTH))
            };
            head.runs = symbols.split_inclusive(ends_run).map(|run| put_once(store, run, &run)).collect();
            if let DebugInfo::Described(_) = split.debug
                && let Ok(bytes) = wire::encode(&std::mem::replace(&mut split.debug, DebugInfo::Absent))
            {
                head.debug = Some(put_once(store, Digest::of_bytes(&bytes), &bytes));
            }
        }
        put(store, key, &head);
        self.keys = head.runs.into_iter().chain(head.debug).chain([key]).collect();
    }

    pub fn load(store: &Store, key: Digest) -> Option<Self> {
        let Head { mut summary, names, numbers: saved, runs, debug } = get(store, key)?;
        if let Ok(parts) = &mut summary.parts {
            let split = &mut Arc::make_mut(parts).split;
            split.symbols.reserve_exact(names.len());
            for &run in &runs {
                split.symbols.extend(get::<Vec<Symbol>>(store, run)?);
            }
            let mut saved = saved.into_iter();
            for (symbol, name) in split.symbols.iter_mut().zip(names) {
                symbol.name = name;
                for number in numbers(symbol) {
                    *number = saved.next()?;
                }
            }
            compact(split);
            if let Some(debug) = debug {
                split.debug = wire::decode(&get::<Vec<u8>>(store, debug)?).ok()?;
            }
        }
        summary.keys = runs.into_iter().chain(debug).chain([key]).collect();
        Some(summary)
    }
}
