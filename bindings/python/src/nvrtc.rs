//! Finding the NVRTC that was installed with PyTorch.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::errors::raise;

/// Where the wheels for CUDA 13 and for CUDA 12 put it.
const IN_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// Only notes the folders: nothing is read until a kernel is compiled.
pub fn search_packages(py: Python<'_>) -> PyResult<()> {
    let sys = py.import("sys")?;
    let entries = sys.getattr("path")?.try_iter()?;
    // A library is never loaded from the working folder, which Python lists as an empty path.
    let roots =
        entries.filter_map(|entry| entry.ok()?.extract::<PathBuf>().ok()).filter(|root| root.is_absolute());
    let of_conda = sys.getattr("prefix")?.extract::<PathBuf>()?.join("lib");
    let of_wheels = roots.flat_map(|root| IN_PACKAGES.map(|folder| root.join(folder)));
    attick_cuda::nvrtc::search_also(of_wheels.chain([of_conda]).collect());
    Ok(())
}

/// The major and minor version of the NVRTC that compiles CUDA kernels. Raises RuntimeError if there is none.
#[pyfunction]
pub fn nvrtc_version() -> PyResult<(i32, i32)> {
    let version = attick_cuda::nvrtc::version().map_err(|error| raise(error.into()))?;
    Ok((version.major, version.minor))
}
