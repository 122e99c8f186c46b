//! Runs the Rust blocks in the docs. Besides the crate's names, they may use `event`, `trade` and
//! `model.safetensors`.
#![allow(unused, reason = "a block uses what it needs")]

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use attick::market::Side;
use attick::*;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const EVENT: Event = Event::level(0, 1, Side::Bid, 100, 1.0);

fn trade(outputs: &[f32]) {}

/// The blocks take turns, since they share the working folder.
fn enter_folder() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    std::env::set_current_dir(env!("CARGO_TARGET_TMPDIR")).unwrap();
    Model::embedded().file().write(Path::new("model.safetensors")).unwrap();
    turn
}

include!(concat!(env!("OUT_DIR"), "/blocks.rs"));
