//! A long table: a row for each change to a price level, or to an order. Rows of one time are one tick.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::words::{
    ACTION_WORDS, AGGRESSOR_WORDS, AN_ACTION, Action, BOOK_SIDE_WORDS, FLAG_WORDS, SIDE_WORDS,
};
use crate::decode::error::{FeedError, Result};
use crate::decode::levels::{by_slot, resumes_after_silence, unknown_depth};
use crate::decode::needs::{Contents, Needs};
use crate::decode::number::Number;
use crate::decode::output::Output;
use crate::event::{Event, Kind, Side};
use crate::files::carried::Unfinished;
use crate::files::sink::Sink;
use crate::files::table::cells::TRUTH_WORDS;
use crate::files::table::cursor::Table;
use crate::files::table::names::{
    self, ACTION, LEVEL_NUMBER, LOOSE_ORDER_ID, ORDER_ID, PRICE, SIDE, SIZE, SNAPSHOT,
};
use crate::files::table::uses::Uses;

pub struct Changes {
    side: usize,
    /// What a truth value in the side's column stands for, if it holds such.
    flagged_side: Option<Side>,
    price: usize,
    size: usize,
    order_id: Option<usize>,
    action: Option<usize>,
    snapshot: Option<usize>,
    /// A column that numbers the levels. A row may then replace the level of its number, whatever the price.
    level_number: Option<usize>,
    /// A column that comes from a folder, and so puts the changes to one book in several files.
    split_by: Option<usize>,
    /// Trades also have a side, a price and a size. Set where nothing but the words for the side rules them
    /// out.
    may_be_trades: bool,
    has_times: bool,
    needs: Needs,
    group: Group,
}

/// The rows of one time, which may run on into the next file.
#[derive(Default)]
struct Group {
    time_ns: i64,
    /// The symbols that are owed a tick when the group ends.
    members: Vec<u32>,
    by_slot: Vec<Member>,
}

#[derive(Clone, Copy, Default)]
struct Member {
    is_in_group: bool,
    /// The rows of a snapshot that the symbol has just had, in this group or the one before.
    snapshot_rows: u64,
    /// The time of its last row.
    last_ns: Option<i64>,
}

impl Group {
    /// Gives the ticks that are owed.
    fn end(&mut self, events: &mut Vec<Event>) {
        for symbol in self.members.drain(..) {
            self.by_slot[symbol as usize].is_in_group = false;
            events.push(Event::new(Kind::Nothing, symbol, self.time_ns));
        }
    }
}

impl Unfinished for Group {
    fn end_recording(&mut self, _file: &str, output: &mut Output) -> Result<()> {
        std::mem::take(self).end(&mut output.events);
        Ok(())
    }
}

impl Changes {
    /// `None` unless the table has a side, a price and a size.
    pub fn find(table: &Table, uses: &mut Uses) -> Result<Option<Self>> {
        let [Some(side), Some(price), Some(size)] =
            [SIDE, PRICE, SIZE].map(|known| table.find_known(known, |_| true))
        else {
            return Ok(None);
        };
        [price, size].into_iter().try_for_each(|column| table.refuse_raw_bytes(column))?;
        let is_named = |column: usize, known| names::is_among(table.headings[column].name(), known);
        let flagged_side = match () {
            () if is_named(side, &["is_bid", "is_buy"]) => Some(Side::Bid),
            () if is_named(side, &["is_ask"]) => Some(Side::Ask),
            () => None,
        };
        let order_id = uses.take_known(table, ORDER_ID);
        let action = uses.take_known(table, ACTION);
        let snapshot = uses.take_known(table, SNAPSHOT);
        uses.take(side, "side");
        uses.take(price, "price");
        uses.take(size, if order_id.is_some() { "the order's size" } else { "the level's whole size" });

        let unread =
            |known| table.find_known(known, |column| uses.is_free(column)).filter(|_| order_id.is_none());
        if let Some(column) = unread(LOOSE_ORDER_ID) {
            return Err(table.doubt(column, "may hold the ids of orders", ORDER_ID[0]));
        }
        let level_number = unread(LEVEL_NUMBER);
        let mut read = [side, price, size].into_iter().chain(order_id).chain(action).chain(snapshot);
        let split_by = read.find(|&column| table.is_from_folder(column));

        let is_renamed = [side, price, size].iter().any(|&column| table.headings[column].renamed.is_some());
        let is_vouched_for =
            is_renamed || is_named(size, &SIZE[..1]) || is_named(side, &["is_bid", "is_ask"]);
        let may_be_trades = !is_vouched_for && action.is_none() && snapshot.is_none();
        let group = Group::default();
        Ok(Some(Self {
            side,
            flagged_side,
            price,
            size,
            order_id,
            action,
            snapshot,
            level_number,
            split_by,
            may_be_trades,
            has_times: false,
            needs: Needs::default(),
            group,
        }))
    }

    pub fn row_kind(&self) -> &'static str {
        if self.order_id.is_some() { "orders" } else { "level updates" }
    }

    /// Takes over the group that the file before has left open. Without times, each row is a tick.
    pub fn start(&mut self, has_times: bool, needs: Needs, sink: &mut Sink) {
        self.needs = needs;
        sink.shared.may_lack_trades = true;
        self.has_times = has_times;
        self.group = sink.carried.take();
    }

    pub fn finish(&mut self, table: &Table, sink: &mut Sink) {
        sink.carried.put(&mut self.group, table.name());
    }

    pub fn contents(&self) -> Contents {
        Contents { trades: self.action.is_some(), order_counts: self.order_id.is_some(), order_flow: true }
    }

    pub fn read(&mut self, table: &Table, symbol: u32, time_ns: i64, sink: &mut Sink) -> Result<()> {
        let read_action =
            |column| table.word(column, ACTION_WORDS).map_err(|_| table.cell_error(column, AN_ACTION));
        let mut action = self.action.map_or(Ok(Action::Set), read_action)?;
        if self.snapshot.map_or(Ok(false), |column| table.word(column, TRUTH_WORDS))?
            && action != Action::Clear
        {
            action = Action::Snapshot;
        }
        let is_snapshot = action == Action::Snapshot;
        if let Some(column) = self.level_number.filter(|_| !is_snapshot && action != Action::Clear) {
            return Err(numbered_levels_error(table, column));
        }
        let member = by_slot(&mut self.group.by_slot, symbol as usize);
        let last_ns = member.last_ns.replace(time_ns).unwrap_or(time_ns);
        if let Some(column) = self.split_by.filter(|_| time_ns < last_ns) {
            return Err(table.error(format_args!(
                "expected the changes to a book in the order of their times, found them split into \
                 folders by {} (save the table without that partition)",
                table.title(column)
            )));
        }
        let was_snapshot = member.snapshot_rows > 0;
        let can_join_group = self.has_times || is_snapshot && was_snapshot;
        if time_ns != self.group.time_ns || !can_join_group {
            self.group.end(&mut sink.output.events);
            self.group.time_ns = time_ns;
        }
        let event = self.event(table, action, Event::new(Kind::Nothing, symbol, time_ns).more())?;

        if resumes_after_silence(last_ns, time_ns) {
            sink.output.events.push(unknown_depth(symbol, time_ns));
        }
        let member = &mut self.group.by_slot[symbol as usize];
        if is_snapshot && !(was_snapshot && member.is_in_group) {
            if member.snapshot_rows == 1 {
                return Err(table
                    .error("expected the rows of one snapshot to share a time, found one row at each time"));
            }
            member.snapshot_rows = 0;
            sink.output.events.push(Event::clear(symbol, time_ns).more());
        }
        member.snapshot_rows = if is_snapshot { member.snapshot_rows + 1 } else { 0 };
        if !std::mem::replace(&mut member.is_in_group, true) {
            self.group.members.push(symbol);
        }
        sink.output.events.push(event);
        Ok(())
    }

    fn event(&self, table: &Table, action: Action, base: Event) -> Result<Event> {
        let size = || table.number(self.size, Number::size);
        let placed = |kind, size| {
            Ok(Event {
                kind,
                side: self.side(table)?,
                price: table.number(self.price, Number::price)?,
                size,
                ..base
            })
        };
        let refuse = |expected: &str| Err(table.cell_error(self.action.unwrap_or(self.size), expected));
        let order_id = self.order_id.filter(|&column| !table.is_missing(column));
        match (action, self.order_id) {
            (Action::Clear, _) => Ok(Event { kind: Kind::Clear, ..base }),
            (Action::Trade, _) if order_id.is_none_or(|column| table.text(column) == b"0") => {
                self.trade(table, base)
            }
            (Action::Trade, _) => {
                refuse("fill for a trade that takes from its order, or else a trade with no order id")
            }
            (Action::Reduce | Action::Fill, None) => {
                refuse("an action that gives the level's whole size, as the table has no order_id")
            }
            (Action::Delete, None) => placed(Kind::Level, 0.0),
            (_, None) => placed(Kind::Level, size()?),
            (_, Some(column)) => {
                let event = match action {
                    Action::Delete => Event { kind: Kind::Delete, ..base },
                    Action::Reduce | Action::Fill => match table.optional_number(self.size, Number::size)? {
                        None | Some(0.0) if action == Action::Fill && self.needs_fills() => {
                            return Err(
                                table.cell_error(self.size, "the size of the fill, which the features need")
                            );
                        }
                        None | Some(0.0) => Event { kind: Kind::Delete, ..base },
                        Some(size) if action == Action::Fill => Event { kind: Kind::Fill, size, ..base },
                        Some(size) => Event { kind: Kind::Reduce, size, ..base },
                    },
                    Action::Set if size()? == 0.0 => Event { kind: Kind::Delete, ..base },
                    Action::Set => placed(Kind::Modify, size()?)?,
                    _ => placed(Kind::Add, size()?)?,
                };
                Ok(Event { order_id: read_order_id(table, column)?, ..event })
            }
        }
    }

    fn needs_fills(&self) -> bool {
        self.needs.contents.trades || self.needs.contents.order_flow
    }

    /// A trade that takes from no order. A recipe that reads none does not need its cells either.
    fn trade(&self, table: &Table, base: Event) -> Result<Event> {
        let aggressor = table.word(self.side, AGGRESSOR_WORDS).ok();
        let trade = table.number(self.price, Number::price).and_then(|price| {
            let size = table.number(self.size, Number::size)?;
            Ok(Event::trade(base.symbol, base.time_ns, aggressor, price, size).more())
        });
        if self.needs.contents.trades { trade } else { Ok(trade.unwrap_or(base)) }
    }

    fn side(&self, table: &Table) -> Result<Side> {
        if self.may_be_trades {
            let expected = format_args!(
                "bid or ask, since the rows may be trades \
                 (if they are changes to a book, say so with --rename '{}={}')",
                table.headings[self.size].written, SIZE[0]
            );
            let side = table.word(self.side, &SIDE_WORDS[..BOOK_SIDE_WORDS]);
            return side.map_err(|_| table.cell_error(self.side, expected));
        }
        let Some(flagged) = self.flagged_side else {
            let expected = "bid, ask, buy or sell (numbers are read under the name is_bid or is_ask)";
            return table.word(self.side, SIDE_WORDS).map_err(|_| table.cell_error(self.side, expected));
        };
        let is_bid = table.word(self.side, FLAG_WORDS)? == (flagged == Side::Bid);
        Ok(if is_bid { Side::Bid } else { Side::Ask })
    }
}

#[cold]
fn numbered_levels_error(table: &Table, column: usize) -> FeedError {
    table.error(format_args!(
        "expected changes to levels by price, found the column {}, which may number the level that a row \
         replaces. If the rows of each time are the whole book, give them an is_snapshot column that is \
         true. If a price that leaves the book always gets a row, pass over the column with \
         --rename '{:.60}='",
        table.title(column),
        table.headings[column].written
    ))
}

/// An id that is text, such as a UUID, becomes a hash of 64 bits.
fn read_order_id(table: &Table, column: usize) -> Result<u64> {
    if table.is_missing(column) {
        return Err(table.cell_error(column, "an order's id"));
    }
    let number = table.any_number(column).map(Number::unabridged).transpose();
    let number = number.map_err(|expected| table.cell_error(column, expected))?;
    let id = number.and_then(|number| number.id().ok());
    Ok(id.unwrap_or_else(|| FixedState::default().hash_one(table.text(column))))
}
