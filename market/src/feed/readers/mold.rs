//! MoldUDP64: numbered ITCH messages, put back in order from the A and B lines.

use std::collections::BTreeMap;

use super::itch::{Stocks, time_of};
use crate::feed::Sink;
use crate::feed::error::shown;

const HEADER_BYTES: usize = 20;
const END_OF_SESSION: u16 = 0xffff;
/// How long, by the venue's clock, and for how many bytes the other line is given to supply a lost packet.
const PATIENCE_NS: i64 = 1_000_000_000;
const PATIENCE_BYTES: usize = 1 << 25;

type Session = [u8; 10];

/// The messages of a packet, each after its two-byte length.
#[derive(Clone)]
struct Messages<'a>(&'a [u8]);

impl<'a> Iterator for Messages<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (message, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        self.0 = rest;
        Some(message)
    }
}

#[derive(Default)]
pub struct Sequencer {
    stocks: Stocks,
    session: Option<Session>,
    past_sessions: Vec<Session>,
    /// The number of the next message to apply.
    next: u64,
    /// Packets that came before their turn, by the number of their first message.
    early: BTreeMap<u64, Vec<u8>>,
    early_bytes: usize,
    /// The time of the capture's last packet, to tell whether the next file goes on from this one.
    pub capture_time: (u32, u32),
    pub packets: u64,
}

impl Sequencer {
    /// Takes a UDP payload. One that is not MoldUDP64 is other traffic, and is passed over.
    pub fn receive(&mut self, payload: &[u8], sink: &mut Sink) -> Result<(), String> {
        let Some((header, body)) = payload.split_first_chunk::<HEADER_BYTES>() else { return Ok(()) };
        let [session @ .., s0, s1, s2, s3, s4, s5, s6, s7, c0, c1] = *header;
        let (first, count) =
            (u64::from_be_bytes([s0, s1, s2, s3, s4, s5, s6, s7]), u16::from_be_bytes([c0, c1]));
        // With a count and no messages, it is a request to send them again.
        if body.is_empty() && count != 0 && count != END_OF_SESSION {
            return Ok(());
        }
        let mut messages = Messages(body);
        let found = messages.by_ref().count();
        let sound =
            messages.0.is_empty() && (body.is_empty() || found == usize::from(count)) && first < 1 << 63;
        if self.session != Some(session) {
            if !sound || body.is_empty() || !session.iter().all(|byte| (b' '..=b'~').contains(byte)) {
                return Ok(());
            }
            self.start_session(session, first, sink)?;
        } else if !sound {
            return Err(format!("expected {count} whole messages in the packet, found {found}"));
        }
        self.packets += 1;
        if first <= self.next {
            self.apply(first, body, sink)?;
        } else {
            // A heartbeat is kept too: it may be the only sign of a loss.
            let kept = self.early.entry(first).or_default();
            if body.len() > kept.len() {
                self.early_bytes += body.len() - kept.len();
                *kept = body.into();
            }
        }
        self.apply_early(Messages(body).next().and_then(time_of), sink)
    }

    /// Stops waiting for lost packets.
    pub fn flush(&mut self, sink: &mut Sink) -> Result<(), String> {
        self.apply_early(Some(i64::MAX), sink)
    }

    fn start_session(&mut self, session: Session, first: u64, sink: &mut Sink) -> Result<(), String> {
        if let Some(current) = self.session {
            if first != 1 || self.past_sessions.contains(&session) || self.past_sessions.len() >= 1000 {
                let (current, found) = (shown(&current), shown(&session));
                return Err(format!(
                    "expected one session at a time, found {found} within {current}; filter the capture to one feed"
                ));
            }
            self.flush(sink)?;
            self.past_sessions.push(current);
        }
        (self.session, self.next, self.stocks) = (Some(session), first, Stocks::default());
        Ok(())
    }

    /// Applies the messages of a packet that have not been seen yet.
    fn apply(&mut self, first: u64, body: &[u8], sink: &mut Sink) -> Result<(), String> {
        for message in Messages(body).skip(usize::try_from(self.next - first).unwrap_or(usize::MAX)) {
            self.stocks
                .decode(message, sink)
                .map_err(|problem| format!("message {}: {problem}", self.next))?;
            self.next += 1;
        }
        Ok(())
    }

    /// Applies the early packets whose turn has come, or which have waited long enough by `now_ns`.
    fn apply_early(&mut self, now_ns: Option<i64>, sink: &mut Sink) -> Result<(), String> {
        while let Some(entry) = self.early.first_entry() {
            if *entry.key() > self.next {
                let since_ns =
                    Messages(entry.get()).next().and_then(time_of).unwrap_or(self.stocks.last_time_ns);
                let overdue = now_ns.is_some_and(|now_ns| now_ns - since_ns > PATIENCE_NS);
                if !overdue && self.early_bytes <= PATIENCE_BYTES {
                    break;
                }
                self.stocks.lose_messages(sink);
                self.next = *entry.key();
            }
            let (first, body) = entry.remove_entry();
            self.early_bytes -= body.len();
            self.apply(first, &body, sink)?;
        }
        Ok(())
    }
}
