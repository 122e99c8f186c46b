//! A long run of one stream, in bursts that fill the card.
//!
//! The kernel reads its rows from mapped memory and writes its answers there. There are two such places, so
//! the host fills and empties one while the card works on the other.

use crate::driver::{Address, Kernel};
use crate::error::Error;
use crate::program::BurstLayout;
use crate::protocol::Arguments;
use crate::transfer::Transfer;
use crate::watchdog::Watchdog;

/// The places for rows and answers.
const PLACES: usize = 2;

pub(crate) struct Bursts {
    kernel: Kernel,
    pub layout: BurstLayout,
    arguments: Arguments,
    places: Address,
}

impl Bursts {
    /// The mapped memory that bursts need.
    pub const fn mapped_bytes(layout: &BurstLayout) -> usize {
        PLACES * place_bytes(layout)
    }

    /// # Safety
    /// The arguments must point to memory that is laid out for bursts, and `places` to
    /// [`Self::mapped_bytes`] of mapped memory. All of it must outlive this, and serve nothing else.
    pub const unsafe fn new(
        kernel: Kernel,
        layout: BurstLayout,
        arguments: Arguments,
        places: Address,
    ) -> Self {
        Self { kernel, layout, arguments, places }
    }

    /// Having the transfer shows that no other thread is at the bursts' memory. An error loses the card.
    ///
    /// # Safety
    /// The slot must exist, and be flushed.
    pub unsafe fn run(
        &self,
        transfer: &mut Transfer,
        watchdog: &Watchdog,
        (slot, first_position): (u32, u64),
        rows: &[f32],
        answers: &mut [f32],
    ) -> Result<(), Error> {
        let BurstLayout { rows: most_rows, inputs, outputs, .. } = self.layout;
        let bursts = rows.chunks(most_rows * inputs).zip(answers.chunks_mut(most_rows * outputs));
        let mut running = None;
        for (index, (rows, answers)) in bursts.enumerate() {
            let place = self.places + (index % PLACES * place_bytes(&self.layout)) as u64;
            let arguments = Arguments {
                inputs: place,
                answers: place + (size_of::<f32>() * most_rows * inputs) as u64,
                position: first_position.wrapping_add((index * most_rows) as u64),
                slot,
                rows: (rows.len() / inputs) as u32,
                ..self.arguments
            };
            // SAFETY: the place has room for a burst's rows, and the last burst to use it has ended.
            unsafe { (place as *mut f32).copy_from_nonoverlapping(rows.as_ptr(), rows.len()) };
            transfer.wait(watchdog)?;
            // SAFETY: the promises made to `new` and to this function.
            watchdog.lose_on_error(unsafe { self.launch(transfer, arguments) })?;
            // SAFETY: that burst has just been waited for.
            unsafe { collect(running.replace((arguments.answers, answers))) };
        }
        transfer.wait(watchdog)?;
        // SAFETY: the same.
        unsafe { collect(running) };
        Ok(())
    }

    /// # Safety
    /// As for [`Kernel::launch`].
    unsafe fn launch(&self, transfer: &Transfer, arguments: Arguments) -> Result<(), Error> {
        let blocks = (arguments.rows as usize).div_ceil(self.layout.block_rows);
        (0..self.layout.parts).try_for_each(|part| {
            // SAFETY: the caller's promise.
            unsafe { self.kernel.launch(&transfer.queue, blocks, Arguments { part, ..arguments }) }
        })
    }
}

const fn place_bytes(layout: &BurstLayout) -> usize {
    size_of::<f32>() * layout.rows * (layout.inputs + layout.outputs)
}

/// # Safety
/// The address must be that of the answers of a burst of as many rows, which has ended.
unsafe fn collect(burst: Option<(Address, &mut [f32])>) {
    if let Some((from, answers)) = burst {
        // SAFETY: the caller's promise.
        unsafe { answers.as_mut_ptr().copy_from_nonoverlapping(from as *const f32, answers.len()) };
    }
}
