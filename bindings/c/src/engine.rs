//! The engine: the calls of the thread that hands in events.

use std::collections::VecDeque;
use std::ffi::c_char;
use std::mem::MaybeUninit;

use attick::market::Kind;
use attick::{Decoder, Engine, EngineError, Event, Receipt, TickError};

use crate::boundary::{Fragile, call, free, give_handle};
use crate::code::{AttickCode, Exit};
use crate::config::AttickConfig;
use crate::control::{AttickControl, inner};
use crate::event::AttickEvent;
use crate::model::AttickModel;
use crate::pointers::{array, given, text};
use crate::state::AttickState;

/// Takes market events for many symbols and publishes a prediction for every tick. Handing in an event or a
/// row allocates nothing, takes no lock and makes no system call. In a forked child the calls of an engine
/// and its controls fail, and freeing them changes nothing for the parent or for readers.
pub struct AttickEngine {
    pub(crate) engine: Fragile<Engine>,
    /// What a recovery gave besides the engine, until it is asked for.
    pub(crate) recovered_decoders: VecDeque<Decoder>,
    pub(crate) recovered_inputs: u64,
}

impl AttickEngine {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine: Fragile::new(engine), recovered_decoders: VecDeque::new(), recovered_inputs: 0 }
    }
}

#[inline]
pub(crate) fn with_engine<R, E: Into<Exit>>(
    engine: Option<&mut AttickEngine>,
    action: impl FnOnce(&mut Engine) -> Result<R, E>,
) -> Result<R, Exit> {
    given(engine, "engine")?.engine.with(action)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_new(
    model: Option<&AttickModel>,
    config: *const AttickConfig,
    engine: Option<&mut MaybeUninit<*mut AttickEngine>>,
) -> AttickCode {
    give_handle(engine, || {
        // SAFETY: the caller gives null or a config, filled in as its comments say.
        let config = unsafe { AttickConfig::read(config) }?;
        Ok(AttickEngine::new(Engine::new(&given(model, "model")?.0, config)?))
    })
}

/// A new handle for adding symbols, subscribing and all other operations.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_control(
    engine: Option<&mut AttickEngine>,
    control: Option<&mut MaybeUninit<*mut AttickControl>>,
) -> AttickCode {
    let clone = |engine: &mut Engine| Ok::<_, EngineError>(AttickControl(engine.control().clone()));
    give_handle(control, || with_engine(engine, clone))
}

#[inline]
fn hand_in(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
    action: impl FnOnce(&mut Engine, &Event) -> Result<(), TickError>,
) -> AttickCode {
    call(|| {
        let event = given(event, "event")?;
        with_engine(engine, |engine| match event.checked() {
            Ok(event) => Ok(action(engine, &event)?),
            Err(unreadable) => {
                // The book has missed it, whatever it meant. If there is no such book, that error is the
                // lesser.
                let _ = engine.on_event(&Event::new(Kind::Gap, event.symbol, event.time_ns));
                Err(unreadable)
            }
        })
    })
}

/// Applies an event and, unless more follows, publishes the prediction. With workers, queues it. An event
/// that the book refuses, or whose kind or side is out of range, starts a gap, which is published at once.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_on_event(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
) -> AttickCode {
    hand_in(engine, event, Engine::on_event)
}

/// Like attick_engine_on_event, but the tick may wait for attick_engine_flush, so that a backlog is one
/// batch.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_push_event(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
) -> AttickCode {
    hand_in(engine, event, Engine::push_event)
}

/// Like attick_engine_on_event, and the prediction carries `tag` and `received_ns`. With a time of 0, the
/// engine reads its own clock.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_on_event_with(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
    received_ns: i64,
    tag: u64,
) -> AttickCode {
    hand_in(engine, event, |engine, event| engine.on_event_with(event, Receipt { received_ns, tag }))
}

/// The same for attick_engine_push_event.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_push_event_with(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
    received_ns: i64,
    tag: u64,
) -> AttickCode {
    hand_in(engine, event, |engine, event| engine.push_event_with(event, Receipt { received_ns, tag }))
}

/// Starts to load the books that the events a little way into `upcoming` will touch. With thousands of
/// symbols and a backlog in hand, call it before each attick_engine_push_event. It changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_prefetch(
    engine: Option<&mut AttickEngine>,
    upcoming: *const AttickEvent,
    upcoming_length: usize,
) -> AttickCode {
    /// A market looks at every eighth event, as far as the seventeenth.
    const STRIDE: usize = 8;
    call(|| {
        // SAFETY: the caller gives null or that many events.
        let upcoming = unsafe { array(upcoming, upcoming_length, "upcoming") }?;
        let mut events = [Event::new(Kind::Nothing, 0, 0); 2 * STRIDE + 1];
        for (event, theirs) in events.iter_mut().zip(upcoming).step_by(STRIDE) {
            *event = theirs.checked()?;
        }
        with_engine(engine, |engine| {
            engine.prefetch(&events[..events.len().min(upcoming.len())]);
            Ok::<_, Exit>(())
        })
    })
}

/// Sets one of the gateway's own numbers for a symbol. Every model whose recipe has `name` among its extra
/// columns reads it from the symbol's next tick on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_set_extra(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    time_ns: i64,
    name: *const c_char,
    value: f64,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or a string.
        let name = unsafe { text(name, "name") }?;
        with_engine(engine, |engine| engine.set_extra(symbol, time_ns, name, value))
    })
}

/// Publishes the prediction for a ready row of the model's inputs. With workers, queues it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_on_row(
    mut engine: Option<&mut AttickEngine>,
    symbol: u32,
    time_ns: i64,
    row: *const f32,
    row_length: usize,
) -> AttickCode {
    // SAFETY: the contract is the same.
    match unsafe { attick_engine_push_row(engine.as_deref_mut(), symbol, time_ns, row, row_length) } {
        AttickCode::AttickOk => attick_engine_flush(engine),
        error => error,
    }
}

/// Like attick_engine_on_row, but the tick may wait for attick_engine_flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_push_row(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    time_ns: i64,
    row: *const f32,
    row_length: usize,
) -> AttickCode {
    // SAFETY: the contract is the same.
    unsafe { attick_engine_push_row_with(engine, symbol, time_ns, row, row_length, 0, 0) }
}

/// Like attick_engine_push_row, and the prediction carries `received_ns` and `tag`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_push_row_with(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    time_ns: i64,
    row: *const f32,
    row_length: usize,
    received_ns: i64,
    tag: u64,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or that many floats.
        let row = unsafe { array(row, row_length, "row") }?;
        with_engine(engine, |engine| engine.push_row_with(symbol, time_ns, row, Receipt { received_ns, tag }))
    })
}

/// Like attick_engine_push_row, for a row from a book that may lack orders. Its tick is at best partial.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_push_partial_row(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    time_ns: i64,
    row: *const f32,
    row_length: usize,
) -> AttickCode {
    call(|| {
        // SAFETY: the caller gives null or that many floats.
        let row = unsafe { array(row, row_length, "row") }?;
        with_engine(engine, |engine| engine.push_partial_row(symbol, time_ns, row))
    })
}

/// Publishes the ticks that wait, and takes in the controls' changes. Workers do both unasked.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_flush(engine: Option<&mut AttickEngine>) -> AttickCode {
    call(|| with_engine(engine, Engine::flush))
}

/// With no workers and work_ahead off, starts on one symbol's next answer. ATTICK_EMPTY if none is left to
/// start.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_work_ahead(engine: Option<&mut AttickEngine>) -> AttickCode {
    let work = |engine: &mut Engine| engine.work_ahead().then_some(()).ok_or(Exit(AttickCode::AttickEmpty));
    call(|| with_engine(engine, work))
}

/// Call it whenever there is no event. It returns within about a microsecond, which it spends on keeping the
/// models in this core's caches, or on a checkpoint that is being copied. Workers do that unasked.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_keep_warm(engine: Option<&mut AttickEngine>) -> AttickCode {
    call(|| {
        with_engine(engine, |engine| {
            engine.keep_warm();
            Ok::<_, Exit>(())
        })
    })
}

/// Copies a symbol's state after all the events so far. Its thread copies it between two ticks.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_save(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    saved: Option<&mut MaybeUninit<*mut AttickState>>,
) -> AttickCode {
    give_handle(saved, || with_engine(engine, |engine| engine.save(symbol).map(AttickState)))
}

/// The same under the model of `control`.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_save_of(
    engine: Option<&mut AttickEngine>,
    control: Option<&AttickControl>,
    symbol: u32,
    saved: Option<&mut MaybeUninit<*mut AttickState>>,
) -> AttickCode {
    give_handle(saved, || {
        let control = inner(control)?;
        with_engine(engine, |engine| engine.save_of(control, symbol).map(AttickState))
    })
}

/// Publishes the ticks that the engine still holds, stops its threads, and closes its rings and journal.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_free(engine: Option<Box<AttickEngine>>) {
    free(engine);
}
