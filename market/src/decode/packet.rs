//! The layout of a MoldUDP64 packet.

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
