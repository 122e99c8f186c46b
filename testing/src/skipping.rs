//! Skipping a test, in a way that cannot go unnoticed.

use std::io::Write;
use std::path::PathBuf;

/// Reports that the calling test cannot run on this machine.
#[track_caller]
pub fn skip(reason: &str) {
    skip_for("machine", reason);
}

/// Reports that the calling test needs a real GPU.
#[track_caller]
pub fn skip_for_gpu(reason: &str) {
    skip_for("gpu", reason);
}

/// The folder of real recorded feeds. Without one, the calling test is skipped.
#[track_caller]
pub fn recordings() -> Option<PathBuf> {
    let folder = std::env::var_os("ATTICK_TEST_DATA").map(PathBuf::from);
    if folder.is_none() {
        skip_for("recordings", "ATTICK_TEST_DATA is not set");
    }
    folder
}

#[track_caller]
fn skip_for(lack: &str, reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    if let Ok(accepted) = std::env::var("ATTICK_MAY_SKIP") {
        let is_accepted = accepted.split(',').any(|word| word == lack);
        assert!(is_accepted, "{test} would be skipped, which ATTICK_MAY_SKIP={accepted} forbids: {reason}");
    }
    // The test harness hides `eprintln!` in a test that passes, but not a direct write.
    let _ = std::io::stderr().write_all(format!("skipped {test}: {reason}\n").as_bytes());
}
