//! Whether a table's prices are in currency units or in billionths. Only the prices themselves can tell.

use crate::decode::number::{Expected, Number};
use crate::event::PRICE_SCALE;

/// No instrument costs this many currency units, and in billionths it is a tenth of a cent.
const SURELY_BILLIONTHS: u64 = 1_000_000;
/// Every tick size is a multiple of this many billionths.
const SMALLEST_STEP: u64 = 10;
/// No instrument stays below this many billionths, a millionth of a unit.
const SURELY_CURRENCY: u64 = 1_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Currency,
    Billionths,
}

#[derive(Default)]
pub struct Prices {
    pub unit: Option<Unit>,
    /// The largest price so far that could be in either unit, such as 38000 with its decimals dropped.
    pub largest_unsure: u64,
}

impl Prices {
    /// A price in billionths, or `None` if it is undefined. While the unit is unknown, the number as written.
    #[inline]
    pub fn read(&mut self, number: Number) -> Result<Option<i64>, Expected> {
        // The undefined price is the largest integer, which a float rounds up.
        if number.float() >= 9.22e18 {
            return Ok(None);
        }
        match self.unit.or_else(|| self.learn_from(number)) {
            Some(Unit::Currency) => number.price().map(|price| (price != i64::MAX).then_some(price)),
            _ => number
                .unabridged()?
                .whole()
                .ok_or("a whole number of billionths, as the prices before it")
                .map(Some),
        }
    }

    /// Turns a number that was read while the unit was unknown into billionths.
    pub fn convert(&self, unsure: i64) -> i64 {
        if self.unit == Some(Unit::Currency) { unsure * PRICE_SCALE } else { unsure }
    }

    /// Decides with no more prices to go by, or says why it cannot.
    pub fn conclude(&mut self) -> Result<(), String> {
        if self.unit.is_none() && self.largest_unsure >= SURELY_CURRENCY {
            return Err(format!(
                "expected prices that show their unit, found only round ones such as {}, which could be \
                 billionths; save them with nine decimals, as Databento's pretty_px does, or read the \
                 DBN file",
                self.largest_unsure
            ));
        }
        self.unit.get_or_insert(Unit::Currency);
        Ok(())
    }

    #[cold]
    fn learn_from(&mut self, number: Number) -> Option<Unit> {
        self.unit = match number.whole().map(i64::unsigned_abs) {
            _ if number.has_decimals(9) => Some(Unit::Currency),
            Some(SURELY_BILLIONTHS..) => Some(Unit::Billionths),
            Some(whole) if whole.is_multiple_of(SMALLEST_STEP) => {
                self.largest_unsure = self.largest_unsure.max(whole);
                None
            }
            _ => Some(Unit::Currency),
        };
        self.unit
    }
}
