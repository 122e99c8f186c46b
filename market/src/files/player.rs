//! Any recording as the packets of a MoldUDP64 session, to test a gateway with.

use std::path::{Path, PathBuf};

use super::feed::Feed;
use super::format::Format;
use super::formats::itch::ItchFile;
use super::open::recognise_binary;
use super::options::FeedOptions;
use super::paths::streams::is_regular;
use super::source::Source;
use super::stored::ReadControl;
use crate::decode::error::FeedError;
use crate::decode::itch_layout::{LENGTH_BYTES, time_of};
use crate::decode::packet::{END_OF_SESSION, PACKET_HEADER_BYTES, SessionName, packet_header};
use crate::decode::relay::{event_message, name_message};

const SESSION: SessionName = *b"ATTICK0001";
/// A packet fits an Ethernet frame.
const MAX_PACKET_BYTES: usize = 1400;

/// One datagram of a session.
#[derive(Clone, Copy, Debug)]
pub struct MoldPacket<'a> {
    /// The sequence number of its first message. The session's first is 1.
    pub first: u64,
    /// How many messages it has. Only the last packet, which ends the session, has none.
    pub count: u16,
    /// The time of its messages in the recording.
    pub time_ns: i64,
    /// One whole MoldUDP64 datagram.
    pub bytes: &'a [u8],
}

/// Calls `send` with each packet of a session that holds a whole feed. Messages of one time share a packet.
///
/// ITCH files go out as their own messages, all stocks included. Any other feed goes out as its events, in
/// messages that only attick reads. Either way a `mold` [`Decoder`](crate::Decoder) gives the feed's events.
pub fn play_as_mold<E: From<FeedError>>(
    paths: &[impl AsRef<Path>],
    options: FeedOptions,
    send: impl FnMut(MoldPacket<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let control = ReadControl { stop: options.stop.clone(), ..ReadControl::default() };
    let may_be_copied = options.format.is_none_or(|format| format == Format::Itch)
        && options.max_ticks.is_none()
        && options.extra.is_none();
    let mut feed = Feed::open(paths, options)?;
    let mut packer = Packer { send, first: 1, count: 0, time_ns: 0, bytes: vec![0; PACKET_HEADER_BYTES] };
    match only_itch_file(feed.files(), &control).filter(|_| may_be_copied) {
        Some(file) => copy_messages(file, &mut packer)?,
        None => relay_events(&mut feed, &mut packer)?,
    }
    packer.flush()?;
    packer.send_packet(END_OF_SESSION)
}

/// Several files may overlap or be out of order, which only a feed sorts out.
fn only_itch_file(files: &[PathBuf], control: &ReadControl) -> Option<ItchFile> {
    let [path] = files else { return None };
    let mut source = is_regular(path).then(|| Source::open(path, control))?.ok()?;
    (recognise_binary(&mut source) == Ok(Some(Format::Itch))).then(|| ItchFile::of(source))
}

fn copy_messages<E: From<FeedError>>(
    mut file: ItchFile,
    packer: &mut Packer<impl FnMut(MoldPacket<'_>) -> Result<(), E>>,
) -> Result<(), E> {
    let mut add = |message: &[u8]| packer.add(message, time_of(message).unwrap_or(packer.time_ns));
    while file.next_message(&mut add)?.transpose()?.is_some() {}
    Ok(())
}

fn relay_events<E: From<FeedError>>(
    feed: &mut Feed,
    packer: &mut Packer<impl FnMut(MoldPacket<'_>) -> Result<(), E>>,
) -> Result<(), E> {
    let mut named = 0;
    let mut start_ns = None;
    let mut elapsed_ns = 0;
    while let Some(batch) = feed.next_batch()? {
        if batch.rows().next().is_some() {
            return Err(
                FeedError::new("the feed", "expected events to send, found a model's ready inputs").into()
            );
        }
        for event in batch.events {
            elapsed_ns = event.time_ns.saturating_sub(*start_ns.get_or_insert(event.time_ns)).max(elapsed_ns);
            // A feed has at most 65,536 symbols, so their numbers fit.
            while named <= event.symbol as usize {
                packer.add(&name_message(named as u16, elapsed_ns, &batch.symbols[named]), event.time_ns)?;
                named += 1;
            }
            packer.add(&event_message(event.symbol as u16, elapsed_ns, event), event.time_ns)?;
        }
    }
    Ok(())
}

/// The packet that is being filled.
struct Packer<F> {
    send: F,
    first: u64,
    count: u16,
    time_ns: i64,
    bytes: Vec<u8>,
}

impl<E, F: FnMut(MoldPacket<'_>) -> Result<(), E>> Packer<F> {
    fn add(&mut self, message: &[u8], time_ns: i64) -> Result<(), E> {
        if time_ns != self.time_ns || self.bytes.len() + LENGTH_BYTES + message.len() > MAX_PACKET_BYTES {
            self.flush()?;
        }
        self.time_ns = time_ns;
        self.count += 1;
        self.bytes.extend_from_slice(&(message.len() as u16).to_be_bytes());
        self.bytes.extend_from_slice(message);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), E> {
        if self.count == 0 { Ok(()) } else { self.send_packet(self.count) }
    }

    fn send_packet(&mut self, stated_count: u16) -> Result<(), E> {
        self.bytes[..PACKET_HEADER_BYTES].copy_from_slice(&packet_header(SESSION, self.first, stated_count));
        let Self { first, count, time_ns, .. } = *self;
        (self.send)(MoldPacket { first, count, time_ns, bytes: &self.bytes })?;
        self.first += u64::from(std::mem::take(&mut self.count));
        self.bytes.truncate(PACKET_HEADER_BYTES);
        Ok(())
    }
}
