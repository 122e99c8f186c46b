//! The journal: all that an engine was given, did and published, so that it can be done again to the bit.
//!
//! Three kinds of thread record, each through a queue of its own. The feeding thread records the inputs, in one
//! order. Each worker records where among its inputs a batch ended or an operation took effect, and what it
//! published. The controls record the operations. A writer thread puts all of it in checksummed blocks, and a
//! [`Timeline`] puts it back in the order in which each worker met it.

mod blocks;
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
pub use outline::Outline;
pub use reader::Reader;
pub use record::{Origin, Published, Run};
pub use recorder::{FeedRecorder, Recorder};
pub use recorders::{Journal, LockedJournal, Recorders};
pub use step::{Receipt, Step};
pub use timeline::{Follower, Timeline};
pub use writer::JournalHealth;
