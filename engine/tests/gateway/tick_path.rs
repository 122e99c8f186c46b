//! From event to subscriber nothing is allocated or freed and no system call is made, whatever else goes on.
//!
//! Each test runs in a second process, so that it sees only its own threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use attick::{Config, Control, Engine, Event, Received, Shadow, Subscriber, TickError};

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
    operator: thread::JoinHandle<()>,
}

/// Swaps the model three times, once for a window model, with every other operation in between.
fn operate(control: &Control) {
    for next in [model(2, DEEPER), window_model(4, TOP, 0), model(3, TOP)] {
        let extra = control.add_symbol("EXTRA").unwrap();
        control.swap(&next).unwrap();
        control.reset_symbol(1).unwrap();
        control.remove_symbol(extra).unwrap();
        eventually(|| control.swap_remaining().is_none());
    }
    eventually(|| control.counters().shadow_checked > 0);
}

impl Day {
    fn new(config: Config, ring: &Path) -> Self {
        let config = Config { shadow: Some(Shadow::default()), publish: Some(ring.into()), ..config };
        let (engine, subscriber) = start(&model(1, TOP), config, 3);
        let control = engine.control().clone();
        Self {
            engine,
            subscriber,
            events: simulate(3, 2000),
            operator: thread::spawn(move || operate(&control)),
        }
    }

    /// Replays the day, singly and in batches, until the operator is done, and then once more.
    fn trade(&mut self) {
        let (mut received, mut last_round) = (0, false);
        while !std::mem::replace(&mut last_round, self.operator.is_finished()) {
            for (index, event) in self.events.iter().enumerate() {
                let hand_in = if index % 100 < 50 { Engine::on_event } else { Engine::push_event };
                while let Err(error) = hand_in(&mut self.engine, event) {
                    assert!(matches!(error, TickError::QueueFull));
                }
                received += u64::from(matches!(self.subscriber.poll(), Received::Prediction(_)));
                std::hint::black_box(self.subscriber.newest(0));
            }
        }
        assert!(received > 0);
    }
}

fn on_tick_thread(work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        _ = thread::Builder::new().name(TICK_THREAD.into()).spawn_scoped(scope, work).unwrap()
    });
}

#[test]
fn no_tick_allocates_or_frees() {
    let Some(ring) = child::role() else {
        return assert!(Child::start(&tempfile::tempdir().unwrap().path().join("ring")).wait().success());
    };
    let calls_in = |work: &mut (dyn FnMut() + Send)| {
        on_tick_thread(|| {
            COUNTING.store(true, Relaxed);
            work();
            COUNTING.store(false, Relaxed);
        });
        CALLS.swap(0, Relaxed)
    };
    assert_eq!(calls_in(&mut || drop(std::hint::black_box(Box::new(1)))), 2, "the count works");
    for config in [inline(), threaded()] {
        let mut day = Day::new(config, &ring);
        assert_eq!(calls_in(&mut || day.trade()), 0);
        day.operator.join().unwrap();
    }
    child::announce_ready();
}

/// From now on the kernel kills this process if this thread makes a system call. The exceptions are ending the
/// process and reading the clock, which is a system call only on machines with no usable time-stamp counter.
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
    let (mut day, last_version) = (Day::new(inline(), &ring), model(3, TOP).version());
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
