//! Where and how a model runs.

use attick::{Device, Options};

use crate::code::{Exit, wrong};
use crate::growing::Growing;

/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickDevice {
    /// SIMD kernels, for the best instruction set that the processor has.
    Cpu = 0,
    /// A kernel that stays on an NVIDIA GPU. The driver is loaded only when this is chosen.
    Cuda = 1,
    /// The float64 reference. It is slow, allocates, and is for checking only.
    Reference = 2,
}

/// Where and how a model runs. All zeros means one CPU core in float32.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AttickOptions {
    /// Cores that share each tick; 0 means 1.
    pub threads: u32,
    /// An `AttickDevice`.
    pub device: u8,
    /// Not zero for weights and cache in half precision.
    pub half: u8,
    /// 1 for matrices in 8 bits, or 0.
    pub int8: u8,
}

impl Growing for AttickOptions {
    const NAME: &str = "set of options";
    const EARLIER_SIZES: &[usize] = &[];
}

impl AttickOptions {
    /// The options of a program in whose header the later fields were padding, which may hold anything.
    pub(crate) fn without_padding(self) -> Self {
        Self { int8: 0, ..self }
    }

    pub(crate) fn checked(self) -> Result<Options, Exit> {
        let device = [Device::Cpu, Device::Cuda, Device::Reference].get(usize::from(self.device)).copied();
        let device = device.ok_or_else(|| wrong(format_args!("{} is not an AttickDevice", self.device)))?;
        if self.int8 > 1 {
            return Err(wrong(format_args!(
                "expected an int8 of 0 or 1, found {}: start from zeros",
                self.int8
            )));
        }
        Ok(Options {
            device,
            threads: self.threads.max(1) as usize,
            half: self.half != 0,
            int8: self.int8 != 0,
            ..Options::default()
        })
    }
}
