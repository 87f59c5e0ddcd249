//! OAuth2 tokens that are still good. They are kept in memory only.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;

use angarium_core::attempt::Failure;

/// A failure stands for this long, so that the requests which waited do not each ask in turn.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Token {
    pub header: HeaderValue,
    pub fetched_at: Instant,
}

type Slot = tokio::sync::Mutex<Option<(Result<Token, Failure>, Instant)>>;

#[derive(Default)]
pub struct Tokens(Mutex<HashMap<[u8; 32], Arc<Slot>>>);

impl Tokens {
    /// The token for `key`, unless it is `rejected`. Only one request at a time runs `fetch`.
    pub async fn get(
        &self,
        key: [u8; 32],
        rejected: Option<&Token>,
        fetch: impl Future<Output = Result<(HeaderValue, Duration), Failure>>,
    ) -> Result<Token, Failure> {
        let slot = self.slot(key);
        let mut held = slot.lock().await;
        if let Some((known, expires_at)) = &*held
            && Instant::now() < *expires_at
            && !known.as_ref().is_ok_and(|known| Some(known.fetched_at) == rejected.map(|old| old.fetched_at))
        {
            return known.clone();
        }
        let (fetched, now) = (fetch.await, Instant::now());
        let lifetime = fetched.as_ref().map_or(FAILURE_LIFETIME, |(_, lifetime)| *lifetime);
        let token = fetched.map(|(header, _)| Token { header, fetched_at: now });
        *held = Some((token.clone(), now + lifetime));
        token
    }

    fn slot(&self, key: [u8; 32]) -> Arc<Slot> {
        let mut slots = self.0.lock();
        // Before the map would grow, which spreads the cost of looking through it.
        if slots.len() == slots.capacity() && !slots.contains_key(&key) {
            let is_live =
                |held: &Option<(_, Instant)>| held.as_ref().is_some_and(|(_, at)| Instant::now() < *at);
            slots.retain(|_, slot| slot.try_lock().map_or(true, |held| is_live(&held)));
        }
        Arc::clone(slots.entry(key).or_default())
    }
}
