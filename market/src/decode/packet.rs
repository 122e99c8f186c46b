//! The layout of a MoldUDP64 packet, and what can be told of one by itself.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::error::Decoded;
use super::itch_layout::{check_message, time_of};
use super::relay::{check_relayed, is_relayed};

/// The session's name, the number of the first message, and the count of messages.
pub const PACKET_HEADER_BYTES: usize = 20;
/// In place of the count.
pub const END_OF_SESSION: u16 = 0xffff;

pub type SessionName = [u8; 10];

pub fn packet_header(session: SessionName, first: u64, count: u16) -> [u8; PACKET_HEADER_BYTES] {
    let mut header = [0; PACKET_HEADER_BYTES];
    header[..10].copy_from_slice(&session);
    header[10..18].copy_from_slice(&first.to_be_bytes());
    header[18..].copy_from_slice(&count.to_be_bytes());
    header
}

/// Whether a payload is a packet with no messages, which starts no session by itself.
pub fn is_heartbeat(payload: &[u8]) -> bool {
    payload.len() == PACKET_HEADER_BYTES
        && [0, END_OF_SESSION].iter().any(|count| payload.ends_with(&count.to_be_bytes()))
}

/// The messages of a packet, each after its two-byte length.
pub struct Messages<'a>(pub &'a [u8]);

impl<'a> Iterator for Messages<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (message, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        self.0 = rest;
        Some(message)
    }
}

/// Checks every message of a packet, so that none of a damaged one is taken and a sound copy still can be.
#[inline]
pub fn check_messages(first: u64, body: &[u8]) -> Decoded<()> {
    Messages(body).zip(first..).try_for_each(|(message, number)| {
        let checked = if is_relayed(message) { check_relayed(message) } else { check_message(message) };
        checked.map_err(|problem| format!("message {number}: {problem}"))
    })
}

/// A packet that came before its turn. The greatest is the one to apply first.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HeldPacket {
    pub first: Reverse<u64>,
    pub body: Vec<u8>,
}

impl HeldPacket {
    /// The number after its last message's.
    pub fn end(&self) -> u64 {
        self.first.0 + Messages(&self.body).count() as u64
    }

    /// Whether it ends before this time.
    pub fn is_older_than(&self, time_ns: i64) -> bool {
        Messages(&self.body).filter_map(time_of).last().is_some_and(|last_ns| last_ns < time_ns)
    }

    /// Whether it has another message than the one with this hash just before `next`, or that one elsewhere.
    pub fn misplaces(&self, hash: u64, next: u64) -> bool {
        Messages(&self.body).zip(self.first.0..).any(|(message, number)| {
            let is_same = xxh3_64(message) == hash;
            // Relayed events may be alike, as two trades are.
            let is_unique = !message.is_empty() && !is_relayed(message);
            if number + 1 == next { !is_same } else { is_same && is_unique }
        })
    }
}
