//! The crate's tests, in one binary.

mod binance;
mod damage;
mod databento;
mod itch;
mod real_data;
mod round_trip;
mod support;
mod table_cases;
mod table_doubts;
mod table_folders;
mod table_names;
mod tables;
