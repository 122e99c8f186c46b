//! The one error of reading a feed.

use std::fmt::Display;

/// One line that names the file, the place, what was expected and what was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FeedError(Box<str>);

impl FeedError {
    #[cold]
    pub(super) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}").into())
    }
}
