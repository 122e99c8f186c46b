//! The simulator as a feed.

use std::sync::atomic::Ordering::Relaxed;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::decode::error::{Decoded, FeedError, Result};
use crate::decode::needs::Contents;
use crate::decode::symbols::Symbols;
use crate::event::Event;
use crate::files::options::FeedOptions;
use crate::files::purpose::Purpose;
use crate::files::reader::{Gives, Reader};
use crate::files::row::Row;
use crate::files::sink::Sink;
use crate::simulator::{Simulation, Simulator};

struct Simulated {
    events: Simulator,
    /// Each simulated symbol's slot, once it has appeared.
    slots: Vec<Option<Option<u32>>>,
    /// For a model with no recipe, each tick becomes this many random numbers.
    vectors: Option<(usize, Pcg64Mcg)>,
}

pub fn open_simulator(options: &FeedOptions) -> Decoded<Box<dyn Reader>> {
    let simulation = options.simulation;
    // Checked first, because a simulation that waits for ticks of no symbol would never end.
    let mut symbols = Symbols::new(&options.symbols);
    (0..simulation.symbols)
        .try_for_each(|symbol| symbols.slot(Simulation::symbol_name(symbol).as_bytes()).map(drop))?;
    symbols.check_filter()?;
    let vectors = match options.purpose {
        Purpose::Vectors { width, .. } => Some((width, Pcg64Mcg::seed_from_u64(!simulation.seed))),
        _ => None,
    };
    let slots = vec![None; simulation.symbols as usize];
    Ok(Box::new(Simulated { events: Simulator::new(simulation), slots, vectors }))
}

impl Reader for Simulated {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(event) = self.events.next() else { return Ok(false) };
        let slot = match &mut self.slots[event.symbol as usize] {
            Some(known) => *known,
            unknown => {
                let slot = sink.output.symbols.slot(Simulation::symbol_name(event.symbol).as_bytes());
                *unknown.insert(slot.map_err(|problem| FeedError::new("the simulator", problem))?)
            }
        };
        let Some(symbol) = slot else { return Ok(true) };
        sink.control.done.store(sink.control.done.load(Relaxed) + u64::from(event.last), Relaxed);
        match &mut self.vectors {
            None => sink.output.events.push(Event { symbol, ..event }),
            Some((width, random)) if event.last => {
                let values: Vec<_> = random.sample_iter(StandardNormal).take(*width).collect();
                sink.push_row(Row::ready(symbol, event.time_ns, &values));
            }
            Some(_) => {}
        }
        Ok(true)
    }

    fn gives(&self) -> Gives {
        if self.vectors.is_some() { Gives::Rows } else { Gives::Books(Contents::ALL) }
    }

    fn is_drained(&self) -> bool {
        false
    }
}
