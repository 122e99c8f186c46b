//! One loaded NVRTC. cudarc's bindings would hold only the first that it finds, which may not suit the
//! driver.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::cache;
use crate::error::Error;
use crate::log::log;
use crate::version::Version;

type Program = *mut c_void;

/// Calls one of NVRTC's functions, each of which returns a code, with the parameters' types from nvrtc.h.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr => $type:ty),*)) => {
        match $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($function)) {
            Ok(function) => match function($($argument),*) {
                0 => Ok(()),
                code => Err(Error::Compile(format!("{} failed with code {code}", stringify!($function)))),
            },
            Err(error) => Err(Error::Compile(error.to_string())),
        }
    };
}

/// A compiled module.
pub struct Cubin {
    /// The cubin, as the driver loads it.
    pub image: Vec<u8>,
    /// The assembler's report: each kernel's registers, stack frame and spills.
    pub report: String,
}

pub(crate) struct Nvrtc {
    library: Library,
    pub version: Version,
    /// Those that it compiles for, such as 90 for `sm_90`.
    pub architectures: Vec<u32>,
}

impl Nvrtc {
    /// `None` if there is no such library, or it is not NVRTC.
    pub fn load(path: &Path) -> Option<Self> {
        // SAFETY: loading NVRTC has no preconditions.
        let library = unsafe { Library::new(path) }.ok()?;
        let mut version = Version { major: 0, minor: 0 };
        let mut count = 0;
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(library, nvrtcVersion(&mut version.major => *mut c_int, &mut version.minor => *mut c_int))
        }
        .ok()?;
        // SAFETY: the pointer is to a local.
        unsafe { call!(library, nvrtcGetNumSupportedArchs(&mut count => *mut c_int)) }.ok()?;
        let mut architectures = vec![0; count as usize];
        // SAFETY: the list has the length that NVRTC asked for.
        unsafe { call!(library, nvrtcGetSupportedArchs(architectures.as_mut_ptr() => *mut u32)) }.ok()?;
        log!("found NVRTC {version} as {}", path.display());
        Some(Self { library, version, architectures })
    }

    pub fn compile_cached(&self, source: &str, architecture: u32) -> Result<Vec<u8>, Error> {
        let recipe = format!("NVRTC {} {:?}\n{source}", self.version, options(architecture));
        cache::cached(cache::folder().as_deref(), &recipe, || Ok(self.compile(source, architecture)?.image))
    }

    pub fn compile(&self, source: &str, architecture: u32) -> Result<Cubin, Error> {
        let source = CString::new(source).map_err(|error| Error::Compile(error.to_string()))?;
        let compilation = Compilation::new(&self.library, &source)?;
        let outcome = compilation.compile(&options(architecture));
        let report = compilation.report()?;
        log!("{}", format!("NVRTC {} compiled for sm_{architecture}\n{report}", self.version).trim_end());
        if let Err(error) = outcome {
            let line = report.lines().find(|line| line.contains("error"));
            return Err(line.map_or(error, |line| Error::Compile(line.into())));
        }
        Ok(Cubin { image: compilation.image()?, report })
    }
}

fn options(architecture: u32) -> [CString; 6] {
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
    .map(|option| CString::new(option).expect("an option has no zero byte"))
}

/// A live program of NVRTC's.
struct Compilation<'a> {
    library: &'a Library,
    program: Program,
}

impl<'a> Compilation<'a> {
    fn new(library: &'a Library, source: &'a CStr) -> Result<Self, Error> {
        let mut program = null_mut();
        // SAFETY: the strings end in zeros and outlive the program, and there are no headers.
        unsafe {
            call!(library, nvrtcCreateProgram(
                &mut program => *mut Program,
                source.as_ptr() => *const c_char,
                c"attick.cu".as_ptr() => *const c_char,
                0 => c_int,
                null() => *const *const c_char,
                null() => *const *const c_char
            ))
        }?;
        Ok(Self { library, program })
    }

    fn compile(&self, options: &[CString]) -> Result<(), Error> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the program is live, and there are that many C strings.
        unsafe {
            call!(self.library, nvrtcCompileProgram(
                self.program => Program,
                options.len() as c_int => c_int,
                options.as_ptr() => *const *const c_char
            ))
        }
    }

    fn report(&self) -> Result<String, Error> {
        let mut size = 0;
        // SAFETY: the program is live.
        unsafe {
            call!(self.library, nvrtcGetProgramLogSize(self.program => Program, &mut size => *mut usize))
        }?;
        let mut text = vec![0; size];
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            call!(self.library, nvrtcGetProgramLog(self.program => Program, text.as_mut_ptr() => *mut u8))
        }?;
        Ok(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned())
    }

    fn image(&self) -> Result<Vec<u8>, Error> {
        let mut size = 0;
        // SAFETY: the program is live.
        unsafe { call!(self.library, nvrtcGetCUBINSize(self.program => Program, &mut size => *mut usize)) }?;
        let mut image = vec![0; size];
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            call!(self.library, nvrtcGetCUBIN(self.program => Program, image.as_mut_ptr() => *mut u8))
        }?;
        Ok(image)
    }
}

impl Drop for Compilation<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { call!(self.library, nvrtcDestroyProgram(&mut self.program => *mut Program)) };
    }
}
