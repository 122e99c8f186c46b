//! The calls of ABI 0 that were released before they took their struct's size.
//!
//! A program that was built with those headers links these. In today's header the same names are inline
//! functions, which pass the size.

use std::mem::MaybeUninit;

use crate::code::AttickCode;
use crate::growing::Growing;
use crate::model::{AttickModel, AttickModelInfo, attick_model_info_sized};
use crate::options::AttickOptions;
use crate::prediction::AttickPrediction;
use crate::stream::{AttickStream, attick_stream_new_sized};
use crate::subscriber::{AttickSubscriber, attick_subscriber_newest_sized, attick_subscriber_poll_sized};

const MODEL_INFO_BYTES: usize = 56;
const PREDICTION_BYTES: usize = AttickPrediction::EARLIER_SIZES[0];

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_model_info(
    model: Option<&AttickModel>,
    info: *mut AttickModelInfo,
) -> AttickCode {
    // SAFETY: the caller gives null or the struct of its header.
    unsafe { attick_model_info_sized(model, info, MODEL_INFO_BYTES) }
}

#[unsafe(no_mangle)]
pub extern "C" fn attick_stream_new(
    model: Option<&AttickModel>,
    options: AttickOptions,
    stream: Option<&mut MaybeUninit<*mut AttickStream>>,
) -> AttickCode {
    // SAFETY: the options are whole.
    unsafe { attick_stream_new_sized(model, &options.without_padding(), size_of::<AttickOptions>(), stream) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_poll(
    subscriber: Option<&mut AttickSubscriber>,
    prediction: *mut AttickPrediction,
    missed: Option<&mut MaybeUninit<u64>>,
) -> AttickCode {
    // SAFETY: the caller gives null or the struct of its header.
    unsafe { attick_subscriber_poll_sized(subscriber, prediction, PREDICTION_BYTES, missed) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn attick_subscriber_newest(
    subscriber: Option<&mut AttickSubscriber>,
    symbol: u32,
    prediction: *mut AttickPrediction,
) -> AttickCode {
    // SAFETY: the caller gives null or the struct of its header.
    unsafe { attick_subscriber_newest_sized(subscriber, symbol, prediction, PREDICTION_BYTES) }
}
