//! Decoders: a venue's bytes straight into an engine.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::Decoder;

use crate::boundary::{call, free, give, give_handle};
use crate::code::AttickCode::AttickEmpty;
use crate::code::{AttickCode, Exit, wrong};
use crate::control::{AttickControl, inner};
use crate::engine::{AttickEngine, with_engine};
use crate::pointers::{array, given, room, text};

/// The length of a MoldUDP64 packet's header, and so of a request.
pub const ATTICK_MOLD_HEADER_BYTES: usize = 20;

/// Turns one connection's bytes into events, with the code that `attick replay` runs. It serves the symbols
/// that have been added to its engine, by name, and belongs to the thread that hands in events.
pub struct AttickDecoder(pub(crate) Decoder);

/// `format` is "itch", "mold", "dbn" or "binance". If the decoder is the first to feed a book that comes from
/// before a restart, that book is in a gap until the venue clears it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_decoder_new(
    control: Option<&AttickControl>,
    format: *const c_char,
    decoder: Option<&mut MaybeUninit<*mut AttickDecoder>>,
) -> AttickCode {
    give_handle(decoder, || {
        // SAFETY: the caller gives null or a string.
        let format = unsafe { text(format, "format") }?.parse().map_err(wrong)?;
        Ok(AttickDecoder(Decoder::new(inner(control)?, format)?))
    })
}

/// Takes any piece of a stream or, for "mold", one datagram of either line or of a retransmission, and
/// publishes its ticks. Their predictions carry `received_ns`, and the number of their message as the tag.
/// After ATTICK_ERROR_DECODE all the bytes have been used, and the decoder goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_on_bytes(
    engine: Option<&mut AttickEngine>,
    decoder: Option<&mut AttickDecoder>,
    bytes: *const u8,
    byte_count: usize,
    received_ns: i64,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or that many bytes.
        let bytes = unsafe { array(bytes, byte_count, "bytes") }?;
        let decoder = &mut given(decoder, "decoder")?.0;
        with_engine(engine, |engine| engine.on_bytes(decoder, bytes, received_ns))
    })
}

/// Ends a decoder's input as the end of a file does: publishes the ticks that are owed, and stops waiting for
/// lost packets. Half a record is an error.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_end_bytes(
    engine: Option<&mut AttickEngine>,
    decoder: Option<&mut AttickDecoder>,
) -> AttickCode {
    call(|| with_engine(engine, |engine| Ok::<_, Exit>(engine.end_bytes(&mut given(decoder, "decoder")?.0)?)))
}

/// Says that a decoder's connection has broken: half a record is dropped, and its books are in a gap.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_disconnect(
    engine: Option<&mut AttickEngine>,
    decoder: Option<&mut AttickDecoder>,
) -> AttickCode {
    call(|| {
        with_engine(engine, |engine| Ok::<_, Exit>(engine.disconnect(&mut given(decoder, "decoder")?.0)?))
    })
}

/// Stops waiting for lost packets. If any are missing, every book is in a gap and the held packets are
/// decoded.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_give_up(
    engine: Option<&mut AttickEngine>,
    decoder: Option<&mut AttickDecoder>,
) -> AttickCode {
    call(|| with_engine(engine, |engine| Ok::<_, Exit>(engine.give_up(&mut given(decoder, "decoder")?.0)?)))
}

/// The first run of MoldUDP64 messages that were lost, or ATTICK_EMPTY. Later packets are held until these
/// are handed in, or the patience runs out.
#[unsafe(no_mangle)]
pub extern "C" fn attick_decoder_missing(
    decoder: Option<&AttickDecoder>,
    first: Option<&mut MaybeUninit<u64>>,
    count: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    give(first, || {
        let count = given(count, "count")?;
        let missing = given(decoder, "decoder")?.0.missing().ok_or(Exit(AttickEmpty))?;
        count.write(missing.end - missing.start);
        Ok(missing.start)
    })
}

/// Stores the packet, of ATTICK_MOLD_HEADER_BYTES, that asks the venue for what is missing; or gives
/// ATTICK_EMPTY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_decoder_request(
    decoder: Option<&AttickDecoder>,
    buffer: *mut u8,
    buffer_bytes: usize,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or a buffer of that size.
        let buffer = unsafe { room(buffer, buffer_bytes, ATTICK_MOLD_HEADER_BYTES, "buffer") }?;
        buffer.copy_from_slice(&given(decoder, "decoder")?.0.request().ok_or(Exit(AttickEmpty))?);
        Ok(())
    })
}

/// The number of the next MoldUDP64 message that is due, or ATTICK_EMPTY until that is known.
#[unsafe(no_mangle)]
pub extern "C" fn attick_decoder_next_sequence(
    decoder: Option<&AttickDecoder>,
    sequence: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    give(sequence, || given(decoder, "decoder")?.0.next_sequence().ok_or(Exit(AttickEmpty)))
}

/// Before the first MoldUDP64 packet: wants the session from this message on, and not from the first that
/// comes.
#[unsafe(no_mangle)]
pub extern "C" fn attick_decoder_recover_from(
    decoder: Option<&mut AttickDecoder>,
    sequence: u64,
) -> AttickCode {
    call(|| given(decoder, "decoder").map(|decoder| decoder.0.recover_from(sequence)))
}

/// How long a lost MoldUDP64 packet is waited for, by the times in the later ones. By default a second.
#[unsafe(no_mangle)]
pub extern "C" fn attick_decoder_set_patience_ns(
    decoder: Option<&mut AttickDecoder>,
    patience_ns: i64,
) -> AttickCode {
    call(|| given(decoder, "decoder").map(|decoder| decoder.0.set_patience_ns(patience_ns)))
}

/// Null is allowed. Any half record or held packet is dropped, and no gap is published.
#[unsafe(no_mangle)]
pub extern "C" fn attick_decoder_free(decoder: Option<Box<AttickDecoder>>) {
    free(decoder);
}
