//! Graphs that are one chain of kernels.

use std::ffi::c_uint;
use std::sync::Mutex;

use cudarc::driver::sys::CUDA_KERNEL_NODE_PARAMS;
use cudarc::driver::sys::CUresult::{self, *};

use super::context::{expect_context, in_context};
use super::handles::Handles;
use super::launches::{Dimensions, Launch, submit};
use crate::rules::rule;

/// A node's handle is its place in its graph, counted from 1.
static GRAPHS: Handles<Mutex<Vec<Launch>>> = Handles::new("graph");
static EXECUTABLES: Handles<Vec<Launch>> = Handles::new("graph that can be launched");

#[unsafe(no_mangle)]
extern "C" fn cuGraphCreate(graph: &mut usize, flags: c_uint) -> CUresult {
    rule!(flags == 0, "a graph's flags must be 0");
    in_context(|| {
        *graph = GRAPHS.add(Mutex::default());
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddKernelNode_v2(
    node: &mut usize,
    graph: usize,
    after: Option<&usize>,
    after_count: usize,
    kernel: &CUDA_KERNEL_NODE_PARAMS,
) -> CUresult {
    in_context(|| {
        let graph = GRAPHS.get(graph);
        let mut nodes = graph.lock().unwrap();
        let follows_last = after_count == 1 && after == Some(&nodes.len());
        rule!(
            if nodes.is_empty() { after_count == 0 } else { follows_last },
            "each node must follow the last, or the card may run them in any order"
        );
        rule!(kernel.kern.is_null() && kernel.ctx.is_null(), "a node names its function once");
        let dimensions = Dimensions {
            grid: [kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ],
            block: [kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ],
            cluster: 1,
            shared_bytes: kernel.sharedMemBytes,
        };
        // SAFETY: the manual asks the same of a node's parameters.
        nodes.push(unsafe {
            Launch::new(kernel.func as usize, dimensions, kernel.kernelParams, kernel.extra)
        });
        *node = nodes.len();
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(executable: &mut usize, graph: usize, flags: u64) -> CUresult {
    rule!(flags == 0, "the stand-in has no flags for graphs");
    in_context(|| {
        *executable = EXECUTABLES.add(GRAPHS.get(graph).lock().unwrap().clone());
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: usize, stream: usize) -> CUresult {
    in_context(|| submit(stream, EXECUTABLES.get(executable).to_vec()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: usize) -> CUresult {
    expect_context();
    GRAPHS.remove(graph);
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: usize) -> CUresult {
    expect_context();
    EXECUTABLES.remove(executable);
    CUDA_SUCCESS
}
