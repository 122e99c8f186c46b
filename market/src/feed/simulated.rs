//! The simulator as a feed.

use std::sync::atomic::Ordering::Relaxed;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::{FeedOptions, Purpose, Reader, Result, Sink};
use crate::{Event, Simulation, Simulator};

struct Simulated {
    events: Simulator,
    /// Each simulated symbol's slot, once it has appeared.
    slots: Vec<Option<Option<u32>>>,
    /// For a model with no recipe, each tick becomes this many random numbers.
    vectors: Option<(usize, Pcg64Mcg)>,
}

pub(super) fn open(options: &FeedOptions) -> Box<dyn Reader> {
    let simulation = options.simulation;
    let vectors = match options.purpose {
        Purpose::Vectors(width) => Some((width, Pcg64Mcg::seed_from_u64(!simulation.seed))),
        _ => None,
    };
    let slots = vec![None; simulation.symbols as usize];
    Box::new(Simulated { events: Simulator::new(simulation), slots, vectors })
}

impl Reader for Simulated {
    fn read(&mut self, sink: &mut Sink) -> Result<bool> {
        while !sink.is_full() {
            let Some(event) = self.events.next() else { return Ok(false) };
            sink.progress.store(sink.progress.load(Relaxed) + u64::from(event.last), Relaxed);
            let slot = match &mut self.slots[event.symbol as usize] {
                Some(known) => *known,
                unknown => *unknown.insert(sink.symbol(&Simulation::symbol_name(event.symbol))?),
            };
            let Some(symbol) = slot else { continue };
            match &mut self.vectors {
                None => sink.events.push(Event { symbol, ..event }),
                Some((width, random)) if event.last => {
                    sink.push_row(symbol, event.time_ns, random.sample_iter(StandardNormal).take(*width));
                }
                Some(_) => {}
            }
        }
        Ok(true)
    }
}
