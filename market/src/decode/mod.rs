//! Bytes into events, with no I/O. The readers of files and a gateway's [`Decoder`] both run this code.

pub mod account;
pub mod binance;
pub mod clock;
pub mod databento;
pub mod decoder;
pub mod error;
pub mod itch;
pub mod itch_layout;
pub mod levels;
pub mod mold;
pub mod needs;
pub mod number;
pub mod output;
pub mod packet;
pub mod protocol;
pub mod reassembly;
pub mod relay;
pub mod symbols;

pub use account::{Account, Item, PassedOver};
pub use decoder::{Decoder, WireFormat};
pub use error::{DecodeError, FeedError};
pub use needs::{Contents, Needs};
