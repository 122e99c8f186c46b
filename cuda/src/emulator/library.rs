//! The kernels' own source, built by g++ over emulation.h and loaded into this process.

use super::Switch;
use crate::device::Arguments;
use crate::program::Program;
use crate::{Error, cache};
use std::ffi::{CStr, c_char};
use std::process::Command;

const PLATFORM: &str = include_str!("../../kernels/emulation.h");
const ENTRIES: &str = r#"
extern "C" void enter_resident(Arguments* arguments) { resident(*arguments); }
extern "C" void enter_burst(Arguments* arguments) { burst(*arguments); }
"#;
// A fortified `longjmp` refuses to change stacks, and so does a shadow stack.
const OPTIONS: &str = "-std=c++17 -Og -shared -fPIC -fvisibility-inlines-hidden -fno-gnu-unique -fno-semantic-interposition \
                       -fno-strict-aliasing -fno-exceptions -fcf-protection=none -U_FORTIFY_SOURCE -Wl,-Bsymbolic -s";

type Entry = unsafe extern "C" fn(*const Arguments);
type Emulate = unsafe extern "C" fn(Entry, &Arguments, i32, i32, i32, u64, &Switch) -> *const c_char;

/// One kernel and the shape of its launch.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub entry: &'static str,
    pub blocks: usize,
    /// How many of the blocks run at the same time.
    pub together: usize,
    pub shared_bytes: usize,
}

pub(super) struct Library {
    code: libloading::Library,
    /// The loader knows a library by its file, which therefore stays until it is unloaded.
    _folder: tempfile::TempDir,
}

impl Library {
    pub fn new(program: &Program) -> Result<Self, Error> {
        let source = program.source_on(PLATFORM) + ENTRIES;
        let folder = tempfile::tempdir().map_err(unavailable)?;
        let (source_path, path) = (folder.path().join("kernels.cpp"), folder.path().join("kernels.so"));
        let recipe = format!("g++ {} {OPTIONS}\n{source}", std::env::consts::ARCH);
        let image = cache::cached(cache::folder().as_deref(), &recipe, || {
            std::fs::write(&source_path, &source).map_err(unavailable)?;
            let mut compiler = Command::new("g++");
            compiler.args(OPTIONS.split_whitespace()).arg(&source_path).arg("-o").arg(&path);
            let output = compiler.output().map_err(unavailable)?;
            if !output.status.success() {
                return Err(Error::Compile(String::from_utf8_lossy(&output.stderr).into_owned()));
            }
            std::fs::read(&path).map_err(unavailable)
        })?;
        std::fs::write(&path, image).map_err(unavailable)?;
        // SAFETY: the library is this crate's own source, and has no initialisers.
        Ok(Self { code: unsafe { libloading::Library::new(&path) }.map_err(unavailable)?, _folder: folder })
    }

    /// Runs the grid to its end on this thread, or says what went wrong.
    ///
    /// # Safety
    /// The arguments must be what the kernel expects.
    pub unsafe fn run(
        &self,
        grid: Grid,
        arguments: &Arguments,
        seed: u64,
        switch: &Switch,
    ) -> Result<(), String> {
        // SAFETY: these are the types in `ENTRIES` and emulation.h.
        let (entry, emulate) =
            unsafe { (self.code.get::<Entry>(grid.entry), self.code.get::<Emulate>("emulate")) };
        let (entry, emulate) = (entry.expect("a kernel's entry"), emulate.expect("the scheduler"));
        let [blocks, together, shared_bytes] =
            [grid.blocks, grid.together, grid.shared_bytes].map(|size| size as i32);
        // SAFETY: the caller vouches for the arguments.
        let fault = unsafe { emulate(*entry, arguments, blocks, together, shared_bytes, seed, switch) };
        if fault.is_null() {
            return Ok(());
        }
        // SAFETY: a fault is a string literal of the library.
        Err(unsafe { CStr::from_ptr(fault) }.to_string_lossy().into_owned())
    }
}

fn unavailable(error: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("emulation needs g++ 12 or later and a temporary folder: {error}"))
}
