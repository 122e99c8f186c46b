//! A recipe worked out for the tick path: where each value goes, and how much each symbol remembers.

use super::column::Column;
use super::recipe::{Recipe, Scaling};
use crate::event::extra_id;

/// The flow columns that have one value.
pub(super) const SINGLE_FLOWS: [Column; 7] = [
    Column::OrderFlowImbalance,
    Column::MidReturn,
    Column::TradeFlow,
    Column::TradeVolume,
    Column::TradeCount,
    Column::AddFlow,
    Column::CancelFlow,
];

/// The items of each kind that one symbol remembers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Strides {
    pub moments: usize,
    pub watched: usize,
    /// 1 or 0.
    pub activities: usize,
    pub level_flows: usize,
    pub decayed: usize,
    pub kept_levels: usize,
}

pub(super) struct Layout {
    pub levels: usize,
    pub levels_needed: usize,
    /// Of one symbol's part of a row.
    pub width: usize,
    /// The members of a basket, or else 1.
    pub symbols_in_row: usize,
    pub is_basket: bool,
    /// The columns that need only the book and its `History`, and where each starts.
    pub book_columns: Vec<(Column, usize)>,
    /// The flows of one value that need an `Activity` or decay: each one's place in [`SINGLE_FLOWS`].
    pub single_flows: Vec<usize>,
    /// Where each of those goes, and then each level's flow. Its decays follow it.
    pub flow_starts: Vec<usize>,
    pub last_trade_at: Option<usize>,
    pub event_at: Option<usize>,
    pub time_at: Option<usize>,
    pub extra_ids: Vec<u64>,
    /// For each half-life, 1 over its nanoseconds.
    pub decay_rates: Vec<f64>,
    /// The weight of the newest row in moving estimates, once they have seen enough.
    pub moving_weight: f64,
    pub reads_messages: bool,
    /// Each level's logarithm is worked out in the book before it is kept, as only the book caches it.
    pub keeps_logarithms: bool,
    pub strides: Strides,
}

impl Layout {
    pub fn new(recipe: &Recipe) -> Self {
        let fields = &recipe.0;
        let is_basket = !fields.basket.is_empty();
        let is_flow_column = |&(column, _): &(Column, usize)| {
            let needs = column.needs();
            let decays = !recipe.decays_of(column).is_empty();
            needs.trades || needs.order_flow || column == Column::LevelFlowImbalance || decays
        };
        let (flow_columns, book_columns): (Vec<_>, Vec<_>) = recipe.column_starts().partition(is_flow_column);
        let mut single_flows = Vec::new();
        let mut flow_starts = Vec::new();
        for &(column, start) in &flow_columns {
            if let Some(place) = SINGLE_FLOWS.iter().position(|&flow| flow == column) {
                single_flows.push(place);
                flow_starts.push(start);
            }
        }
        if let Some(start) = recipe.start_of(Column::LevelFlowImbalance) {
            flow_starts.extend((0..fields.levels).map(|depth| start + depth * (1 + fields.decays.len())));
        }
        let moving_weight = match fields.scaling {
            Some(Scaling::Moving { half_life, .. }) => Some(1.0 - 0.5f64.powf(1.0 / half_life)),
            _ => None,
        };
        let has_level_flows = fields.columns.contains(&Column::LevelFlowImbalance);
        let has_activity =
            !flow_columns.is_empty() || is_basket || fields.reset_after.is_some() || !fields.extra.is_empty();
        let strides = Strides {
            moments: if moving_weight.is_some() { recipe.symbol_width() } else { 0 },
            watched: 2 * recipe.watched_levels(),
            activities: usize::from(has_activity),
            level_flows: if has_level_flows { fields.levels } else { 0 },
            decayed: flow_starts.len() * fields.decays.len(),
            kept_levels: if has_level_flows || is_basket { 2 * recipe.levels_needed() } else { 0 },
        };
        Self {
            levels: fields.levels,
            levels_needed: recipe.levels_needed(),
            width: recipe.symbol_width(),
            symbols_in_row: recipe.symbols_in_row(),
            is_basket,
            book_columns,
            single_flows,
            flow_starts,
            last_trade_at: recipe.start_of(Column::LastTrade),
            event_at: recipe.start_of(Column::Event),
            time_at: recipe.time_at(),
            extra_ids: fields.extra.iter().map(|name| extra_id(name)).collect(),
            decay_rates: fields.decays.iter().map(|half_life| 1.0 / half_life.ns as f64).collect(),
            moving_weight: moving_weight.unwrap_or(0.0),
            reads_messages: recipe.any_column(|needs| needs.trades || needs.order_flow),
            keeps_logarithms: is_basket && fields.columns.contains(&Column::Levels),
            strides,
        }
    }

    #[inline]
    pub fn has_activity(&self) -> bool {
        self.strides.activities > 0
    }
}
