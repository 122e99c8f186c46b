//! The text formats.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use super::day::{MIDNIGHT_NS, as_trade, events, for_each_book, level_names, top_levels};
use crate::event::price_in_currency;
use crate::{Event, Kind, Side, Simulation};

/// Each trade is a row of its own. A snapshot, or a replace, is one row that adds its last order.
pub fn lobster(simulation: Simulation, messages: &mut impl Write, books: &mut impl Write) -> Result<()> {
    let rows =
        events(simulation).map(|event| Event { last: event.last || as_trade(&event).is_some(), ..event });
    for_each_book(rows, |event, _, book| {
        let seconds = event.time_ns / 1_000_000_000;
        let fraction = event.time_ns % 1_000_000_000;
        let (kind, resting_side) = match event.kind {
            Kind::Reduce => (2, event.side),
            Kind::Delete => (3, event.side),
            Kind::Fill => (4, event.side),
            Kind::Trade => (5, event.side.opposite()),
            _ => (1, event.side),
        };
        let side = if resting_side == Side::Bid { 1 } else { -1 };
        writeln!(
            messages,
            "{seconds}.{fraction:09},{kind},{},{},{},{side}",
            event.order_id,
            event.size,
            event.price / 100_000
        )?;
        for (at, level) in top_levels(book).enumerate() {
            let absent = if at % 2 == 0 { 9_999_999_999 } else { -9_999_999_999 };
            let (price, size) = level.map_or((absent, 0), |(price, size)| (price / 100_000, size as u64));
            write!(books, "{}{price},{size}", if at == 0 { "" } else { "," })?;
        }
        writeln!(books)
    })
}

pub fn table(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    writeln!(file, "time_ns,{},symbol", level_names().collect::<Vec<_>>().join(","))?;
    for_each_book(events(simulation), |event, _, book| {
        write!(file, "{}", MIDNIGHT_NS + event.time_ns)?;
        for level in top_levels(book) {
            match level {
                Some((price, size)) => write!(file, ",{},{size}", price_in_currency(price))?,
                None => write!(file, ",,")?,
            }
        }
        writeln!(file, ",{}", Simulation::symbol_name(event.symbol))
    })
}

/// A tick as the changes to its levels.
struct Changes<'a> {
    symbol: String,
    time_us: i64,
    /// The symbol's ticks so far. The first is a snapshot.
    number: u64,
    levels: &'a [(Side, f64, f64)],
    trades: &'a [Event],
}

fn for_each_change(simulation: Simulation, mut write: impl FnMut(Changes<'_>) -> Result<()>) -> Result<()> {
    let mut known = vec![(0, BTreeMap::new()); simulation.symbols as usize];
    for_each_book(events(simulation), |event, trades, book| {
        let sides = [book.bids, book.asks].into_iter().zip(0u8..);
        let now: BTreeMap<_, _> = sides
            .flat_map(|(levels, side)| levels.iter().map(move |level| ((side, level.price), level.size)))
            .collect();
        let (number, before) = &mut known[event.symbol as usize];
        let gone = before.keys().filter(|key| !now.contains_key(key)).map(|key| (key, &0.0));
        let changed = now.iter().filter(|&(key, size)| before.get(key) != Some(size));
        // A tick that changes nothing repeats a level, so that it has a row.
        let mut levels: Vec<_> = gone.chain(changed).collect();
        levels.extend(now.first_key_value().filter(|_| levels.is_empty()));
        let levels = levels.iter().map(|&(&(side, price), &size)| {
            ([Side::Bid, Side::Ask][usize::from(side)], price_in_currency(price), size)
        });
        let symbol = Simulation::symbol_name(event.symbol);
        let time_us = (MIDNIGHT_NS + event.time_ns) / 1000;
        write(Changes { symbol, time_us, number: *number, levels: &levels.collect::<Vec<_>>(), trades })?;
        *number += 1;
        *before = now;
        Ok(())
    })
}

pub fn tardis(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    writeln!(file, "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount")?;
    for_each_change(simulation, |Changes { symbol, time_us, number, levels, .. }| {
        levels.iter().try_for_each(|(side, price, size)| {
            let side = ["bid", "ask"][*side as usize];
            writeln!(
                file,
                "simulated,{symbol},{},{time_us},{},{side},{price},{size}",
                time_us - 50,
                number == 0
            )
        })
    })
}

pub fn tardis_trades(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    writeln!(file, "exchange,symbol,timestamp,local_timestamp,id,side,price,amount")?;
    events(simulation).filter_map(|event| as_trade(&event)).zip(1..).try_for_each(
        |(trade, id): (Event, u64)| {
            let symbol = Simulation::symbol_name(trade.symbol);
            let time_us = (MIDNIGHT_NS + trade.time_ns) / 1000;
            let side = ["buy", "sell"][trade.side as usize];
            let price = price_in_currency(trade.price);
            writeln!(file, "simulated,{symbol},{},{time_us},{id},{side},{price},{}", time_us - 50, trade.size)
        },
    )
}

pub fn binance(simulation: Simulation, file: &mut impl Write) -> Result<()> {
    for_each_change(simulation, |Changes { symbol, time_us, number, levels, trades }| {
        let [bids, asks] = [Side::Bid, Side::Ask].map(|wanted| {
            let own = levels.iter().filter(|(side, ..)| *side == wanted);
            own.map(|(_, price, size)| format!(r#"["{price:.8}","{size:.8}"]"#)).collect::<Vec<_>>().join(",")
        });
        if number == 0 {
            return writeln!(
                file,
                r#"{time_us} {{"symbol":"{symbol}","lastUpdateId":0,"bids":[{bids}],"asks":[{asks}]}}"#
            );
        }
        let time_ms = time_us / 1000;
        let stream = symbol.to_lowercase();
        for trade in trades {
            let price = price_in_currency(trade.price);
            let is_sale = trade.side == Side::Ask;
            let what = format!(r#""p":"{price:.8}","q":"{:.8}","m":{is_sale},"M":true"#, trade.size);
            let data = format!(r#""e":"trade","E":{time_ms},"s":"{symbol}",{what}"#);
            writeln!(file, r#"{time_us} {{"stream":"{stream}@trade","data":{{{data}}}}}"#)?;
        }
        let changes = format!(r#""U":{number},"u":{number},"b":[{bids}],"a":[{asks}]"#);
        let data = format!(r#""e":"depthUpdate","E":{time_ms},"s":"{symbol}",{changes}"#);
        writeln!(file, r#"{time_us} {{"stream":"{stream}@depth","data":{{{data}}}}}"#)
    })
}
