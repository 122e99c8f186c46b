//! A version of CUDA, as the driver and NVRTC report it.

/// Such as 13.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// A driver takes no kernel from a compiler of a later major version.
    pub major: i32,
    /// The number after the point.
    pub minor: i32,
}

impl std::fmt::Display for Version {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}
