//! One file or folder for each format.

pub mod binance;
pub mod databento_table;
pub mod dbn;
pub mod itch;
pub mod lobster;
pub mod parquet;
pub mod pcap;
pub mod plain;
pub mod simulated;
pub mod tardis;
