//! Writes a simulated day in each feed format, for tests and benchmarks of the readers.

mod binary;
mod day;
mod text;
mod writers;

pub use binary::{itch_message, itch_messages, mold_packet, pcap_file, udp_frame};
pub use day::{LEVELS, MIDNIGHT_NS, events};
pub use writers::{record, record_tardis_trades};
