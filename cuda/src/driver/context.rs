//! The card's primary context, which PyTorch and the CUDA runtime also use, and the way into it.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Once};
use std::time::Duration;

use cudarc::driver::sys::{self, CUstreamCaptureMode};

use super::call::call;
use super::gpu::{Gpu, is_forked};
use crate::error::{Error, Fault};

/// How long an exiting process waits for the driver calls that are under way.
const EXIT_PATIENCE_MS: usize = 1000;

/// A process may exit with its runners open. The driver then tears itself down while supervisors are still
/// running, so a handler first lets the calls under way finish and turns away the rest.
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static CALLERS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn before_exit() {
    IS_EXITING.store(true, SeqCst);
    for _ in (0..EXIT_PATIENCE_MS).take_while(|_| !is_forked() && CALLERS.load(SeqCst) > 0) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub(crate) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
}

// SAFETY: a context is not tied to a thread.
unsafe impl Send for Context {}
// SAFETY: any number of threads may have it current at once.
unsafe impl Sync for Context {}

impl Context {
    pub fn open(gpu: &Gpu) -> Result<Arc<Self>, Error> {
        static HANDLER: Once = Once::new();
        let mut handle = null_mut();
        // SAFETY: the device came from the driver.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle, gpu.device)) }?;
        // SAFETY: the handler is a plain function. Registered after the driver's own, it runs before them.
        HANDLER.call_once(|| _ = unsafe { libc::atexit(before_exit) });
        Ok(Arc::new(Self { device: gpu.device, handle }))
    }

    /// Does `work` with the context current, and leaves the thread as it was found.
    pub(super) fn enter<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        while_driver_lives(|| {
            // In the default mode, allocating or querying here would spoil a graph that PyTorch is capturing.
            let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            // SAFETY: the context is retained.
            unsafe { call!(cuCtxPushCurrent_v2(self.handle)) }?;
            // SAFETY: the pointer is to a local.
            let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
            let outcome = work();
            // SAFETY: as above; this puts the thread's mode back.
            let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
            // SAFETY: this pops what was pushed above.
            let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
            outcome
        })
    }

    /// Releases an object. That fails on a lost card, and there is then nothing more to be done.
    pub(super) fn release(&self, release: impl FnOnce() -> sys::CUresult) {
        let _ = self.enter(|| Ok(release()));
    }
}

fn while_driver_lives<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    CALLERS.fetch_add(1, SeqCst);
    let outcome = if IS_EXITING.load(SeqCst) || is_forked() { Err(Fault::Lost.into()) } else { work() };
    CALLERS.fetch_sub(1, SeqCst);
    outcome
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes the one retain in `open`.
        let _ = while_driver_lives(|| unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) });
    }
}
