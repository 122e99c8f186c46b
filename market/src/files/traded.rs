//! The refusal of a feed that turns out to have no trades, where only reading it can tell.

use crate::decode::error::{Decoded, shown};
use crate::decode::levels::by_slot;
use crate::decode::needs::{Contents, Needs};
use crate::decode::output::Output;
use crate::event::{Event, Kind};

/// Follows which symbols have had a tick and which a trade.
#[derive(Default)]
pub struct TradesCheck {
    by_slot: Vec<Seen>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    tick: bool,
    trade: bool,
}

impl TradesCheck {
    pub fn take(&mut self, events: &[Event]) {
        for event in events {
            let seen = by_slot(&mut self.by_slot, event.symbol as usize);
            seen.tick |= event.last;
            seen.trade |= matches!(event.kind, Kind::Trade | Kind::UnsignedTrade | Kind::Fill | Kind::FillAt);
        }
    }

    /// At the end of the feed. One symbol with no trade among others may just be quiet, so it is only named.
    pub fn conclude(&self, needs: Needs, output: &mut Output) -> Decoded<()> {
        let with_ticks = || (0..).zip(&self.by_slot).filter(|(_, seen)| seen.tick);
        let trades = with_ticks().any(|(_, seen)| seen.trade) || with_ticks().next().is_none();
        needs.check_contents(Contents { trades, ..Contents::ALL })?;
        for (symbol, _) in with_ticks().filter(|(_, seen)| !seen.trade) {
            output
                .account
                .note(format_args!("the feed has no trade in {}", shown(output.symbols.name(symbol))));
        }
        Ok(())
    }
}
