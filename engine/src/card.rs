//! Where `Device::Cuda` gets its card: the real one, unless a test has put an emulator in its place.

use attick_cuda::{Error, Runner};
use attick_models::Graph;

#[cfg(test)]
thread_local! {
    pub static EMULATED: std::cell::RefCell<Option<(attick_cuda::Emulator, quanta::Clock)>> =
        const { std::cell::RefCell::new(None) };
}

pub fn runner(graph: &Graph, half: bool, max_streams: usize) -> Result<Runner, Error> {
    #[cfg(test)]
    if let Some((card, clock)) = EMULATED.with_borrow(Clone::clone) {
        return card
            .runner(graph, &attick_cuda::Options { clock, ..attick_cuda::Options::new(half, max_streams) });
    }
    Runner::new(graph, half, max_streams)
}
