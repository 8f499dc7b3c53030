//! A field that is encoded from a reference, and decoded as a value of its own.

use std::borrow::Cow;

use bincode::de::{BorrowDecode, BorrowDecoder, Decoder};
use bincode::error::DecodeError;
use bincode::{Decode, Encode};

/// bincode cannot derive `Decode` for a struct with a plain [`Cow`].
#[derive(Encode)]
#[bincode(encode_bounds = "T: Encode")]
pub struct Lent<'a, T: Clone>(pub Cow<'a, T>);

impl<'a, T: Clone> From<&'a T> for Lent<'a, T> {
    fn from(value: &'a T) -> Self {
        Self(Cow::Borrowed(value))
    }
}

impl<Context, T: Clone + Decode<Context>> Decode<Context> for Lent<'_, T> {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Cow::decode(decoder).map(Self)
    }
}

impl<'de, Context, T: Clone + Decode<Context>> BorrowDecode<'de, Context> for Lent<'_, T> {
    fn borrow_decode<D: BorrowDecoder<'de, Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Self::decode(decoder)
    }
}
