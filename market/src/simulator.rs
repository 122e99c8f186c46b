//! A seeded order-by-order market.
//!
//! Each symbol has a hidden, slowly changing buying pressure. It tilts which side gets new orders, cancels
//! and market orders, so queue imbalance and order flow lead the mid, as they do in real books. Arrivals
//! come in bursts, and the k-th symbol is about 1/k as busy as the first.

use std::collections::VecDeque;

use rand::{Rng, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;

use crate::event::{Event, Kind, PRICE_SCALE, Side};

const CENT: i64 = PRICE_SCALE / 100;
/// Half past nine, in nanoseconds after midnight.
const OPEN_NS: i64 = 34_200_000_000_000;
/// Cancels outweigh adds when a side has more orders than this.
const USUAL_ORDERS: usize = 80;
/// No order leaves a side with this few, so it is never empty.
const FEWEST_ORDERS: usize = 20;
/// A draw from 0 to 1 chooses the next venue event: a trade, a replace, a cancel or else an add.
const TRADES_BELOW: f64 = 0.09;
const REPLACES_BELOW: f64 = 0.16;
/// With the usual number of orders. It rises and falls with that number.
const CANCEL_SHARE: f64 = 0.36;
/// About one market order in this many first meets a hidden order.
const HIDDEN_ONE_IN: u64 = 8;
const HIDDEN_SIZE: u32 = 100;
const BURST_GAP_NS: f64 = 20_000.0;
const CALM_GAP_NS: f64 = 5_000_000.0;

/// What to simulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simulation {
    /// The same seed gives the same events.
    pub seed: u64,
    /// How many books share the ticks.
    pub symbols: u32,
    /// Ticks in all, over all symbols.
    pub ticks: u64,
}

impl Default for Simulation {
    fn default() -> Self {
        Self { seed: 0, symbols: 1, ticks: 1_000_000 }
    }
}

impl Simulation {
    /// The name of a simulated symbol: `SIM`, `SIM1`, `SIM2` and so on.
    pub fn symbol_name(symbol: u32) -> String {
        if symbol == 0 { "SIM".into() } else { format!("SIM{symbol}") }
    }
}

/// The orders at one price, oldest first, each an id and a size.
struct Queue {
    cents: i64,
    orders: VecDeque<(u64, u32)>,
}

#[derive(Default)]
struct Symbol {
    /// Best first.
    sides: [VecDeque<Queue>; 2],
    order_counts: [usize; 2],
    opening_cents: i64,
    /// From -1 (selling) to 1 (buying).
    pressure: f64,
}

/// An iterator over the events of a [`Simulation`]. A symbol's first tick is a snapshot.
pub struct Simulator {
    random: Pcg64Mcg,
    symbols: Vec<Symbol>,
    ticks_left: u64,
    time_ns: i64,
    in_burst: bool,
    current: usize,
    next_order_id: u64,
    pending: VecDeque<Event>,
}

impl Simulator {
    /// Starts with empty books, which its first events fill.
    pub fn new(simulation: Simulation) -> Self {
        Self {
            random: Pcg64Mcg::seed_from_u64(simulation.seed),
            symbols: (0..simulation.symbols).map(|_| Symbol::default()).collect(),
            ticks_left: if simulation.symbols == 0 { 0 } else { simulation.ticks },
            time_ns: OPEN_NS,
            in_burst: false,
            current: 0,
            next_order_id: 1,
            pending: VecDeque::new(),
        }
    }

    fn venue_event(&mut self) {
        self.advance_clock();
        if self.symbols[self.current].opening_cents == 0 {
            return self.open();
        }
        let shock = self.random.random_range(-0.2..0.2);
        let symbol = &mut self.symbols[self.current];
        // The pull towards the opening price keeps a long run's prices positive.
        let drift = (symbol.sides[0][0].cents - symbol.opening_cents) as f64 / symbol.opening_cents as f64;
        symbol.pressure = (0.99 * symbol.pressure + shock - 0.05 * drift).clamp(-1.0, 1.0);
        let buying = self.random.random::<f64>() < 0.5 + 0.3 * symbol.pressure;
        let eager = if buying { Side::Bid } else { Side::Ask };
        let yielding = eager.opposite();

        let crowding = symbol.order_counts[yielding as usize] as f64 / USUAL_ORDERS as f64;
        let thin = symbol.order_counts[yielding as usize] <= FEWEST_ORDERS;
        let full = symbol.order_counts[eager as usize] >= 2 * USUAL_ORDERS;
        match self.random.random::<f64>() {
            _ if thin => self.add(yielding),
            draw if draw < TRADES_BELOW => self.trade(yielding),
            draw if draw < REPLACES_BELOW => self.replace(eager),
            draw if draw < REPLACES_BELOW + CANCEL_SHARE * crowding => self.cancel(yielding),
            _ if full => self.cancel(eager),
            _ => self.add(eager),
        }
    }

    fn advance_clock(&mut self) {
        self.in_burst = self.random.random_bool(if self.in_burst { 0.85 } else { 0.25 });
        let symbols = self.symbols.len() as f64;
        let mean_gap_ns = if self.in_burst { BURST_GAP_NS } else { CALM_GAP_NS } / symbols.sqrt();
        self.time_ns += 1 + (mean_gap_ns * self.random.sample::<f64, _>(Exp1)) as i64;
        if symbols > 1.0 && !(self.in_burst && self.random.random_bool(0.5)) {
            let rank = (symbols + 1.0).powf(self.random.random()) as usize;
            self.current = rank.clamp(1, self.symbols.len()) - 1;
        }
    }

    fn open(&mut self) {
        let bid = if self.current == 0 { 10_000 } else { self.random.random_range(2_000..30_000) };
        self.symbols[self.current].opening_cents = bid;
        self.emit(Kind::Clear, Side::Bid, 0, 0, 0);
        for order in 0..USUAL_ORDERS as i64 {
            for (side, cents) in [(Side::Bid, bid - order / 4), (Side::Ask, bid + 1 + order / 4)] {
                let (id, size) = self.rest(side, cents);
                self.emit(Kind::Add, side, id, cents, size);
            }
        }
    }

    fn add(&mut self, side: Side) {
        let cents = self.choose_price(side);
        let (id, size) = self.rest(side, cents);
        self.emit(Kind::Add, side, id, cents, size);
    }

    fn cancel(&mut self, side: Side) {
        let (depth, place) = self.choose_order(side);
        let most = if self.random.random_bool(0.1) { 50 } else { u32::MAX };
        let (id, cents, taken, gone) = self.take(side, depth, place, most);
        self.emit(if gone { Kind::Delete } else { Kind::Reduce }, side, id, cents, taken);
    }

    fn replace(&mut self, side: Side) {
        let (depth, place) = self.choose_order(side);
        let (old_id, ..) = self.take(side, depth, place, u32::MAX);
        let cents = self.choose_price(side);
        let (new_id, size) = self.rest(side, cents);
        self.emit(Kind::Replace, side, old_id, cents, size).new_order_id = new_id;
    }

    /// A market order against `side`, which may fill a hidden order and several resting ones in one venue
    /// event.
    fn trade(&mut self, side: Side) {
        let mut wanted = self.choose_size();
        let best = &self.symbols[self.current].sides[side as usize][0];
        // The id stands in for a random draw, so that a seed's visible orders do not depend on hidden ones.
        if best.orders[0].0.is_multiple_of(HIDDEN_ONE_IN) {
            self.emit(Kind::Trade, side.opposite(), 0, best.cents, HIDDEN_SIZE);
        }
        while wanted > 0 && self.symbols[self.current].order_counts[side as usize] > FEWEST_ORDERS {
            let (id, cents, taken, _) = self.take(side, 0, 0, wanted);
            self.emit(Kind::Fill, side, id, cents, taken);
            wanted -= taken;
        }
    }

    fn choose_size(&mut self) -> u32 {
        let lots = 1 + (1.5 * self.random.sample::<f64, _>(Exp1)) as u32;
        if self.random.random_bool(0.15) { self.random.random_range(1..100) } else { 100 * lots }
    }

    /// Mostly near the top, with a long tail.
    fn choose_depth(&mut self) -> usize {
        let mean = if self.random.random_bool(0.5) { 1.2 } else { 9.0 };
        (mean * self.random.sample::<f64, _>(Exp1)) as usize
    }

    /// Counted from the other side's best, so that a wide spread fills and the book never crosses.
    fn choose_price(&mut self, side: Side) -> i64 {
        let away = 1 + self.choose_depth() as i64;
        let sides = &self.symbols[self.current].sides;
        if side == Side::Bid { sides[1][0].cents - away } else { sides[0][0].cents + away }
    }

    fn choose_order(&mut self, side: Side) -> (usize, usize) {
        let near = self.choose_depth();
        let queues = &self.symbols[self.current].sides[side as usize];
        // Orders that the price has left behind must go too.
        let anywhere = near >= queues.len() || self.random.random_bool(0.3);
        let depth = if anywhere { self.random.random_range(0..queues.len()) } else { near };
        (depth, self.random.random_range(0..queues[depth].orders.len()))
    }

    /// Puts a new order at the back of its queue, and gives its id and size.
    fn rest(&mut self, side: Side, cents: i64) -> (u64, u32) {
        let order = (self.next_order_id, self.choose_size());
        self.next_order_id += 1;
        let symbol = &mut self.symbols[self.current];
        symbol.order_counts[side as usize] += 1;
        let queues = &mut symbol.sides[side as usize];
        let rank = |cents: i64| if side == Side::Bid { -cents } else { cents };
        match queues.binary_search_by_key(&rank(cents), |queue| rank(queue.cents)) {
            Ok(depth) => queues[depth].orders.push_back(order),
            Err(depth) => queues.insert(depth, Queue { cents, orders: [order].into() }),
        }
        order
    }

    /// Takes up to `most` from an order. Gives its id, its price, the size taken and whether it is gone.
    fn take(&mut self, side: Side, depth: usize, place: usize, most: u32) -> (u64, i64, u32, bool) {
        let symbol = &mut self.symbols[self.current];
        let queues = &mut symbol.sides[side as usize];
        let Queue { cents, ref mut orders } = queues[depth];
        let (id, size) = orders[place];
        if size > most {
            orders[place].1 -= most;
            return (id, cents, most, false);
        }
        orders.remove(place);
        symbol.order_counts[side as usize] -= 1;
        if orders.is_empty() {
            queues.remove(depth);
        }
        (id, cents, size, true)
    }

    /// Side, price and size are filled in for every kind, as some feed formats repeat them.
    fn emit(&mut self, kind: Kind, side: Side, order_id: u64, cents: i64, size: u32) -> &mut Event {
        let base = Event::new(kind, self.current as u32, self.time_ns).more();
        self.pending.push_back(Event { order_id, side, price: cents * CENT, size: size.into(), ..base });
        self.pending.back_mut().expect("an event was just pushed")
    }
}

impl Iterator for Simulator {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        if self.pending.is_empty() {
            self.ticks_left = self.ticks_left.checked_sub(1)?;
            self.venue_event();
        }
        let event = self.pending.pop_front()?;
        Some(Event { last: self.pending.is_empty(), ..event })
    }
}
