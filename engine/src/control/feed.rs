//! What the control and a decoder tell each other with no lock: what the models need, and what a feed has.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use attick_market::{Needs, WireFormat};

use super::error::EngineError;

/// [`Needs`] that one thread writes and others read.
pub struct SharedNeeds(AtomicU64);

impl Default for SharedNeeds {
    fn default() -> Self {
        Self(Needs::default().to_bits().into())
    }
}

impl SharedNeeds {
    #[inline]
    pub fn get(&self) -> Needs {
        Needs::from_bits(self.0.load(SeqCst))
    }

    #[inline]
    pub fn set(&self, needs: Needs) {
        // A store is a full fence, and nearly every call changes nothing.
        if self.get() != needs {
            self.0.store(needs.to_bits(), SeqCst);
        }
    }
}

/// One decoder's feed, as the control sees it.
pub struct Feed {
    format: WireFormat,
    /// The greatest needs that it meets, as far as its bytes have shown.
    pub supply: SharedNeeds,
    /// Goes up as each call of the decoder begins, and again as it ends.
    calls: AtomicU64,
}

/// Lasts for one call of a decoder, even one that ends in a panic.
pub struct Decoding<'a>(&'a Feed);

impl Feed {
    pub fn new(format: WireFormat, supply: Needs) -> Self {
        Self { format, supply: SharedNeeds(supply.to_bits().into()), calls: 0.into() }
    }

    pub fn require(&self, needs: Needs) -> Result<(), EngineError> {
        needs
            .check(self.supply.get())
            .map_err(|problem| EngineError::PoorFeed { format: self.format, problem })
    }

    /// Comes before the decoder reads the engine's needs.
    #[inline]
    pub fn begin_call(&self) -> Decoding<'_> {
        self.calls.fetch_add(1, SeqCst);
        Decoding(self)
    }

    /// Comes after the engine's needs have been set. Once it returns, every call that missed them has set the
    /// supply: this load and the decoder's of the needs cannot both come before the other side's store.
    pub fn await_call(&self) {
        let calls = self.calls.load(SeqCst);
        while !calls.is_multiple_of(2) && self.calls.load(SeqCst) == calls {
            std::thread::yield_now();
        }
    }
}

impl Drop for Decoding<'_> {
    #[inline]
    fn drop(&mut self) {
        let calls = &self.0.calls;
        calls.store(calls.load(Relaxed) + 1, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_control_sees_the_supply_of_a_call_that_was_under_way() {
        let feed = Feed::new(WireFormat::Dbn, Needs::ALL);
        feed.await_call();
        let call = feed.begin_call();
        std::thread::scope(|scope| {
            let control = scope.spawn(|| {
                feed.await_call();
                feed.require(Needs::ALL)
            });
            std::thread::sleep(std::time::Duration::from_millis(20));
            feed.supply.set(Needs::default());
            drop(call);
            assert!(control.join().unwrap().is_err());
        });
    }
}
