//! `attick tail`: the predictions that another process publishes, as CSV.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Stdout, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use attick::predictions::RingError;
use attick::{Prediction, Received, Subscriber, Writer};

use attick_replay::output::CsvWriter;
use attick_replay::printable;

const COLUMNS: [&str; 6] = ["symbol", "sequence", "time_ns", "status", "published_ns", "model_version"];
const IDLE_PAUSE: Duration = Duration::from_millis(1);

#[derive(clap::Args)]
pub struct Args {
    /// The file given to `replay --publish`, or to an engine
    #[arg(value_name = "FILE")]
    ring: PathBuf,

    /// Keeps only this symbol; may be repeated
    #[arg(long = "symbol", value_name = "NAME")]
    symbols: Vec<String>,

    /// Prints each symbol's newest prediction, and stops
    #[arg(long, conflicts_with_all = ["from_start", "follow"])]
    newest: bool,

    /// Begins with the oldest predictions in the ring, not with the next
    #[arg(long)]
    from_start: bool,

    /// Waits for a writer to start, and for the next one when it ends
    #[arg(long, short)]
    follow: bool,

    /// Stops after this many predictions
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
}

/// The names behind the symbol ids in a ring.
struct SymbolNames {
    /// A reader of its own, since a prediction borrows the one that it came from.
    directory: Subscriber,
    known: HashMap<u32, String>,
}

impl SymbolNames {
    fn new(subscriber: &Subscriber) -> Self {
        Self { directory: subscriber.clone(), known: HashMap::new() }
    }

    fn of(&mut self, symbol: u32) -> &str {
        self.known.entry(symbol).or_insert_with(|| self.directory.symbol_label(symbol))
    }
}

struct Printer<'a> {
    csv: CsvWriter<Stdout>,
    symbols: &'a [String],
    output_names: Vec<String>,
    rows_left: u64,
}

impl Printer<'_> {
    fn print(&mut self, name: &str, prediction: Prediction) -> io::Result<()> {
        let wanted =
            self.symbols.is_empty() || self.symbols.iter().any(|kept| kept.eq_ignore_ascii_case(name));
        if !wanted || self.rows_left == 0 {
            return Ok(());
        }
        self.rows_left -= 1;
        let Prediction { sequence, time_ns, published_ns, status, model_version, outputs, .. } = prediction;
        self.csv.text(name).integer(sequence).integer(time_ns).text(status.name()).integer(published_ns);
        self.csv.text(&format!("{model_version:016x}")).floats(outputs);
        self.csv.empty(self.output_names.len() - outputs.len()).end_row()
    }

    /// Prints until the writer is gone or enough is printed, and says what had become of the writer.
    fn print_all(&mut self, subscriber: &mut Subscriber) -> io::Result<Writer> {
        let mut names = SymbolNames::new(subscriber);
        let mut writer = Writer::Running;
        while self.rows_left > 0 {
            match subscriber.poll() {
                Received::Prediction(prediction) => self.print(names.of(prediction.symbol), prediction)?,
                Received::Missed(count) => writeln!(io::stderr(), "attick: missed {count} predictions")?,
                Received::Empty if writer != Writer::Running => return self.csv.flush().map(|()| writer),
                Received::Empty => {
                    self.csv.flush()?;
                    std::thread::sleep(IDLE_PAUSE);
                    writer = subscriber.writer();
                }
            }
        }
        self.csv.flush().map(|()| Writer::Running)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = printable(&args.ring.to_string_lossy()).into_owned();
    let (mut subscriber, waited) = open(&args)?;
    let output_names = subscriber.output_names().to_vec();
    let csv =
        CsvWriter::new(io::stdout(), COLUMNS.map(String::from).into_iter().chain(output_names.clone()))?;
    let mut printer =
        Printer { csv, symbols: &args.symbols, output_names, rows_left: args.count.unwrap_or(u64::MAX) };
    if args.newest {
        for (symbol, name) in subscriber.symbols().collect::<Vec<_>>() {
            subscriber.newest(symbol).map(|prediction| printer.print(&name, prediction)).transpose()?;
        }
        printer.csv.flush()?;
    } else if args.from_start || waited {
        subscriber.rewind();
    }
    loop {
        let writer = if args.newest { subscriber.writer() } else { printer.print_all(&mut subscriber)? };
        match writer {
            Writer::Running => return Ok(()),
            Writer::Died if !args.follow => bail!("{path}: the writer died"),
            Writer::Died => writeln!(io::stderr(), "attick: {path}: the writer died")?,
            Writer::Closed | Writer::Restarted => {
                writeln!(io::stderr(), "attick: {path}: the writer has ended")?
            }
        }
        if !args.follow {
            return Ok(());
        }
        while subscriber.writer() != Writer::Restarted {
            std::thread::sleep(IDLE_PAUSE);
        }
        subscriber = open(&args)?.0;
        subscriber.rewind();
        let expected = &printer.output_names;
        let found = subscriber.output_names();
        ensure!(
            expected == found,
            "{path}: expected the outputs {expected:?}, but the new writer has {found:?}"
        );
        writeln!(io::stderr(), "attick: {path}: a new writer has started")?;
    }
}

/// Opens the ring, and tells whether it had to wait for it to be made.
fn open(args: &Args) -> Result<(Subscriber, bool), RingError> {
    let mut waited = false;
    loop {
        match Subscriber::open(&args.ring) {
            Err(RingError::File { cause, .. }) if args.follow && cause.kind() == ErrorKind::NotFound => {
                waited = true;
                std::thread::sleep(IDLE_PAUSE);
            }
            opened => return Ok((opened?, waited)),
        }
    }
}
