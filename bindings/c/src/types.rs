//! The structs and constants that C sees. Fields that C fills are plain integers, since C may put anything there.

use std::ffi::c_char;

use attick::market::{Kind, Side};
use attick::{Device, Event, Options, Prediction, Status};

use crate::boundary::{Exit, wrong};

/// The number of values of `AttickStatus`.
pub const ATTICK_STATUSES: usize = 11;
/// A buffer of this size holds any symbol's name.
pub const ATTICK_NAME_BYTES: usize = 113;

/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickDevice {
    Cpu = 0,
    Cuda = 1,
    Reference = 2,
}

/// What an event does. Fields that a kind does not name are ignored.
/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickKind {
    /// Leaves the book alone: a trade report, or a bare end of event.
    Nothing = 0,
    /// Rests order_id on side at price with size.
    Add = 1,
    /// Takes size from order_id.
    Reduce = 2,
    /// Sets the price and size of order_id on side. An unknown order is added.
    Modify = 3,
    /// Removes order_id.
    Delete = 4,
    /// Removes order_id, and rests new_order_id on the same side at price with size.
    Replace = 5,
    /// Sets the total size at price on side; 0 removes the level.
    Level = 6,
    /// Empties the book and ends a gap. A snapshot is a clear followed by its orders or levels.
    Clear = 7,
    /// Empties side.
    ClearSide = 8,
    /// Updates were lost: the book is not trusted until the next clear. An earlier halt is forgotten, since its
    /// end may be among them. A full queue takes it all the same.
    Gap = 9,
    Halt = 10,
    Resume = 11,
    /// Forgets the symbol's book and history. So does any event stamped a second or more before the symbol's
    /// last tick, which begins a new day.
    Reset = 12,
    /// Until the next clear, side is known only from its best level to price, as after a snapshot that was cut
    /// to some depth. A tick is partial if the model reads levels beyond that.
    KnownTo = 13,
}

/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickSide {
    Bid = 0,
    Ask = 1,
}

/// The state of a tick. Only the first three come with an answer.
/// cbindgen:prefix-with-name
#[repr(u8)]
pub enum AttickStatus {
    Ok = 0,
    /// The book began with no snapshot, so resting orders may be missing.
    Partial = 1,
    /// The model has not seen enough ticks. There is no answer while a window is still filling.
    Warming = 2,
    /// The recipe's sampling leaves the tick out, or newest_only leaves it unanswered.
    Skipped = 3,
    /// An input is not finite.
    Invalid = 4,
    Crossed = 5,
    OneSided = 6,
    Halted = 7,
    Gap = 8,
    /// An output was not finite. The stream starts again.
    Overflow = 9,
    /// The device failed. The stream starts again.
    Fault = 10,
}

/// The name of an `AttickStatus`, as in CSV files.
#[unsafe(no_mangle)]
pub extern "C" fn attick_status_name(status: u8) -> *const c_char {
    const NAMES: [[u8; 16]; ATTICK_STATUSES] = {
        let (mut names, mut index) = ([[0; 16]; ATTICK_STATUSES], 0);
        while index < ATTICK_STATUSES {
            let name = Status::ALL[index].name().as_bytes();
            names[index].split_at_mut(name.len()).0.copy_from_slice(name);
            index += 1;
        }
        names
    };
    const { &NAMES }.get(usize::from(status)).map_or(c"unknown".as_ptr(), |name| name.as_ptr().cast())
}

/// Nanoseconds since the Unix epoch, on the clock of `published_ns`.
#[unsafe(no_mangle)]
pub extern "C" fn attick_now_ns() -> i64 {
    attick::predictions::now_ns()
}

/// One change to one symbol's book.
#[repr(C)]
pub struct AttickEvent {
    pub time_ns: i64,
    pub order_id: u64,
    pub new_order_id: u64,
    /// In units of 1 / ATTICK_PRICE_SCALE.
    pub price: i64,
    pub size: f64,
    pub symbol: u32,
    /// An `AttickKind`.
    pub kind: u8,
    /// An `AttickSide`, for the kinds that name one.
    pub side: u8,
    /// Not zero if more of the same venue event follows. The last one makes the tick.
    pub more: u8,
}

impl AttickEvent {
    #[inline]
    pub(crate) fn checked(&self) -> Result<Event, Exit> {
        let &Self { time_ns, order_id, new_order_id, price, size, symbol, kind, side, more } = self;
        let kind = Kind::from_code(kind).ok_or_else(|| wrong(format_args!("{kind} is not an AttickKind")))?;
        let side = match Side::from_code(side) {
            Some(side) => side,
            None if reads_side(kind) => return Err(wrong(format_args!("{side} is not an AttickSide"))),
            None => Side::Bid,
        };
        Ok(Event { time_ns, order_id, new_order_id, price, size, symbol, kind, side, last: more == 0 })
    }
}

fn reads_side(kind: Kind) -> bool {
    match kind {
        Kind::Add | Kind::Modify | Kind::Level | Kind::ClearSide | Kind::KnownTo => true,
        Kind::Nothing | Kind::Reduce | Kind::Delete | Kind::Replace => false,
        Kind::Clear | Kind::Gap | Kind::Halt | Kind::Resume | Kind::Reset => false,
    }
}

/// What the engine publishes for every tick.
#[repr(C)]
pub struct AttickPrediction {
    /// Counts the symbol's ticks from 0.
    pub sequence: u64,
    /// The event's time.
    pub time_ns: i64,
    pub published_ns: i64,
    pub model_version: u64,
    /// Valid until the next call on the subscriber. Null if the tick has no answer.
    pub outputs: *const f32,
    /// 0 if the tick has no answer.
    pub output_count: usize,
    pub symbol: u32,
    /// An `AttickStatus`.
    pub status: u8,
}

impl From<Prediction<'_>> for AttickPrediction {
    #[inline]
    fn from(prediction: Prediction) -> Self {
        let Prediction { symbol, sequence, time_ns, published_ns, status, model_version, outputs, .. } =
            prediction;
        let (output_count, status) = (outputs.len(), status as u8);
        let outputs = if outputs.is_empty() { std::ptr::null() } else { outputs.as_ptr() };
        Self { sequence, time_ns, published_ns, model_version, outputs, output_count, symbol, status }
    }
}

/// Where and how a model runs. All zeros means one CPU core in float32.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct AttickOptions {
    /// Cores that share each tick; 0 means 1.
    pub threads: u32,
    /// An `AttickDevice`.
    pub device: u8,
    /// Not zero for weights and cache in half precision.
    pub half: u8,
}

impl AttickOptions {
    pub(crate) fn checked(self) -> Result<Options, Exit> {
        let device = [Device::Cpu, Device::Cuda, Device::Reference].get(usize::from(self.device)).copied();
        let device = device.ok_or_else(|| wrong(format_args!("{} is not an AttickDevice", self.device)))?;
        Ok(Options {
            device,
            threads: self.threads.max(1) as usize,
            half: self.half != 0,
            ..Options::default()
        })
    }
}
