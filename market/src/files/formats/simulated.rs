//! The simulator as a feed.
//!
//! It can stand in for any model's feed: its first symbols take the names of a basket's members, and extra
//! columns that no table gives are 0.

use std::sync::atomic::Ordering::Relaxed;

use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use crate::decode::error::{Decoded, FeedError, Result};
use crate::decode::needs::Contents;
use crate::decode::symbols::Symbols;
use crate::event::Event;
use crate::features::Recipe;
use crate::files::options::FeedOptions;
use crate::files::purpose::Purpose;
use crate::files::reader::{Gives, Reader};
use crate::files::row::Row;
use crate::files::sink::Sink;
use crate::simulator::{Simulation, Simulator};

struct Simulated {
    events: Simulator,
    names: Vec<String>,
    /// The extra columns that it sets itself.
    extra: Vec<String>,
    /// Each simulated symbol's slot, once it has appeared.
    slots: Vec<Option<Option<u32>>>,
    /// For a model with no recipe, each tick becomes this many random numbers.
    vectors: Option<(usize, Pcg64Mcg)>,
}

pub fn open_simulator(options: &FeedOptions) -> Decoded<Box<dyn Reader>> {
    let recipe = options.purpose.recipe();
    let members = recipe.map_or(&[][..], Recipe::basket);
    let mut simulation = options.simulation;
    let others = (0..).map(Simulation::symbol_name);
    let others = others.filter(|name| recipe.is_none_or(|recipe| recipe.member(name).is_none()));
    simulation.symbols = simulation.symbols.max(members.len() as u32);
    // Checked first, because a simulation that waits for ticks of no symbol would never end.
    let mut symbols = Symbols::new(&options.symbols);
    let mut names = Vec::new();
    for name in members.iter().cloned().chain(others).take(simulation.symbols as usize) {
        symbols.slot(name.as_bytes())?;
        names.push(name);
    }
    symbols.check_filter()?;
    let vectors = match options.purpose {
        Purpose::Vectors { width, .. } => Some((width, Pcg64Mcg::seed_from_u64(!simulation.seed))),
        _ => None,
    };
    let slots = vec![None; simulation.symbols as usize];
    let extra = recipe.filter(|_| options.extra.is_none()).map_or(&[][..], Recipe::extra).to_vec();
    Ok(Box::new(Simulated { events: Simulator::new(simulation), names, extra, slots, vectors }))
}

impl Reader for Simulated {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let Some(event) = self.events.next() else { return Ok(false) };
        let slot = match &mut self.slots[event.symbol as usize] {
            Some(known) => *known,
            unknown => {
                let slot = sink.output.symbols.slot(self.names[event.symbol as usize].as_bytes());
                let slot = slot.map_err(|problem| FeedError::new("the simulator", problem))?;
                if let Some(symbol) = slot {
                    let extras = self.extra.iter().map(|name| Event::extra(symbol, event.time_ns, name, 0.0));
                    sink.output.events.extend(extras);
                }
                *unknown.insert(slot)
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
