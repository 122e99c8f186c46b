//! What a model would get on a GPU, without setting it up there.

use attick_models::Graph;
use attick_models::plan::Accuracy;

use crate::card::Card;
use crate::driver::Gpu;
use crate::error::Error;
use crate::nvrtc;
use crate::options::Options;
use crate::program::Program;
use crate::reservation::Reservation;

/// The CUDA C++ that runs `graph` on an H100.
pub fn source(graph: &Graph, accuracy: Accuracy) -> Result<String, Error> {
    source_with(graph, &Options::new(accuracy, 1))
}

/// As [`source`], for a chosen team or with cycle counts.
pub fn source_with(graph: &Graph, options: &Options) -> Result<String, Error> {
    Ok(Program::choose(graph, options, Card::H100, |program| Ok(program.source()))?.1)
}

/// The card, the driver, the compiler and the team that a runner for `graph` would use, or why there can be
/// none. It compiles nothing, and takes no memory on the card.
pub fn describe(graph: &Graph, accuracy: Accuracy) -> Result<String, Error> {
    let gpu = Gpu::find()?;
    let on_gpu = |error| Error::Unavailable(format!("on {gpu}: {error}"));
    let nvrtc = nvrtc::choose(Some(gpu.driver), Some(gpu.card.architecture)).map_err(on_gpu)?;
    let has_room =
        |program: &Program| Reservation::new(program.blocks.count, gpu.card.resident_blocks()).map(drop);
    let (program, ()) =
        Program::choose(graph, &Options::new(accuracy, 1), gpu.card, has_room).map_err(on_gpu)?;
    Ok(format!("{gpu}, NVRTC {}; {program}", nvrtc.version))
}
