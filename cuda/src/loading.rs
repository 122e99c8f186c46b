//! Putting a program's kernels on the card.

use std::sync::Arc;

use crate::driver::{Context, Gpu, Kernel, Module};
use crate::error::Error;
use crate::nvrtc::Nvrtc;
use crate::program::Program;
use crate::reservation::Reservation;
use crate::team::Blocks;

/// What the card itself keeps of a block's shared memory.
const RESERVED_SHARED_BYTES: usize = 1024;

/// A program's kernels, and room for one team to be resident.
pub(crate) struct Loaded {
    pub resident: Kernel,
    pub burst: Kernel,
    pub reservation: Reservation,
}

/// After an [`Error::Limit`], a program for a smaller team may be tried.
pub(crate) fn load(
    program: &Program,
    gpu: &Gpu,
    nvrtc: &Nvrtc,
    context: &Arc<Context>,
) -> Result<Loaded, Error> {
    let mut reservation = Reservation::new(program.blocks.count, gpu.card.resident_blocks())?;
    let image = nvrtc.compile_cached(&program.source(), gpu.card.architecture)?;
    // SAFETY: the image is NVRTC's, and the cache has checked that it is whole.
    let module =
        unsafe { Module::load(context, &image) }.map_err(|error| match nvrtc.version > gpu.driver {
            true => Error::Unavailable(format!(
                "expected NVRTC {driver} or older, or a newer driver: the driver for CUDA {driver} refused \
             a kernel from NVRTC {} ({error})",
                nvrtc.version,
                driver = gpu.driver
            )),
            false => error,
        })?;
    // With more than half of the shared memory, each block has a multiprocessor to itself.
    let exclusive_bytes = (gpu.card.shared_bytes / 2 + RESERVED_SHARED_BYTES).min(gpu.card.shared_bytes);
    let mut resident = Kernel::new(&module, c"resident", program.layout.shared_bytes.max(exclusive_bytes))?;
    let Blocks { count, cluster } = program.blocks;
    if cluster > 1 {
        reservation.limit_teams_on_card(resident.form_clusters(cluster)? * cluster / count)?;
    }
    let burst = Kernel::new(&module, c"burst", 0)?;
    Ok(Loaded { resident, burst, reservation })
}
