//! Book speed, the wire decoders and peak memory, on a simulated day with 5,000 symbols.
//!
//! `cargo bench -p attick-bench --bench feeds --features hftbacktest -- [PART...]`, where a part is
//! `books`, `wire`, `memory` or `python` (which runs only if PYTHON names an interpreter with
//! the peers in bench/peers/itch_readers.py). The recordings (1 GB) stay in `target/tmp/feeds`.

#[cfg(feature = "hftbacktest")]
mod peer;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use attick_market::{
    Decoder, Event, Feed, FeedOptions, Format, Limits, Market, Simulation, WireFormat, play_as_mold,
    recording,
};

const SYMBOLS: u32 = 5000;
const DAY: Simulation = Simulation { seed: 2, symbols: SYMBOLS, ticks: 10_000_000 };
const RUNS: usize = 3;
const MBO_RECORD_BYTES: usize = 56;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, path] = &arguments[..]
        && flag == "--peak"
    {
        return print_peak(Path::new(path));
    }
    let parts: [(&str, fn() -> _); 4] =
        [("books", books), ("wire", wire), ("memory", memory), ("python", python_peers)];
    let chosen = parts
        .iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|argument| argument == name));
    chosen.into_iter().try_for_each(|(_, run)| run())
}

/// The recording's path. It is written the first time.
fn recorded(format: Format, simulation: Simulation) -> Result<PathBuf> {
    let Simulation { symbols, ticks, .. } = simulation;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("feeds/{format}-{symbols}-{ticks}"));
    if !folder.exists() {
        let unfinished = folder.with_extension("unfinished");
        std::fs::create_dir_all(&unfinished)?;
        recording::record(format, simulation, &unfinished)?;
        std::fs::rename(unfinished, &folder)?;
    }
    Ok(folder)
}

/// The least time of a few runs, in seconds, and the last run's result.
fn best_of<T>(mut run: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut runs = (0..RUNS).map(|_| {
        let start = Instant::now();
        run().map(|result| (start.elapsed().as_secs_f64(), result))
    });
    let first = runs.next().context("no runs")??;
    runs.try_fold(first, |(least, _), next| next.map(|(seconds, result)| (least.min(seconds), result)))
}

/// From opening the file to the last book. Gives the ticks.
fn replay(path: &Path) -> Result<u64> {
    let mut feed = Feed::open(&[path], FeedOptions::default())?;
    let mut ticks = 0;
    let anomalies = feed.for_each_tick(|_, tick| {
        ticks += 1;
        black_box(tick.status);
        anyhow::Ok(())
    })?;
    ensure!(anomalies == Default::default(), "{}: {anomalies}", path.display());
    Ok(ticks)
}

fn python_peers() -> Result<()> {
    let Some(python) = std::env::var_os("PYTHON") else {
        println!("skipped the Python peers: PYTHON is not set");
        return Ok(());
    };
    let path = recorded(Format::Itch, Simulation { ticks: DAY.ticks / 10, ..DAY })?.join(Format::Itch.name());
    let (seconds, messages) = best_of(|| replay(&path))?;
    println!("{:36} {:7.2} M messages/s", "attick: decode, all books", messages as f64 / seconds / 1e6);
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/itch_readers.py");
    ensure!(Command::new(python).arg(script).arg(path).arg("SIM100").status()?.success(), "a peer failed");
    Ok(())
}

/// Each symbol's best bid and ask after the last event, in cents.
type Tops = Vec<[i64; 2]>;

fn books() -> Result<()> {
    for symbols in [1, SYMBOLS] {
        let events: Vec<Event> = recording::events(Simulation { symbols, ticks: 5_000_000, ..DAY }).collect();
        let report = |name: &str, seconds: f64| {
            println!(
                "book only, {symbols:4} symbols, {name:34} {:6.1} ns an event",
                seconds * 1e9 / events.len() as f64
            );
        };
        let replay = |look_ahead: bool| {
            let mut market = Market::new(Limits::default())?;
            for (at, event) in events.iter().enumerate() {
                if look_ahead {
                    market.prefetch(&events[at..]);
                }
                black_box(market.apply(event)?.map(|tick| tick.status));
            }
            let books = (0..symbols).map(|symbol| market.book(symbol));
            Ok(books
                .map(|book| {
                    [book.bids, book.asks]
                        .map(|side| side.first().map_or(0, |level| level.price / 10_000_000))
                })
                .collect::<Tops>())
        };
        let (seconds, tops) = best_of(|| replay(true))?;
        report("attick, looking ahead as in a file", seconds);
        report("attick, an event at a time", best_of(|| replay(false))?.0);
        ensure!(tops.iter().all(|[bid, ask]| bid <= ask), "a book is crossed");
        #[cfg(feature = "hftbacktest")]
        for (name, replay) in peer::DEPTHS {
            let (seconds, peer_tops) = best_of(|| replay(&events, symbols))?;
            ensure!(peer_tops == tops, "{name} ends with other books");
            report(name, seconds);
        }
    }
    Ok(())
}

/// A message of each wire format into its events, one call a message, as a gateway gets them.
fn wire() -> Result<()> {
    let simulation = Simulation { symbols: 100, ticks: 300_000, ..DAY };
    let itch = recorded(Format::Itch, simulation)?;
    let mut datagrams = Vec::new();
    play_as_mold(&[itch], FeedOptions::default(), |packet| {
        datagrams.push(packet.bytes.to_vec());
        anyhow::Ok(())
    })?;
    let bytes_of =
        |format: Format| anyhow::Ok(std::fs::read(recorded(format, simulation)?.join(format.name()))?);
    let records = bytes_of(Format::Dbn)?.chunks(MBO_RECORD_BYTES).map(<[u8]>::to_vec).collect();
    let lines = bytes_of(Format::Binance)?.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    for (format, pieces) in
        [(WireFormat::Mold, datagrams), (WireFormat::Dbn, records), (WireFormat::Binance, lines)]
    {
        let (seconds, ()) = best_of(|| {
            let mut decoder = Decoder::new(format);
            (0..simulation.symbols)
                .for_each(|symbol| decoder.serve(&Simulation::symbol_name(symbol), symbol));
            Ok(pieces
                .iter()
                .try_for_each(|piece| decoder.decode(piece, 0, |events, _| _ = black_box(events)))?)
        })?;
        println!("wire, {format:8} {:6.1} ns a call", seconds * 1e9 / pieces.len() as f64);
    }
    Ok(())
}

/// Each in a process of its own, as a peak never comes down.
fn memory() -> Result<()> {
    for format in [Format::Itch, Format::Dbn] {
        for ticks in [DAY.ticks / 10, DAY.ticks] {
            let path = recorded(format, Simulation { ticks, ..DAY })?;
            let child = Command::new(std::env::current_exe()?).arg("--peak").arg(path).output()?;
            ensure!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
            print!("peak memory, {format:4} {ticks:8} ticks: {}", String::from_utf8_lossy(&child.stdout));
        }
    }
    Ok(())
}

fn print_peak(path: &Path) -> Result<()> {
    replay(path)?;
    let status =
        std::fs::read_to_string("/proc/self/status").context("peak memory is read from Linux's /proc")?;
    println!("{}", status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?.trim());
    Ok(())
}
