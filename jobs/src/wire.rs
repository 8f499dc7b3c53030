//! The one place that turns values into bytes, for sockets and for the store.
//!
//! bincode's bytes carry no schema, so whoever sends or stores them also says which version they are.

use std::io::{self, Read, Write};

use bincode::config::{self, Config};
use bincode::{Decode, Encode};

/// The largest message or stored value. It also bounds what a damaged length can make the decoder allocate.
pub const MAX_MESSAGE: usize = 1 << 31;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("malformed message: {0}")]
    Malformed(String),
    #[error("a message of {0} bytes is over the limit of {MAX_MESSAGE}")]
    TooLarge(usize),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn format() -> impl Config {
    config::standard().with_limit::<MAX_MESSAGE>()
}

pub fn encode(value: &impl Encode) -> Result<Vec<u8>, WireError> {
    bincode::encode_to_vec(value, format()).map_err(|error| WireError::Malformed(error.to_string()))
}

pub fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T, WireError> {
    match bincode::decode_from_slice(bytes, format()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok(_) => Err(WireError::Malformed("bytes follow the value".into())),
        Err(error) => Err(WireError::Malformed(error.to_string())),
    }
}

/// Writes one frame: a 32-bit little-endian length, then the value.
pub fn send(stream: &mut impl Write, value: &impl Encode) -> Result<(), WireError> {
    // In one write, so that the reader wakes once.
    let mut frame = Vec::with_capacity(4096);
    frame.extend([0; 4]);
    let length = bincode::encode_into_std_write(value, &mut frame, format())
        .map_err(|error| WireError::Malformed(error.to_string()))?;
    if length > MAX_MESSAGE {
        return Err(WireError::TooLarge(length));
    }
    frame[..4].copy_from_slice(&(length as u32).to_le_bytes());
    Ok(stream.write_all(&frame)?)
}

pub fn receive<T: Decode<()>>(stream: &mut impl Read) -> Result<T, WireError> {
    let mut prefix = [0; 4];
    stream.read_exact(&mut prefix)?;
    let length = u32::from_le_bytes(prefix) as usize;
    if length > MAX_MESSAGE {
        return Err(WireError::TooLarge(length));
    }
    // Past this much, memory is claimed only as the bytes really arrive.
    let mut bytes = Vec::with_capacity(length.min(64 << 20));
    if stream.take(length as u64).read_to_end(&mut bytes)? < length {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    decode(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_has_fixed_bytes() {
        let mut frame = Vec::new();
        send(&mut frame, &(300u32, "ab")).unwrap();
        assert_eq!(frame, [6, 0, 0, 0, 251, 44, 1, 2, b'a', b'b']);
        assert_eq!(receive::<(u32, String)>(&mut &frame[..]).unwrap(), (300, "ab".into()));
    }

    #[test]
    fn damaged_frames_are_errors() {
        assert!(matches!(receive::<u8>(&mut &[255, 255, 255, 255][..]), Err(WireError::TooLarge(_))));
        assert!(matches!(receive::<u8>(&mut &[9, 0, 0, 0, 1][..]), Err(WireError::Io(_))));
        assert!(matches!(receive::<u8>(&mut &[2, 0, 0, 0, 1, 1][..]), Err(WireError::Malformed(_))));
        assert!(decode::<Vec<u64>>(&[253, 0, 0, 0, 0, 0, 0, 0, 1]).is_err());
    }
}
