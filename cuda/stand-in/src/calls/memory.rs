//! The card's memory, mapped host memory, and copies.

use std::ffi::c_uint;

use cudarc::driver::sys::CU_MEMHOSTALLOC_DEVICEMAP;
use cudarc::driver::sys::CUresult::{self, *};
use memmap2::MmapMut;

use super::context::{expect_context, in_context, wait_for_device};
use super::handles::{Handles, STREAMS};
use crate::card::SETUP;
use crate::rules::rule;

/// Each is known by its address.
static ON_CARD: Handles<MmapMut> = Handles::new("block of the card's memory");
static MAPPED: Handles<MmapMut> = Handles::new("block of mapped memory");

fn allocate(blocks: &Handles<MmapMut>, address: &mut usize, bytes: usize) -> CUresult {
    rule!(bytes > 0, "an allocation may not be empty");
    in_context(|| {
        let used: usize = blocks.all().iter().map(|block| block.len()).sum();
        if used + bytes > SETUP.memory_bytes {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        let mut block = MmapMut::map_anon(bytes).expect("the host has the memory that the card claims");
        // The driver promises no contents. All ones are NaN in every format.
        block.fill(0xff);
        *address = blocks.add_as(block.as_mut_ptr() as usize, block);
        CUDA_SUCCESS
    })
}

fn free(blocks: &Handles<MmapMut>, address: usize) -> CUresult {
    expect_context();
    wait_for_device();
    blocks.remove(address);
    CUDA_SUCCESS
}

fn lies_in(blocks: &Handles<MmapMut>, address: usize, bytes: usize) -> bool {
    blocks.all().iter().any(|block| {
        let start = block.as_ptr() as usize;
        start <= address && address + bytes <= start + block.len()
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: &mut usize, bytes: usize) -> CUresult {
    allocate(&ON_CARD, address, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: usize) -> CUresult {
    free(&ON_CARD, address)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: &mut usize, bytes: usize, flags: c_uint) -> CUresult {
    rule!(
        flags == CU_MEMHOSTALLOC_DEVICEMAP,
        "memory that both sides read is mapped, and not write-combined"
    );
    allocate(&MAPPED, address, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: usize) -> CUresult {
    free(&MAPPED, address)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(on_card: &mut usize, on_host: usize, flags: c_uint) -> CUresult {
    rule!(
        flags == 0 && lies_in(&MAPPED, on_host, 1),
        "only mapped memory has a device pointer, with flags of 0"
    );
    in_context(|| {
        *on_card = on_host;
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyAsync(to: usize, from: usize, bytes: usize, stream: usize) -> CUresult {
    let is_known = |address| lies_in(&ON_CARD, address, bytes) || lies_in(&MAPPED, address, bytes);
    rule!(is_known(to) && is_known(from), "a copy that must not block lies within the driver's allocations");
    rule!(to.abs_diff(from) >= bytes, "a copy's ranges may not overlap");
    in_context(|| {
        // SAFETY: both ranges are allocated, and freeing either waits for this copy.
        let copy = move || unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        STREAMS.get(stream).push(copy);
        CUDA_SUCCESS
    })
}
