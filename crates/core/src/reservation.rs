//! A bound on the response bodies that are held in memory until they are recorded.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Every response may keep this much, so that no receiver can cost another its error message.
const GUARANTEED_BYTES: usize = 2048;

/// One response's part of the bytes that all of them hold. It is given back on drop.
#[derive(Debug, Default)]
pub struct Reservation {
    in_use: Arc<AtomicUsize>,
    limit: usize,
    held: usize,
}

impl Reservation {
    pub fn new(in_use: &Arc<AtomicUsize>, limit: usize) -> Self {
        Self { in_use: Arc::clone(in_use), limit, held: 0 }
    }

    /// How many of `wanted` more bytes may be kept.
    pub fn take(&mut self, wanted: usize) -> usize {
        let free = self.limit.saturating_sub(self.in_use.load(Relaxed));
        let granted = wanted.min(free.max(GUARANTEED_BYTES.saturating_sub(self.held)));
        self.in_use.fetch_add(granted, Relaxed);
        self.held += granted;
        granted
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.in_use.fetch_sub(self.held, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_a_response_keeps_only_its_beginning() {
        let in_use = Arc::default();
        let mut first = Reservation::new(&in_use, 10_000);
        assert_eq!((first.take(6000), first.take(6000)), (6000, 4000));
        assert_eq!(Reservation::new(&in_use, 10_000).take(6000), GUARANTEED_BYTES);
        drop(first);
        assert_eq!(Reservation::new(&in_use, 10_000).take(6000), 6000);
    }
}
