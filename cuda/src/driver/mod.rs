//! A real card, through the CUDA driver. Every call is made inside [`Context::enter`].

mod context;
mod kernel;

use crate::device::{Address, Arguments, Card, Device, Mapped, Queue};
use crate::program::Program;
use crate::{Error, nvrtc};
use context::{Context, call, checked};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use kernel::Kernel;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The multiprocessors that this process's resident kernels hold. A team whose blocks could not all start would
/// wait for ever, so no more are launched than fit together.
static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// Handles are null until they are made.
pub(crate) struct Driver {
    card: Card,
    multiprocessors: usize,
    reserved: usize,
    queues: [sys::CUstream; 2],
    module: sys::CUmodule,
    resident: Kernel,
    burst: Kernel,
    burst_parts: u32,
    graph: sys::CUgraphExec,
    allocations: Vec<Address>,
    mappings: Vec<Address>,
    context: Context,
}

// SAFETY: the driver's handles belong to the context, not to a thread, and its calls are thread-safe.
unsafe impl Send for Driver {}
// SAFETY: as above. The one exception, a graph, is launched only by the holder of the transfer queue.
unsafe impl Sync for Driver {}

impl Driver {
    pub fn open() -> Result<Self, Error> {
        let context = Context::open()?;
        let major = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 8 {
            let message = format!("expected a GPU of compute capability 8.0 or later, found {major}.{minor}");
            return Err(Error::Unavailable(message));
        }
        let card = Card {
            architecture: (10 * major + minor) as u32,
            shared_bytes: context
                .attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            ..Card::H100
        };
        let mut driver = Self {
            card,
            multiprocessors: context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            reserved: 0,
            queues: [null_mut(); 2],
            module: null_mut(),
            resident: Kernel::NONE,
            burst: Kernel::NONE,
            burst_parts: 0,
            graph: null_mut(),
            allocations: Vec::new(),
            mappings: Vec::new(),
            context,
        };
        driver.context.enter(|| {
            // Neither queue meets the default stream. A new lease goes ahead of others' blocks that are waiting.
            let (flags, mut lowest, mut highest) = (sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32, 0, 0);
            // SAFETY: the pointers are to locals.
            unsafe { call!(cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)) }?;
            for (queue, priority) in [(Queue::Resident, highest), (Queue::Transfer, lowest)] {
                // SAFETY: the pointer is to a field.
                unsafe {
                    call!(cuStreamCreateWithPriority(&mut driver.queues[queue as usize], flags, priority))
                }?;
            }
            Ok(())
        })?;
        Ok(driver)
    }

    /// Takes up to half of the free multiprocessors, which leaves room for bursts, the next model and PyTorch.
    fn reserve(&mut self, workers: usize, wanted: usize) -> Result<usize, Error> {
        let teams = |taken: usize| {
            let free = self.multiprocessors - taken;
            if free > workers { (free / 2 / workers).max(1).min(wanted) } else { 0 }
        };
        let taken = RESERVED.update(SeqCst, SeqCst, |taken| taken + teams(taken) * workers);
        let (teams, free) = (teams(taken), self.multiprocessors - taken);
        self.reserved = teams * workers;
        if teams == 0 {
            return Err(Error::Limit(format!(
                "the GPU has no room for a team of {workers} blocks: {free} of its multiprocessors are free"
            )));
        }
        Ok(teams)
    }
}

impl Device for Driver {
    fn card(&self) -> Card {
        self.card
    }

    fn load(&mut self, program: &Program, teams: usize) -> Result<usize, Error> {
        let image = nvrtc::compile_cached(&program.source(), self.card.architecture)?;
        let workers = program.blocks;
        let teams_that_fit = self.context.enter(|| {
            if !self.module.is_null() {
                // SAFETY: it is the module of a program that did not fit, and so was never launched.
                unsafe { call!(cuModuleUnload(std::mem::replace(&mut self.module, null_mut()))) }?;
            }
            // SAFETY: the image is a whole cubin.
            unsafe { call!(cuModuleLoadData(&mut self.module, image.as_ptr().cast())) }?;
            // With more than half of the shared memory, each block has a multiprocessor to itself.
            let shared_bytes = program.shared_bytes.max(self.card.shared_bytes / 2 + 1024);
            // SAFETY: the module is loaded, and outlives the kernels.
            self.resident = unsafe { Kernel::new(self.module, c"resident", workers, shared_bytes) }?;
            let blocks = program.burst.rows * workers;
            // SAFETY: as above.
            self.burst = unsafe { Kernel::new(self.module, c"burst", blocks, program.burst.shared_bytes) }?;
            if program.has_cluster { self.resident.form_cluster() } else { Ok(teams) }
        })?;
        // Clusters cannot span the card's sections, so fewer fit than a count of multiprocessors suggests.
        let others = if program.has_cluster { RESERVED.load(SeqCst).div_ceil(workers) } else { 0 };
        let teams = self.reserve(workers, teams.min(teams_that_fit.saturating_sub(others)))?;
        (self.resident.blocks, self.burst_parts) = (teams * workers, program.burst.parts);
        Ok(teams)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Address, Error> {
        let mut address = 0;
        // SAFETY: the pointer is to a local. The driver refuses a size of 0.
        self.context.enter(|| match unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Err(Error::Limit(format!("the GPU has no room for {bytes} more bytes of weights or streams")))
            }
            code => checked("cuMemAlloc", code),
        })?;
        self.allocations.push(address);
        Ok(address)
    }

    fn map(&mut self, bytes: usize) -> Result<Mapped, Error> {
        self.context.enter(|| {
            // Not write-combined, since the host reads it too.
            let (mut host, mut address) = (null_mut(), 0);
            // SAFETY: the pointer is to a local.
            unsafe { call!(cuMemHostAlloc(&mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)) }?;
            self.mappings.push(host as Address);
            // SAFETY: that many bytes were just allocated.
            unsafe { host.cast::<u8>().write_bytes(0, bytes) };
            // SAFETY: `host` is mapped memory.
            unsafe { call!(cuMemHostGetDevicePointer_v2(&mut address, host, 0)) }?;
            if address != host as Address {
                return Err(Error::Unavailable("expected a GPU with unified addressing, found none".into()));
            }
            Ok(Mapped { address, bytes })
        })
    }

    fn record_burst(&mut self, arguments: Arguments) -> Result<(), Error> {
        let parts = (0..self.burst_parts).map(|part| Arguments { part, ..arguments });
        self.graph = self.context.enter(|| self.burst.chain(parts))?;
        Ok(())
    }

    unsafe fn launch_resident(&self, arguments: Arguments) -> Result<(), Error> {
        // SAFETY: the queue is live, and the caller vouches for the arguments.
        self.context
            .enter(|| unsafe { self.resident.launch(self.queues[Queue::Resident as usize], arguments) })
    }

    unsafe fn launch_burst(&self) -> Result<(), Error> {
        // SAFETY: the graph and the queue are live, and the caller vouches for the memory.
        self.context
            .enter(|| unsafe { call!(cuGraphLaunch(self.graph, self.queues[Queue::Transfer as usize])) })
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<(), Error> {
        let queue = self.queues[Queue::Transfer as usize];
        // SAFETY: the caller vouches for the ranges. With unified addressing the driver infers the direction.
        self.context.enter(|| unsafe { call!(cuMemcpyAsync(to, from, bytes, queue)) })
    }

    fn is_idle(&self, queue: Queue) -> Result<bool, Error> {
        // SAFETY: the queue is live.
        self.context.enter(|| match unsafe { sys::cuStreamQuery(self.queues[queue as usize]) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => checked("cuStreamQuery", code).map(|()| true),
        })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.reserved, SeqCst);
        // These calls fail on a lost card, and there is then nothing more to be done.
        let _ = self.context.enter(|| {
            // SAFETY: each handle came from the driver and is released once, with both queues idle.
            unsafe {
                if !self.graph.is_null() {
                    let _ = sys::cuGraphExecDestroy(self.graph);
                }
                self.queues
                    .iter()
                    .filter(|queue| !queue.is_null())
                    .for_each(|&queue| _ = sys::cuStreamDestroy_v2(queue));
                self.allocations.iter().for_each(|&address| _ = sys::cuMemFree_v2(address));
                self.mappings.iter().for_each(|&address| _ = sys::cuMemFreeHost(address as *mut _));
                if !self.module.is_null() {
                    let _ = sys::cuModuleUnload(self.module);
                }
            }
            Ok(())
        });
    }
}
