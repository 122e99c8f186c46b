//! What the feeding thread can have at once, with no ring: the answer, its row and the book.

use std::mem::MaybeUninit;

use attick::market::{Level, Side};
use attick::{Engine, EngineError};

use crate::boundary::{call, give};
use crate::code::AttickCode::AttickEmpty;
use crate::code::{AttickCode, Exit, wrong};
use crate::control::AttickControl;
use crate::engine::{AttickEngine, with_engine};
use crate::growing;
use crate::pointers::{given, room};
use crate::prediction::AttickPrediction;

/// A price in units of 1 / ATTICK_PRICE_SCALE, and the total size there.
#[repr(C)]
pub struct AttickLevel {
    pub price: i64,
    pub size: f64,
}

/// The newest prediction, of any symbol, from the model of `control` or, with null, from the engine's first.
/// Its outputs are valid until the next call on the engine that hands something in, flushes or keeps it warm.
/// ATTICK_EMPTY before the first tick, once that tick is outdated, and with workers. `prediction_size` is
/// sizeof(AttickPrediction).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_answer(
    engine: Option<&mut AttickEngine>,
    control: Option<&AttickControl>,
    prediction: *mut AttickPrediction,
    prediction_size: usize,
) -> AttickCode {
    let newest =
        || with_engine(engine, |engine| answer(engine, control).map(|answer| answer.prediction.into()));
    // SAFETY: the caller gives null or room of that size.
    call(|| unsafe { growing::store(prediction, prediction_size, newest) })
}

/// The row from which that prediction was made, valid for as long. Its length is 0 if the tick did not reach
/// the model.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_row(
    engine: Option<&mut AttickEngine>,
    control: Option<&AttickControl>,
    row: Option<&mut MaybeUninit<*const f32>>,
    row_length: Option<&mut MaybeUninit<usize>>,
) -> AttickCode {
    give(row, || {
        let row_length = given(row_length, "row_length")?.write(0);
        with_engine(engine, |engine| {
            let values = answer(engine, control)?.row;
            *row_length = values.len();
            Ok::<_, Exit>(if values.is_empty() { std::ptr::null() } else { values.as_ptr() })
        })
    })
}

#[inline]
fn answer<'a>(engine: &'a Engine, control: Option<&AttickControl>) -> Result<attick::Answer<'a>, Exit> {
    engine.answer_of(control.map_or(engine.control(), |control| &control.0)).ok_or(Exit(AttickEmpty))
}

/// Copies the best levels of one `AttickSide` of a symbol's book, best first and at most `levels_length`, and
/// gives how many. The engine must have no workers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_book(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    side: u8,
    levels: *mut AttickLevel,
    levels_length: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> AttickCode {
    give(count, || {
        let side = Side::from_code(side).ok_or_else(|| wrong(format_args!("{side} is not an AttickSide")))?;
        with_engine(engine, |engine| {
            let book = engine.book(symbol).ok_or_else(|| why_no_book(engine, symbol))?;
            let best: &[Level] = if side == Side::Bid { book.bids } else { book.asks };
            // SAFETY: the caller gives null or room for that many levels.
            let copies = unsafe { room(levels, levels_length, best.len().min(levels_length), "levels") }?;
            for (copy, level) in copies.iter_mut().zip(best) {
                *copy = AttickLevel { price: level.price, size: level.size };
            }
            Ok::<_, Exit>(copies.len())
        })
    })
}

#[cold]
fn why_no_book(engine: &Engine, symbol: u32) -> Exit {
    match engine.control().symbol_name(symbol) {
        Some(_) => wrong("expected an engine with no workers, found one whose books are on other threads"),
        None => EngineError::UnknownSymbol(symbol).into(),
    }
}
