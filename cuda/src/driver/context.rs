//! The card's primary context, which PyTorch and the CUDA runtime also use, and the way into it.

use crate::Error;
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult, CUstreamCaptureMode};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Once};
use std::time::Duration;

/// `cuGraphAddKernelNode_v2` is the newest call made, and cudarc panics on one that the driver lacks.
const MIN_DRIVER_VERSION: i32 = 12_000;

/// Calls the driver, and names the call if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::driver::context::checked(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use call;

pub(super) fn checked(call: &'static str, code: CUresult) -> Result<(), Error> {
    code.result().map_err(|_| Error::Driver { call, code: format!("{code:?}") })
}

/// A process may exit with its runners open. The driver then tears itself down while supervisors are still
/// running, so a handler first lets the calls under way finish and turns away the rest.
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static CALLERS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn before_exit() {
    IS_EXITING.store(true, SeqCst);
    for _ in (0..1000).take_while(|_| CALLERS.load(SeqCst) > 0) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
}

impl Context {
    /// The first card that `CUDA_VISIBLE_DEVICES` shows.
    pub fn open() -> Result<Self, Error> {
        // SAFETY: loading the driver has no preconditions. cudarc would panic if it were called while missing.
        static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
        static HANDLER: Once = Once::new();
        if !*IS_PRESENT {
            return Err(Error::Unavailable("expected an NVIDIA driver (libcuda.so.1), found none".into()));
        }
        let (mut version, mut device, mut handle) = (0, 0, null_mut());
        // SAFETY: the driver is present, and the pointers are to locals.
        let found = unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGet(&mut device, 0))) };
        found.map_err(|error| Error::Unavailable(format!("expected an NVIDIA GPU, found none: {error}")))?;
        // SAFETY: as above.
        unsafe { call!(cuDriverGetVersion(&mut version)) }?;
        if version < MIN_DRIVER_VERSION {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(Error::Unavailable(format!(
                "expected a driver for CUDA 12 or later, found {major}.{minor}"
            )));
        }
        // SAFETY: `device` came from the driver.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut handle, device)) }?;
        // SAFETY: the handler is a plain function. Registered after the driver's own, it runs before them.
        HANDLER.call_once(|| _ = unsafe { libc::atexit(before_exit) });
        Ok(Self { device, handle })
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<usize, Error> {
        let mut value = 0;
        // SAFETY: the device came from the driver, and the pointer is to a local.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, self.device)) }?;
        Ok(value as usize)
    }

    /// Does `work` with the context current, and leaves the thread as it was found.
    pub fn enter<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        unless_exiting(|| {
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
}

fn unless_exiting<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    CALLERS.fetch_add(1, SeqCst);
    let outcome = if IS_EXITING.load(SeqCst) {
        Err(Error::Unavailable("the process is exiting".into()))
    } else {
        work()
    };
    CALLERS.fetch_sub(1, SeqCst);
    outcome
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this undoes the one retain in `open`.
        let _ = unless_exiting(|| unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device)) });
    }
}
