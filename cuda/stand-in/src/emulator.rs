//! The kernels' own source, built by g++ over emulation.h and loaded into this process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libloading::Library;
use xxhash_rust::xxh3::xxh3_128;

use crate::card::{SETUP, SWITCH, Switch};
use crate::rules::{broken, rule};

const PLATFORM: &str = include_str!("../../kernels/platform.cuh");
const EMULATION: &str = include_str!("emulation.h");
const ENTRIES: &str = r#"
extern "C" void enter_resident(Arguments* arguments) { resident(*arguments); }
extern "C" void enter_burst(Arguments* arguments) { burst(*arguments); }
extern "C" const int shape[] = {THREADS, sizeof(Arguments), CLUSTER};
"#;
// A fortified `longjmp` refuses to change stacks, and so does a shadow stack.
const OPTIONS: &str = "-std=c++17 -Og -shared -fPIC -fvisibility-inlines-hidden -fno-gnu-unique \
                       -fno-semantic-interposition -fno-strict-aliasing -fno-exceptions -fcf-protection=none \
                       -U_FORTIFY_SOURCE -Wl,-Bsymbolic -s";

pub type Entry = unsafe extern "C" fn(*const c_void);
type Emulate = unsafe extern "C" fn(Entry, *const c_void, c_int, c_int, c_int, u64, &Switch) -> *const c_char;

/// What the source expects of a launch. As `shape` in [`ENTRIES`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shape {
    pub threads: u32,
    pub argument_bytes: u32,
    /// Of the resident kernel.
    pub cluster: u32,
}

pub struct Kernels {
    library: Library,
    pub shape: Shape,
}

/// How a launch's blocks run.
#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    /// How many of them run at the same time.
    pub together: usize,
    pub shared_bytes: usize,
}

impl Kernels {
    pub fn build(cuda_source: &str) -> Self {
        rule!(cuda_source.contains(PLATFORM), "the stand-in only runs attick's kernels, of the same version");
        let source = cuda_source.replace(PLATFORM, EMULATION) + ENTRIES;
        let key = xxh3_128([OPTIONS, &source].concat().as_bytes());
        let path = SETUP.built_kernels.join(format!("{key:032x}.so"));
        if !path.exists() {
            compile(&source, &path);
        }
        // SAFETY: the library is this project's own source, and has no initialisers.
        let library = unsafe { Library::new(&path) }.unwrap_or_else(|error| broken(error));
        // SAFETY: that is the symbol's type.
        let shape = unsafe { **library.get::<*const Shape>("shape").expect("ENTRIES defines it") };
        Self { library, shape }
    }

    pub fn entry(&self, name: &str) -> Option<Entry> {
        // SAFETY: every symbol in `ENTRIES` that starts so has this type.
        unsafe { self.library.get::<Entry>(format!("enter_{name}")) }.ok().map(|entry| *entry)
    }

    /// Runs the grid to its end on this thread, or says what went wrong.
    ///
    /// # Safety
    /// The entry must be this library's, and the arguments what it expects.
    pub unsafe fn run(&self, entry: Entry, grid: Grid, arguments: &[u64]) -> Result<(), String> {
        static SEEDS: AtomicU64 = AtomicU64::new(0);
        // SAFETY: that is its type in emulation.h.
        let emulate = unsafe { self.library.get::<Emulate>("emulate") }.expect("emulation.h defines it");
        let [blocks, together, shared_bytes] =
            [grid.blocks, grid.together, grid.shared_bytes].map(|size| size as c_int);
        let seed = SEEDS.fetch_add(1, Relaxed);
        // SAFETY: the caller vouches for the entry and the arguments.
        let fault = unsafe {
            emulate(entry, arguments.as_ptr().cast(), blocks, together, shared_bytes, seed, &SWITCH)
        };
        if fault.is_null() {
            return Ok(());
        }
        // SAFETY: a fault is a string literal of the library.
        Err(unsafe { CStr::from_ptr(fault) }.to_string_lossy().into_owned())
    }
}

/// The library appears whole, since other processes share the folder.
fn compile(source: &str, path: &Path) {
    std::fs::create_dir_all(&SETUP.built_kernels).expect("a folder for built kernels");
    let folder = tempfile::tempdir_in(&SETUP.built_kernels).expect("a temporary folder");
    let source_path = folder.path().join("kernels.cpp");
    let built_path = folder.path().join("kernels.so");
    std::fs::write(&source_path, source).expect("room for the source");
    let mut compiler = Command::new("g++");
    compiler.args(OPTIONS.split_whitespace()).arg(&source_path).arg("-o").arg(&built_path);
    let status = compiler.status().expect("the stand-in needs g++ 12 or later");
    rule!(status.success(), "the kernels' source must compile");
    std::fs::rename(built_path, path).expect("a rename within a folder");
}
