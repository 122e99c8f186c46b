//! What the host and the kernels have to agree on: the kernels' parameter, and the layout of a mailbox.

pub(crate) const THREADS: usize = 256;
/// The numbers before the inputs in an order or a burst.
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
    pub burst: u64,
    pub lease_ns: u64,
    pub lease: u32,
    pub part: u32,
}

pub(crate) const BOXES: usize = 8;
/// What different writers write is this many words apart: a cache line of the card.
pub(crate) const LINE_WORDS: usize = 16;
/// Box 0 is always watched and needs no bell, so the first word is the team's [`Control`].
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
    WorkAhead,
    /// As `Tick` and `Skip`, after `WorkAhead`.
    TickRest,
    SkipRest,
    /// Makes the rings safe to read or change from outside the resident kernel.
    Flush,
    /// Only the first block gives this order, to the others.
    Leave,
}

#[derive(Clone, Copy)]
pub(crate) enum Control {
    Unused,
    Used,
    Stop,
}

#[derive(Clone, Copy)]
pub(crate) struct MailboxLayout {
    pub order_len: usize,
    pub request_stride: usize,
    pub answers_at: usize,
    pub answer_stride: usize,
    /// The size of one team's mailbox.
    pub words: usize,
}

impl MailboxLayout {
    pub const fn new(inputs: usize, outputs: usize) -> Self {
        let order_len = HEADER_LEN + inputs.next_multiple_of(4);
        let (request_stride, answer_stride) =
            (order_len.next_multiple_of(LINE_WORDS), outputs.next_multiple_of(LINE_WORDS));
        let answers_at = REQUESTS_AT + BOXES * request_stride;
        Self {
            order_len,
            request_stride,
            answers_at,
            answer_stride,
            words: answers_at + BOXES * answer_stride,
        }
    }

    /// What resident.cuh has to know.
    pub const fn constants(&self) -> [(&'static str, usize); 13] {
        [
            ("BOXES", BOXES),
            ("ORDER_LEN", self.order_len),
            ("LEASE_AT", LEASE_AT),
            ("ON_TIME_AT", ON_TIME_AT),
            ("REQUESTS_AT", REQUESTS_AT),
            ("REQUEST_STRIDE", self.request_stride),
            ("ANSWERS_AT", self.answers_at),
            ("ANSWER_STRIDE", self.answer_stride),
            ("MAILBOX_WORDS", self.words),
            ("COMMAND_SETTLE", Command::Flush as usize),
            ("COMMAND_LEAVE", Command::Leave as usize),
            ("CONTROL_UNUSED", Control::Unused as usize),
            ("CONTROL_STOP", Control::Stop as usize),
        ]
    }
}
