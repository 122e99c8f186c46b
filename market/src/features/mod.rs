//! From books to a model's rows: the recipe, its columns, sampling, scaling, and what is remembered between
//! rows.

mod activity;
mod book_columns;
mod column;
mod draft;
mod driver;
mod flow_columns;
mod history;
mod layout;
mod memory;
mod period;
mod recipe;
mod saved;
mod scaling;
mod streams;
mod top;

pub use driver::Outcome;
pub use period::parse_duration_ns;
pub use recipe::{Recipe, RecipeError};
pub use saved::FeatureState;
pub use streams::Features;
