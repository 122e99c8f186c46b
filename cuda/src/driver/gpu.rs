//! Finding the driver and the card, which needs no context.

use std::ffi::CStr;
use std::fmt;
use std::sync::{LazyLock, OnceLock};

use attick_process::Process;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use super::call::call;
use crate::card::Card;
use crate::error::Error;
use crate::version::Version;

/// The first with `cuLaunchKernelEx` in every release. cudarc panics on a call that the driver lacks.
const MIN_DRIVER: Version = Version { major: 12, minor: 0 };
const MIN_ARCHITECTURE: u32 = 80;

/// The process that started the driver.
static STARTER: OnceLock<Process> = OnceLock::new();

/// The driver does not survive a fork, and may hang or crash if a child calls it.
pub(super) fn is_forked() -> bool {
    STARTER.get().is_some_and(|process| process.is_forked())
}

/// The version of CUDA that the driver is for. Asking does not start the driver.
pub(crate) fn driver_version() -> Result<Version, Error> {
    // SAFETY: loading the driver has no preconditions. cudarc would panic if it were called while missing.
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    if !*IS_PRESENT {
        return Err(Error::Unavailable("expected an NVIDIA driver (libcuda.so.1), found none".into()));
    }
    let mut number = 0;
    // SAFETY: the driver is present, and the pointer is to a local.
    unsafe { call!(cuDriverGetVersion(&mut number)) }?;
    Ok(Version { major: number / 1000, minor: number % 1000 / 10 })
}

/// The first card that `CUDA_VISIBLE_DEVICES` shows.
pub(crate) struct Gpu {
    pub(super) device: sys::CUdevice,
    name: String,
    pub card: Card,
    pub driver: Version,
}

impl Gpu {
    pub fn find() -> Result<Self, Error> {
        if is_forked() {
            return Err(Error::Unavailable(
                "expected a process that can use CUDA, found the forked child of one that has used it: \
                 start a new process instead, as multiprocessing's \"spawn\" does"
                    .into(),
            ));
        }
        let driver = driver_version()?;
        if driver < MIN_DRIVER {
            return Err(Error::Unavailable(format!(
                "expected a driver for CUDA 12 or later, found {driver}"
            )));
        }
        STARTER.get_or_init(Process::current);
        let mut device = 0;
        // SAFETY: the driver is present, and the pointer is to a local.
        let found = unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGet(&mut device, 0))) };
        found.map_err(|error| Error::Unavailable(format!("expected an NVIDIA GPU, found none: {error}")))?;

        let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let card = Card {
            architecture: (10 * major + minor) as u32,
            multiprocessors: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: attribute(
                device,
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )?,
        };
        let name = name(device)?;
        if card.architecture < MIN_ARCHITECTURE {
            return Err(Error::Unavailable(format!(
                "expected a GPU of compute capability 8.0 or later, found {name}, of {major}.{minor}"
            )));
        }
        Ok(Self { device, name, card, driver })
    }
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<usize, Error> {
    let mut value = 0;
    // SAFETY: the device came from the driver, and the pointer is to a local.
    unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }?;
    Ok(value as usize)
}

fn name(device: sys::CUdevice) -> Result<String, Error> {
    let mut bytes = [0u8; 256];
    // SAFETY: the device came from the driver, and the buffer is as long as it is told.
    unsafe { call!(cuDeviceGetName(bytes.as_mut_ptr().cast(), bytes.len() as i32, device)) }?;
    Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned())
}

impl fmt::Display for Gpu {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Card { architecture, multiprocessors, .. } = self.card;
        let Self { name, driver, .. } = self;
        write!(out, "{name} (sm_{architecture}, {multiprocessors} multiprocessors), driver for CUDA {driver}")
    }
}
