//! What all handles on one engine share, and the thread that tidies up behind its operations.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use attick_process::{Process, Role, Thread};

use super::error::EngineError;
use super::registry::{Facts, Registry};

const REAPER_PAUSE: Duration = Duration::from_millis(1);

pub struct Shared {
    /// The only one in which the engine works.
    process: Process,
    pub facts: Arc<Facts>,
    /// `None` once the engine is dropped.
    registry: Mutex<Option<Registry>>,
}

impl Shared {
    pub fn new(registry: Registry) -> Arc<Self> {
        let facts = registry.facts.clone();
        Arc::new(Self { process: Process::current(), facts, registry: Mutex::new(Some(registry)) })
    }

    pub fn with_registry<T>(
        &self,
        action: impl FnOnce(&mut Registry) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        // Before the lock, which a thread of the parent may have held.
        if self.process.is_forked() {
            return Err(EngineError::Forked);
        }
        let mut registry = self.registry.lock().unwrap_or_else(PoisonError::into_inner);
        action(registry.as_mut().ok_or(EngineError::Stopped)?)
    }

    /// Lets the commands that have come back reach whoever waits for them.
    pub fn collect(&self) -> Result<(), EngineError> {
        self.with_registry(|registry| {
            registry.collect();
            Ok(())
        })
    }

    /// Like `with_registry`, for an operation that leaves work for later: a swap to end, or a model to free.
    pub fn with_reaper<T>(
        self: &Arc<Self>,
        action: impl FnOnce(&mut Registry) -> Result<T, EngineError>,
    ) -> Result<T, EngineError> {
        self.with_registry(|registry| {
            if !registry.is_reaper_running {
                let shared = self.clone();
                let role = Role::Background { core: None };
                registry.keep_thread(Thread::spawn("attick-swap", role, move || shared.reap())?);
                registry.is_reaper_running = true;
            }
            action(registry)
        })
    }

    /// Ends once there is no swap and every command has come back, or the engine has gone.
    fn reap(&self) {
        let turn = |registry: &mut Registry| {
            registry.settle_swaps();
            registry.is_reaper_running = registry.topics.values().any(|topic| topic.swap.is_some())
                || registry.outboxes.iter().any(|outbox| outbox.in_flight > 0);
            Ok(registry.is_reaper_running)
        };
        while self.with_registry(turn).unwrap_or(false) {
            std::thread::sleep(REAPER_PAUSE);
        }
    }

    /// Frees the registry. Its shards must have stopped.
    pub fn stop(&self) {
        // Outside the lock, since that waits for threads which take it.
        let registry = self.registry.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(registry);
    }
}
