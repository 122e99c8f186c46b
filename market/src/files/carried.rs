//! What one file leaves for the next.

use super::formats::plain::changes::Group;
use super::formats::plain::unread::UnreadColumns;
use super::formats::tardis::Groups;
use super::sink::Sink;
use crate::decode::binance::session::Recording;
use crate::decode::databento::instruments::Instruments;
use crate::decode::error::Result;
use crate::decode::itch::Stocks;
use crate::decode::mold::Sequencer;

/// What one file leaves for the next, where a recording has been split. A reader takes its part when it is
/// opened, and puts it back when it finishes.
#[derive(Default)]
pub struct Carried {
    pub binance: Option<Recording>,
    pub changes: Group,
    pub unread: UnreadColumns,
    pub databento: Option<Instruments>,
    pub itch: Stocks,
    pub mold: Option<Sequencer>,
    pub tardis: Option<Groups>,
}

impl Carried {
    /// Ends the recordings that no reader has taken over, with the ticks that they still owe.
    pub fn settle(sink: &mut Sink) -> Result<()> {
        let mut carried = std::mem::take(&mut sink.carried);
        carried.databento.iter_mut().for_each(|instruments| instruments.settle(sink));
        carried.tardis.iter_mut().for_each(|groups| groups.end_group(sink));
        carried.binance.iter_mut().try_for_each(|recording| recording.settle(sink))?;
        carried.mold.iter_mut().try_for_each(|sequencer| sequencer.settle(sink))?;
        std::mem::take(&mut carried.changes).end(&mut sink.events);
        sink.carried = carried;
        Ok(())
    }
}
