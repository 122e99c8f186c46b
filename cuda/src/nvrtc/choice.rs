//! Finding the NVRTCs that are installed, and choosing one whose cubins the driver takes.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use super::library::Nvrtc;
use crate::driver::driver_version;
use crate::error::Error;
use crate::version::Version;

const NAMES: [&str; 2] = ["libnvrtc.so.13", "libnvrtc.so.12"];

static MORE_FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();
/// Those on the library path come first.
static INSTALLED: LazyLock<Vec<Nvrtc>> = LazyLock::new(|| {
    let on_path = NAMES.into_iter().filter_map(|name| Nvrtc::load(Path::new(name)));
    let folders = MORE_FOLDERS.get().into_iter().flatten();
    on_path.chain(folders.flat_map(|folder| in_folder(folder))).collect()
});

/// Names folders to search, in order, after the library path. Only the first call counts.
pub fn search_also(folders: Vec<PathBuf>) {
    MORE_FOLDERS.get_or_init(|| folders);
}

/// Compiles for one architecture, such as 90 for `sm_90`, without the cache and whatever the driver.
#[cfg(feature = "testing")]
pub fn compile(source: &str, architecture: u32) -> Result<super::library::Cubin, Error> {
    choose(None, Some(architecture))?.compile(source, architecture)
}

/// The version of the NVRTC that suits this machine's driver, or of the first that is found if there is no
/// driver.
pub fn version() -> Result<Version, Error> {
    Ok(choose(driver_version().ok(), None)?.version)
}

fn in_folder(folder: &Path) -> impl Iterator<Item = Nvrtc> {
    // NVRTC asks for its built-ins by their bare name, which finds them only if they are loaded already.
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(b"libnvrtc-builtins.so.") {
            // SAFETY: loading them has no preconditions.
            std::mem::forget(unsafe { Library::new(entry.path()) });
        }
    }
    NAMES.into_iter().filter_map(|name| Nvrtc::load(&folder.join(name)))
}

/// A driver takes no cubin of a later major version. It should take one of a later minor version, but an
/// NVRTC that is no newer than the driver is the safer choice.
pub(crate) fn choose(driver: Option<Version>, architecture: Option<u32>) -> Result<&'static Nvrtc, Error> {
    let suits_driver = |nvrtc: &&Nvrtc| driver.is_none_or(|driver| nvrtc.version.major <= driver.major);
    let suits_card = |nvrtc: &&Nvrtc| architecture.is_none_or(|wanted| nvrtc.architectures.contains(&wanted));
    let is_newer = |nvrtc: &&Nvrtc| driver.is_some_and(|driver| nvrtc.version > driver);
    let chosen = INSTALLED.iter().filter(suits_driver).filter(suits_card).min_by_key(is_newer);
    chosen.ok_or_else(|| Error::Unavailable(refusal(driver, architecture)))
}

fn refusal(driver: Option<Version>, architecture: Option<u32>) -> String {
    let needs_twelve = driver.filter(|driver| driver.major == 12);
    let (wanted, package) = match needs_twelve {
        Some(driver) => (
            format!("NVRTC 12 (libnvrtc.so.12), as the driver is for CUDA {driver}"),
            "nvidia-cuda-nvrtc-cu12",
        ),
        None => ("NVRTC (libnvrtc.so.13 or .12)".into(), "nvidia-cuda-nvrtc"),
    };
    let target =
        architecture.map_or(String::new(), |number| format!(", of a version that knows sm_{number}"));
    let versions: Vec<_> = INSTALLED.iter().map(|nvrtc| nvrtc.version.to_string()).collect();
    let found = if versions.is_empty() { "none".into() } else { versions.join(" and ") };
    format!(
        "expected {wanted}{target}, found {found}: it comes with the CUDA toolkit, with PyTorch and \
         with PyPI's {package}; add its folder to LD_LIBRARY_PATH"
    )
}
