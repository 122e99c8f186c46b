//! The errors of reading a feed, and of decoding bytes from the wire.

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

/// What was wrong with bytes from the wire, or with a saved decoder.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct DecodeError(FeedError);

impl DecodeError {
    #[cold]
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(FeedError::new(place, problem))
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

/// Its error says what was expected and what was found. Whoever knows the place adds that.
pub type Decoded<T> = std::result::Result<T, String>;
