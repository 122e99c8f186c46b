//! A model prepared for one device.

use crate::model::Definition;
use crate::stream::{self, Stream};
use crate::{Error, history};
use attick_cpu::{self as cpu, Cpu, CpuDetails, Instructions, Memory};
use attick_models::Plan;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    #[default]
    Cpu,
    Cuda,
    /// The float64 reference. It has no cache, allocates, and is for checking only.
    Reference,
}

impl Device {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Cuda, Self::Reference];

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub device: Device,
    /// The CPU cores that share each tick: the caller's, and helpers that spin on the highest cores that the
    /// thread making the runner may use. A model too small to gain takes fewer.
    pub threads: usize,
    /// Stores float32 matrices, keys and values as float16: faster, and no longer within the tolerance.
    pub half: bool,
    /// The streams for which a GPU sets memory aside. Other devices have no limit.
    pub max_streams: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { device: Device::Cpu, threads: 1, half: false, max_streams: 16 }
    }
}

/// The weights that its streams share. With several threads, its streams also take turns.
#[derive(Clone)]
pub struct Runner {
    definition: Arc<Definition>,
    backend: Backend,
}

#[derive(Clone)]
enum Backend {
    Cpu(Arc<Cpu>),
    Cuda(attick_cuda::Runner),
    Reference,
}

/// Scratch for bursts, which the streams of one thread can share.
pub struct Workspace(pub(crate) Memory);

impl Runner {
    pub(crate) fn new(definition: Arc<Definition>, options: Options) -> Result<Self, Error> {
        let Options { device, threads, half, max_streams } = options;
        if threads != 1 {
            let cores = if device == Device::Cpu { attick_process::allowed_cores().len().max(1) } else { 1 };
            if !(1..=cores).contains(&threads) {
                let problem = format!(
                    "expected 1 to {cores} threads, the cores that {device} can use from here, found {threads}"
                );
                return Err(Error::Unsupported(problem));
            }
        }
        let graph = &definition.file.graph;
        let backend = match device {
            Device::Cpu => {
                let plan = if threads == 1 {
                    definition.plan.clone()
                } else {
                    Plan::new(graph, cpu::split(threads))?
                };
                #[cfg(feature = "planted-faults")]
                let plan = crate::planted::plant(plan);
                Backend::Cpu(Arc::new(Cpu::new(
                    if half { plan.into_half()? } else { plan },
                    Instructions::chosen()?,
                )?))
            }
            Device::Cuda => Backend::Cuda(attick_cuda::Runner::new(graph, half, max_streams)?),
            Device::Reference if half => {
                return Err(Error::Unsupported("the reference has no half precision".into()));
            }
            Device::Reference => Backend::Reference,
        };
        Ok(Self { definition, backend })
    }

    pub fn stream(&self) -> Result<Stream, Error> {
        let backend = match &self.backend {
            Backend::Cpu(cpu) => stream::Backend::Cpu(cpu::Stream::new(cpu.clone())?),
            Backend::Cuda(runner) => stream::Backend::Cuda(runner.stream()?),
            Backend::Reference => stream::Backend::Reference(history::History::default()),
        };
        Ok(Stream::new(self.definition.clone(), backend))
    }

    /// A new stream that has its [static inputs](Stream::set_statics).
    pub fn stream_with(&self, statics: &[f32]) -> Result<Stream, Error> {
        let mut stream = self.stream()?;
        stream.set_statics(statics)?;
        Ok(stream)
    }

    pub fn workspace(&self) -> Workspace {
        Workspace::new(if let Backend::Cpu(cpu) = &self.backend { cpu.burst_scratch_bytes() } else { 0 })
    }

    /// Only a GPU's runner can run out of streams.
    pub(crate) fn is_full(&self) -> bool {
        matches!(&self.backend, Backend::Cuda(runner) if runner.is_full())
    }

    /// `None` on other devices.
    pub fn cpu(&self) -> Option<CpuDetails<'_>> {
        if let Backend::Cpu(cpu) = &self.backend { Some(cpu.details()) } else { None }
    }
}

impl Workspace {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Memory::new(bytes).expect("memory for a few dozen rows"))
    }
}
