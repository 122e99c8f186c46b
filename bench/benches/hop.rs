//! One hop of the prediction ring beside other queues: half the round trip of a prediction between two pinned
//! cores. `--features iceoryx` adds iceoryx2, which is slow to build.

use std::hint::spin_loop;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use attick::predictions::{Publisher, Ring, Shape};
use attick::{Prediction, Received, Status, Subscriber};
use attick_bench::Latencies;
use core_affinity::CoreId;
use crossbeam_queue::ArrayQueue;

const CAPACITY: usize = 1024;
const TRIPS: u64 = 100_000;
/// The contenders take turns, since a virtual machine's cores move about.
const ROUNDS: usize = 10;

/// As large as a prediction with three outputs.
const MESSAGE_WORDS: usize = 13;

/// The first word counts.
type Message = [u64; MESSAGE_WORDS];

/// One side of a two-way connection.
trait End {
    fn send(&mut self, count: u64);
    fn try_receive(&mut self) -> Option<u64>;

    fn receive(&mut self) -> u64 {
        loop {
            if let Some(count) = self.try_receive() {
                return count;
            }
            spin_loop();
        }
    }
}

impl End for (Publisher, Subscriber) {
    fn send(&mut self, sequence: u64) {
        let outputs = &[0.1, 0.2, 0.7];
        self.0.publish(&Prediction { sequence, status: Status::Ok, outputs, ..Prediction::default() });
    }

    fn try_receive(&mut self) -> Option<u64> {
        if let Received::Prediction(prediction) = self.1.poll() { Some(prediction.sequence) } else { None }
    }
}

impl End for [Arc<ArrayQueue<Message>>; 2] {
    fn send(&mut self, count: u64) {
        self[0].push([count; MESSAGE_WORDS]).expect("one message is in flight");
    }

    fn try_receive(&mut self) -> Option<u64> {
        self[1].pop().map(|message| std::hint::black_box(message)[0])
    }
}

impl End for (rtrb::Producer<Message>, rtrb::Consumer<Message>) {
    fn send(&mut self, count: u64) {
        self.0.push([count; MESSAGE_WORDS]).expect("one message is in flight");
    }

    fn try_receive(&mut self) -> Option<u64> {
        self.1.pop().ok().map(|message| std::hint::black_box(message)[0])
    }
}

#[cfg(feature = "iceoryx")]
mod iceoryx {
    use iceoryx2::port::{publisher::Publisher, subscriber::Subscriber};
    use iceoryx2::prelude::*;

    use super::{End, Message, Path, Result};

    pub struct Ports(Publisher<ipc::Service, Message, ()>, Subscriber<ipc::Service, Message, ()>);

    pub fn connect(outgoing: &Path, incoming: &Path) -> Result<Ports> {
        set_log_level(LogLevel::Error);
        let node =
            NodeBuilder::new().signal_handling_mode(SignalHandlingMode::Disabled).create::<ipc::Service>()?;
        let service = |path: &Path| -> Result<_> {
            let name = ServiceName::new(&path.to_string_lossy())?;
            Ok(node.service_builder(&name).publish_subscribe::<Message>().open_or_create()?)
        };
        let publisher = service(outgoing)?.publisher_builder().create()?;
        Ok(Ports(publisher, service(incoming)?.subscriber_builder().create()?))
    }

    impl End for Ports {
        fn send(&mut self, count: u64) {
            self.0
                .loan_uninit()
                .expect("a free sample")
                .write_payload([count; MESSAGE_WORDS])
                .send()
                .expect("a connection");
        }

        fn try_receive(&mut self) -> Option<u64> {
            self.1.receive().expect("a connection").map(|sample| std::hint::black_box(*sample)[0])
        }
    }
}

fn pin(index: usize, cores: &[CoreId]) {
    assert!(core_affinity::set_for_current(cores[index]), "cannot pin a thread");
}

fn echo(mut end: impl End) {
    for _ in 0..TRIPS {
        let count = end.receive();
        end.send(count);
    }
}

fn time_trips(mut end: impl End, hops: &mut Latencies) {
    let clock = quanta::Clock::new();
    for count in 0..TRIPS {
        let start = clock.raw();
        end.send(count);
        assert_eq!(end.receive(), count);
        hops.record(clock.delta_as_nanos(start, clock.raw()) / 2);
    }
}

fn between_threads<E: End + Send>([near, far]: [E; 2], cores: &[CoreId], hops: &mut Latencies) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            pin(1, cores);
            echo(far);
        });
        time_trips(near, hops);
    });
}

fn ring(path: Option<&Path>) -> Result<(Ring, Publisher)> {
    let shape = Shape { lanes: 1, capacity: CAPACITY, outputs: 3, max_symbols: 1, run: 1 };
    let (ring, mut publishers) = Ring::create(shape, &["down", "flat", "up"].map(String::from), path)?;
    Ok((ring, publishers.remove(0)))
}

/// Waits until the other process has made `path`.
fn wait_for(path: &Path) -> Result<()> {
    let appeared = (0..10_000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        path.exists()
    });
    ensure!(appeared, "the other process did not make {}", path.display());
    Ok(())
}

/// Runs one process's side of `transport`: the timing side if it has `hops`, else the echo.
fn one_side(transport: &str, folder: &Path, hops: Option<&mut Latencies>) -> Result<()> {
    fn play(end: impl End, [ours, theirs]: [&Path; 2], hops: Option<&mut Latencies>) -> Result<()> {
        std::fs::write(ours.with_extension("ready"), "")?;
        wait_for(&theirs.with_extension("ready"))?;
        match hops {
            Some(hops) => time_trips(end, hops),
            None => echo(end),
        }
        Ok(())
    }
    let [ours, theirs] =
        if hops.is_some() { ["out", "back"] } else { ["back", "out"] }.map(|name| folder.join(name));
    match transport {
        #[cfg(feature = "iceoryx")]
        "iceoryx2" => play(iceoryx::connect(&ours, &theirs)?, [&ours, &theirs], hops),
        _ => {
            let publisher = ring(Some(&ours))?.1;
            wait_for(&theirs)?;
            play((publisher, Subscriber::open(&theirs)?), [&ours, &theirs], hops)
        }
    }
}

fn between_processes(transport: &str, cores: &[CoreId], hops: &mut Latencies) -> Result<()> {
    let folder = tempfile::tempdir_in("/dev/shm")?;
    // The child inherits the core that this thread is on when it starts.
    pin(1, cores);
    let mut child = Command::new(std::env::current_exe()?).arg(transport).arg(folder.path()).spawn()?;
    pin(0, cores);
    one_side(transport, folder.path(), Some(hops))?;
    ensure!(child.wait()?.success(), "the echoing process failed");
    Ok(())
}

fn main() -> Result<()> {
    if let [_, transport, folder] = &std::env::args().collect::<Vec<_>>()[..] {
        return one_side(transport, Path::new(folder), None);
    }
    let cores =
        core_affinity::get_core_ids().filter(|cores| cores.len() >= 2).context("two cores are needed")?;
    pin(0, &cores);
    let names = [
        "threads: attick",
        "threads: ArrayQueue",
        "threads: rtrb",
        "processes: attick",
        "processes: iceoryx2",
    ];
    let mut hops = names.map(|_| Latencies::new());
    for _ in 0..ROUNDS {
        let out = ring(None)?;
        let back = ring(None)?;
        between_threads([(out.1, back.0.subscribe()), (back.1, out.0.subscribe())], &cores, &mut hops[0]);
        let [out, back] = [(); 2].map(|()| Arc::new(ArrayQueue::new(CAPACITY)));
        between_threads([[out.clone(), back.clone()], [back, out]], &cores, &mut hops[1]);
        let [out, back] = [(); 2].map(|()| rtrb::RingBuffer::new(CAPACITY));
        between_threads([(out.0, back.1), (back.0, out.1)], &cores, &mut hops[2]);
        between_processes("attick", &cores, &mut hops[3])?;
        if cfg!(feature = "iceoryx") {
            between_processes("iceoryx2", &cores, &mut hops[4])?;
        }
    }
    for (name, hops) in names.iter().zip(&hops).filter(|(_, hops)| hops.count() > 0) {
        println!("{name:<20} {hops}");
    }
    Ok(())
}
