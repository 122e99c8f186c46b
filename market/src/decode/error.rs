//! The one error of reading a feed.

use std::fmt::Display;

const SHOWN_BYTES: usize = 60;

/// One line that names the file, the place, what was expected and what was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FeedError(Box<str>);

impl FeedError {
    #[cold]
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}").replace(char::is_control, " ").into())
    }
}

/// A piece of a file, quoted and cut short, to show in a message.
pub fn shown(bytes: &[u8]) -> String {
    match bytes.len() {
        0 => "nothing".into(),
        1..=SHOWN_BYTES => format!("{:?}", String::from_utf8_lossy(bytes)),
        _ => format!("{}...", shown(&bytes[..SHOWN_BYTES])),
    }
}

pub type Result<T> = std::result::Result<T, FeedError>;
