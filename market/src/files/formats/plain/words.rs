//! The words that a long table has for sides and actions.

use crate::event::Side;

pub const SIDE_WORDS: &[(&str, Side)] = &[
    ("bid", Side::Bid),
    ("ask", Side::Ask),
    ("bids", Side::Bid),
    ("asks", Side::Ask),
    ("offer", Side::Ask),
    ("buy", Side::Bid),
    ("sell", Side::Ask),
    ("b", Side::Bid),
    ("a", Side::Ask),
    ("s", Side::Ask),
];
/// The first of [`SIDE_WORDS`], which no table of trades uses.
pub const BOOK_SIDE_WORDS: usize = 5;
/// In the row of a trade. Venues disagree on whose side `bid` and `ask` are, so those leave it unknown.
pub const AGGRESSOR_WORDS: &[(&str, Side)] = &[("buy", Side::Bid), ("sell", Side::Ask)];
/// Venues disagree on which number is the bid, so numbers are read only under a name like `is_bid`.
pub const FLAG_WORDS: &[(&str, bool)] =
    &[("true", true), ("false", false), ("1", true), ("0", false), ("-1", false), ("2", false)];

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Add,
    Set,
    Snapshot,
    Delete,
    /// Takes the row's size from an order, or all of it if the row has none.
    Reduce,
    /// The same, for a size that has traded.
    Fill,
    Clear,
    Trade,
}

pub const AN_ACTION: &str = "an action: add, modify, delete, cancel, fill, trade, snapshot or clear";
pub const ACTION_WORDS: &[(&str, Action)] = &[
    ("add", Action::Add),
    ("new", Action::Add),
    ("insert", Action::Add),
    ("open", Action::Add),
    ("created", Action::Add),
    ("a", Action::Add),
    ("modify", Action::Set),
    ("update", Action::Set),
    ("change", Action::Set),
    ("changed", Action::Set),
    ("amend", Action::Set),
    ("set", Action::Set),
    ("delta", Action::Set),
    ("m", Action::Set),
    ("snapshot", Action::Snapshot),
    ("delete", Action::Delete),
    ("deleted", Action::Delete),
    ("remove", Action::Delete),
    ("done", Action::Delete),
    ("d", Action::Delete),
    ("cancel", Action::Reduce),
    ("reduce", Action::Reduce),
    ("fill", Action::Fill),
    ("execute", Action::Fill),
    ("c", Action::Reduce),
    ("e", Action::Fill),
    ("clear", Action::Clear),
    ("trade", Action::Trade),
    ("t", Action::Trade),
];
