//! What a gateway's whole way adds to `small`: a MoldUDP64 datagram, through decoder, book, features, step
//! and ring, to a subscriber on another core, beside the bare step on the same rows. Then what a journal adds
//! to each event.

use std::hint::{black_box, spin_loop};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use attick::market::recording::{events, mold_packet, record};
use attick::market::{Format, Simulation, WireFormat};
use attick::{Config, Decoder, Engine, Event, Model, Options, Received, Subscriber, Writer};
use attick_bench::Latencies;
use attick_models::testing::{Transformer, model_file};
use core_affinity::CoreId;
use crossbeam_utils::CachePadded;

const DAY: Simulation = Simulation { seed: 0, symbols: 1, ticks: 200_000 };
/// The contenders take turns of this many datagrams or events, so that all meet the same machine.
const TURN: usize = 2_000;

/// The simulated day in ITCH, one message to a datagram.
fn datagrams(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let file = std::fs::read(record(Format::Itch, DAY, folder)?)?;
    let mut rest = &file[..];
    let mut packets = Vec::new();
    while let Some(&length) = rest.first_chunk::<2>() {
        let message =
            rest.split_off(..2 + usize::from(u16::from_be_bytes(length))).context("half a message")?;
        packets.push(mold_packet(1 + packets.len() as u64, &[message.into()]));
    }
    Ok(packets)
}

fn start(model: &Model, journal: Option<&Path>) -> Result<Engine> {
    let config = Config { max_symbols: Some(1), journal: journal.map(Into::into), ..Config::default() };
    let engine = Engine::new(model, config)?;
    engine.control().add_symbol("SIM")?;
    Ok(engine)
}

/// The newest tick that a listener has seen, and when.
#[derive(Default)]
struct Arrival {
    ticks: AtomicU64,
    time_ns: AtomicU64,
}

fn listen(mut subscribers: [Subscriber; 2], arrivals: &[CachePadded<Arrival>; 2], origin: Instant) {
    while subscribers[0].writer() == Writer::Running {
        for (subscriber, arrival) in subscribers.iter_mut().zip(arrivals) {
            if let Received::Prediction(prediction) = subscriber.poll() {
                arrival.time_ns.store(origin.elapsed().as_nanos() as u64, Release);
                arrival.ticks.store(prediction.sequence + 1, Release);
            }
        }
    }
}

/// The times of one gateway's ticks.
struct Times {
    to_subscriber: Latencies,
    /// Of the listener's word on its way back. It tells how far apart the host has put the two cores.
    reply: Latencies,
}

/// Hands in a turn's datagrams, times those that give one tick, and gives the rows that reached the model.
fn play(
    (engine, decoder): &mut (Engine, Decoder),
    turn: &[Vec<u8>],
    (arrival, origin): (&Arrival, Instant),
    times: &mut Times,
) -> Result<Vec<f32>> {
    let mut rows = Vec::new();
    for datagram in turn {
        let before = arrival.ticks.load(Acquire);
        let start_ns = origin.elapsed().as_nanos() as u64;
        engine.on_bytes(decoder, datagram, 1)?;
        let Some(answer) = engine.answer() else { continue };
        while arrival.ticks.load(Acquire) <= answer.prediction.sequence {
            spin_loop();
        }
        let end_ns = origin.elapsed().as_nanos() as u64;
        if answer.prediction.sequence == before && !answer.row.is_empty() {
            let arrival_ns = arrival.time_ns.load(Acquire);
            times.to_subscriber.record(arrival_ns.saturating_sub(start_ns));
            times.reply.record(end_ns.saturating_sub(arrival_ns));
            rows.extend(answer.row);
        }
    }
    Ok(rows)
}

fn time_datagrams(model: &Model, folder: &Path, other_core: CoreId) -> Result<()> {
    let datagrams = datagrams(folder)?;
    let mut stream = model.runner(Options::default())?.stream()?;
    let gateway = |journal| -> Result<_> {
        let engine = start(model, journal)?;
        let decoder = Decoder::new(engine.control(), WireFormat::Mold)?;
        Ok((engine, decoder))
    };
    let journal = folder.join("datagrams.journal");
    let gateways = [gateway(None)?, gateway(Some(&journal))?];
    let subscribers = [gateways[0].0.control().subscribe()?, gateways[1].0.control().subscribe()?];
    let arrivals = Default::default();
    let origin = Instant::now();
    let mut bare = Latencies::new();
    let [mut plain, mut journalled] =
        [(); 2].map(|()| Times { to_subscriber: Latencies::new(), reply: Latencies::new() });
    std::thread::scope(|scope| -> Result<()> {
        scope.spawn(|| {
            core_affinity::set_for_current(other_core);
            listen(subscribers, &arrivals, origin);
        });
        // Moved here, so that the listener ends however this does.
        let mut gateways = gateways;
        for turn in datagrams.chunks(TURN) {
            let rows = play(&mut gateways[0], turn, (&arrivals[0], origin), &mut plain)?;
            ensure!(
                rows == play(&mut gateways[1], turn, (&arrivals[1], origin), &mut journalled)?,
                "the rows differ"
            );
            for row in rows.chunks(model.inputs()) {
                let start = Instant::now();
                black_box(stream.step(row)?);
                bare.record(start.elapsed().as_nanos() as u64);
                stream.work_ahead()?;
            }
        }
        Ok(())
    })?;
    println!("bare step                     {bare}");
    println!("a word from core to core      p50 {} ns", plain.reply.p50_ns());
    for (name, times) in [("datagram to subscriber", plain), ("the same, with a journal", journalled)] {
        let whole = times.to_subscriber;
        println!("{name:<29} {whole}");
        println!("  added at p50                {} ns", whole.p50_ns() as i64 - bare.p50_ns() as i64);
    }
    Ok(())
}

/// The median, over the turns, of the time that a journal adds to an event. That includes recording its
/// prediction.
fn time_journal(model: &Model, folder: &Path) -> Result<()> {
    let day: Vec<Event> = events(DAY).collect();
    let mut engines = [start(model, None)?, start(model, Some(&folder.join("events.journal")))?];
    let mut added_ns = Vec::new();
    for (round, turn) in day.chunks(TURN).enumerate() {
        let mut times = [Duration::ZERO; 2];
        for index in [round % 2, 1 - round % 2] {
            let start = Instant::now();
            turn.iter().try_for_each(|event| engines[index].on_event(event))?;
            times[index] = start.elapsed();
        }
        added_ns.push((times[1].as_nanos() as f64 - times[0].as_nanos() as f64) / turn.len() as f64);
    }
    ensure!(engines[1].control().counters().journal_lost_records == 0, "the journal has a hole");
    added_ns.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| added_ns[quarter * added_ns.len() / 4]);
    println!("a journal adds to an event    {median:.0} ns (quartiles {low:.0} and {high:.0})");
    Ok(())
}

fn main() -> Result<()> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let [own_core, other_core, ..] = cores[..] else { anyhow::bail!("two cores are needed") };
    // First, so that the journal's writer keeps off this core.
    ensure!(core_affinity::set_for_current(own_core), "cannot pin a thread");
    let model = Model::from_file(&model_file(Transformer::SMALL.graph(0), Some(r#"{"levels": 10}"#)))?;
    let folder = tempfile::tempdir()?;
    time_datagrams(&model, folder.path(), other_core)?;
    time_journal(&model, folder.path())
}
