//! What C cannot check for itself. `tests/api.c` and `tests/mishaps.c` have the rest.

use attick::Status;
use attick::market::{Kind, PRICE_SCALE, Side};
use attick_models::testing::{model_file, random_window};

use crate::boundary::{Fragile, call};
use crate::code::{AttickCode, Exit, attick_last_error};
use crate::event::{AttickKind, AttickSide};
use crate::model::AttickModel;
use crate::options::AttickOptions;
use crate::prediction::AttickStatus;
use crate::stream::*;
use crate::subscriber::ATTICK_NAME_BYTES;
use crate::unsized_calls::attick_stream_new;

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
    same!(AttickKind, Kind:
        Nothing Add Reduce Modify Delete Replace Level Clear ClearSide Gap Halt Resume Reset KnownTo
        Trade UnsignedTrade Fill FillAt ReduceTraded ModifyTraded Added Cancelled CountedLevel Extra);
    same!(AttickStatus, Status:
        Ok Partial Warming Skipped Invalid Crossed OneSided Halted Gap Overflow Fault);
    same!(AttickSide, Side: Bid Ask);
    assert_eq!(ATTICK_NAME_BYTES, attick::predictions::MAX_NAME_BYTES + 1);
    let definitions = [
        format!("PRICE_SCALE INT64_C({PRICE_SCALE})"),
        format!("VERSION {:?}\n", env!("CARGO_PKG_VERSION")),
        format!("VERSION_MAJOR {}\n", env!("CARGO_PKG_VERSION_MAJOR")),
        format!("VERSION_MINOR {}\n", env!("CARGO_PKG_VERSION_MINOR")),
        format!("VERSION_PATCH {}\n", env!("CARGO_PKG_VERSION_PATCH")),
    ];
    for definition in definitions {
        assert!(
            include_str!("../cbindgen.toml").contains(&format!("#define ATTICK_{definition}")),
            "{definition}"
        );
    }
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

#[test]
fn a_window_needs_its_static_inputs_and_is_empty_until_it_is_full() {
    let graph = (0..).map(random_window).find(|graph| graph.statics > 0 && graph.unanswered() > 1).unwrap();
    let model = attick::Model::from_file(&model_file(graph, None)).unwrap();
    let check = &model.file().check;
    let inputs = model.inputs();
    let mut answer = vec![0.0; model.outputs()];
    let mut handle = std::mem::MaybeUninit::uninit();
    attick_stream_new(Some(&AttickModel(model.clone())), AttickOptions::default(), Some(&mut handle));
    // SAFETY: the call has stored a new handle, which is a box.
    let mut stream = unsafe { Box::from_raw(handle.assume_init()) };
    // SAFETY: each row has `inputs` numbers or more, and the answer is as long as is said.
    let mut run = |stream: &mut AttickStream, row: &[f32]| unsafe {
        attick_stream_run(Some(stream), row.as_ptr(), inputs, answer.as_mut_ptr(), answer.len())
    };
    let rows: Vec<_> = check.input.chunks(inputs + model.statics()).collect();
    let statics = model.stored_statics();
    assert_eq!(run(&mut stream, rows[0]), AttickCode::AttickErrorArgument);
    // SAFETY: the array is as long as is said.
    let code = unsafe { attick_stream_set_statics(Some(&mut stream), statics.as_ptr(), statics.len()) };
    assert_eq!((code, run(&mut stream, rows[0])), (AttickCode::AttickOk, AttickCode::AttickEmpty));
    for row in &rows[1..model.unanswered()] {
        // SAFETY: each row has `inputs` numbers or more.
        let code = unsafe { attick_stream_skip(Some(&mut stream), row.as_ptr(), inputs) };
        assert_eq!(code, AttickCode::AttickOk);
    }
    assert_eq!(attick_stream_work_ahead(Some(&mut stream)), AttickCode::AttickOk);
    assert_eq!(run(&mut stream, rows[model.unanswered()]), AttickCode::AttickOk);
    assert!(attick::compare(&answer, &check.answer[..answer.len()], 1).passed());
}
