//! Streams.

use std::ffi::{c_int, c_uint};

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::CUstream_flags::CU_STREAM_NON_BLOCKING;

use super::context::{expect_context, in_context, pass_lock};
use super::handles::STREAMS;
use crate::card::{PAUSE, SWITCH};
use crate::queue::Queue;
use crate::rules::rule;

const LOWEST_PRIORITY: c_int = 0;
const HIGHEST_PRIORITY: c_int = -5;

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetStreamPriorityRange(lowest: &mut c_int, highest: &mut c_int) -> CUresult {
    in_context(|| {
        *lowest = LOWEST_PRIORITY;
        *highest = HIGHEST_PRIORITY;
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: &mut usize, flags: c_uint, priority: c_int) -> CUresult {
    rule!(flags == CU_STREAM_NON_BLOCKING as c_uint, "a blocking stream would hold up the default stream");
    rule!(
        (HIGHEST_PRIORITY..=LOWEST_PRIORITY).contains(&priority),
        "a priority must be in the context's range"
    );
    in_context(|| {
        *stream = STREAMS.add(Queue::new());
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: usize) -> CUresult {
    expect_context();
    let queue = STREAMS.remove(stream);
    rule!(
        queue.unfinished() == 0,
        "attick destroys only an idle stream, since it then frees what the work uses"
    );
    CUDA_SUCCESS
}

/// Like a card, it reports a loss once the stream's kernels have ended.
#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: usize) -> CUresult {
    expect_context();
    pass_lock();
    if STREAMS.get(stream).unfinished() > 0 {
        std::thread::sleep(PAUSE);
        return CUDA_ERROR_NOT_READY;
    }
    if SWITCH.is_lost() { CUDA_ERROR_LAUNCH_FAILED } else { CUDA_SUCCESS }
}
