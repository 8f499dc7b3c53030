//! What the index says about a key.

use std::time::SystemTime;

use crate::pack::Place;

/// Stored as little-endian pack, offset and length (4 bytes each), then microseconds since 1970 (8 bytes).
#[derive(Clone, Copy)]
pub struct Entry {
    pub place: Place,
    pub last_used: u64,
}

impl Entry {
    pub fn to_bytes(self) -> Vec<u8> {
        let Place { pack, offset, length } = self.place;
        [[pack, offset, length].map(u32::to_le_bytes).as_flattened(), &self.last_used.to_le_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (place, time) = bytes.split_last_chunk()?;
        let [pack, offset, length] = <[[u8; 4]; 3]>::try_from(place.as_chunks().0).ok()?.map(u32::from_le_bytes);
        Some(Self { place: Place { pack, offset, length }, last_used: u64::from_le_bytes(*time) })
    }
}

pub fn microseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as u64)
}

pub fn now() -> u64 {
    microseconds(SystemTime::now())
}
