//! The frames in a pcap or pcapng file. `pcap-parser` splits the records, and this keeps what their headers
//! say.

use pcap_parser::nom::{Err as Failure, IResult, Needed};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Block, InterfaceDescriptionBlock, Linktype, PcapHeader};

/// How a classic capture starts, in either byte order, with times in microseconds or nanoseconds: a magic
/// number and the version, 2.4.
const CLASSIC_STARTS: [&[u8; 8]; 4] = [
    b"\xd4\xc3\xb2\xa1\x02\0\x04\0",
    b"\x4d\x3c\xb2\xa1\x02\0\x04\0",
    b"\xa1\xb2\xc3\xd4\0\x02\0\x04",
    b"\xa1\xb2\x3c\x4d\0\x02\0\x04",
];
const SECTION_MAGIC: &[u8] = b"\x0a\x0d\x0d\x0a";
const SECOND_NS: i64 = 1_000_000_000;

#[derive(Clone, Copy)]
struct Interface {
    link: Linktype,
    units_a_second: u64,
    offset_s: i64,
}

impl Interface {
    fn classic(header: &PcapHeader) -> Self {
        let units_a_second = if header.is_nanosecond_precision() { 1_000_000_000 } else { 1_000_000 };
        // The upper half of the link type's word describes the frames' checksums.
        Self { link: Linktype(header.network.0 & 0xffff), units_a_second, offset_s: 0 }
    }

    fn described(block: &InterfaceDescriptionBlock<'_>) -> Self {
        let units_a_second = block.ts_resolution().unwrap_or(1_000_000).max(1);
        Self { link: block.linktype, units_a_second, offset_s: block.ts_offset() }
    }

    fn time_ns(self, units: u64) -> i64 {
        let since_offset = i128::from(units) * i128::from(SECOND_NS) / i128::from(self.units_a_second);
        (since_offset as i64).saturating_add(self.offset_s.saturating_mul(SECOND_NS))
    }
}

pub struct Frame<'a> {
    pub bytes: &'a [u8],
    /// Its length on the wire.
    pub sent: usize,
    pub link: Linktype,
    pub time_ns: Option<i64>,
}

/// What the headers so far say of the records that follow.
#[derive(Default)]
pub struct Framing {
    next_generation: bool,
    big_endian: bool,
    /// Nanoseconds in a unit of a classic packet's fraction of a second.
    fraction_ns: i64,
    interfaces: Vec<Interface>,
}

pub enum Damage {
    /// The record goes on for at least this many bytes beyond those at hand.
    Short(usize),
    Unsound,
}

/// A record's length and its content, from one of the library's parsers.
#[inline(always)]
fn parsed<T, E>(bytes: &[u8], outcome: IResult<&[u8], T, E>) -> Result<(usize, T), Damage> {
    match outcome {
        Ok((rest, content)) => Ok((bytes.len() - rest.len(), content)),
        Err(Failure::Incomplete(Needed::Size(more))) => Err(Damage::Short(more.get())),
        Err(Failure::Incomplete(Needed::Unknown)) => Err(Damage::Short(1)),
        Err(_) => Err(Damage::Unsound),
    }
}

impl Framing {
    /// For a file that starts with these bytes, if it is a capture.
    pub fn of(start: &[u8]) -> Option<Self> {
        let next_generation = start.starts_with(SECTION_MAGIC);
        let is_classic = CLASSIC_STARTS.iter().any(|known| start.starts_with(&known[..4]));
        (next_generation || is_classic).then(|| Self { next_generation, ..Self::default() })
    }

    /// The length of the record that `bytes` start with, and its frame if it has one.
    #[inline(always)]
    pub fn record<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Option<Frame<'a>>), Damage> {
        if self.next_generation {
            return self.block(bytes);
        }
        // A header comes again where captures were joined.
        if self.interfaces.is_empty() || CLASSIC_STARTS.iter().any(|start| bytes.starts_with(*start)) {
            let (length, header) = parsed(bytes, pcap_parser::parse_pcap_header(bytes))?;
            let interface = Interface::classic(&header);
            self.big_endian = header.is_bigendian();
            self.fraction_ns = interface.time_ns(1);
            self.interfaces = vec![interface];
            return Ok((length, None));
        }
        let (length, packet) = match self.big_endian {
            true => parsed(bytes, pcap_parser::parse_pcap_frame_be(bytes))?,
            false => parsed(bytes, pcap_parser::parse_pcap_frame(bytes))?,
        };
        let time_ns = i64::from(packet.ts_sec) * SECOND_NS + i64::from(packet.ts_usec) * self.fraction_ns;
        let link = self.interfaces[0].link;
        Ok((
            length,
            Some(Frame { bytes: packet.data, sent: packet.origlen as usize, link, time_ns: Some(time_ns) }),
        ))
    }

    fn block<'a>(&mut self, bytes: &'a [u8]) -> Result<(usize, Option<Frame<'a>>), Damage> {
        let (length, block) = match self.big_endian {
            true => parsed(bytes, pcap_parser::parse_block_be(bytes))?,
            false => parsed(bytes, pcap_parser::parse_block_le(bytes))?,
        };
        let interface = |number: u32| self.interfaces.get(number as usize).copied().ok_or(Damage::Unsound);
        let frame = match block {
            Block::SectionHeader(section) => {
                self.big_endian = section.big_endian();
                self.interfaces.clear();
                None
            }
            Block::InterfaceDescription(description) => {
                self.interfaces.push(Interface::described(&description));
                None
            }
            Block::EnhancedPacket(packet) => {
                let interface = interface(packet.if_id)?;
                let time_ns = interface.time_ns(u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low));
                let bytes = &packet.data[..packet.packet_data().len()];
                Some(Frame {
                    bytes,
                    sent: packet.origlen as usize,
                    link: interface.link,
                    time_ns: Some(time_ns),
                })
            }
            Block::SimplePacket(packet) => {
                let bytes = &packet.data[..packet.packet_data().len()];
                Some(Frame { bytes, sent: packet.origlen as usize, link: interface(0)?.link, time_ns: None })
            }
            _ => None,
        };
        Ok((length, frame))
    }
}
