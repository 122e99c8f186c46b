//! A market with one recipe on it, and ways to compare what they give.

use attick_market::{Book, Event, Features, Kind, Limits, Market, Recipe, Side, Status, Tick};

pub const CENT: i64 = 10_000_000;
pub const SLOTS: usize = 4;

/// Prices in cents with their sizes: bids, then asks.
pub type Quotes<'a> = [&'a [(i64, f64)]; 2];
/// A tick's status, the call for a reset, and the row, which is empty unless it reaches the model.
pub type Made = (Status, bool, Vec<f32>);

pub struct Rig {
    pub market: Market,
    pub features: Features,
}

impl Rig {
    /// The slots hold the symbols `A`, `B`, `C` and `D`.
    pub fn new(recipe: &str) -> Self {
        let recipe = Recipe::from_json(recipe).unwrap();
        let mut features = Features::new(&recipe, SLOTS).unwrap();
        for (slot, name) in (0..).zip(["A", "B", "C", "D"]) {
            features.add_symbol(slot, recipe.member(name));
        }
        Self { market: Market::new(Limits::for_symbols(SLOTS)).unwrap(), features }
    }

    pub fn send(&mut self, event: Event) -> Option<Made> {
        let mut row = vec![f32::NAN; self.features.recipe().width()];
        let outcome = self.features.apply(&mut self.market.update(&event).unwrap(), &mut row)?;
        assert_eq!(outcome.stream, self.features.stream_of(event.symbol).unwrap_or(0));
        Some((
            outcome.status,
            outcome.reset_model,
            if outcome.status.reaches_model() { row } else { Vec::new() },
        ))
    }

    /// The row of an event that must make one.
    #[track_caller]
    pub fn row(&mut self, event: Event) -> Vec<f32> {
        let (status, _, row) = self.send(event).expect("the event is a tick");
        assert!(status.reaches_model(), "{status}");
        row
    }

    /// A snapshot, without the event that ends it.
    pub fn start_snapshot(&mut self, symbol: u32, time_ns: i64, quotes: Quotes<'_>) {
        self.send(Event::clear(symbol, time_ns).more());
        for (side, levels) in [Side::Bid, Side::Ask].into_iter().zip(quotes) {
            for &(cents, size) in levels {
                self.send(Event::level(symbol, time_ns, side, cents * CENT, size).more());
            }
        }
    }

    pub fn quote_of(&mut self, symbol: u32, time_ns: i64, quotes: Quotes<'_>) -> Made {
        self.start_snapshot(symbol, time_ns, quotes);
        self.send(Event::new(Kind::Nothing, symbol, time_ns)).unwrap()
    }

    pub fn quote(&mut self, time_ns: i64, quotes: Quotes<'_>) -> Made {
        self.quote_of(0, time_ns, quotes)
    }

    pub fn top(&mut self, bid: (i64, f64), ask: (i64, f64)) -> Made {
        self.quote(0, [&[bid], &[ask]])
    }
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    let is_close =
        |(&found, expected): (&f32, &f64)| (f64::from(found) - expected).abs() <= 2e-7 * expected.abs();
    assert!(found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
}

/// The prices and sizes of the bids and of the asks.
pub fn levels_of(book: Book<'_>) -> [Vec<(i64, f64)>; 2] {
    [book.bids, book.asks].map(|side| side.iter().map(|level| (level.price, level.size)).collect())
}

/// Such as `ok 5@100 2@99 / 7@101`: the status, the bids and the asks.
pub fn brief(tick: &Tick<'_>) -> String {
    let [bids, asks] = levels_of(tick.book()).map(|levels| {
        levels.iter().map(|&(price, size)| format!(" {size}@{}", price as f64 / 1e9)).collect::<String>()
    });
    format!("{}{bids} /{asks}", tick.status)
}
