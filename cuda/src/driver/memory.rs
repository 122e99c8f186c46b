//! The card's memory, and host memory that the card can reach. Freeing either waits for every running kernel.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use cudarc::driver::sys::{self, CUresult};

use super::call::{call, checked};
use super::context::Context;
use crate::error::Error;

/// A place in the card's memory or in mapped memory, which has the same address on both sides.
pub(crate) type Address = u64;

/// Memory on the card, aligned to 256 bytes and holding anything.
pub(crate) struct Allocation {
    pub address: Address,
    context: Arc<Context>,
}

impl Allocation {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self, Error> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        context.enter(|| match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::Limit(format!(
                "the GPU has no room for {bytes} bytes of weights and streams: free some, or set memory \
                     aside for fewer streams (max_symbols in an engine, --max-symbols in a replay)"
            ))),
            code => checked("cuMemAlloc", code),
        })?;
        Ok(Self { address, context: context.clone() })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from the driver, and is freed once.
        self.context.release(|| unsafe { sys::cuMemFree_v2(self.address) });
    }
}

/// Host memory that the card can reach, aligned to 256 bytes and zeroed.
pub(crate) struct Mapping {
    pub address: Address,
    context: Arc<Context>,
}

impl Mapping {
    pub fn new(context: &Arc<Context>, bytes: usize) -> Result<Self, Error> {
        let mut on_host = null_mut();
        // Not write-combined, since the host reads it too.
        // SAFETY: the pointer is to a local.
        context.enter(|| unsafe {
            call!(cuMemHostAlloc(&mut on_host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))
        })?;
        let mapping = Self { address: on_host as Address, context: context.clone() };
        // SAFETY: that many bytes were just allocated.
        unsafe { on_host.cast::<u8>().write_bytes(0, bytes) };
        let mut on_card = 0;
        // SAFETY: `on_host` is mapped memory.
        context.enter(|| unsafe { call!(cuMemHostGetDevicePointer_v2(&mut on_card, on_host, 0)) })?;
        if on_card != mapping.address {
            return Err(Error::Unavailable("expected a GPU with unified addressing, found none".into()));
        }
        Ok(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the address came from the driver, and is freed once.
        self.context.release(|| unsafe { sys::cuMemFreeHost(self.address as *mut _) });
    }
}

/// A part of a [`Mapping`].
#[derive(Clone, Copy)]
pub(crate) struct Mapped {
    pub address: Address,
    pub bytes: usize,
}

impl Mapped {
    /// # Safety
    /// The mapping must outlive the slice, and nothing else may reach the memory but atomically.
    #[inline]
    pub unsafe fn words(&self) -> &[AtomicU64] {
        // SAFETY: mapped memory is aligned and initialised; the caller promises the rest.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, self.bytes / 8) }
    }
}
