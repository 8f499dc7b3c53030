//! What objects are called on the server.

use optd_store::Key;

/// The first two digits are a folder, for servers that keep objects as files.
pub fn object_name(key: &Key, extension: impl std::fmt::Display) -> String {
    format!("v1/{}/{}.{extension}", hex::encode(&key[..1]), hex::encode(&key[1..]))
}
