//! Compiles CUDA C++ to a cubin, which needs no card.

use crate::{Error, cache};
use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

static MORE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// A compiled module.
pub struct Cubin {
    pub image: Vec<u8>,
    /// The assembler's report: each kernel's registers, stack frame and spills.
    pub report: String,
}

/// Compiles for one architecture, such as 90 for `sm_90`, without the cache.
pub fn compile(source: &str, architecture: u32) -> Result<Cubin, Error> {
    version()?;
    let source = CString::new(source).map_err(|error| Error::Compile(error.to_string()))?;
    let program = Compilation(result::create_program(&source, Some(c"attick.cu")).map_err(failed)?);
    // SAFETY: the program is live, and so is its source.
    let outcome = unsafe { result::compile_program(program.0, &options(architecture)) };
    // SAFETY: the program is live.
    let log = unsafe { result::get_program_log(program.0) }.map_err(failed)?;
    let report = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default().to_string_lossy();
    if let Err(error) = outcome {
        let line = report.lines().find(|line| line.contains("error"));
        return Err(line.map_or_else(|| failed(error), |line| Error::Compile(line.into())));
    }
    let mut size = 0;
    // SAFETY: the program is live and compiled.
    unsafe { sys::nvrtcGetCUBINSize(program.0, &mut size) }.result().map_err(failed)?;
    let mut image = vec![0u8; size];
    // SAFETY: the buffer has the size that NVRTC asked for.
    unsafe { sys::nvrtcGetCUBIN(program.0, image.as_mut_ptr().cast()) }.result().map_err(failed)?;
    Ok(Cubin { image, report: report.into_owned() })
}

pub(crate) fn compile_cached(source: &str, architecture: u32) -> Result<Vec<u8>, Error> {
    let recipe = format!("NVRTC {:?} {:?}\n{source}", version()?, options(architecture));
    cache::cached(cache::folder().as_deref(), &recipe, || Ok(compile(source, architecture)?.image))
}

fn options(architecture: u32) -> [String; 6] {
    [
        &format!("--gpu-architecture=sm_{architecture}"),
        "--std=c++17",
        // NVRTC up to 13.0 otherwise takes a lambda with `auto` parameters for host code.
        "--device-as-default-execution-space",
        // This takes a range check out of every exponential and reciprocal.
        "--ftz=true",
        "--disable-warnings",
        "--ptxas-options=-v",
    ]
    .map(str::to_owned)
}

/// Names folders to search, in order, should NVRTC not be on the library path. Only the first call counts.
pub fn search_also(folders: Vec<PathBuf>) {
    MORE_FOLDERS.get_or_init(|| folders);
}

/// Loads a folder's NVRTC and its built-ins for good. Asking for them by their bare names then gives these.
fn load_from(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let names = ["libnvrtc.so.", "libnvrtc-builtins.so."];
        if names.iter().any(|name| entry.file_name().as_bytes().starts_with(name.as_bytes()))
            && let Ok(path) = CString::new(entry.path().as_os_str().as_bytes())
        {
            // SAFETY: the path is a C string, and loading NVRTC has no preconditions.
            unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) };
        }
    }
}

/// The major and minor version of the NVRTC that compiles the kernels.
pub fn version() -> Result<(i32, i32), Error> {
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| {
        // SAFETY: loading NVRTC has no preconditions. cudarc would panic if it were called while missing.
        let is_present = || unsafe { sys::is_culib_present() };
        let folders = MORE_FOLDERS.get().into_iter().flatten();
        is_present() || folders.inspect(|folder| load_from(folder)).any(|_| is_present())
    });
    if !*IS_PRESENT {
        return Err(Error::Unavailable(
            "expected NVRTC (libnvrtc.so.13 or .12) on the library path, found none: it comes with the CUDA \
             toolkit, with PyTorch and with PyPI's nvidia-cuda-nvrtc; add its folder to LD_LIBRARY_PATH"
                .into(),
        ));
    }
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both pointers are valid.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result().map_err(failed)?;
    Ok((major, minor))
}

fn failed(error: NvrtcError) -> Error {
    Error::Compile(format!("{:?}", error.0))
}

struct Compilation(sys::nvrtcProgram);

impl Drop for Compilation {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { sys::nvrtcDestroyProgram(&mut self.0) };
    }
}
