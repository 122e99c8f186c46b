//! Starting the driver, asking about the card, and the context in which every other call is made.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::CUstreamCaptureMode::{self, *};

use super::handles::STREAMS;
use crate::card::{SETUP, SWITCH, counts};
use crate::rules::{broken, rule};

const PRIMARY_CONTEXT: usize = 0xc0;

/// The process that called `cuInit`. The driver is of no use in its forked children.
static OWNER: AtomicU32 = AtomicU32::new(0);
static RETAINS: AtomicUsize = AtomicUsize::new(0);
static CONTEXT_LOCK: Mutex<()> = Mutex::new(());

thread_local! {
    static PUSHED_CONTEXTS: Cell<usize> = const { Cell::new(0) };
    static CAPTURE_MODE: Cell<CUstreamCaptureMode> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

fn expect_initialised() {
    rule!(OWNER.load(SeqCst) == std::process::id(), "cuInit comes first, and does not carry over a fork");
}

fn expect_device(device: c_int) {
    expect_initialised();
    rule!(device == 0, "a device must have come from cuDeviceGet");
}

/// Runs a call that needs the context, unless a kernel has failed in it.
pub fn in_context(call: impl FnOnce() -> CUresult) -> CUresult {
    expect_context();
    if SWITCH.is_lost() { CUDA_ERROR_LAUNCH_FAILED } else { call() }
}

pub fn expect_context() {
    expect_initialised();
    rule!(PUSHED_CONTEXTS.get() > 0 && RETAINS.load(SeqCst) > 0, "a retained context must be current");
    rule!(
        CAPTURE_MODE.get() == CU_STREAM_CAPTURE_MODE_RELAXED,
        "a library's calls must be relaxed, or they spoil a capture that another thread has begun"
    );
}

/// Waits for all that is queued now, as freeing memory and loading a module do on a card.
pub fn wait_for_device() {
    let _lock = SETUP.holds_context_lock.then(|| CONTEXT_LOCK.lock().unwrap());
    counts().device_waits += 1;
    let last_jobs: Vec<_> = STREAMS.all().into_iter().map(|queue| (queue.last_job(), queue)).collect();
    for (job, queue) in last_jobs {
        queue.wait_for(job);
    }
}

/// Waits while another call holds the context's lock.
pub fn pass_lock() {
    drop(CONTEXT_LOCK.lock().unwrap());
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: c_uint) -> CUresult {
    rule!(flags == 0, "cuInit's flags must be 0");
    if SETUP.multiprocessors == 0 {
        return CUDA_ERROR_NO_DEVICE;
    }
    match OWNER.compare_exchange(0, std::process::id(), SeqCst, SeqCst) {
        Err(owner) if owner != std::process::id() => CUDA_ERROR_NOT_INITIALIZED,
        _ => CUDA_SUCCESS,
    }
}

/// NVIDIA's own libraries reach the driver through private tables, and crash if this call is missing.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: usize, _id: usize) -> CUresult {
    CUDA_ERROR_NOT_SUPPORTED
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut u32) -> CUresult {
    let [major, minor] = SETUP.driver;
    *version = 1000 * major + 10 * minor;
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: &mut c_int, ordinal: c_int) -> CUresult {
    expect_initialised();
    *device = 0;
    if ordinal == 0 { CUDA_SUCCESS } else { CUDA_ERROR_INVALID_DEVICE }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, room: c_int, device: c_int) -> CUresult {
    expect_device(device);
    // SAFETY: the caller has that much room, and the format has no conversions.
    unsafe { libc::snprintf(name, room as usize, c"Stand-in".as_ptr()) };
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut u32, attribute: Attribute, device: c_int) -> CUresult {
    expect_device(device);
    *value = match attribute {
        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => SETUP.architecture / 10,
        Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => SETUP.architecture % 10,
        Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => SETUP.shared_bytes as u32,
        Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => SETUP.multiprocessors as u32,
        other => broken(format_args!("the stand-in has no {other:?}")),
    };
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: &mut usize, device: c_int) -> CUresult {
    expect_device(device);
    RETAINS.fetch_add(1, SeqCst);
    *context = PRIMARY_CONTEXT;
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> CUresult {
    expect_device(device);
    rule!(RETAINS.fetch_sub(1, SeqCst) > 0, "each release needs a retain");
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: usize) -> CUresult {
    expect_initialised();
    rule!(context == PRIMARY_CONTEXT && RETAINS.load(SeqCst) > 0, "only a retained context can be pushed");
    PUSHED_CONTEXTS.set(PUSHED_CONTEXTS.get() + 1);
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Option<&mut usize>) -> CUresult {
    rule!(PUSHED_CONTEXTS.get() > 0, "each pop needs a push");
    PUSHED_CONTEXTS.set(PUSHED_CONTEXTS.get() - 1);
    if let Some(context) = context {
        *context = PRIMARY_CONTEXT;
    }
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuThreadExchangeStreamCaptureMode(mode: &mut CUstreamCaptureMode) -> CUresult {
    *mode = CAPTURE_MODE.replace(*mode);
    CUDA_SUCCESS
}
