//! The engine: the calls of the thread that hands in events.

use std::mem::MaybeUninit;

use attick::market::Kind;
use attick::{Engine, EngineError, Event, TickError};

use crate::boundary::{Fragile, call, free, give_handle};
use crate::code::{AttickCode, Exit};
use crate::config::AttickConfig;
use crate::control::AttickControl;
use crate::event::AttickEvent;
use crate::model::AttickModel;
use crate::pointers::{array, given};
use crate::state::AttickState;

/// Takes market events for many symbols and publishes a prediction for every tick. Handing in an event or a row
/// allocates nothing, takes no lock and makes no system call. In a forked child the calls of an engine and its
/// controls fail, and freeing them changes nothing for the parent or for readers.
pub struct AttickEngine(Fragile<Engine>);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_engine_new(
    model: Option<&AttickModel>,
    config: *const AttickConfig,
    engine: Option<&mut MaybeUninit<*mut AttickEngine>>,
) -> AttickCode {
    give_handle(engine, || {
        // SAFETY: the caller gives null or a config, filled in as its comments say.
        let config = unsafe { AttickConfig::read(config) }?;
        Ok(AttickEngine(Fragile::new(Engine::new(&given(model, "model")?.0, config)?)))
    })
}

/// A new handle for adding symbols, subscribing and all other operations.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_control(
    engine: Option<&mut AttickEngine>,
    control: Option<&mut MaybeUninit<*mut AttickControl>>,
) -> AttickCode {
    let clone = |engine: &mut Engine| Ok::<_, EngineError>(AttickControl(engine.control().clone()));
    give_handle(control, || given(engine, "engine")?.0.with(clone))
}

#[inline]
fn hand_in(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
    action: impl FnOnce(&mut Engine, &Event) -> Result<(), TickError>,
) -> AttickCode {
    call(|| {
        let event = given(event, "event")?;
        given(engine, "engine")?.0.with(|engine| match event.checked() {
            Ok(event) => Ok(action(engine, &event)?),
            Err(unreadable) => {
                // The book has missed it, whatever it meant. If there is no such book, that error is the lesser.
                let _ = engine.on_event(&Event::new(Kind::Gap, event.symbol, event.time_ns));
                Err(unreadable)
            }
        })
    })
}

/// Applies an event and, unless more follows, publishes the prediction. With workers, queues it. An event that
/// the book refuses, or whose kind or side is out of range, starts a gap, which is published at once.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_on_event(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
) -> AttickCode {
    hand_in(engine, event, Engine::on_event)
}

/// Like attick_engine_on_event, but the tick may wait for attick_engine_flush, so that a backlog is one batch.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_push_event(
    engine: Option<&mut AttickEngine>,
    event: Option<&AttickEvent>,
) -> AttickCode {
    hand_in(engine, event, Engine::push_event)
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
    call(|| {
        // SAFETY: the caller gives null or that many floats.
        let row = unsafe { array(row, row_length, "row") }?;
        given(engine, "engine")?.0.with(|engine| engine.push_row(symbol, time_ns, row))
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
        given(engine, "engine")?.0.with(|engine| engine.push_partial_row(symbol, time_ns, row))
    })
}

/// Publishes the ticks that wait, and takes in the controls' changes. Workers do both unasked.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_flush(engine: Option<&mut AttickEngine>) -> AttickCode {
    call(|| given(engine, "engine")?.0.with(Engine::flush))
}

/// With no workers and work_ahead off, starts on one symbol's next answer. ATTICK_EMPTY if none is left to start.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_work_ahead(engine: Option<&mut AttickEngine>) -> AttickCode {
    let work = |engine: &mut Engine| engine.work_ahead().then_some(()).ok_or(Exit(AttickCode::AttickEmpty));
    call(|| given(engine, "engine")?.0.with(work))
}

/// Copies a symbol's state after all the events so far. The symbol's thread allocates for it, between two ticks.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_save(
    engine: Option<&mut AttickEngine>,
    symbol: u32,
    saved: Option<&mut MaybeUninit<*mut AttickState>>,
) -> AttickCode {
    give_handle(saved, || given(engine, "engine")?.0.with(|engine| engine.save(symbol).map(AttickState)))
}

/// Publishes the ticks that the engine still holds, stops its threads and closes its ring.
#[unsafe(no_mangle)]
pub extern "C" fn attick_engine_free(engine: Option<Box<AttickEngine>>) {
    free(engine);
}
