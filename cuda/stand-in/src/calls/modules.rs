//! Modules and their functions.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUfunction_attribute as Attribute;
use cudarc::driver::sys::CUresult::{self, *};

use super::context::{expect_context, in_context, wait_for_device};
use super::handles::Handles;
use crate::card::{SETUP, counts};
use crate::compiler::Image;
use crate::emulator::{Entry, Kernels};
use crate::rules::{broken, rule};

/// What a launch may ask for until the function's attribute is raised.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

static MODULES: Handles<Module> = Handles::new("module");
pub static FUNCTIONS: Handles<Function> = Handles::new("function");

struct Module {
    kernels: Arc<Kernels>,
    /// They go when the module does.
    functions: Mutex<Vec<usize>>,
}

pub struct Function {
    pub kernels: Arc<Kernels>,
    pub entry: Entry,
    pub is_resident: bool,
    pub max_shared_bytes: AtomicUsize,
    pub allows_large_clusters: AtomicBool,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: &mut usize, image: *const c_char) -> CUresult {
    // SAFETY: the stand-in compiler's images end in a zero, and a real cubin has one in its header.
    let image = serde_json::from_slice::<Image>(unsafe { CStr::from_ptr(image) }.to_bytes());
    let image =
        image.unwrap_or_else(|_| broken("the stand-in driver takes only the stand-in compiler's images"));
    in_context(|| {
        if image.compiler[0] > SETUP.driver[0] || (SETUP.refuses_newer_minor && image.compiler > SETUP.driver)
        {
            return CUDA_ERROR_INVALID_IMAGE;
        }
        if image.architecture / 10 != SETUP.architecture / 10 || image.architecture > SETUP.architecture {
            return CUDA_ERROR_NO_BINARY_FOR_GPU;
        }
        let kernels = Arc::new(Kernels::build(&image.source));
        wait_for_device();
        counts().compiler = image.compiler;
        *module = MODULES.add(Module { kernels, functions: Mutex::default() });
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: usize) -> CUresult {
    expect_context();
    wait_for_device();
    for &function in MODULES.remove(module).functions.lock().unwrap().iter() {
        FUNCTIONS.remove(function);
    }
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(
    function: &mut usize,
    module: usize,
    name: *const c_char,
) -> CUresult {
    // SAFETY: the manual asks for a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    in_context(|| {
        let module = MODULES.get(module);
        let Some(entry) = module.kernels.entry(&name) else { return CUDA_ERROR_NOT_FOUND };
        *function = FUNCTIONS.add(Function {
            kernels: module.kernels.clone(),
            entry,
            is_resident: name == "resident",
            max_shared_bytes: DEFAULT_SHARED_BYTES.min(SETUP.shared_bytes).into(),
            allows_large_clusters: false.into(),
        });
        module.functions.lock().unwrap().push(*function);
        CUDA_SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: usize, attribute: Attribute, value: c_int) -> CUresult {
    in_context(|| {
        let function = FUNCTIONS.get(function);
        match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                rule!(
                    value as usize <= SETUP.shared_bytes,
                    "a block has no more shared memory than the card offers"
                );
                function.max_shared_bytes.store(value as usize, SeqCst);
            }
            Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => {
                function.allows_large_clusters.store(value != 0, SeqCst);
            }
            other => broken(format_args!("the stand-in has no {other:?}")),
        }
        CUDA_SUCCESS
    })
}
