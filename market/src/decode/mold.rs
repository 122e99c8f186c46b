//! MoldUDP64: numbered ITCH messages, put back in order from the A and B lines.

use std::collections::BTreeMap;

use super::account::Item;
use super::error::{FeedError, shown};
use super::itch::{Stocks, time_of};
use crate::files::sink::Sink;
use crate::is_new_day;

pub const OTHER_TRAFFIC: &str = "of other traffic in a capture";
const HEADER_BYTES: usize = 20;
const END_OF_SESSION: u16 = 0xffff;
/// How long, by the venue's clock, and for how many bytes the other line is given to supply a lost packet.
const PATIENCE_NS: i64 = 1_000_000_000;
const PATIENCE_BYTES: usize = 1 << 25;
/// A session sends heartbeats every second. Old numbers after this long a silence are another day's.
const NIGHT_NS: i64 = 3600 * 1_000_000_000;
const MAX_PAST_SESSIONS: usize = 10_000;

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
    /// The number at which the capture joined the session, and that of the next message to apply.
    joined_at: u64,
    next: u64,
    /// Packets that came before their turn, by the number of their first message.
    early: BTreeMap<u64, Vec<u8>>,
    early_bytes: usize,
    /// Messages that came a second time, and are not in the account yet.
    repeats: u64,
    /// When the session's last packet was captured.
    captured_ns: Option<i64>,
    /// Those of the current file.
    pub packets: u64,
    /// The name of the last file.
    pub file: String,
}

impl Sequencer {
    /// Takes a UDP payload. One that is not MoldUDP64 is other traffic, and is passed over.
    pub fn receive(
        &mut self,
        payload: &[u8],
        captured_ns: Option<i64>,
        sink: &mut Sink,
    ) -> Result<(), String> {
        let pass_over = |sink: &mut Sink| {
            sink.account.pass_over(Item::Message, OTHER_TRAFFIC, "");
            Ok(())
        };
        let Some((header, body)) = payload.split_first_chunk::<HEADER_BYTES>() else {
            return pass_over(sink);
        };
        let [session @ .., s0, s1, s2, s3, s4, s5, s6, s7, c0, c1] = *header;
        let (first, count) =
            (u64::from_be_bytes([s0, s1, s2, s3, s4, s5, s6, s7]), u16::from_be_bytes([c0, c1]));
        // With a count and no messages, it is a request to send them again.
        if body.is_empty() && count != 0 && count != END_OF_SESSION {
            return pass_over(sink);
        }
        let mut messages = Messages(body);
        let found = messages.by_ref().count();
        let sound =
            messages.0.is_empty() && (body.is_empty() || found == usize::from(count)) && first < 1 << 63;
        let time_ns = Messages(body).next().and_then(time_of);
        if self.session != Some(session) {
            if !sound || body.is_empty() || !is_printable(&session) {
                return pass_over(sink);
            }
            self.change_session(session, first, time_ns, sink)?;
        } else if !sound {
            return Err(format!("expected {count} whole messages in the packet, found {found}"));
        } else if first < self.next && self.begins_again(first, time_ns, captured_ns) {
            self.start_session(first, time_ns, sink)?;
        }
        self.packets += 1;
        self.captured_ns = captured_ns;
        if first <= self.next {
            self.repeats += (self.next - first).min(found as u64);
            self.apply(first, body, sink)?;
        } else {
            // A heartbeat is kept too: it may be the only sign of a loss.
            let kept = self.early.entry(first).or_default();
            self.repeats += found.min(Messages(kept).count()) as u64;
            if body.len() > kept.len() {
                self.early_bytes += body.len() - kept.len();
                *kept = body.into();
            }
        }
        self.apply_early(time_ns, sink)
    }

    /// Whether a UDP payload that the capture has cut short starts as one of the feed's would.
    pub fn may_own(&self, start: &[u8]) -> bool {
        let Some((session, rest)) = start.split_first_chunk::<{ size_of::<Session>() }>() else {
            return false;
        };
        match self.session {
            Some(known) => known == *session,
            None => is_printable(session) && rest.starts_with(&[0, 0]),
        }
    }

    /// Enters the repeated messages in the account. They come too often to be entered one by one.
    pub fn report_repeats(&mut self, sink: &mut Sink) {
        let repeats = std::mem::take(&mut self.repeats);
        sink.account.pass_over_many(
            repeats,
            Item::Message,
            "that had come already, as on the other line",
            b"",
        );
    }

    /// Stops waiting for lost packets, as no further file can have them.
    pub fn settle(&mut self, sink: &mut Sink) -> Result<(), FeedError> {
        self.apply_early(Some(i64::MAX), sink).map_err(|problem| FeedError::new(&self.file, problem))
    }

    /// Whether a packet with old numbers is no repeat, but the start of a day under the same session name.
    #[inline]
    fn begins_again(&self, first: u64, time_ns: Option<i64>, captured_ns: Option<i64>) -> bool {
        let Some(time_ns) = time_ns else { return false };
        let silence_ns = captured_ns.zip(self.captured_ns).map_or(0, |(now, then)| now.saturating_sub(then));
        let is_replay =
            silence_ns < 0 && first == self.joined_at && is_new_day(self.stocks.last_time_ns, time_ns.max(1));
        is_replay || silence_ns > NIGHT_NS
    }

    fn change_session(
        &mut self,
        session: Session,
        first: u64,
        time_ns: Option<i64>,
        sink: &mut Sink,
    ) -> Result<(), String> {
        if let Some(current) = self.session.replace(session) {
            if self.past_sessions.contains(&session) || self.past_sessions.len() >= MAX_PAST_SESSIONS {
                let [current, found] = [current, session].map(|name| shown(&name));
                return Err(format!(
                    "expected one session at a time, found {found} within {current}; filter the capture to one feed"
                ));
            }
            self.past_sessions.push(current);
        }
        self.start_session(first, time_ns, sink)
    }

    #[cold]
    fn start_session(&mut self, first: u64, time_ns: Option<i64>, sink: &mut Sink) -> Result<(), String> {
        self.apply_early(Some(i64::MAX), sink)?;
        self.stocks.start_day(time_ns.unwrap_or(0), sink);
        self.joined_at = first;
        self.next = first;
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

fn is_printable(session: &Session) -> bool {
    session.iter().all(|byte| (b' '..=b'~').contains(byte))
}
