//! What a recipe needs of a feed, and what a feed has.

use serde::{Deserialize, Serialize};

use super::error::Decoded;
use crate::features::Recipe;

/// Why a shallow stream is passed over where a recording has several.
pub const TOO_SHALLOW: &str = "with fewer levels than the features need";
pub const TOO_POOR: &str = "that lack the trades, order counts or order flow that the features need";

/// What a feed tells besides the prices and sizes of its levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// Each trade, with its price and size.
    pub trades: bool,
    /// How many orders rest at each level.
    pub order_counts: bool,
    /// Adds and cancels, which a series of whole books does not show.
    pub order_flow: bool,
}

impl Contents {
    /// Levels alone.
    pub const NONE: Self = Self { trades: false, order_counts: false, order_flow: false };
    /// What a feed of orders has.
    pub const ALL: Self = Self { trades: true, order_counts: true, order_flow: true };
}

/// What features read of a feed. A feed's supply is the greatest needs that it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// On each side.
    pub levels: usize,
    /// Besides the levels.
    pub contents: Contents,
}

impl Default for Needs {
    fn default() -> Self {
        Self { levels: 1, contents: Contents::NONE }
    }
}

impl Needs {
    /// The supply of a feed of orders, and of one that has shown nothing yet.
    pub const ALL: Self = Self { levels: u32::MAX as usize, contents: Contents::ALL };

    /// What a feed must have, for the recipe not to refuse it.
    pub fn of(recipe: &Recipe) -> Self {
        let contents = Contents {
            trades: recipe.needs_trades(),
            order_counts: recipe.needs_order_counts(),
            order_flow: recipe.needs_order_flow(),
        };
        Self { levels: recipe.levels_needed(), contents }
    }

    /// What two recipes need between them.
    pub fn and(self, other: Self) -> Self {
        let contents = Contents {
            trades: self.contents.trades || other.contents.trades,
            order_counts: self.contents.order_counts || other.contents.order_counts,
            order_flow: self.contents.order_flow || other.contents.order_flow,
        };
        Self { levels: self.levels.max(other.levels), contents }
    }

    /// What two supplies have in common.
    pub(crate) fn common(self, other: Self) -> Self {
        let contents = Contents {
            trades: self.contents.trades && other.contents.trades,
            order_counts: self.contents.order_counts && other.contents.order_counts,
            order_flow: self.contents.order_flow && other.contents.order_flow,
        };
        Self { levels: self.levels.min(other.levels), contents }
    }

    /// As one word, for an atomic or a journal: the levels in the low half, then a byte for each content.
    #[inline]
    pub fn to_bits(self) -> u64 {
        let Contents { trades, order_counts, order_flow } = self.contents;
        let contents = u32::from_le_bytes([trades.into(), order_counts.into(), order_flow.into(), 0]);
        self.levels.min(Self::ALL.levels) as u64 | u64::from(contents) << u32::BITS
    }

    /// The reverse of [`to_bits`](Self::to_bits).
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        let [.., trades, order_counts, order_flow, _] = bits.to_le_bytes().map(|byte| byte != 0);
        Self { levels: bits as u32 as usize, contents: Contents { trades, order_counts, order_flow } }
    }

    /// The error says what the supply lacks.
    pub fn check(self, supply: Self) -> Result<(), String> {
        self.check_levels(Some(supply.levels))?;
        self.check_contents(supply.contents)
    }

    /// `recorded` is `None` for a feed of whole depth.
    pub(crate) fn check_levels(self, recorded: Option<usize>) -> Decoded<()> {
        match recorded.filter(|&recorded| recorded < self.levels) {
            Some(recorded) => Err(format!(
                "expected the {} levels that the features need, found {recorded} recorded",
                self.levels
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn are_met_by(self, found: Contents) -> bool {
        self.first_lack(found).is_none()
    }

    #[inline]
    pub(crate) fn check_contents(self, found: Contents) -> Decoded<()> {
        self.first_lack(found).map_or(Ok(()), |lack| {
            Err(format!(
                "expected the {lack} that the features need, found a feed that has none; \
                 use a feed that has them, or a recipe without those columns"
            ))
        })
    }

    #[inline]
    fn first_lack(self, found: Contents) -> Option<&'static str> {
        let needed = self.contents;
        let parts = [
            ("trades", needed.trades, found.trades),
            ("order counts", needed.order_counts, found.order_counts),
            ("adds and cancels", needed.order_flow, found.order_flow),
        ];
        parts.into_iter().find(|&(_, is_needed, is_found)| is_needed && !is_found).map(|(name, ..)| name)
    }
}
