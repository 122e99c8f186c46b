//! What an event meant, once the book has filled in what the feed left out: an add, a cancel or a trade.

use serde::{Deserialize, Serialize};

use crate::event::Side;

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

/// The messages of one event. A replacement has the most: a cancel and an add.
pub(super) struct Messages {
    items: [Message; 2],
    len: usize,
    /// The book is being told afresh, as in a snapshot, so its changes are nobody's adds or cancels.
    is_restating: bool,
}

impl Messages {
    pub fn new() -> Self {
        let unused = Message { kind: MessageKind::Add, side: None, price: None, size: 0.0, depth: 0 };
        Self { items: [unused; 2], len: 0, is_restating: false }
    }

    #[inline(always)]
    pub fn start_event(&mut self, is_restating: bool) {
        self.len = 0;
        self.is_restating = is_restating;
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &[Message] {
        &self.items[..self.len.min(2)]
    }

    /// A change to the book's size at a price: an add if `growth` is above 0, and a cancel if it is below.
    #[inline(always)]
    pub fn change(&mut self, side: Side, price: i64, growth: f64, depth: usize) {
        if !self.is_restating && growth != 0.0 {
            let kind = if growth > 0.0 { MessageKind::Add } else { MessageKind::Cancel };
            self.report(kind, side, price, growth.abs(), depth);
        }
    }

    #[inline(always)]
    pub fn report(&mut self, kind: MessageKind, side: Side, price: i64, size: f64, depth: usize) {
        self.push(Message { kind, side: Some(side), price: Some(price), size, depth: depth as u32 });
    }

    #[inline(always)]
    pub fn trade(&mut self, aggressor: Option<Side>, price: Option<i64>, size: f64) {
        self.push(Message { kind: MessageKind::Trade, side: aggressor, price, size, depth: 0 });
    }

    #[inline(always)]
    fn push(&mut self, message: Message) {
        self.items[self.len.min(1)] = message;
        self.len += 1;
    }
}
