//! A loaded module, its kernels, and their launches.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute};

use super::call::call;
use super::context::Context;
use super::queue::Queue;
use crate::error::Error;
use crate::protocol::{Arguments, THREADS};

const MAX_PORTABLE_CLUSTER: usize = 8;

/// Loading and unloading one each wait for every running kernel.
pub(crate) struct Module {
    handle: sys::CUmodule,
    context: Arc<Context>,
}

// SAFETY: the handle belongs to the context, not to a thread.
unsafe impl Send for Module {}
// SAFETY: the driver's calls on a module are thread-safe.
unsafe impl Sync for Module {}

impl Module {
    /// # Safety
    /// The image must be a whole cubin.
    pub unsafe fn load(context: &Arc<Context>, image: &[u8]) -> Result<Arc<Self>, Error> {
        let mut handle = null_mut();
        // SAFETY: the caller's promise.
        context.enter(|| unsafe { call!(cuModuleLoadData(&mut handle, image.as_ptr().cast())) })?;
        Ok(Arc::new(Self { handle, context: context.clone() }))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the handle came from the driver, and is released once.
        self.context.release(|| unsafe { sys::cuModuleUnload(self.handle) });
    }
}

/// A function of a module, and the shape of its blocks.
pub(crate) struct Kernel {
    function: sys::CUfunction,
    shared_bytes: usize,
    cluster: Option<sys::CUlaunchAttribute>,
    module: Arc<Module>,
}

// SAFETY: the handle belongs to the context, not to a thread, and a cluster's attribute holds only sizes.
unsafe impl Send for Kernel {}
// SAFETY: launching is thread-safe.
unsafe impl Sync for Kernel {}

impl Kernel {
    pub fn new(module: &Arc<Module>, name: &CStr, shared_bytes: usize) -> Result<Self, Error> {
        let mut function = null_mut();
        // SAFETY: the module is loaded, and the pointer is to a local.
        let find = || unsafe { call!(cuModuleGetFunction(&mut function, module.handle, name.as_ptr())) };
        module.context.enter(find)?;
        let kernel = Self { function, shared_bytes, cluster: None, module: module.clone() };
        kernel.set(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)?;
        Ok(kernel)
    }

    fn set(&self, attribute: Attribute, value: usize) -> Result<(), Error> {
        // SAFETY: the function is live.
        let set = || unsafe { call!(cuFuncSetAttribute(self.function, attribute, value as i32)) };
        self.module.context.enter(set)
    }

    /// Has each so many blocks run as a cluster, and returns how many such clusters fit the card.
    pub fn form_clusters(&mut self, blocks: usize) -> Result<usize, Error> {
        if blocks > MAX_PORTABLE_CLUSTER {
            self.set(Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
        let mut value = sys::CUlaunchAttributeValue { pad: [0; 64] };
        value.clusterDim.x = blocks as u32;
        value.clusterDim.y = 1;
        value.clusterDim.z = 1;
        let id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        self.cluster = Some(sys::CUlaunchAttribute { id, pad: [0; 4], value });
        let config = self.config(blocks, null_mut());
        let mut clusters = 0;
        // SAFETY: the function is live, and the configuration points into `self`.
        let ask = || unsafe { call!(cuOccupancyMaxActiveClusters(&mut clusters, self.function, &config)) };
        let asked = self.module.context.enter(ask);
        asked
            .map_err(|error| Error::Limit(format!("the GPU takes no cluster of {blocks} blocks: {error}")))?;
        Ok(clusters as usize)
    }

    fn config(&self, blocks: usize, queue: sys::CUstream) -> sys::CUlaunchConfig {
        let attributes = self.cluster.as_slice();
        sys::CUlaunchConfig {
            gridDimX: blocks as u32,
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
    /// The arguments must point to memory laid out as the kernel expects for that many blocks.
    pub unsafe fn launch(&self, queue: &Queue, blocks: usize, mut arguments: Arguments) -> Result<(), Error> {
        let config = self.config(blocks, queue.handle);
        let mut parameters = [(&raw mut arguments).cast()];
        // SAFETY: the kernel has one parameter, which the driver copies before it returns.
        let launch = || unsafe {
            call!(cuLaunchKernelEx(&config, self.function, parameters.as_mut_ptr(), null_mut()))
        };
        self.module.context.enter(launch)
    }
}
