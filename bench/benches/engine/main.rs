//! The engine under a gateway's load, on the caller's thread: an opening, a swap and a checkpoint.
//!
//!     cargo bench -p attick-bench --bench engine [-- opening|swap|checkpoint [SYMBOLS]]

mod checkpoint;
mod opening;
mod rig;
mod swap;

use anyhow::{Context, Result, bail};

const USUAL_SYMBOLS: u32 = 500;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|text| text != "--bench");
    let name = arguments.next();
    let symbols = arguments.next().map_or(Ok(USUAL_SYMBOLS), |text| text.parse()).context("SYMBOLS")?;
    match name.as_deref() {
        Some("opening") => opening::run(symbols),
        Some("swap") => swap::run(symbols),
        Some("checkpoint") => checkpoint::run(symbols),
        Some(other) => bail!("expected opening, swap or checkpoint, found {other:?}"),
        None => {
            opening::run(symbols).and_then(|()| swap::run(symbols)).and_then(|()| checkpoint::run(symbols))
        }
    }
}
