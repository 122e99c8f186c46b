//! Another Rust library in the same program, which unwinds with a runtime of its own.

/// Whether this library can still catch a panic of its own.
#[unsafe(no_mangle)]
pub extern "C" fn neighbour_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
}
