//! What the host and the kernels have to agree on: the kernels' parameter, and the layout of a mailbox.

use crate::board::LINE_WORDS;

pub(crate) const THREADS: usize = 256;
pub(crate) const WARPS: usize = THREADS / 32;
/// The numbers before the inputs in a request, or in a row of a batch.
pub(crate) const HEADER_LEN: usize = 4;

/// The one parameter of both kernels. As `Arguments` in lease.cuh, with addresses for pointers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Arguments {
    pub weights: u64,
    pub vectors: u64,
    pub states: u64,
    pub mailboxes: u64,
    /// The board, and then each team's relay.
    pub relays: u64,
    /// What a batch's rows store for their rings: each team's, or a burst's.
    pub entries: u64,
    pub lease_ns: u64,
    /// A burst's rows and answers, in mapped memory.
    pub inputs: u64,
    pub answers: u64,
    /// Where a burst keeps scratch from one launch to the next.
    pub aside: u64,
    /// The position of a burst's first row, its stream's slot, and its number of rows.
    pub position: u64,
    pub slot: u32,
    pub rows: u32,
    /// The part of a burst that this launch runs.
    pub part: u32,
    pub lease: u32,
}

pub(crate) const BOXES: usize = 8;
/// The first words are the boxes' flags. Box 0 is always watched and needs none, so its word is the team's
/// [`Control`].
pub(crate) const CONTROL_AT: usize = 0;
/// In the first team's mailbox, every team writes the number of the lease that it starts.
pub(crate) const LEASE_AT: usize = LINE_WORDS;
/// Set once the whole team has been on the card before the end of a lease.
pub(crate) const ON_TIME_AT: usize = LEASE_AT + 1;
pub(crate) const REQUESTS_AT: usize = 2 * LINE_WORDS;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Command {
    Tick,
    /// A window's tick that gets no answer.
    Skip,
    /// A window's. A team works ahead for a stream model by itself.
    WorkAhead,
    /// As `Tick` and `Skip`, after `WorkAhead`.
    TickRest,
    SkipRest,
    /// Makes the rings safe to read or change from outside the resident kernel.
    Flush,
    /// Runs the rows in a box's batch, and then flushes. The box takes the slot's place in the header, and
    /// the numbers of rows and of waves the two halves of the position's.
    Batch,
    /// Copies the slot's state to the address that takes the position's place, and then flushes.
    Copy,
    /// Only the first block gives this command, to the others.
    Leave,
}

#[derive(Clone, Copy)]
pub(crate) enum Control {
    Unused,
    Used,
    Stop,
}

/// As `Header` in mailbox.cuh.
pub(crate) type Header = [u32; HEADER_LEN];

pub(crate) const fn header(command: Command, slot: u32, position: u64) -> Header {
    [command as u32, slot, position as u32, (position >> 32) as u32]
}

/// The header of row `index` among `count` of one stream in a batch. As `earlier_rows` in batch.cuh.
pub(crate) const fn row_header(index: usize, count: usize, slot: u32, position: u64) -> Header {
    let mut header = header(Command::Tick, slot, position);
    header[0] = (index | (count - 1 - index) << u16::BITS) as u32;
    header
}

/// The bits of a header and of a row, and zeros after them.
pub(crate) fn request_bits(header: Header, row: &[f32]) -> impl Iterator<Item = u32> {
    header.into_iter().chain(row.iter().map(|value| value.to_bits())).chain(std::iter::repeat(0))
}

/// In words of 8 bytes. A word of a request or an answer is one stamped number; one of a batch is two
/// numbers.
#[derive(Clone, Copy)]
pub(crate) struct MailboxLayout {
    pub request_len: usize,
    pub request_stride: usize,
    pub answers_at: usize,
    pub answer_stride: usize,
    /// A box's batch holds this many requests, and then their answers.
    pub batch_rows: usize,
    pub batches_at: usize,
    pub batch_stride: usize,
    /// The size of one team's mailbox.
    pub words: usize,
}

impl MailboxLayout {
    pub const fn request_len(inputs: usize) -> usize {
        HEADER_LEN + inputs.next_multiple_of(4)
    }

    pub const fn new(inputs: usize, outputs: usize, batch_rows: usize) -> Self {
        let request_len = Self::request_len(inputs);
        let request_stride = request_len.next_multiple_of(LINE_WORDS);
        let answer_stride = outputs.next_multiple_of(LINE_WORDS);
        let batch_stride = (batch_rows * (request_len + outputs)).div_ceil(2).next_multiple_of(LINE_WORDS);
        let answers_at = REQUESTS_AT + BOXES * request_stride;
        let batches_at = answers_at + BOXES * answer_stride;
        let words = batches_at + BOXES * batch_stride;
        Self {
            request_len,
            request_stride,
            answers_at,
            answer_stride,
            batch_rows,
            batches_at,
            batch_stride,
            words,
        }
    }

    /// What the kernels have to know.
    pub const fn constants(&self) -> [(&'static str, usize); 20] {
        [
            ("BOXES", BOXES),
            ("HEADER_LEN", HEADER_LEN),
            ("REQUEST_LEN", self.request_len),
            ("LEASE_AT", LEASE_AT),
            ("ON_TIME_AT", ON_TIME_AT),
            ("REQUESTS_AT", REQUESTS_AT),
            ("REQUEST_STRIDE", self.request_stride),
            ("ANSWERS_AT", self.answers_at),
            ("ANSWER_STRIDE", self.answer_stride),
            ("BATCH_ROWS", self.batch_rows),
            ("BATCHES_AT", self.batches_at),
            ("BATCH_STRIDE", self.batch_stride),
            ("MAILBOX_WORDS", self.words),
            ("COMMAND_TICK", Command::Tick as usize),
            ("COMMAND_FLUSH", Command::Flush as usize),
            ("COMMAND_BATCH", Command::Batch as usize),
            ("COMMAND_COPY", Command::Copy as usize),
            ("COMMAND_LEAVE", Command::Leave as usize),
            ("CONTROL_UNUSED", Control::Unused as usize),
            ("CONTROL_STOP", Control::Stop as usize),
        ]
    }
}
