//! MoldUDP64: numbered ITCH messages, put back in order from the A and B lines.
//!
//! Each packet states the number of its first message. A packet that comes before its turn is held, because
//! the one before it may still come, on the other line or on request. If it has not come within the patience,
//! every book is in a gap and the held packets are applied.
//!
//! A packet's number may be damaged too. So a held packet is dropped if the messages that came in order
//! contradict it, and a jump to a number is taken back if the feed goes on below it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::account::{Account, Item};
use super::clock::SECOND_NS;
use super::error::{Decoded, shown};
use super::itch::Stocks;
use super::itch_layout::{big_endian, time_of};
use super::output::{Deliver, Output};
use super::packet::{END_OF_SESSION, HeldPacket, Messages, PACKET_HEADER_BYTES, SessionName, check_messages};
use super::protocol::Protocol;
use super::relay::{Relay, is_relayed};
use crate::new_day::is_new_day;

/// How long, by the venue's clock, a lost packet is waited for.
const PATIENCE_NS: i64 = SECOND_NS;
/// How much is held meanwhile, counting both lines' copies.
const MAX_HELD_BYTES: usize = 1 << 26;
/// A live decoder can hold this many packets of an Ethernet frame's size before it has to allocate.
const RESERVED_PACKETS: usize = 4096;
const RESERVED_PACKET_BYTES: usize = 1500;
/// A session sends heartbeats every second. Old numbers after this long a silence are another day's.
const NIGHT_NS: i64 = 3600 * SECOND_NS;
/// A session that has been silent for this long may give way to another.
const ABANDONED_NS: i64 = 10 * SECOND_NS;
const MAX_PAST_SESSIONS: usize = 10_000;
const MAX_SEQUENCE: u64 = i64::MAX as u64;
const CONTRADICTED: &str = "whose sequence numbers the rest of the feed contradicts";

/// Only a session that is running refuses the packets of another.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Standing {
    Running,
    /// Its connection or its file has ended, and no packet of it has come since.
    Interrupted,
    Ended,
}

#[derive(Serialize, Deserialize)]
pub struct Sequencer {
    stocks: Stocks,
    relay: Relay,
    session: Option<SessionName>,
    standing: Standing,
    /// Those that have ended, whose late packets begin nothing.
    past_sessions: Vec<SessionName>,
    /// The number from which the first session is wanted, if not from the first packet that comes.
    wanted_from: Option<u64>,
    pub patience_ns: i64,
    /// The number at which the session was joined.
    joined_at: u64,
    /// The number of the next message to apply.
    next: u64,
    /// The time of the last message that was applied.
    applied_ns: i64,
    /// Of the last message that was applied while a packet was held.
    applied_hash: u64,
    /// The numbers that were jumped over, until a packet in order has borne the jump out.
    jumped: Range<u64>,
    /// Since when messages have come in order below the heartbeat that is held first.
    below_heartbeat_ns: Option<i64>,
    held: BinaryHeap<HeldPacket>,
    held_bytes: usize,
    /// The buffers of packets that were held, to be used again.
    #[serde(skip)]
    spare: Vec<Vec<u8>>,
    /// Messages that came a second time, and are not in the account yet.
    repeats: u64,
    /// When the session's last packet was received.
    received_ns: Option<i64>,
    /// The first bad message of the current call. The messages after it are still applied.
    #[serde(skip)]
    problem: Option<String>,
}

impl Default for Sequencer {
    fn default() -> Self {
        Self {
            stocks: Stocks::default(),
            relay: Relay::default(),
            session: None,
            standing: Standing::Running,
            past_sessions: Vec::new(),
            wanted_from: None,
            patience_ns: PATIENCE_NS,
            joined_at: 0,
            next: 0,
            applied_ns: 0,
            applied_hash: 0,
            jumped: 0..0,
            below_heartbeat_ns: None,
            held: BinaryHeap::new(),
            held_bytes: 0,
            spare: Vec::new(),
            repeats: 0,
            received_ns: None,
            problem: None,
        }
    }
}

impl Sequencer {
    pub fn reserve(&mut self) {
        self.stocks.reserve();
        self.held.reserve(RESERVED_PACKETS);
        self.spare.reserve(RESERVED_PACKETS + self.held.len());
        self.spare.resize_with(RESERVED_PACKETS, || Vec::with_capacity(RESERVED_PACKET_BYTES));
    }

    /// Takes a UDP payload, and tells whether it is a packet of MoldUDP64 and not other traffic.
    pub fn receive(
        &mut self,
        payload: &[u8],
        received_ns: Option<i64>,
        output: &mut Output,
        deliver: &mut impl Deliver,
    ) -> Decoded<bool> {
        let Some((header, body)) = payload.split_first_chunk::<PACKET_HEADER_BYTES>() else {
            return Ok(false);
        };
        let [session @ .., _, _, _, _, _, _, _, _, _, _] = *header;
        let first = big_endian::<8>(header, size_of::<SessionName>());
        let count = big_endian::<2>(header, PACKET_HEADER_BYTES - 2) as u16;
        // With a count and no messages, it is a request to send them again.
        if body.is_empty() && count != 0 && count != END_OF_SESSION {
            return Ok(false);
        }
        let mut messages = Messages(body);
        let found = messages.by_ref().count();
        let has_all = body.is_empty() || found == usize::from(count);
        let is_sound = messages.0.is_empty() && has_all && first <= MAX_SEQUENCE;
        let time_ns = Messages(body).next().and_then(time_of);
        let is_current = self.session == Some(session);
        let may_start = is_sound && (!body.is_empty() || self.wanted_from.is_some());
        if !(is_current || may_start && is_printable(&session)) {
            return Ok(false);
        }
        if !is_sound {
            return Err(format!("expected {count} whole messages in the packet, found {found}"));
        }
        check_messages(first, body)?;
        if !is_current {
            self.change_session(session, received_ns)?;
            self.start_session(first, time_ns, output, deliver);
        } else if first < self.next && self.begins_again(first, time_ns, received_ns) {
            self.start_session(first, time_ns, output, deliver);
        } else if self.disproves_jump(first, time_ns) {
            self.jump_to(first, output);
        }
        self.received_ns = received_ns;
        if count == END_OF_SESSION {
            self.standing = Standing::Ended;
        } else if self.standing == Standing::Interrupted {
            self.standing = Standing::Running;
        }
        if first > self.next {
            self.hold(first, body);
        } else {
            let expected = self.next;
            self.apply(first, body, output, deliver);
            if self.next > expected {
                self.note_progress(first, output);
            }
        }
        if !self.held.is_empty() {
            self.apply_held(time_ns, output, deliver);
        }
        self.problem.take().map_or(Ok(true), Err)
    }

    /// Whether a UDP payload that a capture has cut short starts as one of the feed's would.
    pub fn may_own(&self, start: &[u8]) -> bool {
        let Some((session, rest)) = start.split_first_chunk::<{ size_of::<SessionName>() }>() else {
            return false;
        };
        match self.session {
            Some(known) => known == *session,
            None => is_printable(session) && rest.starts_with(&[0, 0]),
        }
    }

    pub fn session(&self) -> Option<SessionName> {
        self.session
    }

    pub fn next_sequence(&self) -> Option<u64> {
        self.session.map(|_| self.next).or(self.wanted_from)
    }

    /// The first run of messages that later ones have shown to be lost.
    pub fn missing(&self) -> Option<Range<u64>> {
        self.held.peek().map(|packet| self.next..packet.first.0)
    }

    /// It counts only before the first packet.
    pub fn recover_from(&mut self, sequence: u64) {
        self.wanted_from = Some(sequence.min(MAX_SEQUENCE)).filter(|_| self.session.is_none());
    }

    /// The connection or the file has ended, so the next packet may be of another session.
    pub fn interrupt(&mut self) {
        if self.standing == Standing::Running {
            self.standing = Standing::Interrupted;
        }
    }

    /// Stops waiting for lost packets.
    pub fn give_up(&mut self, output: &mut Output, deliver: &mut impl Deliver) -> Decoded<()> {
        self.apply_all_held(output, deliver);
        self.problem.take().map_or(Ok(()), Err)
    }

    /// Enters the repeated messages in the account. They come too often to be entered one by one.
    pub fn report_repeats(&mut self, account: &mut Account) {
        let reason = "that had come already, as on the other line";
        account.pass_over_many(std::mem::take(&mut self.repeats), Item::Message, reason, b"");
    }

    /// Whether a packet with old numbers is no repeat, but the start of a day under the same session name.
    #[inline]
    fn begins_again(&self, first: u64, time_ns: Option<i64>, received_ns: Option<i64>) -> bool {
        let Some(time_ns) = time_ns else { return false };
        let silence_ns = self.silence_ns(received_ns);
        let is_replay =
            silence_ns < 0 && first == self.joined_at && is_new_day(self.stocks.last_time_ns, time_ns.max(1));
        is_replay || silence_ns > NIGHT_NS
    }

    /// Since the session's last packet, or 0 if that is not known.
    fn silence_ns(&self, received_ns: Option<i64>) -> i64 {
        received_ns.zip(self.received_ns).map_or(0, |(now, then)| now.saturating_sub(then))
    }

    /// A late packet from among those jumped over would be no newer than what has been applied since.
    #[inline]
    fn disproves_jump(&self, first: u64, time_ns: Option<i64>) -> bool {
        self.jumped.contains(&first) && time_ns.is_some_and(|time_ns| is_new_day(time_ns, self.applied_ns))
    }

    #[cold]
    fn jump_to(&mut self, first: u64, output: &mut Output) {
        self.lose_messages(output);
        let start = if self.jumped.is_empty() { self.next } else { self.jumped.start };
        self.jumped = start..first;
        self.next = first;
    }

    /// New messages have come in order, in a packet that starts at `first`.
    #[inline]
    fn note_progress(&mut self, first: u64, output: &mut Output) {
        // The packet that was jumped to is no witness for itself.
        if first != self.jumped.end {
            self.jumped = 0..0;
        }
        if !self.held.peek().is_some_and(|packet| packet.body.is_empty() && packet.first.0 > self.next) {
            self.below_heartbeat_ns = None;
            return;
        }
        // A heartbeat has no time to judge it by, but a true one is sent again.
        let since_ns = *self.below_heartbeat_ns.get_or_insert(self.applied_ns);
        if self.applied_ns - since_ns > self.patience_ns
            && let Some(heartbeat) = self.held.pop()
        {
            self.below_heartbeat_ns = None;
            output.account.pass_over(Item::Message, CONTRADICTED, "");
            self.recycle(heartbeat.body);
        }
    }

    fn change_session(&mut self, session: SessionName, received_ns: Option<i64>) -> Decoded<()> {
        if let Some(current) = self.session {
            let is_abandoned = self.silence_ns(received_ns).saturating_abs() > ABANDONED_NS;
            if self.standing == Standing::Running && !is_abandoned || self.past_sessions.contains(&session) {
                let [current, found] = [current, session].map(|name| shown(&name));
                return Err(format!(
                    "expected one session at a time, found {found} within {current}; \
                     filter the packets to one feed"
                ));
            }
            if self.standing == Standing::Ended && self.past_sessions.len() < MAX_PAST_SESSIONS {
                self.past_sessions.push(current);
            }
        }
        self.session = Some(session);
        Ok(())
    }

    #[cold]
    fn start_session(
        &mut self,
        first: u64,
        time_ns: Option<i64>,
        output: &mut Output,
        deliver: &mut impl Deliver,
    ) {
        self.apply_all_held(output, deliver);
        let wanted_from = self.wanted_from.take();
        self.standing = Standing::Running;
        self.next = wanted_from.unwrap_or(first);
        self.joined_at = self.next;
        self.jumped = if wanted_from.is_none() { 0..first } else { 0..0 };
        // Earlier messages that are yet to come must not seem to go back in time.
        self.applied_ns = time_ns.filter(|_| self.next == first).unwrap_or(0);
        self.stocks.start_day(self.applied_ns, output);
        self.relay.start_session(output);
    }

    /// Applies the messages of a packet that have not been seen yet.
    #[inline]
    fn apply(&mut self, first: u64, body: &[u8], output: &mut Output, deliver: &mut impl Deliver) {
        let mut messages = Messages(body);
        let seen = usize::try_from(self.next - first).unwrap_or(usize::MAX);
        self.repeats += messages.by_ref().take(seen).count() as u64;
        for message in messages {
            let decoded = if is_relayed(message) {
                self.stocks.last_time_ns = time_of(message).unwrap_or(self.stocks.last_time_ns);
                self.relay.decode(message, output)
            } else {
                self.stocks.decode(message, output)
            };
            if let Err(problem) = decoded {
                self.problem.get_or_insert_with(|| format!("message {}: {problem}", self.next));
                self.lose_messages(output);
            }
            deliver(output, self.next);
            self.next += 1;
            self.applied_ns = time_of(message).unwrap_or(self.applied_ns);
            if !self.held.is_empty() {
                self.applied_hash = xxh3_64(message);
            }
        }
    }

    /// A heartbeat is held too: it may be the only sign of a loss.
    #[cold]
    fn hold(&mut self, first: u64, body: &[u8]) {
        let mut copy = self.spare.pop().unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(body);
        self.held_bytes += PACKET_HEADER_BYTES + body.len();
        self.held.push(HeldPacket { first: Reverse(first), body: copy });
    }

    /// Applies the held packets whose turn has come, or which have waited long enough by `now_ns`.
    fn apply_held(&mut self, now_ns: Option<i64>, output: &mut Output, deliver: &mut impl Deliver) {
        while self.held.peek().is_some_and(|packet| self.is_due(packet, now_ns))
            && let Some(packet) = self.held.pop()
        {
            self.release(packet, output, deliver);
        }
    }

    fn is_due(&self, packet: &HeldPacket, now_ns: Option<i64>) -> bool {
        let since_ns = Messages(&packet.body).next().and_then(time_of).unwrap_or(self.applied_ns);
        let is_overdue = now_ns.is_some_and(|now_ns| now_ns - since_ns > self.patience_ns);
        packet.first.0 <= self.next || is_overdue || self.held_bytes > MAX_HELD_BYTES
    }

    fn apply_all_held(&mut self, output: &mut Output, deliver: &mut impl Deliver) {
        while let Some(packet) = self.held.pop() {
            self.release(packet, output, deliver);
        }
    }

    fn release(&mut self, packet: HeldPacket, output: &mut Output, deliver: &mut impl Deliver) {
        let Reverse(first) = packet.first;
        if self.is_contradicted(&packet) {
            output.account.pass_over_many(packet.end() - first, Item::Message, CONTRADICTED, b"");
        } else {
            if first > self.next {
                self.jump_to(first, output);
            } else if packet.end() > self.next {
                self.jumped = 0..0;
            }
            self.apply(first, &packet.body, output, deliver);
        }
        self.recycle(packet.body);
    }

    /// Whether a packet that was held cannot follow the messages that have been applied.
    fn is_contradicted(&self, packet: &HeldPacket) -> bool {
        let end = packet.end();
        if end <= self.next {
            return false;
        }
        // If the next packet goes on from it, the venue's clock is what went back.
        let is_borne_out =
            self.held.peek().is_some_and(|later| (packet.first.0 + 1..=end).contains(&later.first.0));
        packet.misplaces(self.applied_hash, self.next)
            || packet.is_older_than(self.applied_ns) && !is_borne_out
    }

    /// Takes back the buffer of a packet that is no longer held.
    fn recycle(&mut self, body: Vec<u8>) {
        self.held_bytes -= PACKET_HEADER_BYTES + body.len();
        self.spare.push(body);
    }
}

impl Protocol for Sequencer {
    fn serve(&mut self, name: &[u8], slot: Option<u32>, output: &mut Output) {
        self.stocks.serve(name, slot, output);
        self.relay.serve(name, slot, output);
    }

    fn lose_messages(&mut self, output: &mut Output) {
        self.stocks.lose_messages(output);
        self.relay.lose_messages(output);
    }
}

fn is_printable(session: &SessionName) -> bool {
    session.iter().all(|byte| (b' '..=b'~').contains(byte))
}
