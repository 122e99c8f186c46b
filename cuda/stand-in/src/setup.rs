//! Which card, driver and compilers a process finds.

use std::env;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const VARIABLE: &str = "ATTICK_STAND_IN";

/// The card, the driver and the compilers that the stand-in plays.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// The major and minor version of CUDA that the driver is for.
    pub driver: [u32; 2],
    /// The versions of the NVRTCs on the library path, of different major versions.
    pub compilers: Vec<[u32; 2]>,
    /// The driver refuses a cubin from a later minor version of CUDA too, as well as from a later major one.
    pub refuses_newer_minor: bool,
    /// The compute capability without its point.
    pub architecture: u32,
    /// With none, the driver finds no card.
    pub multiprocessors: usize,
    /// The most that one block may have.
    pub shared_bytes: usize,
    /// Allocations beyond this fail.
    pub memory_bytes: usize,
    /// A launch returns only when its kernel has ended, as with `CUDA_LAUNCH_BLOCKING=1` or under a profiler.
    pub blocks_on_launches: bool,
    /// A call that waits for the whole card, such as loading a module, keeps out launches and queries
    /// meanwhile.
    pub holds_context_lock: bool,
    /// Where g++'s builds of the kernels are kept from run to run.
    pub built_kernels: PathBuf,
}

impl Default for Setup {
    /// One section of an H100: room for two teams of four, and few enough blocks to emulate quickly.
    fn default() -> Self {
        Self {
            driver: [13, 0],
            compilers: vec![[13, 0]],
            refuses_newer_minor: false,
            architecture: 90,
            multiprocessors: 18,
            shared_bytes: 227 << 10,
            memory_bytes: 2 << 30,
            blocks_on_launches: false,
            holds_context_lock: false,
            built_kernels: Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/stand-in"),
        }
    }
}

impl Setup {
    /// A whole Hopper card.
    pub fn h100() -> Self {
        Self { multiprocessors: 132, ..Self::default() }
    }

    /// A small card with no clusters.
    pub fn l4() -> Self {
        Self { architecture: 89, multiprocessors: 58, shared_bytes: 99 << 10, ..Self::default() }
    }

    /// Reads the JSON in `ATTICK_STAND_IN`, and ends the process if it is wrong.
    pub fn from_environment() -> Self {
        let parse = |json: String| {
            serde_json::from_str(&json).unwrap_or_else(|error| {
                eprintln!("{VARIABLE}: {error}");
                std::process::exit(2)
            })
        };
        env::var(VARIABLE).map(parse).unwrap_or_default()
    }
}
