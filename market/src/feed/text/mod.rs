//! Lines, numbers and times, as all text formats read them.

mod lines;
mod number;
mod time;

pub(super) use lines::Lines;
pub(super) use number::{Expected, Number};
pub(super) use time::{Clock, DAY_NS, TimeUnit, parse_date};
