//! The slowest event as one book grows to a million orders: `cargo bench -p attick-bench --bench growth`.
//!
//! Every event is timed in each of several runs, and keeps its shortest time. A stall of the book's own comes
//! at the same event in each run, and an interrupt does not. The slowest of any one run is shown beside it.

use std::hint::black_box;

use anyhow::{Result, ensure};
use attick_market::{Event, Limits, Market, Side};
use quanta::Clock;

const ORDERS: u64 = 1_000_000;
const RUNS: usize = 5;
/// The events that a replay reads at a time.
const BATCH: usize = 1024;
const LIMITS: Limits = Limits { symbols: 1, orders: 1 << 20, levels: 1 << 19 };

fn main() -> Result<()> {
    for (levels, is_growing) in [(100, false), (1_000, false), (10_000, false), (1_000, true)] {
        let events = events(levels);
        let mut shortest_ns = vec![u64::MAX; events.len()];
        let mut slowest_of_runs_ns = 0;
        for _ in 0..RUNS {
            for (shortest, time_ns) in shortest_ns.iter_mut().zip(time_each(&events, is_growing)?) {
                *shortest = time_ns.min(*shortest);
                slowest_of_runs_ns = slowest_of_runs_ns.max(time_ns);
            }
        }
        shortest_ns.sort_unstable();
        println!(
            "{levels:5} levels a side, memory {:9} median {:4} ns, slowest {:5} ns (with interrupts {} ns)",
            if is_growing { "as needed" } else { "reserved" },
            shortest_ns[events.len() / 2],
            shortest_ns[events.len() - 1],
            slowest_of_runs_ns,
        );
    }
    Ok(())
}

/// Adds at scattered prices. Every fourth order is cancelled some time later.
fn events(levels: u64) -> Vec<Event> {
    let mut events = Vec::new();
    let mut resting = 0;
    for id in 0.. {
        let scattered = scatter(id);
        let away = 1 + (scattered / 2 % levels) as i64;
        events.push(match scattered % 2 {
            0 => Event::add(0, 0, id, Side::Bid, -away, 100.0),
            _ => Event::add(0, 0, id, Side::Ask, away, 100.0),
        });
        resting += 1;
        if id % 4 == 0 {
            events.push(Event::delete(0, 0, id / 2));
            resting -= 1;
        }
        if resting == ORDERS {
            break;
        }
    }
    events
}

/// A multiply and a fold, by the golden ratio's bits: enough that no two neighbours have near prices.
fn scatter(id: u64) -> u64 {
    let product = id.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 32
}

/// As an engine runs it: with its memory touched first, or else with room made between batches.
fn time_each(events: &[Event], is_growing: bool) -> Result<Vec<u64>> {
    let mut market = if is_growing { Market::growing(LIMITS) } else { Market::new(LIMITS) }?;
    market.prefault();
    let clock = Clock::new();
    // Touching the pools has pushed the code out of the caches, which is no cost of growing.
    market.update(&events[0])?;
    market.reset(0);
    let mut times_ns = vec![u64::MAX; events.len()];
    for (batch, times_ns) in events.chunks(BATCH).zip(times_ns.chunks_mut(BATCH)) {
        if is_growing {
            market.make_room(batch.iter().map(|event| event.symbol))?;
        }
        for (event, time_ns) in batch.iter().zip(times_ns) {
            let start = clock.raw();
            black_box(market.update(event)?.book().quote());
            *time_ns = clock.delta_as_nanos(start, clock.raw());
        }
    }
    ensure!(market.live_orders() == ORDERS as usize, "{} orders rest", market.live_orders());
    Ok(times_ns)
}
