//! The decoders for the wire: they give what a replay gives, however the bytes come.

mod allocation;
mod damage;
mod lost_framing;
mod lost_packets;
mod pieces;
mod rig;
mod serving;
