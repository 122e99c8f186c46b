//! A loaded kernel and the shape of its launch. The context must be current for all of this.

use super::context::call;
use crate::Error;
use crate::device::Arguments;
use crate::program::THREADS;
use cudarc::driver::sys::{self, CUfunction_attribute as Attribute};
use std::ffi::CStr;
use std::ptr::null_mut;

const MAX_PORTABLE_CLUSTER: usize = 8;

pub(super) struct Kernel {
    function: sys::CUfunction,
    pub blocks: usize,
    shared_bytes: usize,
    cluster: Option<sys::CUlaunchAttribute>,
}

impl Kernel {
    /// The driver refuses to launch it.
    pub const NONE: Self = Self { function: null_mut(), blocks: 0, shared_bytes: 0, cluster: None };

    /// # Safety
    /// The module must be loaded, and outlive the kernel.
    pub unsafe fn new(
        module: sys::CUmodule,
        name: &CStr,
        blocks: usize,
        shared_bytes: usize,
    ) -> Result<Self, Error> {
        let mut kernel = Self { blocks, shared_bytes, ..Self::NONE };
        // SAFETY: the caller vouches for the module.
        unsafe { call!(cuModuleGetFunction(&mut kernel.function, module, name.as_ptr())) }?;
        kernel.set(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)?;
        Ok(kernel)
    }

    fn set(&self, attribute: Attribute, value: usize) -> Result<(), Error> {
        // SAFETY: the function is live.
        unsafe { call!(cuFuncSetAttribute(self.function, attribute, value as i32)) }
    }

    /// Makes a cluster of as many blocks as there are now, and returns how many such clusters fit the card.
    pub fn form_cluster(&mut self) -> Result<usize, Error> {
        if self.blocks > MAX_PORTABLE_CLUSTER {
            self.set(Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
        let mut value = sys::CUlaunchAttributeValue { pad: [0; 64] };
        (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) = (self.blocks as u32, 1, 1);
        let id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        self.cluster = Some(sys::CUlaunchAttribute { id, pad: [0; 4], value });
        let mut clusters = 0;
        // SAFETY: the function is live, and the configuration points into `self`.
        let asked = unsafe {
            call!(cuOccupancyMaxActiveClusters(&mut clusters, self.function, &self.config(null_mut())))
        };
        asked.map_err(|error| {
            Error::Limit(format!("the GPU takes no cluster of {} blocks: {error}", self.blocks))
        })?;
        Ok(clusters as usize)
    }

    fn config(&self, queue: sys::CUstream) -> sys::CUlaunchConfig {
        let attributes = self.cluster.as_slice();
        sys::CUlaunchConfig {
            gridDimX: self.blocks as u32,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: THREADS as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shared_bytes as u32,
            hStream: queue,
            attrs: if attributes.is_empty() { null_mut() } else { attributes.as_ptr().cast_mut() },
            numAttrs: attributes.len() as u32,
        }
    }

    /// # Safety
    /// The queue must be live, and the arguments what the kernel expects.
    pub unsafe fn launch(&self, queue: sys::CUstream, mut arguments: Arguments) -> Result<(), Error> {
        let mut parameters = [(&raw mut arguments).cast()];
        // SAFETY: the kernel has one parameter, which the driver copies before it returns.
        unsafe {
            call!(cuLaunchKernelEx(&self.config(queue), self.function, parameters.as_mut_ptr(), null_mut()))
        }
    }

    /// A graph of launches, each after the last. It is built node by node: a capture would fail if another
    /// thread synchronised meanwhile.
    pub fn chain(&self, mut launches: impl Iterator<Item = Arguments>) -> Result<sys::CUgraphExec, Error> {
        let (mut graph, mut executable, mut last) = (null_mut(), null_mut(), None);
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuGraphCreate(&mut graph, 0)) }?;
        let added = launches.try_for_each(|mut arguments| {
            let (mut parameters, mut node) = ([(&raw mut arguments).cast()], null_mut());
            let launch = sys::CUDA_KERNEL_NODE_PARAMS {
                func: self.function,
                gridDimX: self.blocks as u32,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: THREADS as u32,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: self.shared_bytes as u32,
                kernelParams: parameters.as_mut_ptr(),
                extra: null_mut(),
                kern: null_mut(),
                ctx: null_mut(),
            };
            let (after, count) =
                last.as_ref().map_or((std::ptr::null(), 0), |last| (std::ptr::from_ref(last), 1));
            // SAFETY: the graph is live, `after` is null or its last node, and the driver copies the parameter.
            unsafe { call!(cuGraphAddKernelNode_v2(&mut node, graph, after, count, &launch)) }?;
            last = Some(node);
            Ok(())
        });
        // SAFETY: the graph is live.
        let made =
            added.and_then(|()| unsafe { call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0)) });
        // SAFETY: an executable graph does not need the graph that it came from.
        let _ = unsafe { sys::cuGraphDestroy(graph) };
        made.map(|()| executable)
    }
}
