//! An engine from its journal: replayed beside what it published, or restarted where it stopped.

mod rebuilder;
pub mod recover;
pub mod replay;
