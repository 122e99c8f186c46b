//! The thread that stands in for a gateway's subscriber: it notes when each prediction arrives, and does
//! nothing else that could delay the next.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use attick::{Received, Subscriber, Writer};
use attick_bench::Stall;
use rtrb::Producer;

/// Empty polls between two readings of the clock, by which a stall is found. They take a microsecond or two.
const POLLS_A_READING: u32 = 64;
/// Empty polls before the core is offered to others, which matters on a busy machine.
const POLLS_A_YIELD: u32 = 4096;

pub struct Arrival {
    pub time: Instant,
    /// The consumer was without its core until then.
    pub stall: Option<Stall>,
}

/// Returns once the thread runs, so that the first ticks are not charged with its start. It ends with the
/// ring.
pub fn start(subscriber: Subscriber, arrivals: Producer<Arrival>) -> anyhow::Result<()> {
    let (ready, is_ready) = mpsc::channel();
    thread::Builder::new().spawn(move || consume(subscriber, arrivals, ready))?;
    Ok(is_ready.recv()?)
}

fn consume(mut subscriber: Subscriber, mut arrivals: Producer<Arrival>, ready: mpsc::Sender<()>) {
    let mut last_reading = Instant::now();
    let mut last_stall = None;
    let mut read_clock = || {
        let time = Instant::now();
        last_stall = Stall::while_waiting(std::mem::replace(&mut last_reading, time), time).or(last_stall);
        Arrival { time, stall: last_stall.filter(|stall| stall.ends_at(time)) }
    };
    let _ = ready.send(());
    let mut empty_polls = 0;
    loop {
        match subscriber.poll() {
            Received::Prediction(_) if arrivals.push(read_clock()).is_ok() => empty_polls = 0,
            Received::Prediction(_) | Received::Missed(_) => return,
            Received::Empty if empty_polls < POLLS_A_YIELD => {
                empty_polls += 1;
                if empty_polls % POLLS_A_READING == 0 {
                    read_clock();
                }
                std::hint::spin_loop();
            }
            Received::Empty => {
                if subscriber.writer() != Writer::Running && arrivals.is_abandoned() {
                    return;
                }
                empty_polls = 0;
                thread::yield_now();
            }
        }
    }
}
