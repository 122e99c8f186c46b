//! The description of a model's input, stored in its file as JSON.
//!
//! A field that is not in use is left out, and one that is not known is refused. So a stored recipe keeps its
//! text, and a release that would misread a newer recipe refuses it.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::column::{Column, Needs};
use super::period::Period;
use crate::limits::Limits;

const MAX_LEVELS: usize = 1000;
pub(super) const MAX_DECAYS: usize = 16;
const MAX_MEMBERS: usize = 1000;
const MAX_WIDTH: usize = 1 << 16;
/// The columns that stand beside the features in a table of rows.
const RESERVED_NAMES: [&str; 12] = [
    "symbol",
    "sequence",
    "time_ns",
    "time",
    "status",
    "reset",
    "recipe",
    "mid",
    "bid_price",
    "bid_size",
    "ask_price",
    "ask_size",
];

/// How each column becomes `(value - mean) / std`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Scaling {
    /// One mean and one standard deviation a column. Those of columns that are never scaled are ignored.
    Fixed { mean: Vec<f64>, std: Vec<f64> },
    /// Exponentially weighted estimates from the rows up to and including this one. Both fields count rows.
    Moving { half_life: f64, warm_up: u64 },
}

/// Which ticks become rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sampling {
    #[default]
    All,
    Every(Every),
    /// Ticks whose top n levels differ from those of the previous row.
    Changes(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub(super) enum Every {
    /// The first usable tick, and every n-th after it.
    Ticks(u64),
    /// The first usable tick in each such period of the feed's clock.
    Period(Period),
}

impl TryFrom<Value> for Every {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_u64(), value) {
            (Some(ticks @ 1..), _) => Ok(Self::Ticks(ticks)),
            (_, Value::String(text)) => text.try_into().map(Self::Period),
            (_, other) => {
                Err(format!(r#"expected `every` of at least 1, or a time such as "100ms", found {other}"#))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Fields {
    pub levels: usize,
    #[serde(default = "default_columns")]
    pub columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    #[serde(default)]
    pub sampling: Sampling,
    /// The half-lives with which each flow column is repeated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decays: Vec<Period>,
    /// A silence after which the features and the model start afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset_after: Option<Period>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub basket: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra: Vec<String>,
    /// A feed with no trades, or no adds and cancels, is not refused. Their columns are then 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_feed: bool,
}

fn default_columns() -> Vec<Column> {
    vec![Column::Levels]
}

/// How books become a model's rows. Always valid.
///
/// ```json
/// {"levels": 5, "columns": ["levels", "trade_flow", "time_gap"], "decays": ["10ms", "1s"],
///  "scaling": {"moving": {"half_life": 2000, "warm_up": 500}}, "sampling": {"every": "100ms"}}
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe(pub(super) Fields);

/// Why a recipe was refused, as a sentence that names the setting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("feature recipe: {0}")]
pub struct RecipeError(pub(super) String);

impl Recipe {
    /// Reads a recipe as a model file stores it, and refuses settings that are out of range.
    pub fn from_json(json: &str) -> Result<Self, RecipeError> {
        let recipe = Self(serde_json::from_str(json).map_err(|error| RecipeError(error.to_string()))?);
        recipe.validate().map_err(RecipeError)?;
        Ok(recipe)
    }

    /// The recipe with its defaults written out.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("a recipe holds only numbers, names and lists")
    }

    /// The number of values in a row. A basket's has each member's values in turn, then a flag for each.
    pub fn width(&self) -> usize {
        self.symbol_width() * self.symbols_in_row() + self.0.basket.len()
    }

    /// Where the three values of the `time` column start in a row.
    pub fn time_at(&self) -> Option<usize> {
        self.start_of(Column::Time)
    }

    /// The names of a basket's members. Empty if each symbol has rows of its own.
    pub fn basket(&self) -> &[String] {
        &self.0.basket
    }

    /// A symbol's place in the basket, in any letter case.
    pub fn member(&self, symbol: &str) -> Option<usize> {
        self.0.basket.iter().position(|member| member.eq_ignore_ascii_case(symbol))
    }

    /// Refuses a symbol whose place in the basket one of the other symbols would have too.
    pub fn check_member<'a>(
        &self,
        symbol: &str,
        mut others: impl Iterator<Item = &'a str>,
    ) -> Result<(), RecipeError> {
        let Some(member) = self.member(symbol) else { return Ok(()) };
        others.find(|&other| other != symbol && other.eq_ignore_ascii_case(symbol)).map_or(Ok(()), |other| {
            Err(RecipeError(format!(
                "expected one symbol for the basket's member {:?}, found {symbol:?} and {other:?}, as \
                 members match in any letter case; rename one, or leave it out of the feed",
                self.0.basket[member]
            )))
        })
    }

    /// The names of the extra columns.
    pub fn extra(&self) -> &[String] {
        &self.0.extra
    }

    /// The levels that a feed must record.
    pub fn levels_needed(&self) -> usize {
        let read = if self.any_column(|needs| needs.depth) { self.0.levels } else { 1 };
        read.max(self.watched_levels())
    }

    /// Whether a feed without trades must be refused.
    pub fn needs_trades(&self) -> bool {
        self.reads_trades() && !self.0.any_feed
    }

    /// Whether a feed that does not tell adds and cancels, such as a table of whole books, must be refused.
    pub fn needs_order_flow(&self) -> bool {
        self.reads_order_flow() && !self.0.any_feed
    }

    /// Whether a feed that does not count each level's orders must be refused.
    pub fn needs_order_counts(&self) -> bool {
        self.0.columns.contains(&Column::OrderCounts)
    }

    /// Whether the rows depend on the ticks' times.
    pub fn needs_time(&self) -> bool {
        self.any_column(|needs| needs.time)
            || !self.0.decays.is_empty()
            || self.0.reset_after.is_some()
            || matches!(self.0.sampling, Sampling::Every(Every::Period(_)))
    }

    /// The rows that moving scalers need before theirs are sound, to be added to the model's own warm-up.
    pub fn warm_up(&self) -> u64 {
        match self.0.scaling {
            Some(Scaling::Moving { warm_up, .. }) => warm_up,
            _ => 0,
        }
    }

    /// Whether a row depends on earlier ticks, and not only on the book as it stands.
    pub fn has_memory(&self) -> bool {
        self.any_column(|needs| needs.past)
            || self.0.sampling != Sampling::All
            || matches!(self.0.scaling, Some(Scaling::Moving { .. }))
            || !self.0.basket.is_empty()
    }

    /// A name for each value in a row.
    pub fn column_names(&self) -> Vec<String> {
        let mut own_names = Vec::new();
        for &column in &self.0.columns {
            for name in column.names(self.0.levels) {
                own_names.push(name.clone());
                own_names.extend(self.decays_of(column).iter().map(|decay| format!("{name}_{}", decay.text)));
            }
        }
        own_names.extend_from_slice(&self.0.extra);
        if self.0.basket.is_empty() {
            return own_names;
        }
        let members = self.0.basket.iter();
        let values =
            members.clone().flat_map(|member| own_names.iter().map(move |name| format!("{member}_{name}")));
        values.chain(members.map(|member| format!("{member}_ticked"))).collect()
    }

    pub(crate) fn reads_trades(&self) -> bool {
        self.any_column(|needs| needs.trades)
    }

    pub(crate) fn reads_order_flow(&self) -> bool {
        self.any_column(|needs| needs.order_flow)
    }

    pub(super) fn any_column(&self, test: impl Fn(Needs) -> bool) -> bool {
        self.0.columns.iter().any(|column| test(column.needs()))
    }

    pub(super) fn watched_levels(&self) -> usize {
        if let Sampling::Changes(levels) = self.0.sampling { levels } else { 0 }
    }

    pub(super) fn symbols_in_row(&self) -> usize {
        self.0.basket.len().max(1)
    }

    /// The number of values that one symbol has in a row: its columns, then its extras.
    pub(super) fn symbol_width(&self) -> usize {
        self.0.columns.iter().map(|&column| self.width_of(column)).sum::<usize>() + self.0.extra.len()
    }

    /// Each column, and where it starts among a symbol's values.
    pub(super) fn column_starts(&self) -> impl Iterator<Item = (Column, usize)> {
        self.0.columns.iter().scan(0, |end, &column| {
            let start = *end;
            *end += self.width_of(column);
            Some((column, start))
        })
    }

    pub(super) fn start_of(&self, wanted: Column) -> Option<usize> {
        self.column_starts().find(|&(column, _)| column == wanted).map(|(_, start)| start)
    }

    pub(super) fn decays_of(&self, column: Column) -> &[Period] {
        if column.needs().is_flow { &self.0.decays } else { &[] }
    }

    fn width_of(&self, column: Column) -> usize {
        column.width(self.0.levels) * (1 + self.decays_of(column).len())
    }

    fn validate(&self) -> Result<(), String> {
        let Fields { levels, columns, decays, .. } = &self.0;
        check_levels("levels", *levels)?;
        if let Sampling::Changes(levels) = self.0.sampling {
            check_levels("changes", levels)?;
        }
        if columns.is_empty() {
            return Err("expected at least one entry in `columns`, found none".into());
        }
        if let Some(at) = (0..columns.len()).find(|&at| columns[..at].contains(&columns[at])) {
            return Err(format!("expected each column once, found {} twice", serde_json::json!(columns[at])));
        }
        check_count("`decays`", decays.len(), MAX_DECAYS)?;
        check_count("members in `basket`", self.0.basket.len(), MAX_MEMBERS)?;
        check_count("names in `extra`", self.0.extra.len(), Limits::EXTRAS)?;
        check_count("values in a row", self.width(), MAX_WIDTH)?;
        if !decays.is_empty() && !self.any_column(|needs| needs.is_flow) {
            return Err(r#"expected a flow column for `decays`, such as "trade_flow", found none"#.into());
        }
        self.validate_names()?;
        self.validate_scaling()
    }

    fn validate_names(&self) -> Result<(), String> {
        let Fields { basket, extra, .. } = &self.0;
        if basket.iter().chain(extra).any(String::is_empty) {
            return Err("expected a name for each entry of `basket` and `extra`, found an empty one".into());
        }
        if let Some(name) = first_repeat(basket) {
            return Err(format!("expected each member of `basket` once, found {name:?} twice"));
        }
        if let Some(name) = extra.iter().find(|name| RESERVED_NAMES.contains(&&*name.to_ascii_lowercase())) {
            return Err(format!("expected another name in `extra` than {name:?}, which every table has"));
        }
        match first_repeat(&self.column_names()) {
            Some(name) => Err(format!("expected a name of its own for each value, found {name:?} twice")),
            None => Ok(()),
        }
    }

    fn validate_scaling(&self) -> Result<(), String> {
        let width = self.width();
        match &self.0.scaling {
            Some(Scaling::Fixed { mean, std }) if mean.len() != width || std.len() != width => Err(format!(
                "expected {width} values in `mean` and in `std`, found {} and {}",
                mean.len(),
                std.len()
            )),
            Some(Scaling::Fixed { std, .. }) => {
                match (0..width).find(|&at| std[at] <= 0.0 && self.is_scaled(at)) {
                    Some(at) => Err(format!(
                        "expected a `std` above 0 for {}, found {}",
                        self.column_names()[at],
                        std[at]
                    )),
                    None => Ok(()),
                }
            }
            Some(Scaling::Moving { half_life, .. }) if *half_life < 1.0 => {
                Err(format!("expected a `half_life` of at least 1 row, found {half_life}"))
            }
            Some(Scaling::Moving { warm_up, .. }) if *warm_up > u64::from(u32::MAX) => {
                Err(format!("expected a `warm_up` of at most {} rows, found {warm_up}", u32::MAX))
            }
            _ => Ok(()),
        }
    }

    /// All values are but the pieces of the time, and a basket's flags.
    fn is_scaled(&self, at: usize) -> bool {
        let is_flag = at >= self.width() - self.0.basket.len();
        let time = self.time_at().map_or(0..0, |start| start..start + self.width_of(Column::Time));
        !is_flag && !time.contains(&(at % self.symbol_width()))
    }
}

fn check_levels(field: &str, levels: usize) -> Result<(), String> {
    match levels {
        1..=MAX_LEVELS => Ok(()),
        _ => Err(format!("expected `{field}` from 1 to {MAX_LEVELS}, found {levels}")),
    }
}

fn check_count(what: &str, count: usize, limit: usize) -> Result<(), String> {
    if count > limit { Err(format!("expected at most {limit} {what}, found {count}")) } else { Ok(()) }
}

/// In any letter case, as tables and the choice of symbols read names.
fn first_repeat(names: &[String]) -> Option<&String> {
    let mut seen = HashSet::new();
    names.iter().find(|name| !seen.insert(name.to_ascii_lowercase()))
}
