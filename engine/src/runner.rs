//! A model prepared for one device.

use crate::batch::{Batch, Rows};
use crate::definition::Definition;
use crate::error::Error;
use crate::history::History;
use crate::options::{Device, Options};
use crate::stream::{self, CardCopy, Stream, Workspace};
use attick_cpu::{self as cpu, Cpu, CpuDetails, Instructions, Memory, Pool, Warmer};
use attick_models::{Accuracy, Plan};
use std::sync::Arc;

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

impl Runner {
    /// With no `instructions`, a CPU takes the [usual](Instructions::chosen) set.
    pub(crate) fn new(
        definition: Arc<Definition>,
        options: Options,
        instructions: Option<Instructions>,
    ) -> Result<Self, Error> {
        let Options { device, threads, max_streams, .. } = options;
        let accuracy = options.accuracy()?;
        if threads != 1 {
            if device != Device::Cpu {
                let problem =
                    format!("expected 1 thread on {device}, as more are only for the cpu, found {threads}");
                return Err(Error::Unsupported(problem));
            }
            let cores = attick_process::allowed_cores().len().max(1);
            if !(1..=cores).contains(&threads) {
                let problem = format!(
                    "expected 1 to {cores} threads, the cores that {device} can use from here, \
                     found {threads}"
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
                    Plan::new(graph, cpu::split(threads))?.on_threads(threads)
                };
                let instructions = instructions.map_or_else(Instructions::chosen, Ok)?;
                Backend::Cpu(Arc::new(Cpu::new(plan.with_accuracy(accuracy)?, instructions)?))
            }
            Device::Cuda => Backend::Cuda(attick_cuda::Runner::new(graph, accuracy, max_streams)?),
            Device::Reference if accuracy != Accuracy::Exact => {
                return Err(Error::Unsupported(format!("the reference has no {accuracy} precision")));
            }
            Device::Reference => Backend::Reference,
        };
        Ok(Self { definition, backend })
    }

    /// A stream that has seen no ticks. It takes all its memory now, and shares the runner's weights.
    pub fn stream(&self) -> Result<Stream, Error> {
        let backend = match &self.backend {
            Backend::Cpu(cpu) => stream::Backend::Cpu(cpu::Stream::new(cpu.clone())?),
            Backend::Cuda(runner) => stream::Backend::Cuda(runner.stream()?),
            Backend::Reference => stream::Backend::Reference(History::new(self.definition.clone())),
        };
        Ok(Stream::new(self.definition.clone(), backend))
    }

    /// A new stream that has its [static inputs](Stream::set_statics).
    pub fn stream_with(&self, statics: &[f32]) -> Result<Stream, Error> {
        let mut stream = self.stream()?;
        stream.set_statics(statics)?;
        Ok(stream)
    }

    /// The same, with its memory from `pool` if it is on the CPU.
    pub(crate) fn pooled_stream(&self, statics: &[f32], pool: &Pool) -> Result<Stream, Error> {
        let Backend::Cpu(cpu) = &self.backend else { return self.stream_with(statics) };
        let backend = stream::Backend::Cpu(cpu::Stream::in_pool(cpu.clone(), pool)?);
        let mut stream = Stream::new(self.definition.clone(), backend);
        stream.set_statics(statics)?;
        Ok(stream)
    }

    /// Room on the card for the state of a stream with these static inputs. `None` on other devices.
    pub(crate) fn card_copy(&self, statics: &[f32]) -> Result<Option<CardCopy>, Error> {
        let Backend::Cuda(runner) = &self.backend else { return Ok(None) };
        Ok(Some(CardCopy::new(runner.state_copy()?, statics)))
    }

    /// Scratch memory for running many rows at once. One serves all of this runner's streams on a thread.
    pub fn workspace(&self) -> Workspace {
        let bytes = if let Backend::Cpu(cpu) = &self.backend { cpu.burst_scratch_bytes() } else { 0 };
        Workspace(Memory::new(bytes).expect("memory for a few dozen rows"))
    }

    /// Room for `capacity` ticks of any of this runner's streams.
    pub fn batch(&self, capacity: usize) -> Result<Batch, Error> {
        let cpu = if let Backend::Cpu(cpu) = &self.backend { Some(cpu) } else { None };
        let rows = match &self.backend {
            Backend::Cpu(cpu) if self.definition.plan.window.is_none() => {
                Some(Rows::Cpu(cpu::Batch::new(cpu.clone(), capacity)?))
            }
            Backend::Cuda(runner) => runner.batch(capacity).map(Rows::Cuda),
            Backend::Cpu(_) | Backend::Reference => None,
        };
        let rows = rows.unwrap_or_else(|| Rows::stepped(&self.definition, capacity));
        let warmer = cpu.cloned().map(Warmer::new).transpose()?;
        Ok(Batch::new(self.definition.clone(), rows, capacity, warmer))
    }

    /// Whether [`Stream::work_ahead`] has anything to do.
    pub fn works_ahead(&self) -> bool {
        self.definition.plan.works_ahead() && !matches!(self.backend, Backend::Reference)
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
