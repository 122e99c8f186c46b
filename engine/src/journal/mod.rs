//! The journal: all that an engine was given, did and published, so that it can be done again to the bit.
//!
//! Three kinds of thread record, each through a queue of its own. The feeding thread records the inputs, in
//! one order. Each worker records where among its inputs a batch ended or an operation took effect, and what
//! it published. The controls record the operations. A writer thread puts all of it in checksummed blocks,
//! and a `Timeline` puts it back in the order in which each worker met it.

mod blocks;
mod decoders;
mod error;
mod outline;
mod queue;
mod reader;
mod record;
mod recorder;
mod recorders;
mod step;
#[cfg(test)]
mod tests;
mod timeline;
mod writer;

pub use blocks::is_journal;
pub use error::{JournalError, Problem};
pub(crate) use outline::Outline;
pub(crate) use reader::Reader;
pub(crate) use record::{Origin, Published, Run};
pub(crate) use recorder::{DecoderMark, FeedRecorder, Recorder};
pub(crate) use recorders::{Journal, LockedJournal, Recorders};
pub use step::Receipt;
pub(crate) use step::Step;
pub(crate) use timeline::{Follower, Timeline};
pub(crate) use writer::JournalHealth;
