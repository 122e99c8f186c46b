//! An event from Python's keywords.

use attick::Event;
use attick_market::{Kind, PRICE_SCALE, Side};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Each kind's name, and the keywords that it cannot do without.
const KINDS: [(&str, Kind, &[&str]); 22] = [
    ("nothing", Kind::Nothing, &[]),
    ("add", Kind::Add, &["order_id", "side", "price", "size"]),
    ("reduce", Kind::Reduce, &["order_id", "size"]),
    ("modify", Kind::Modify, &["order_id", "side", "price", "size"]),
    ("delete", Kind::Delete, &["order_id"]),
    ("replace", Kind::Replace, &["order_id", "new_order_id", "price", "size"]),
    ("level", Kind::Level, &["side", "price", "size"]),
    ("clear", Kind::Clear, &[]),
    ("clear_side", Kind::ClearSide, &["side"]),
    ("gap", Kind::Gap, &[]),
    ("halt", Kind::Halt, &[]),
    ("resume", Kind::Resume, &[]),
    ("reset", Kind::Reset, &[]),
    ("known_to", Kind::KnownTo, &["side", "price"]),
    ("trade", Kind::Trade, &["side", "price", "size"]),
    ("unsigned_trade", Kind::UnsignedTrade, &["price", "size"]),
    ("fill", Kind::Fill, &["order_id", "size"]),
    ("fill_at", Kind::FillAt, &["order_id", "price", "size"]),
    ("reduce_traded", Kind::ReduceTraded, &["order_id", "size"]),
    ("modify_traded", Kind::ModifyTraded, &["order_id", "side", "price", "size"]),
    ("added", Kind::Added, &["side", "price", "size"]),
    ("cancelled", Kind::Cancelled, &["side", "price", "size"]),
];

pub struct Keywords<'a> {
    pub side: Option<&'a str>,
    /// In currency units.
    pub price: Option<f64>,
    pub size: Option<f64>,
    pub order_id: Option<u64>,
    pub new_order_id: Option<u64>,
    /// The number of orders at a level.
    pub orders: Option<u64>,
    pub last: bool,
}

impl Keywords<'_> {
    pub fn into_event(self, symbol: u32, time_ns: i64, kind_name: &str) -> PyResult<Event> {
        let Some(&(_, kind, needed)) = KINDS.iter().find(|(name, ..)| *name == kind_name) else {
            let names = KINDS.map(|(name, ..)| name).join(", ");
            return Err(PyValueError::new_err(format!(
                "expected one of the kinds {names}, found {kind_name:?}"
            )));
        };
        let given = [
            ("side", self.side.is_some()),
            ("price", self.price.is_some()),
            ("size", self.size.is_some()),
            ("order_id", self.order_id.is_some()),
            ("new_order_id", self.new_order_id.is_some()),
        ];
        if let Some((name, _)) = given.iter().find(|(name, is_given)| !is_given && needed.contains(name)) {
            return Err(PyValueError::new_err(format!(
                "expected {name}= with the kind {kind_name:?}, found none"
            )));
        }
        let (kind, order_id) = match (kind, self.orders) {
            (Kind::Level, Some(orders)) => (Kind::CountedLevel, orders),
            _ => (kind, self.order_id.unwrap_or(0)),
        };
        Ok(Event {
            order_id,
            new_order_id: self.new_order_id.unwrap_or(0),
            price: self.price.map_or(Ok(0), billionths)?,
            size: self.size.unwrap_or(0.0),
            side: self.side.map_or(Ok(Side::Bid), side)?,
            last: self.last,
            ..Event::new(kind, symbol, time_ns)
        })
    }
}

fn side(name: &str) -> PyResult<Side> {
    match name {
        "bid" => Ok(Side::Bid),
        "ask" => Ok(Side::Ask),
        _ => Err(PyValueError::new_err(format!(r#"expected the side "bid" or "ask", found {name:?}"#))),
    }
}

/// From here up a float is too coarse to tell every billionth, so a price means the decimal that it prints as,
/// as it does in a table.
const COARSE_PRICE: f64 = 1e6;

/// The nearest, so that 0.1 + 0.2 and 0.3 are one level.
fn billionths(price: f64) -> PyResult<i64> {
    let nearest = |value: f64| (value * PRICE_SCALE as f64).round() as i64;
    if price.abs() < COARSE_PRICE {
        return Ok(nearest(price));
    }
    let as_printed = || {
        let text = price.abs().to_string();
        let (units, decimals) = text.split_once('.').unwrap_or((&text, "0"));
        let fraction = nearest(format!("0.{decimals}").parse().ok()?);
        let magnitude = units.parse::<i64>().ok()?.checked_mul(PRICE_SCALE)?.checked_add(fraction)?;
        Some(if price < 0.0 { -magnitude } else { magnitude })
    };
    let most = i64::MAX / PRICE_SCALE;
    as_printed().ok_or_else(|| {
        PyValueError::new_err(format!("expected a price between -{most} and {most}, found {price}"))
    })
}
