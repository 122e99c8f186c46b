//! The same events through hftbacktest's order-by-order depths.

use anyhow::{Context, Result};
use attick_market::{Event, Kind, Side};
use hftbacktest::depth::{HashMapMarketDepth, L3MarketDepth, ROIVectorMarketDepth};

use crate::Tops;

const TICK: f64 = 0.01;

type Replay = fn(&[Event], u32) -> Result<Tops>;

/// `BTreeMarketDepth` is left out: after its best bid is deleted, it reports the worst one as the best.
pub const DEPTHS: [(&str, Replay); 2] = [
    ("hftbacktest HashMapMarketDepth", |events, symbols| {
        replay(events, symbols, |_| HashMapMarketDepth::new(TICK, 1.0))
    }),
    // It is given a range around the opening price, wide enough for the day.
    ("hftbacktest ROIVectorMarketDepth", |events, symbols| {
        let range = if symbols == 1 { 50.0 } else { 10.0 };
        replay(events, symbols, |price| ROIVectorMarketDepth::new(TICK, 1.0, price - range, price + range))
    }),
];

fn replay<Depth: L3MarketDepth>(events: &[Event], symbols: u32, new: impl Fn(f64) -> Depth) -> Result<Tops>
where
    Depth::Error: std::error::Error + Send + Sync + 'static,
{
    let mut depths: Vec<Option<Depth>> = (0..symbols).map(|_| None).collect();
    for event in events.iter().filter(|event| !matches!(event.kind, Kind::Clear | Kind::Trade)) {
        let Event { order_id: id, time_ns, .. } = *event;
        let price = event.price as f64 / 1e9;
        let depth = depths[event.symbol as usize].get_or_insert_with(|| new(price));
        let left = match event.kind {
            Kind::Reduce | Kind::Fill => depth.orders().get(&id).context("unknown order")?.qty - event.size,
            _ => 0.0,
        };
        if left > 0.0 {
            depth.modify_order(id, price, left, time_ns)?;
        } else if event.kind != Kind::Add {
            depth.delete_order(id, time_ns)?;
        }
        if let Kind::Add | Kind::Replace = event.kind {
            let id = if event.kind == Kind::Add { id } else { event.new_order_id };
            match event.side {
                Side::Bid => depth.add_buy_order(id, price, event.size, time_ns)?,
                Side::Ask => depth.add_sell_order(id, price, event.size, time_ns)?,
            };
        }
        std::hint::black_box((depth.best_bid_tick(), depth.best_ask_tick()));
    }
    Ok(depths
        .iter()
        .map(|depth| depth.as_ref().map_or([0; 2], |depth| [depth.best_bid_tick(), depth.best_ask_tick()]))
        .collect())
}
