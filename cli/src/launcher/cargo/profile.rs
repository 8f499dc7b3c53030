//! Whether a profile optimizes, which decides before cargo starts whether optd takes part.
//!
//! A misreading would cost time and nothing more, since each crate's own level is in rustc's arguments.

use std::path::Path;

use optd_jobs::Level;
use toml::Value;

use super::settings::{Settings, look_up, read_table};

/// Ends a profile that inherits from itself.
const MAX_ANCESTORS: usize = 16;

/// `None` for an unoptimized profile, and for one that cargo will reject.
pub fn level(profile: &str, workspace_root: Option<&Path>, settings: &Settings) -> Option<Level> {
    let manifest = workspace_root.and_then(|root| read_table(&root.join("Cargo.toml"))).unwrap_or_default();
    let mut profile = profile.to_owned();
    for _ in 0..MAX_ANCESTORS {
        let get = |field: &str| {
            let key = format!("profile.{profile}.{field}");
            settings.value(&key).or_else(|| look_up(&manifest, &key).cloned())
        };
        if let Some(level) = get("opt-level") {
            let spelled = level.as_str().map_or_else(|| level.to_string(), String::from);
            return spelled.parse().ok().filter(|&level| level != Level::O0);
        }
        profile = match (&*profile, get("inherits")) {
            ("dev", _) => return None,
            ("release", _) => return Some(Level::O3),
            (_, Some(Value::String(parent))) => parent,
            ("test", _) => "dev".into(),
            ("bench", _) => "release".into(),
            // A package that is yet to be fetched may define it.
            _ => return workspace_root.is_none().then_some(Level::O3),
        };
    }
    None
}
