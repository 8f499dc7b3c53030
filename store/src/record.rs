//! The form of a value on disk. It says what it is and whether it is intact, without the index.
//!
//! | bytes | |
//! |---|---|
//! | 4 | `OPR1`, or `void` once the value has been removed or replaced |
//! | 16 | the start of the BLAKE3 hash of all that follows |
//! | 20 | the key |
//! | 4 | the length of the value, little-endian |
//! | | the value |

pub type Key = [u8; 20];

const MAGIC: &[u8; 4] = b"OPR1";
pub const VOID: &[u8; 4] = b"void";
const HASHED_FROM: usize = 20;
const HEADER: usize = 44;

pub fn seal(key: &Key, value: &[u8]) -> Vec<u8> {
    let mut record = [MAGIC, &[0; 16][..], key, &(value.len() as u32).to_le_bytes(), value].concat();
    let hash = blake3::hash(&record[HASHED_FROM..]);
    record[MAGIC.len()..HASHED_FROM].copy_from_slice(&hash.as_bytes()[..16]);
    record
}

/// The key and whole length of the record that `bytes` start with, if it is intact.
pub fn check(bytes: &[u8]) -> Option<(Key, usize)> {
    check_marked(MAGIC, bytes)
}

/// The whole length of the voided record that `bytes` start with. Its value could look like a record itself.
pub fn void_length(bytes: &[u8]) -> Option<usize> {
    check_marked(VOID, bytes).map(|(_, length)| length)
}

fn check_marked(mark: &[u8; 4], bytes: &[u8]) -> Option<(Key, usize)> {
    let (hash, rest) = bytes.strip_prefix(mark)?.split_first_chunk::<16>()?;
    let (key, rest) = rest.split_first_chunk()?;
    let length = HEADER + u32::from_le_bytes(*rest.first_chunk()?) as usize;
    (blake3::hash(bytes.get(HASHED_FROM..length)?).as_bytes()[..16] == *hash).then_some((*key, length))
}

/// The value, if `record` is exactly one intact record for `key`.
pub fn open(key: &Key, mut record: Vec<u8>) -> Option<Vec<u8>> {
    (check(&record)? == (*key, record.len())).then(|| {
        record.drain(..HEADER);
        record
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_fixed() {
        let record = seal(&[7; 20], b"hi");
        let hashed = [&[7; 20][..], &[2, 0, 0, 0], b"hi"].concat();
        assert_eq!(record, [b"OPR1", &blake3::hash(&hashed).as_bytes()[..16], &hashed].concat());
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let record = seal(&[7; 20], b"value");
        assert_eq!(open(&[7; 20], record.clone()).unwrap(), b"value");
        assert_eq!(open(&[8; 20], record.clone()), None);
        for bit in 0..record.len() * 8 {
            let mut flipped = record.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(open(&[7; 20], flipped), None);
            assert_eq!(open(&[7; 20], record[..bit / 8].to_vec()), None);
        }
    }
}
