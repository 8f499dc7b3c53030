//! Integers of any bit width. Arithmetic is done without bounds and wrapped afterwards.

use std::fmt;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use dashu_int::IBig;

/// A bit pattern of a given width, held as its two's complement value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Int {
    width: u32,
    signed: IBig,
}

impl Int {
    /// The low `width` bits of `value`. A width of zero counts as one.
    pub fn new(width: u32, value: i128) -> Self {
        Self::wrapping(width.max(1), value.into())
    }

    /// Reads a decimal number, which may be negative.
    pub fn parse(width: u32, decimal: &str) -> Option<Self> {
        Some(Self::wrapping(width.max(1), decimal.parse().ok()?))
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    /// The signed value, if it fits.
    pub fn to_i128(&self) -> Option<i128> {
        i128::try_from(&self.signed).ok()
    }

    /// The bits, least significant word first.
    pub fn words(&self) -> Vec<u64> {
        let bytes = self.unsigned().to_le_bytes();
        let byte = |at: usize| bytes.get(at).copied().unwrap_or(0);
        let word = |word: usize| u64::from_le_bytes(std::array::from_fn(|offset| byte(8 * word + offset)));
        (0..self.width.div_ceil(64) as usize).map(word).collect()
    }

    pub fn is_zero(&self) -> bool {
        self.signed.is_zero()
    }

    pub(crate) fn wrapping(width: u32, value: IBig) -> Self {
        Self { width, signed: wrap(width, value) }
    }

    pub(crate) fn signed(&self) -> &IBig {
        &self.signed
    }

    pub(crate) fn unsigned(&self) -> IBig {
        if self.signed < IBig::ZERO { &self.signed + power_of_two(self.width) } else { self.signed.clone() }
    }
}

pub(crate) fn power_of_two(exponent: u32) -> IBig {
    if exponent < 127 { IBig::from(1u128 << exponent) } else { IBig::ONE << exponent as usize }
}

/// The signed value of the low `width` bits.
pub(crate) fn wrap(width: u32, value: IBig) -> IBig {
    if let (Some(spare), Ok(small)) = (128u32.checked_sub(width), i128::try_from(&value)) {
        return IBig::from(small << spare >> spare);
    }
    let half = power_of_two(width - 1);
    ((value + &half) & (power_of_two(width) - IBig::ONE)) - half
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.width == 1 { write!(f, "{}", !self.is_zero()) } else { write!(f, "{}", self.signed) }
    }
}

impl Encode for Int {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.width.encode(encoder)?;
        match self.to_i128() {
            Some(small) if self.width <= 128 => small.encode(encoder),
            _ => self.signed.to_le_bytes().encode(encoder),
        }
    }
}

impl<Context> Decode<Context> for Int {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        match u32::decode(decoder)? {
            width @ 1..=128 => Ok(Self::new(width, i128::decode(decoder)?)),
            width @ 129..=MAX_WIDTH => Ok(Self::wrapping(width, IBig::from_le_bytes(&Vec::<u8>::decode(decoder)?))),
            _ => Err(DecodeError::Other("an integer's width is out of range")),
        }
    }
}

bincode::impl_borrow_decode!(Int);

/// Twice LLVM's widest integer, since a trip count may need twice the width of its counter.
const MAX_WIDTH: u32 = 1 << 24;
