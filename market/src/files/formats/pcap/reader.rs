//! Packet captures, in pcap or pcapng form, of ITCH over MoldUDP64.

use etherparse::{EtherType, LaxSlicedPacket, SlicedPacket, TransportSlice};
use pcap_parser::Linktype;

use super::frames::{Damage, Frame, Framing};
use crate::decode::account::Item;
use crate::decode::error::{Decoded, FeedError, Result, shown};
use crate::decode::mold::Sequencer;
use crate::decode::needs::Contents;
use crate::decode::output::Output;
use crate::files::carried::Unfinished;
use crate::files::opening::{Opener, Opening};
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::files::source::Source;
use crate::files::stamp::Stamp;

pub const OPENER: Opener = Opener::Bytes { recognises, open };

const OTHER_TRAFFIC: &str = "of other traffic in a capture";

/// Where a frame's headers start, and what the first of them is.
enum Start<'a> {
    Ethernet(&'a [u8]),
    Ip(&'a [u8]),
    Typed(EtherType, &'a [u8]),
}

impl<'a> Frame<'a> {
    #[inline(always)]
    fn start(&self) -> Decoded<Start<'a>> {
        let bytes = self.bytes;
        let after = |count: usize| bytes.get(count..).unwrap_or_default();
        let type_at =
            |at| EtherType(u16::from_be_bytes(after(at).first_chunk().copied().unwrap_or_default()));
        Ok(match self.link {
            Linktype::ETHERNET => Start::Ethernet(bytes),
            Linktype::NULL | Linktype::LOOP => Start::Ip(after(4)),
            Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => Start::Ip(bytes),
            // Linux's "cooked" headers, from a capture on all interfaces.
            Linktype::LINUX_SLL => Start::Typed(type_at(14), after(16)),
            Linktype::LINUX_SLL2 => Start::Typed(type_at(0), after(20)),
            Linktype(other) => {
                return Err(format!("expected an Ethernet, IP or Linux capture, found link type {other}"));
            }
        })
    }

    /// Tells whether the frame held a packet of MoldUDP64.
    #[inline(always)]
    fn deliver(&self, sequencer: &mut Sequencer, output: &mut Output) -> Decoded<bool> {
        let packet = match self.start()? {
            Start::Ethernet(bytes) => SlicedPacket::from_ethernet(bytes),
            Start::Ip(bytes) => SlicedPacket::from_ip(bytes),
            Start::Typed(kind, bytes) => SlicedPacket::from_ether_type(kind, bytes),
        };
        match packet.map(|packet| packet.transport) {
            Ok(Some(TransportSlice::Udp(udp))) => {
                sequencer.receive(udp.payload(), self.time_ns, output, &mut |_: &mut Output, _| {})
            }
            Err(_) if self.bytes.len() < self.sent && sequencer.may_own(self.cut_payload()?) => Err(format!(
                "expected the whole packet of {} bytes, found {}; the capture's snap length is too short",
                self.sent,
                self.bytes.len()
            )),
            // If a damaged frame held messages, their numbers will be missed.
            _ => Ok(false),
        }
    }

    /// What was captured of a UDP payload, or nothing if the frame has none.
    #[cold]
    fn cut_payload(&self) -> Decoded<&'a [u8]> {
        let packet = match self.start()? {
            Start::Ethernet(bytes) => LaxSlicedPacket::from_ethernet(bytes).ok(),
            Start::Ip(bytes) => LaxSlicedPacket::from_ip(bytes).ok(),
            Start::Typed(kind, bytes) => Some(LaxSlicedPacket::from_ether_type(kind, bytes)),
        };
        Ok(match packet.and_then(|packet| packet.transport) {
            Some(TransportSlice::Udp(udp)) => udp.payload(),
            _ => &[],
        })
    }
}

struct Capture {
    source: Source,
    framing: Framing,
    sequencer: Sequencer,
    /// The latest time of a frame.
    reached_ns: i64,
    any_packet: bool,
}

fn recognises(start: &[u8]) -> bool {
    Framing::of(start).is_some()
}

fn open(mut source: Source, _: &mut Opening, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let magic = source.require(4, "the header")?;
    let Some(framing) = Framing::of(magic) else {
        let problem = format!("expected a pcap or pcapng header, found {}", shown(magic));
        return Err(source.error(problem));
    };
    Ok(Box::new(Capture {
        source,
        framing,
        sequencer: sink.carried.take(),
        reached_ns: 0,
        any_packet: false,
    }))
}

impl Capture {
    /// Moves past one record, and calls `visit` with its frame if it has one. False at the end of the file.
    #[inline(always)]
    fn step(&mut self, visit: impl FnOnce(Frame<'_>, &mut Sequencer) -> Decoded<()>) -> Result<bool> {
        if self.source.peek(1)?.is_empty() {
            return Ok(false);
        }
        loop {
            let bytes = self.source.buffered();
            match self.framing.record(bytes) {
                Ok((length, frame)) => {
                    if let Some(frame) = frame {
                        self.reached_ns = self.reached_ns.max(frame.time_ns.unwrap_or(0));
                        visit(frame, &mut self.sequencer).map_err(|problem| self.source.error(problem))?;
                    }
                    self.source.advance(length);
                    return Ok(true);
                }
                Err(Damage::Short(more)) => {
                    _ = self.source.require(bytes.len().saturating_add(more), "a packet")?
                }
                Err(Damage::Unsound) => {
                    let problem =
                        "expected a block with sound lengths and a known interface, found a damaged one";
                    return Err(self.source.error(problem));
                }
            }
        }
    }
}

impl Reader for Capture {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        let output = &mut sink.output;
        let mut is_packet = false;
        let has_more = self.step(|frame, sequencer| {
            is_packet = frame.deliver(sequencer, output)?;
            if !is_packet {
                output.account.pass_over(Item::Message, OTHER_TRAFFIC, "");
            }
            Ok(())
        });
        self.any_packet |= is_packet;
        has_more
    }

    fn skim(&mut self) -> Result<Option<Stamp>> {
        let mut stamp = None;
        let mut has_more = true;
        while has_more && stamp.is_none() {
            has_more = self.step(|frame, _| {
                stamp = Some(Stamp::of_bytes(frame.time_ns, frame.bytes));
                Ok(())
            })?;
        }
        Ok(stamp)
    }

    fn capture_time_ns(&self) -> Option<i64> {
        Some(self.reached_ns)
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn gives(&self) -> Gives {
        Gives::Books(Contents::ALL)
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        if !self.any_packet {
            let problem = "expected MoldUDP64 packets, found none";
            sink.output.account.explain_emptiness(FeedError::new(&self.source.name, problem));
        }
        self.sequencer.interrupt();
        self.sequencer.report_repeats(&mut sink.output.account);
        sink.carried.put(&mut self.sequencer, &self.source.name);
        Ok(())
    }
}

impl Unfinished for Sequencer {
    /// No further file can have the packets that were lost.
    fn end_recording(&mut self, file: &str, output: &mut Output) -> Result<()> {
        self.give_up(output, &mut |_: &mut Output, _| {}).map_err(|problem| FeedError::new(file, problem))
    }
}
