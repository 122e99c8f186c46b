//! What a check says as it goes. It can take minutes.

use attick::Comparison;

use crate::source::InputNotes;

/// Whoever is told how a check is getting on, and what it finds.
pub trait Watcher {
    /// The feed has been read as far as it is needed.
    fn read(&mut self, notes: &InputNotes);

    /// A step begins, and the one before has ended. It has no `total` if it cannot tell how far it has come.
    fn begin(&mut self, step: &'static str, total: Option<usize>);

    /// This much more of the step's `total` is done.
    fn advance(&mut self, count: usize);

    /// The step has ended in this comparison.
    fn compared(&mut self, what: &str, comparison: Comparison, has_passed: bool);

    /// In half precision or 8 bits, the share of the answers just compared whose largest output is another.
    fn largest_changed(&mut self, share: f64);
}
