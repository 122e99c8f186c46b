//! The crate's error.

/// Why a model cannot be read, written or planned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The bytes are not a whole, undamaged model file.
    #[error("{0}")]
    File(String),
    /// An operation is malformed, or cannot run in the model's mode.
    #[error("operation {node} ({name}): {problem}")]
    Node {
        /// Its position in the graph.
        node: usize,
        /// The kind of operation.
        name: &'static str,
        /// What was expected, and what was found.
        problem: String,
    },
    /// The model as a whole is inconsistent or past a limit.
    #[error("{0}")]
    Model(String),
}

/// Returns a formatted `String` error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
pub(crate) use require;
