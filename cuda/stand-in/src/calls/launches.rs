//! Launching kernels, and what a launch's shape must be.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use cudarc::driver::sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
use cudarc::driver::sys::CUlaunchConfig;
use cudarc::driver::sys::CUresult::{self, *};

use super::context::{in_context, pass_lock};
use super::handles::STREAMS;
use super::modules::{FUNCTIONS, Function};
use crate::card::{Condition, Hold, SETUP, SWITCH, counts};
use crate::emulator::Grid;
use crate::queue::Queue;
use crate::rules::rule;

const MAX_PORTABLE_CLUSTER: u32 = 8;
const MAX_CLUSTER: u32 = 16;
/// A cluster lies within one section of the card. An H100's have 16 or 18 multiprocessors.
const SECTION_MULTIPROCESSORS: usize = 18;

/// The sizes of a launch.
struct Dimensions {
    grid: [u32; 3],
    block: [u32; 3],
    cluster: u32,
    shared_bytes: u32,
}

impl Dimensions {
    /// # Safety
    /// The configuration must have as many attributes as it says.
    unsafe fn of(config: &CUlaunchConfig) -> Self {
        let mut cluster = 1;
        for index in 0..config.numAttrs as usize {
            // SAFETY: the caller's promise.
            let attribute = unsafe { *config.attrs.add(index) };
            rule!(
                attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                "the stand-in has no {:?}",
                attribute.id
            );
            rule!(SETUP.architecture >= 90, "clusters need compute capability 9.0");
            // SAFETY: the attribute's id says which member is set.
            let size = unsafe { attribute.value.clusterDim };
            rule!(size.x > 0 && size.y == 1 && size.z == 1, "attick's clusters have one dimension");
            cluster = size.x;
        }
        Self {
            grid: [config.gridDimX, config.gridDimY, config.gridDimZ],
            block: [config.blockDimX, config.blockDimY, config.blockDimZ],
            cluster,
            shared_bytes: config.sharedMemBytes,
        }
    }

    fn check(&self, function: &Function) {
        let shape = function.kernels.shape;
        let max_cluster =
            if function.allows_large_clusters.load(SeqCst) { MAX_CLUSTER } else { MAX_PORTABLE_CLUSTER };
        rule!(
            self.grid[0] > 0 && self.grid[1..] == [1, 1],
            "attick's grids have one dimension, and are not empty"
        );
        rule!(self.block == [shape.threads, 1, 1], "a block has the threads that its source expects");
        rule!(self.cluster <= max_cluster, "this function's clusters have up to {max_cluster} blocks");
        rule!(self.grid[0].is_multiple_of(self.cluster), "a grid is a whole number of clusters");
        rule!(
            self.cluster == if function.is_resident { shape.cluster } else { 1 },
            "a cluster has the blocks that its source expects"
        );
        rule!(
            self.shared_bytes as usize <= function.max_shared_bytes.load(SeqCst),
            "a launch has no more shared memory than its function's attribute allows"
        );
    }
}

/// A checked launch, with its own copy of the kernel's parameter.
struct Launch {
    function: Arc<Function>,
    blocks: usize,
    cluster: usize,
    shared_bytes: usize,
    arguments: Vec<u64>,
}

impl Launch {
    /// # Safety
    /// `parameters` must be null or point to the address of the kernel's one parameter.
    unsafe fn new(
        function: usize,
        dimensions: Dimensions,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Self {
        let function = FUNCTIONS.get(function);
        dimensions.check(&function);
        rule!(
            !parameters.is_null() && extra.is_null(),
            "parameters come in kernelParams, and not also in extra"
        );
        let words = function.kernels.shape.argument_bytes as usize / size_of::<u64>();
        // SAFETY: the caller's promise. The parameter holds pointers, so it is aligned to 8 bytes.
        let arguments = unsafe { std::slice::from_raw_parts((*parameters).cast(), words) }.to_vec();
        Self {
            function,
            blocks: dimensions.grid[0] as usize,
            cluster: dimensions.cluster as usize,
            shared_bytes: dimensions.shared_bytes as usize,
            arguments,
        }
    }

    /// Resident blocks take all the multiprocessors that they can get. A burst's take one, in turn.
    fn run(&self) {
        let hold = Hold::take(if self.function.is_resident { self.blocks } else { 1 }, self.cluster);
        let grid = Grid { blocks: self.blocks, together: hold.0, shared_bytes: self.shared_bytes };
        // SAFETY: the entry is the library's, and whoever launched it vouches for the arguments.
        let outcome = unsafe { self.function.kernels.run(self.function.entry, grid, &self.arguments) };
        if let Err(fault) = outcome
            && !SWITCH.is_lost()
        {
            eprintln!("a kernel failed on the stand-in card: {fault}");
            SWITCH.set(Condition::Lost);
        }
    }

    fn run_on(&self, queue: &Queue) {
        if !self.function.is_resident {
            return self.run();
        }
        {
            let mut counts = counts();
            counts.leases += 1;
            counts.gaps += usize::from(queue.has_run_dry.load(SeqCst));
            counts.resident_blocks = self.blocks;
        }
        self.run();
        let has_successor = queue.launches_on_the_way.load(SeqCst) > 0 || queue.unfinished() > 1;
        queue.has_run_dry.store(!has_successor, SeqCst);
    }
}

fn submit(stream: usize, launch: Launch) -> CUresult {
    let queue = STREAMS.get(stream);
    queue.launches_on_the_way.fetch_add(1, SeqCst);
    pass_lock();
    let own = queue.clone();
    let job = queue.push(move || launch.run_on(&own));
    queue.launches_on_the_way.fetch_sub(1, SeqCst);
    if SETUP.blocks_on_launches {
        queue.wait_for(job);
    }
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: &CUlaunchConfig,
    function: usize,
    parameters: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    in_context(|| {
        // SAFETY: the manual asks the same of this call's arguments.
        let launch = unsafe { Launch::new(function, Dimensions::of(config), parameters, extra) };
        submit(config.hStream as usize, launch)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuOccupancyMaxActiveClusters(
    clusters: &mut c_int,
    function: usize,
    config: &CUlaunchConfig,
) -> CUresult {
    in_context(|| {
        // SAFETY: the manual asks the same of this call's arguments.
        let dimensions = unsafe { Dimensions::of(config) };
        dimensions.check(&FUNCTIONS.get(function));
        let size = dimensions.cluster as usize;
        let whole_sections = SETUP.multiprocessors / SECTION_MULTIPROCESSORS;
        let last_section = SETUP.multiprocessors % SECTION_MULTIPROCESSORS;
        *clusters = (whole_sections * (SECTION_MULTIPROCESSORS / size) + last_section / size) as c_int;
        CUDA_SUCCESS
    })
}
