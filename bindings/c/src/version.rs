//! Which library this is.

use std::ffi::c_char;

/// The release of the library that is running, such as "0.1.2". ATTICK_VERSION is that of the header.
#[unsafe(no_mangle)]
pub extern "C" fn attick_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
