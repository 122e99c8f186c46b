//! Packet captures of ITCH over MoldUDP64.

pub mod frames;
pub mod reader;

pub use reader::OPENER;
