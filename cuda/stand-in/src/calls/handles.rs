//! The handles that the driver gives out.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::card::counts;
use crate::queue::Queue;
use crate::rules::broken;

pub static STREAMS: Handles<Queue> = Handles::new("stream");

/// The live objects of one kind. No handle is given out twice, so the use of a released one shows.
pub struct Handles<T> {
    kind: &'static str,
    live: Mutex<BTreeMap<usize, Arc<T>>>,
}

impl<T> Handles<T> {
    pub const fn new(kind: &'static str) -> Self {
        Self { kind, live: Mutex::new(BTreeMap::new()) }
    }

    pub fn add(&self, object: T) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        self.add_as(NEXT.fetch_add(1, Relaxed), object)
    }

    pub fn add_as(&self, handle: usize, object: T) -> usize {
        self.live.lock().unwrap().insert(handle, Arc::new(object));
        counts().live_handles += 1;
        handle
    }

    pub fn get(&self, handle: usize) -> Arc<T> {
        self.expect_live(self.live.lock().unwrap().get(&handle).cloned())
    }

    pub fn remove(&self, handle: usize) -> Arc<T> {
        let object = self.expect_live(self.live.lock().unwrap().remove(&handle));
        counts().live_handles -= 1;
        object
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.live.lock().unwrap().values().cloned().collect()
    }

    fn expect_live(&self, found: Option<Arc<T>>) -> Arc<T> {
        found.unwrap_or_else(|| broken(format_args!("a {} must have been made, and not released", self.kind)))
    }
}
