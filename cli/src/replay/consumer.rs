//! The thread at the other end of the ring.

use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use attick::{Prediction, Received, Status, Subscriber, Writer};
use attick_bench::Latencies;
use rtrb::Consumer;

use crate::output::PredictionWriter;
use crate::symbol_names::SymbolNames;

/// Empty polls before the core is offered to others, which matters when there is only one.
const SPINS: u32 = 4096;

/// Times and writes every prediction until the ring closes.
pub fn consume(
    mut subscriber: Subscriber,
    mut dues: Consumer<Instant>,
    mut writer: Option<PredictionWriter>,
    ready: Sender<()>,
) -> anyhow::Result<(Latencies, Option<PredictionWriter>)> {
    let (mut latencies, mut names) = (Latencies::new(), SymbolNames::new(&subscriber));
    let (mut idle, mut closed) = (0, false);
    ready.send(())?;
    loop {
        match subscriber.poll() {
            Received::Prediction(Prediction { symbol, sequence, time_ns, status, outputs, .. }) => {
                let now = Instant::now();
                latencies.record((now - dues.pop().context("a prediction for no tick")?).as_nanos() as u64);
                if let Some(writer) = &mut writer {
                    let outputs = Some(outputs).filter(|outputs| !outputs.is_empty());
                    writer.write(names.of(symbol), sequence, time_ns, status, outputs)?;
                }
                ensure!(
                    status != Status::Fault,
                    "the device failed on tick {sequence} of {}",
                    names.of(symbol)
                );
                idle = 0;
            }
            Received::Missed(count) => bail!("another process damaged {count} predictions in the ring"),
            Received::Empty if closed => return Ok((latencies, writer)),
            Received::Empty if idle < SPINS => {
                idle += 1;
                std::hint::spin_loop();
            }
            Received::Empty => {
                closed = subscriber.writer() != Writer::Running;
                idle = 0;
                std::thread::yield_now();
            }
        }
    }
}
