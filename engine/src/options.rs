//! What a user chooses when preparing a model.

use crate::error::Error;
use attick_models::Accuracy;

/// Where a model's arithmetic is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// SIMD kernels on the calling thread, for the best instruction set that the processor has.
    #[default]
    Cpu,
    /// A kernel that stays on an NVIDIA GPU. The driver is loaded only when this is chosen.
    Cuda,
    /// The float64 reference. It has no cache, allocates, and is for checking only.
    Reference,
}

impl Device {
    /// Every device, whether or not this machine has it.
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Cuda, Self::Reference];

    /// The name that `--device` and `parse` take.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Reference => "reference",
        }
    }
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|device| device.name() == name);
        known.ok_or_else(|| {
            Error::Unsupported(format!("expected the device cpu, cuda or reference, found {name:?}"))
        })
    }
}

/// Where and how precisely a model runs. The default is one CPU core in float32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// A device that the machine lacks is an error; no other is taken in its place.
    pub device: Device,
    /// The CPU cores that share each tick: the caller's, and helpers that spin on the highest cores that the
    /// thread making the runner may use. A model too small to gain takes fewer.
    pub threads: usize,
    /// Stores float32 matrices, keys and values in 16 bits: faster, and no longer within the tolerance.
    pub half: bool,
    /// In place of `half`: as that, but with large matrices in 8 bits. Faster again, and less exact.
    pub int8: bool,
    /// The streams for which a GPU sets memory aside. Other devices have no limit.
    pub max_streams: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { device: Device::Cpu, threads: 1, half: false, int8: false, max_streams: 16 }
    }
}

impl Options {
    /// What `half` and `int8` ask for. Both at once are refused.
    pub fn accuracy(&self) -> Result<Accuracy, Error> {
        match (self.half, self.int8) {
            (false, false) => Ok(Accuracy::Exact),
            (true, false) => Ok(Accuracy::Half),
            (false, true) => Ok(Accuracy::Int8),
            (true, true) => Err(Error::Unsupported("expected half or int8, found both".into())),
        }
    }
}
