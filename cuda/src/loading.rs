//! Putting a program's kernels on the card.

use std::sync::Arc;

use crate::driver::{Context, Gpu, Kernel, Module};
use crate::error::Error;
use crate::nvrtc::Nvrtc;
use crate::program::Program;
use crate::reservation::Reservation;
use crate::team::Blocks;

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
    let shared_bytes = program.layout.shared_bytes.max(gpu.card.exclusive_bytes());
    let mut resident = Kernel::new(&module, c"resident", shared_bytes)?;
    let Blocks { count, cluster } = program.blocks;
    if cluster > 1 {
        reservation.limit_teams_on_card(resident.form_clusters(cluster)? * cluster / count)?;
    }
    let burst = Kernel::new(&module, c"burst", program.layout.burst.shared_bytes)?;
    Ok(Loaded { resident, burst, reservation })
}
