//! How the threads that share a tick can fail.

/// Why a tick got no answer. A runner with one thread never fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The process is a forked child, which has none of the threads that share a tick.
    #[error("the helper threads stayed behind in a fork")]
    Forked,
    /// A helper thread has panicked.
    #[error("one of the threads that share each tick has panicked")]
    Panicked,
}
