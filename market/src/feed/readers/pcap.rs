//! Packet captures, in pcap or pcapng form, of ITCH over MoldUDP64.

use etherparse::{EtherType, SlicedPacket, TransportSlice};

use super::Reader;
use super::mold::Sequencer;
use crate::feed::error::shown;
use crate::feed::source::Source;
use crate::feed::{FeedError, Result, Sink};

/// With times in microseconds and in nanoseconds.
const CLASSIC_MAGICS: [u32; 2] = [0xa1b2_c3d4, 0xa1b2_3c4d];
const CLASSIC_HEADER_BYTES: usize = 24;
const SECTION_BLOCK: u32 = 0x0a0d_0d0a;
const INTERFACE_BLOCK: u32 = 1;
const SIMPLE_PACKET_BLOCK: u32 = 3;
const PACKET_BLOCK: u32 = 6;
/// A block's type and its length, at both ends.
const BLOCK_FRAME_BYTES: usize = 12;

#[derive(Clone, Copy)]
struct ByteOrder {
    big: bool,
}

impl ByteOrder {
    /// The 32-bit number at `at`, or 0 beyond the end.
    fn word(self, bytes: &[u8], at: usize) -> u32 {
        let word = bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
        if self.big { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) }
    }
}

/// Where a captured frame lies in the record at the front of the source.
struct Frame {
    start: usize,
    captured: usize,
    sent: usize,
    interface: usize,
    time: Option<(u32, u32)>,
}

struct Capture {
    source: Source,
    next_generation: bool,
    order: ByteOrder,
    /// The link type of each interface.
    links: Vec<u16>,
    sequencer: Sequencer,
    started: bool,
}

pub fn recognises(start: &[u8]) -> bool {
    let magics = [true, false].map(|big| ByteOrder { big }.word(start, 0));
    magics.iter().any(|magic| CLASSIC_MAGICS.contains(magic) || *magic == SECTION_BLOCK)
}

pub fn open(mut source: Source, sink: &mut Sink) -> Result<Box<dyn Reader>> {
    let header = source.require(CLASSIC_HEADER_BYTES, "the header")?;
    if !recognises(header) {
        let problem = format!("expected a pcap or pcapng header, found {}", shown(&header[..4]));
        return Err(source.error(problem));
    }
    let order = ByteOrder { big: header[0] == 0xa1 };
    let next_generation = order.word(header, 0) == SECTION_BLOCK;
    let links = vec![order.word(header, 20) as u16];
    source.advance(if next_generation { 0 } else { CLASSIC_HEADER_BYTES });
    let mut sequencer = std::mem::take(&mut sink.carried.mold);
    sequencer.packets = 0;
    Ok(Box::new(Capture { source, next_generation, order, links, sequencer, started: false }))
}

impl Capture {
    /// The length of the next record, and the frame in it if it has one.
    fn classic_record(&mut self) -> Result<(usize, Option<Frame>)> {
        let header = self.source.require(16, "a packet's header")?;
        let [seconds, fraction, captured, sent] = [0, 4, 8, 12].map(|at| self.order.word(header, at));
        let frame = Frame {
            start: 16,
            captured: captured as usize,
            sent: sent as usize,
            interface: 0,
            time: Some((seconds, fraction)),
        };
        Ok((self.source.require(16 + frame.captured, "a packet")?.len(), Some(frame)))
    }

    fn block(&mut self) -> Result<(usize, Option<Frame>)> {
        let header = self.source.require(BLOCK_FRAME_BYTES, "a block's header")?;
        if self.order.word(header, 0) == SECTION_BLOCK {
            self.order = ByteOrder { big: header[8] == 0x1a };
            self.links.clear();
        }
        let length = self.order.word(header, 4) as usize;
        let block = self.source.require(length.max(BLOCK_FRAME_BYTES), "a block")?;
        let word = |at| self.order.word(block, at);
        if length < BLOCK_FRAME_BYTES || word(length - 4) as usize != length {
            return Err(self.source.error(format_args!(
                "expected a block that ends with its length of {length}, found a damaged one"
            )));
        }
        let frame = match word(0) {
            INTERFACE_BLOCK => {
                self.links.push(if self.order.big { word(8) >> 16 } else { word(8) } as u16);
                None
            }
            PACKET_BLOCK => Some(Frame {
                start: 28,
                captured: word(20) as usize,
                sent: word(24) as usize,
                interface: word(8) as usize,
                time: Some((word(12), word(16))),
            }),
            SIMPLE_PACKET_BLOCK => Some(Frame {
                start: 12,
                captured: (word(8) as usize).min(length.saturating_sub(16)),
                sent: word(8) as usize,
                interface: 0,
                time: None,
            }),
            _ => None,
        };
        Ok((length, frame))
    }

    fn receive(&mut self, length: usize, frame: Frame, sink: &mut Sink) -> std::result::Result<(), String> {
        let bytes = self.source.buffered()[..length].get(frame.start..frame.start + frame.captured);
        let (Some(bytes), Some(&link)) = (bytes, self.links.get(frame.interface)) else {
            return Err(
                "expected a packet that fits its block and names a known interface, found a damaged one"
                    .into(),
            );
        };
        if let Some(time) = frame.time {
            // A capture that goes back in time is a replay, not a run of duplicates.
            if !std::mem::replace(&mut self.started, true) && time < self.sequencer.capture_time {
                self.sequencer = Sequencer::default();
            }
            self.sequencer.capture_time = time;
        }
        let after = |count: usize| bytes.get(count..).unwrap_or_default();
        let packet = match link {
            0 | 108 => SlicedPacket::from_ip(after(4)),
            1 => SlicedPacket::from_ethernet(bytes),
            101 | 228 | 229 => SlicedPacket::from_ip(bytes),
            // Linux's "cooked" headers, from a capture on all interfaces.
            113 => SlicedPacket::from_ether_type(
                EtherType(ByteOrder { big: true }.word(bytes, 12) as u16),
                after(16),
            ),
            276 => SlicedPacket::from_ether_type(
                EtherType((ByteOrder { big: true }.word(bytes, 0) >> 16) as u16),
                after(20),
            ),
            other => {
                return Err(format!("expected an Ethernet, IP or Linux capture, found link type {other}"));
            }
        };
        match packet.map(|packet| packet.transport) {
            Ok(Some(TransportSlice::Udp(udp))) => self.sequencer.receive(udp.payload(), sink),
            Err(_) if frame.captured < frame.sent => Err(format!(
                "expected the whole packet of {} bytes, found {}; the capture's snap length is too short",
                frame.sent, frame.captured
            )),
            // If a damaged frame held messages, their numbers will be missed.
            _ => Ok(()),
        }
    }
}

impl Reader for Capture {
    fn read_record(&mut self, sink: &mut Sink) -> Result<bool> {
        if self.source.peek(1)?.is_empty() {
            return Ok(false);
        }
        let (length, frame) = if self.next_generation { self.block()? } else { self.classic_record()? };
        if let Some(frame) = frame {
            self.receive(length, frame, sink).map_err(|problem| self.source.error(problem))?;
        }
        self.source.advance(length);
        Ok(true)
    }

    fn is_drained(&self) -> bool {
        self.source.buffered().is_empty()
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<()> {
        if self.sequencer.packets == 0 {
            return Err(FeedError::new(&self.source.name, "expected MoldUDP64 packets, found none"));
        }
        self.sequencer.flush(sink).map_err(|problem| self.source.error(problem))?;
        sink.carried.mold = std::mem::take(&mut self.sequencer);
        Ok(())
    }
}
