//! Reading predictions, in the engine's process or another.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::{Received, Subscriber, Writer};

use crate::boundary::{call, free, give, give_handle};
use crate::code::AttickCode::{AttickEmpty, AttickErrorSymbol, AttickMissed};
use crate::code::{AttickCode, Exit, fail};
use crate::growing;
use crate::pointers::{copy_text, given, name_at, path, room, text};
use crate::prediction::AttickPrediction;

/// A buffer of this size holds any symbol's name.
pub const ATTICK_NAME_BYTES: usize = 113;

/// One reader of an engine's predictions. It can never delay the engine.
pub struct AttickSubscriber(pub(crate) Subscriber);

/// What has become of the engine that a subscriber reads.
/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickWriter {
    /// Its process is alive and has the ring open.
    Running = 0,
    /// It was freed.
    Closed = 1,
    /// Its process ended without freeing it.
    Died = 2,
    /// It is gone, and another publishes through the same path: open that to follow it.
    Restarted = 3,
}

/// Reads the file through which another process publishes, starting with the next prediction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_open(
    file: *const c_char,
    subscriber: Option<&mut MaybeUninit<*mut AttickSubscriber>>,
) -> AttickCode {
    // SAFETY: the caller gives null or a string.
    give_handle(subscriber, || Ok(AttickSubscriber(Subscriber::open(unsafe { path(file, "file") }?)?)))
}

/// Gives ATTICK_OK and the next prediction, ATTICK_MISSED and how many were lost, or ATTICK_EMPTY. `missed`
/// is 0 in the other cases. Allocates nothing, takes no lock and makes no system call. Call it as
/// attick_subscriber_poll, which is at the end of this file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_poll_sized(
    subscriber: Option<&mut AttickSubscriber>,
    prediction: *mut AttickPrediction,
    prediction_size: usize,
    missed: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    let poll = || {
        let missed = given(missed, "missed")?.write(0);
        match given(subscriber, "subscriber")?.0.poll() {
            Received::Prediction(prediction) => Ok(prediction.into()),
            Received::Missed(count) => {
                *missed = count;
                Err(Exit(AttickMissed))
            }
            Received::Empty => Err(Exit(AttickEmpty)),
        }
    };
    // SAFETY: the caller gives null or room of that size.
    call(|| unsafe { growing::store(prediction, prediction_size, poll) })
}

/// A symbol's newest prediction, however far behind the polls are. ATTICK_EMPTY if the symbol has been
/// removed, or has had no tick since it was added, reset or restored. Call it as attick_subscriber_newest,
/// which is at the end of this file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_newest_sized(
    subscriber: Option<&mut AttickSubscriber>,
    symbol: u32,
    prediction: *mut AttickPrediction,
    prediction_size: usize,
) -> AttickCode {
    let newest =
        || given(subscriber, "subscriber")?.0.newest(symbol).map(Into::into).ok_or(Exit(AttickEmpty));
    // SAFETY: the caller gives null or room of that size.
    call(|| unsafe { growing::store(prediction, prediction_size, newest) })
}

/// Stores the ids of the symbols that the writer has now, as many as there is room for, and counts them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_symbols(
    subscriber: Option<&AttickSubscriber>,
    symbols: *mut u32,
    symbols_length: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> AttickCode {
    give(count, || {
        let all: Vec<_> = given(subscriber, "subscriber")?.0.symbols().map(|(symbol, _)| symbol).collect();
        let stored = all.len().min(symbols_length);
        // SAFETY: the caller gives null or room for that many ids.
        unsafe { room(symbols, symbols_length, stored, "symbols") }?.copy_from_slice(&all[..stored]);
        Ok(all.len())
    })
}

/// Goes back to the first prediction. Those that the ring no longer holds are reported as missed.
#[unsafe(no_mangle)]
pub extern "C" fn attick_subscriber_rewind(subscriber: Option<&mut AttickSubscriber>) -> AttickCode {
    call(|| given(subscriber, "subscriber").map(|subscriber| subscriber.0.rewind()))
}

/// For a file this makes system calls, so ask when idle. Once the writer is not running, poll until
/// ATTICK_EMPTY to have all that it published.
#[unsafe(no_mangle)]
pub extern "C" fn attick_subscriber_writer(
    subscriber: Option<&mut AttickSubscriber>,
    writer: Option<&mut MaybeUninit<AttickWriter>>,
) -> AttickCode {
    give(writer, || {
        Ok(match given(subscriber, "subscriber")?.0.writer() {
            Writer::Running => AttickWriter::Running,
            Writer::Closed => AttickWriter::Closed,
            Writer::Died => AttickWriter::Died,
            Writer::Restarted => AttickWriter::Restarted,
        })
    })
}

/// Gives the id of the symbol that is now served under this name, or ATTICK_ERROR_SYMBOL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_find_symbol(
    subscriber: Option<&AttickSubscriber>,
    name: *const c_char,
    symbol: Option<&mut MaybeUninit<u32>>,
) -> AttickCode {
    give(symbol, || {
        // SAFETY: the caller gives null or a string.
        let name = unsafe { text(name, "name") }?;
        let found = given(subscriber, "subscriber")?.0.find_symbol(name);
        found.ok_or_else(|| fail(AttickErrorSymbol, format_args!("no symbol is named {name:?}")))
    })
}

/// A removed symbol keeps its name, for the predictions that are still unread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_symbol_name(
    subscriber: Option<&AttickSubscriber>,
    symbol: u32,
    buffer: *mut c_char,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        let name = given(subscriber, "subscriber")?.0.symbol_name(symbol);
        let name = name.ok_or(attick::EngineError::UnknownSymbol(symbol))?;
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(&name, buffer, buffer_bytes) }
    })
}

/// Copies the name of a prediction's output, counted from 0, into the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_output_name(
    subscriber: Option<&AttickSubscriber>,
    index: usize,
    buffer: *mut c_char,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        let name = name_at(given(subscriber, "subscriber")?.0.output_names(), index, "an output")?;
        // SAFETY: the caller gives null or a buffer of that size.
        unsafe { copy_text(name, buffer, buffer_bytes) }
    })
}

/// Null is allowed. The outputs of its last prediction are no longer valid.
#[unsafe(no_mangle)]
pub extern "C" fn attick_subscriber_free(subscriber: Option<Box<AttickSubscriber>>) {
    free(subscriber);
}
