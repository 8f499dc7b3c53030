//! When to scan what. Times count from any start that the caller likes.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

/// After a write has ended. Long enough for a tool that deletes a file and writes it anew.
const SETTLE: Duration = Duration::from_millis(25);
/// After a write that may go on, and after an overflow of events.
const SETTLE_LONG: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    NewWatch,
    Changed,
    Writing,
    EventsLost,
    /// No event can be counted on.
    Poll,
}

pub struct Debounce<T>(HashMap<T, Duration>);

impl<T: Eq + Hash> Debounce<T> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    pub fn request(&mut self, scope: T, cause: Cause, now: Duration) {
        // An event puts the scan off. The other causes can come without end, so an earlier time stands.
        match cause {
            Cause::NewWatch => _ = self.0.insert(scope, now),
            Cause::Changed => _ = self.0.insert(scope, now + SETTLE),
            Cause::Writing => _ = self.0.insert(scope, now + SETTLE_LONG),
            Cause::EventsLost => _ = self.0.entry(scope).or_insert(now + SETTLE_LONG),
            Cause::Poll => _ = self.0.entry(scope).or_insert(now + POLL),
        }
    }

    pub fn contains(&self, scope: &T) -> bool {
        self.0.contains_key(scope)
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.0.values().min().copied()
    }

    pub fn take_due(&mut self, now: Duration) -> Vec<T> {
        self.0.extract_if(|_, due| *due <= now).map(|(scope, _)| scope).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_file_is_scanned_once_soon_after_its_last_write() {
        let mut debounce = Debounce::new();
        debounce.request("a", Cause::Writing, Duration::ZERO);
        debounce.request("a", Cause::Writing, 400 * MS);
        assert!(debounce.take_due(500 * MS).is_empty());
        debounce.request("a", Cause::Changed, 600 * MS);
        assert_eq!(debounce.next_due(), Some(625 * MS));
        assert_eq!(debounce.take_due(625 * MS), ["a"]);
        assert_eq!(debounce.next_due(), None);
    }

    #[test]
    fn a_flood_of_overflows_does_not_put_the_scan_off() {
        let mut debounce = Debounce::new();
        for time in 0..500 {
            debounce.request("a", Cause::EventsLost, time * MS);
            debounce.request("a", Cause::Poll, time * MS);
        }
        assert_eq!(debounce.take_due(500 * MS), ["a"]);
    }
}
