//! From event to subscriber nothing is allocated or freed and no system call is made, whatever else goes on.
//!
//! Each test runs in a second process, so that it sees only its own threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use attick::market::WireFormat;
use attick::{Config, Control, Decoder, Engine, Event, Received, Shadow, Subscriber, TickError};

use crate::child::{self, Child};
use crate::support::*;

const TICK_THREAD: &str = "attick-ticks";

static COUNTING: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicU64 = AtomicU64::new(0);

/// Counts the calls of the threads that handle ticks.
struct Counting;

fn count() {
    if COUNTING.load(Relaxed) {
        let mut name = [0_u8; 16];
        // SAFETY: a thread's name has at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        let handles_ticks = name.starts_with(TICK_THREAD.as_bytes()) || name.starts_with(b"attick-worker");
        CALLS.fetch_add(handles_ticks.into(), Relaxed);
    }
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count();
        // SAFETY: the contract is the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count();
        // SAFETY: the contract is the caller's.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Day {
    engine: Engine,
    subscriber: Subscriber,
    events: Vec<Event>,
    decoder: Decoder,
    itch: Vec<u8>,
    operator: thread::JoinHandle<()>,
}

const FLOWS: &str = r#"{"levels": 1, "columns": ["levels", "trade_flow"], "extra": ["position"]}"#;
/// The symbol that comes as bytes.
const WIRE: &[u8; 8] = b"S3      ";

/// ITCH messages that add orders to both sides, and delete them all again.
fn itch_orders() -> Vec<u8> {
    let message = |letter: u8, fields: &[&[u8]]| {
        // The stock's locate code, and then zeros for the tracking number and the time.
        let body = [&[letter, 0, 1][..], &[0; 8], &fields.concat()].concat();
        [&(body.len() as u16).to_be_bytes()[..], &body].concat()
    };
    let add = |id: u64| {
        let (side, price) = if id.is_multiple_of(2) { (b"B", 10_000_u32) } else { (b"S", 10_100) };
        message(b'A', &[&id.to_be_bytes(), side, &100_u32.to_be_bytes(), WIRE, &price.to_be_bytes()])
    };
    (1..40).map(add).chain((1..40_u64).map(|id| message(b'D', &[&id.to_be_bytes()]))).flatten().collect()
}

/// Swaps the model three times, once for a window model, with every other operation in between.
fn operate(control: &Control, checkpoint: &Path) {
    control.add_model(&recurrent_model(FLOWS), None).unwrap();
    for next in [model(2, DEEPER), window_model(4, TOP, 0), model(3, TOP)] {
        let visitor = control.add_symbol("VISITOR").unwrap();
        let challenger = control.add_model(&next, None).unwrap();
        control.swap_on_trial(&next).unwrap();
        control.roll_back().unwrap();
        control.swap(&next).unwrap();
        let pending = control.checkpoint(checkpoint).unwrap();
        control.reset_symbol(1).unwrap();
        control.remove_symbol(visitor).unwrap();
        pending.wait().unwrap();
        challenger.remove_model().unwrap();
        eventually(|| control.swap_remaining().is_none());
    }
    eventually(|| control.counters().shadow_checked > 0);
}

impl Day {
    fn new(config: Config, ring: &Path) -> Self {
        let journal = Some(ring.with_extension("journal"));
        let config =
            Config { shadow: Some(Shadow::default()), publish: Some(ring.into()), journal, ..config };
        let (mut engine, subscriber) = start(&model(1, TOP), config, 4);
        let control = engine.control().clone();
        let checkpoint = ring.with_extension("checkpoint");
        let itch = itch_orders();
        let mut decoder = Decoder::new(&control, WireFormat::Itch).unwrap();
        engine.on_bytes(&mut decoder, &itch, 0).unwrap();
        Self {
            engine,
            subscriber,
            events: [&[Event::extra(0, 0, "position", 1.0)][..], &simulate(3, 300)].concat(),
            decoder,
            itch,
            operator: thread::spawn(move || operate(&control, &checkpoint)),
        }
    }

    /// Replays the day, singly and in batches, until the operator is done, and then once more.
    fn trade(&mut self) {
        let mut received = 0;
        let mut last_round = false;
        while !std::mem::replace(&mut last_round, self.operator.is_finished()) {
            for (index, event) in self.events.iter().enumerate() {
                let hand_in = if index % 100 < 50 { Engine::on_event } else { Engine::push_event };
                while let Err(error) = hand_in(&mut self.engine, event) {
                    assert!(matches!(error, TickError::QueueFull));
                }
                received += u64::from(matches!(self.subscriber.poll(), Received::Prediction(_)));
                std::hint::black_box((self.subscriber.newest(0), self.engine.answer(), self.engine.book(0)));
                self.engine.keep_warm();
            }
            for piece in self.itch.chunks(50) {
                self.engine.on_bytes(&mut self.decoder, piece, 0).unwrap();
            }
        }
        assert!(received > 0 && self.subscriber.newest(3).is_some());
    }
}

fn on_tick_thread(work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        _ = thread::Builder::new().name(TICK_THREAD.into()).spawn_scoped(scope, work).unwrap()
    });
}

/// The calls to the allocator that the threads which handle ticks make during `work`.
pub fn allocator_calls_in(work: impl FnOnce() + Send) -> u64 {
    on_tick_thread(|| {
        COUNTING.store(true, Relaxed);
        work();
        COUNTING.store(false, Relaxed);
    });
    CALLS.swap(0, Relaxed)
}

#[test]
fn no_tick_allocates_or_frees() {
    let Some(ring) = child::role() else {
        return assert!(Child::start(&tempfile::tempdir().unwrap().path().join("ring")).wait().success());
    };
    assert_eq!(allocator_calls_in(|| drop(std::hint::black_box(Box::new(1)))), 2, "the count works");
    for config in [inline(), threaded()] {
        let mut day = Day::new(config, &ring);
        assert_eq!(allocator_calls_in(|| day.trade()), 0);
        day.operator.join().unwrap();
    }
    child::announce_ready();
}

/// From now on the kernel kills this process if this thread makes a system call. The exceptions are ending
/// the process and reading the clock, which is a system call only on machines with no usable time-stamp
/// counter.
fn forbid_system_calls() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
    let step = |code: u32, jt, k: u32| sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 2, libc::SYS_exit_group as u32),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_clock_gettime as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_KILL_PROCESS),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the call takes only numbers. It keeps a kill from leaving a core file.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0) }, 0);
    // SAFETY: the call takes only numbers.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) }, 0);
    // SAFETY: the filter and its steps outlive the call, which copies them.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) }, 0);
}

#[test]
fn no_tick_makes_a_system_call() {
    let Some(ring) = child::role() else {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(Child::start(&folder.path().join("planted")).wait().signal(), Some(libc::SIGSYS));
        return assert_eq!(Child::start(&folder.path().join("ring")).wait().code(), Some(0));
    };
    let mut day = Day::new(inline(), &ring);
    let last_version = model(3, TOP).version();
    child::announce_ready();
    on_tick_thread(|| {
        forbid_system_calls();
        if ring.ends_with("planted") {
            thread::yield_now();
        }
        day.trade();
        let swapped = day.subscriber.newest(0).is_some_and(|newest| newest.model_version == last_version);
        // SAFETY: ending the process at once leaves nothing to go wrong.
        unsafe { libc::_exit(i32::from(!swapped)) }
    });
}
