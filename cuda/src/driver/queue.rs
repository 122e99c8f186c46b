//! A CUDA stream, here called a queue because a stream is one symbol's state. Work is only queued: nothing
//! waits.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};

use super::call::{call, checked};
use super::context::Context;
use super::memory::Address;
use crate::error::Error;

/// Whose waiting blocks get a multiprocessor first.
pub(crate) enum Priority {
    Highest,
    Lowest,
}

/// It runs its work in order, and never meets the default stream.
pub(crate) struct Queue {
    pub(super) handle: sys::CUstream,
    context: Arc<Context>,
}

// SAFETY: the handle belongs to the context, not to a thread.
unsafe impl Send for Queue {}
// SAFETY: the driver's calls on a stream are thread-safe.
unsafe impl Sync for Queue {}

impl Queue {
    pub fn new(context: &Arc<Context>, priority: Priority) -> Result<Self, Error> {
        let mut handle = null_mut();
        context.enter(|| {
            let mut range = [0; 2];
            let [lowest, highest] = &mut range;
            // SAFETY: the pointers are to locals.
            unsafe { call!(cuCtxGetStreamPriorityRange(lowest, highest)) }?;
            let priority = match priority {
                Priority::Highest => *highest,
                Priority::Lowest => *lowest,
            };
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            // SAFETY: the pointer is to a local.
            unsafe { call!(cuStreamCreateWithPriority(&mut handle, flags, priority)) }
        })?;
        Ok(Self { handle, context: context.clone() })
    }

    /// # Safety
    /// Both ranges must lie in allocations or mappings, and be left alone until the queue is idle.
    pub unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller vouches for the ranges. With unified addressing the driver infers the direction.
        self.context.enter(|| unsafe { call!(cuMemcpyAsync(to, from, bytes, self.handle)) })
    }

    /// An error means that the card is lost.
    pub fn is_idle(&self) -> Result<bool, Error> {
        // SAFETY: the queue is live.
        self.context.enter(|| match unsafe { sys::cuStreamQuery(self.handle) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => checked("cuStreamQuery", code).map(|()| true),
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle came from the driver, and is released once.
        self.context.release(|| unsafe { sys::cuStreamDestroy_v2(self.handle) });
    }
}
