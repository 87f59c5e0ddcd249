//! Keeping one token's requests from taking every database connection.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

pub type Turn = OwnedSemaphorePermit;

pub struct Turns {
    each: usize,
    busy: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Turns {
    pub fn new(each: usize) -> Self {
        Self { each, busy: Mutex::default() }
    }

    pub async fn take(&self, authorization: &str) -> Option<Turn> {
        let token = angarium_core::text::trim(authorization).split_whitespace().last().unwrap_or_default();
        let mut busy = self.busy.lock().await;
        busy.retain(|_, line| line.strong_count() > 0);
        let line =
            busy.get(token).and_then(Weak::upgrade).unwrap_or_else(|| Semaphore::new(self.each).into());
        busy.insert(token.to_owned(), Arc::downgrade(&line));
        drop(busy);
        line.acquire_owned().await.ok()
    }
}
