//! What C cannot check for itself. `tests/api.c` has the rest.

use attick::Status;
use attick::market::{Kind, PRICE_SCALE, Side};

use crate::boundary::{AttickCode, Exit, Fragile, attick_last_error, call};
use crate::types::*;

#[test]
fn the_header_is_what_cbindgen_makes() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(folder));
    let changed = builder
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write_to_file(folder.join("include/attick.h"));
    assert!(!changed, "include/attick.h was out of date and has been rewritten: commit it");
}

#[test]
fn the_constants_are_the_engines() {
    macro_rules! same {
        ($ours:ident, $theirs:ident: $($variant:ident)*) => {
            let ours = [$($ours::$variant as u8),*];
            assert_eq!(ours, [$($theirs::$variant as u8),*]);
            assert_eq!($theirs::from_code(ours.len() as u8), None);
        };
    }
    same!(AttickKind, Kind: Nothing Add Reduce Modify Delete Replace Level Clear ClearSide Gap Halt Resume Reset);
    same!(AttickStatus, Status: Ok Partial Warming Skipped Invalid Crossed OneSided Halted Gap Overflow Fault);
    same!(AttickSide, Side: Bid Ask);
    assert_eq!(ATTICK_NAME_BYTES, attick::ring::MAX_NAME_BYTES + 1);
    assert!(include_str!("../cbindgen.toml").contains(&format!("ATTICK_PRICE_SCALE INT64_C({PRICE_SCALE})")));
}

#[test]
fn a_panic_becomes_a_code_and_breaks_its_handle() {
    let mut handle = Fragile::new(());
    assert_eq!(call(|| handle.with(|()| Ok::<_, Exit>(()))), AttickCode::AttickOk);
    assert_eq!(
        call(|| handle.with(|()| -> Result<(), Exit> { panic!("planted") })),
        AttickCode::AttickErrorPanic
    );
    // SAFETY: the message always ends with a zero byte.
    assert_eq!(unsafe { std::ffi::CStr::from_ptr(attick_last_error()) }, c"a bug in attick: planted");
    assert_eq!(call(|| handle.with(|()| Ok::<_, Exit>(()))), AttickCode::AttickErrorPanic);
}
