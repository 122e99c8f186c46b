//! What an event meant, once the book has filled in what the feed left out: an add, a cancel or a trade.

use serde::{Deserialize, Serialize};

use crate::event::{Event, Kind, Side};

/// The numbers are those of the `event_kind` column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MessageKind {
    Add = 1,
    Cancel = 2,
    Trade = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub kind: MessageKind,
    /// The order's, or a trade's aggressor's if that is known.
    pub side: Option<Side>,
    /// Unknown for the fill of an order that the book never held.
    pub price: Option<i64>,
    pub size: f64,
    /// Of an add or a cancel: the levels on its side that have a better price.
    pub depth: u32,
}

impl Message {
    /// 1 for a bid or a buyer, -1 for an ask or a seller, and 0 if the side is not known.
    #[inline]
    pub fn sign(&self) -> f64 {
        self.side.map_or(0.0, |side| f64::from(1 - 2 * side as i32))
    }
}

/// Size that left a level or joined one. A size of 0 is no change.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub side: Side,
    pub price: i64,
    pub size: f64,
    pub depth: usize,
}

impl Change {
    const NONE: Self = Self { side: Side::Bid, price: 0, size: 0.0, depth: 0 };

    #[inline(always)]
    fn message(self, kind: MessageKind, size: f64) -> Message {
        Message { kind, side: Some(self.side), price: Some(self.price), size, depth: self.depth as u32 }
    }
}

/// What the latest event did to its book. Books only note it, so that a recipe which reads no message does
/// not pay for telling them apart.
pub(crate) struct Effect {
    pub(super) left: Change,
    pub(super) joined: Change,
    /// The book was being told afresh, as in a snapshot, so its changes are nobody's adds or cancels.
    pub(super) is_restating: bool,
}

impl Effect {
    pub(super) const NONE: Self = Self { left: Change::NONE, joined: Change::NONE, is_restating: false };

    #[inline(always)]
    pub(super) fn start_event(&mut self, is_restating: bool) {
        self.left.size = 0.0;
        self.joined.size = 0.0;
        self.is_restating = is_restating;
    }

    /// Visits what the event meant. An order or a level that keeps its price has had the difference added or
    /// cancelled. An order that moves, or is replaced, is a cancel and then an add.
    #[inline(always)]
    pub fn for_each_message(&self, event: &Event, mut visit: impl FnMut(Message)) {
        let Self { left, joined, is_restating } = *self;
        let trade =
            |side, price| Message { kind: MessageKind::Trade, side, price, size: event.size, depth: 0 };
        match event.kind {
            Kind::Trade => return visit(trade(Some(event.side), Some(event.price))),
            Kind::UnsignedTrade => return visit(trade(None, Some(event.price))),
            Kind::Fill | Kind::FillAt => {
                let resting = (left.size > 0.0).then_some(left);
                let own_price = (event.kind == Kind::FillAt).then_some(event.price);
                let price = own_price.or(resting.map(|order| order.price));
                return visit(trade(resting.map(|order| order.side.opposite()), price));
            }
            Kind::ReduceTraded | Kind::ModifyTraded => return,
            Kind::Added | Kind::Cancelled => {}
            _ if is_restating => return,
            _ => {}
        }
        let mut cancelled = left.size;
        let mut added = joined.size;
        let has_both = cancelled > 0.0 && added > 0.0;
        if has_both && left.side == joined.side && left.price == joined.price && event.kind != Kind::Replace {
            cancelled -= joined.size;
            added -= left.size;
        }
        if cancelled > 0.0 {
            visit(left.message(MessageKind::Cancel, cancelled));
        }
        if added > 0.0 {
            visit(joined.message(MessageKind::Add, added));
        }
    }
}
