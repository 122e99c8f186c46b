//! One part of a feed, a file or a LOBSTER pair, and when it starts.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use crate::decode::error::Result;
use crate::files::open::open_file;
use crate::files::opening::Opening;
use crate::files::options::FeedOptions;
use crate::files::paths::pairs::Partners;
use crate::files::paths::streams::is_regular;
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;
use crate::new_day::is_time_of_day;

/// A file whose first records have no time, such as a live session's symbol mappings, gets this many to show
/// one.
const MAX_UNTIMED_RECORDS: usize = 1 << 16;

/// What the time of a part's first record counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Epoch,
    Midnight,
    /// The epoch, on the clock of the machine that captured the packets. Its ticks are on another.
    Capture,
}

#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub time_ns: i64,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub path: PathBuf,
    /// The file that is, or is named as, the other half of a LOBSTER pair.
    pub partner: Option<PathBuf>,
    /// The partner is known to be read with this file, and is not a part of its own.
    pub is_pair: bool,
    /// Unknown for a pipe, for a file with no times or with a damaged start, and for a feed's only file.
    pub start: Option<Start>,
    /// The depth that it records, if it has been looked at.
    pub levels: Option<usize>,
    /// It has been seen to hold only trades, which are merged into other parts' books.
    pub is_of_trades: bool,
}

impl Part {
    /// Opens it for a look that leaves the feed's own state alone.
    pub fn look(&self, options: &FeedOptions, scratch: &mut Sink) -> Result<Box<dyn Reader>> {
        open_file(
            &mut Opening::new(&self.path, self.partner.as_deref(), None, &options.purpose),
            options,
            scratch,
        )
    }

    pub fn starts_from(&self, origin: Origin) -> bool {
        self.start.is_some_and(|start| start.origin == origin)
    }

    /// For a clock that counts from midnight: the date in the path, as the number 20240131.
    pub fn date(&self) -> Option<u32> {
        let mut names = self.path.iter().rev().filter(|_| self.starts_from(Origin::Midnight));
        names.find_map(|name| date_in(name.to_str()?))
    }

    /// Learns its start. A file that cannot be read keeps its place, and fails when its turn comes.
    fn probe(&mut self, next: Option<&Path>, options: &FeedOptions, scratch: &mut Sink) {
        let mut opening = Opening::new(&self.path, self.partner.as_deref(), next, &options.purpose);
        let Ok(mut reader) = open_file(&mut opening, options, scratch) else { return };
        if let Some(partner) = opening.taken {
            self.partner = Some(partner.into());
            self.is_pair = true;
        }
        self.levels = reader.levels();
        self.is_of_trades = reader.gives() == Gives::Trades;
        let stamps = std::iter::from_fn(|| reader.skim().ok().flatten());
        let Some(time_ns) = stamps.take(MAX_UNTIMED_RECORDS).find_map(|stamp| stamp.time_ns) else { return };
        let origin = match reader.capture_time_ns() {
            Some(_) => Origin::Capture,
            None if is_time_of_day(time_ns) => Origin::Midnight,
            None => Origin::Epoch,
        };
        self.start = Some(Start { time_ns, origin });
    }
}

/// Looks at the start of each file, and makes one part of the halves of each pair.
pub fn survey(files: &[PathBuf], options: &FeedOptions) -> Vec<Part> {
    let mut places = HashMap::<PathBuf, VecDeque<usize>>::new();
    for (place, file) in files.iter().enumerate() {
        places.entry(real_path(file)).or_default().push_back(place);
    }
    let mut partners = Partners::default();
    let mut is_taken = vec![false; files.len()];
    let mut scratch = Sink::new(&[], &options.stop);
    let mut parts = Vec::new();
    for (place, path) in files.iter().enumerate() {
        if is_taken[place] {
            continue;
        }
        let partner = partners.of(path);
        let mut part = Part {
            path: path.clone(),
            partner,
            is_pair: false,
            start: None,
            levels: None,
            is_of_trades: false,
        };
        if files.len() > 1 && is_regular(path) && part.partner.as_deref().is_none_or(is_regular) {
            // After a pipe, this file may itself be the second half of a pair.
            let follows_pipe = place > 0 && !is_regular(&files[place - 1]);
            let next = files.get(place + 1).filter(|next| !follows_pipe && is_regular(next));
            part.probe(next.map(PathBuf::as_path), options, &mut scratch);
        }
        if let Some(partner) = part.partner.as_deref().filter(|_| part.is_pair)
            && let Some(named) = places.get_mut(&real_path(partner))
            && let Some(later) = std::iter::from_fn(|| named.pop_front()).find(|&other| other > place)
        {
            is_taken[later] = true;
        }
        parts.push(part);
    }
    parts
}

/// The named files, and the other half of each pair of which only one was named.
pub fn files_of(mut named: Vec<PathBuf>, parts: &[Part]) -> Vec<PathBuf> {
    let mut known: HashSet<_> = named.iter().map(|file| real_path(file)).collect();
    let partners = parts.iter().filter_map(|part| part.partner.clone());
    named.extend(partners.filter(|partner| known.insert(real_path(partner))));
    named
}

/// The same for every spelling of a file's path.
pub fn real_path(file: &Path) -> PathBuf {
    file.canonicalize().unwrap_or_else(|_| file.into())
}

/// A date written 2024-01-31 or 20240131, or 01312024 as Nasdaq does.
fn date_in(name: &str) -> Option<u32> {
    let is_date = |date: &u32| {
        (1990..2100).contains(&(date / 10_000))
            && (1..=12).contains(&(date / 100 % 100))
            && (1..=31).contains(&(date % 100))
    };
    let numbers: Vec<_> = name.split(|letter: char| !letter.is_ascii_digit()).collect();
    let spaced = numbers.windows(3).filter(|three| three.iter().map(|number| number.len()).eq([4, 2, 2]));
    let spaced = spaced.filter_map(|three| three.concat().parse().ok());
    let packed = numbers.iter().filter(|number| number.len() == 8).filter_map(|number| number.parse().ok());
    let packed = packed.flat_map(|date: u32| [date, date % 10_000 * 10_000 + date / 10_000]);
    spaced.chain(packed).find(is_date)
}
