//! What the user says about the shared cache.

use std::str::FromStr;
use std::time::Duration;

use bincode::{Decode, Encode};
use serde::Serialize;

use crate::address::Address;
use crate::seal::Seal;

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// Without one, nothing touches the network.
    pub address: Option<Address>,
    pub mode: Mode,
    pub seal: Seal,
    /// The longest that one build waits for the remote, in all.
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    ReadOnly,
    #[default]
    ReadWrite,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::ReadWrite => "read-write",
        }
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = [Self::ReadOnly, Self::ReadWrite].into_iter().find(|mode| mode.name() == text);
        named.ok_or_else(|| "expected read-write or read-only".into())
    }
}
