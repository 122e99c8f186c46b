//! The refusal of a table that is sorted newest first, which would be scored backwards.

use crate::decode::error::{FeedError, Result};
use crate::decode::levels::by_slot;
use crate::files::table::cursor::Table;

/// Clocks that disagree do not step back this often without once stepping forward.
const STEPS_TO_REFUSE: u32 = 8;
/// Enough at the end of a table. One step back may be a new day.
const STEPS_IN_SHORT_TABLE: u32 = 2;

/// Follows each symbol's times until one of them goes forward.
#[derive(Default)]
pub struct DirectionCheck {
    /// By slot.
    last_ns: Vec<Option<i64>>,
    steps_back: u32,
    has_gone_forward: bool,
}

impl DirectionCheck {
    #[inline]
    pub fn check(&mut self, table: &Table, symbol: u32, time_ns: i64) -> Result<()> {
        if self.has_gone_forward {
            return Ok(());
        }
        let last_ns = by_slot(&mut self.last_ns, symbol as usize).replace(time_ns).unwrap_or(time_ns);
        self.has_gone_forward = time_ns > last_ns;
        self.steps_back += u32::from(time_ns < last_ns);
        self.refuse_from(STEPS_TO_REFUSE, table)
    }

    pub fn check_end(&self, table: &Table) -> Result<()> {
        self.refuse_from(STEPS_IN_SHORT_TABLE, table)
    }

    fn refuse_from(&self, steps: u32, table: &Table) -> Result<()> {
        if self.has_gone_forward || self.steps_back < steps {
            return Ok(());
        }
        let problem = format!(
            "expected the oldest row first, found the newest first: time goes back {} times and never \
             forward (sort the table by time)",
            self.steps_back
        );
        Err(FeedError::new(table.name(), problem))
    }
}
