//! Files interleaved by time.
//!
//! Each recording is a lane, with a decoder of its own. A file is opened when the merge reaches its start, so
//! years of files take no more handles than one moment of them. When a lane's file ends, the next file of its
//! family goes on in that lane, and finds the decoder as it was left.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};

use super::overlap::{Relation, relation};
use super::part::{Origin, Part};
use super::sequence::Sequence;
use crate::decode::error::{FeedError, Result};
use crate::decode::levels::by_slot;
use crate::event::{Event, Kind};
use crate::files::options::FeedOptions;
use crate::files::paths::streams::name_of;
use crate::files::sink::Sink;

struct Waiting {
    part: Part,
    /// Files whose paths differ only in their digits have the same number here.
    family: usize,
    /// Where clocks count from midnight, one date is merged after another.
    date: Option<u32>,
    start_ns: i64,
}

struct Lane {
    files: Sequence,
    family: usize,
    /// Counts the files that it has ended.
    files_ended: usize,
    /// Holds the decoder's state, and what has been read ahead.
    sink: Sink,
    /// How many of those events or rows have been handed on.
    handed_on: usize,
    /// Due after what has been read ahead.
    failure: Option<FeedError>,
    is_settled: bool,
}

/// The file that a symbol last came from.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Owner {
    lane: usize,
    files_ended: usize,
}

/// A lane's next event or row. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    time_ns: i64,
    /// A trade counts towards a tick of the same time, so a file of trades comes before one of books.
    is_of_books: bool,
    lane: usize,
}

pub struct Merge {
    waiting: VecDeque<Waiting>,
    /// `None` once a lane has ended.
    lanes: Vec<Option<Box<Lane>>>,
    /// By family, the lanes that are open.
    family_lanes: Vec<Vec<usize>>,

    heads: BinaryHeap<Reverse<Head>>,
    /// The lane that has nothing read ahead. Nothing can be handed on until it has.
    empty_lane: Option<usize>,
    date: Option<u32>,
    /// By slot.
    owners: Vec<Option<Owner>>,
    /// The depth that the first file records.
    pub levels: Option<usize>,
}

impl Merge {
    pub fn new(parts: Vec<Part>) -> Result<Self> {
        check_clocks(&parts)?;
        let mut families = HashMap::new();
        let mut waiting = Vec::new();
        for part in parts {
            let unused = families.len();
            let family =
                *families.entry(part.path.to_string_lossy().replace(char::is_numeric, "")).or_insert(unused);
            let start_ns = part.start.map_or(i64::MIN, |start| start.time_ns);
            waiting.push(Waiting { family, date: part.date(), start_ns, part });
        }
        if waiting.iter().any(|file| file.date.is_none()) {
            waiting.iter_mut().for_each(|file| file.date = None);
        }
        waiting.sort_by_key(|file| (file.date, file.start_ns, !file.part.is_of_trades));
        Ok(Self {
            levels: waiting.first().and_then(|file| file.part.levels),
            waiting: waiting.into(),
            lanes: Vec::new(),
            family_lanes: vec![Vec::new(); families.len()],
            heads: BinaryHeap::new(),
            empty_lane: None,
            date: None,
            owners: Vec::new(),
        })
    }

    /// Reads on or hands on, into an empty sink, and tells whether there was anything left to do.
    pub fn fill(&mut self, options: &FeedOptions, sink: &mut Sink) -> Result<bool> {
        if let Some(number) = self.empty_lane {
            return self.read_ahead(number, options, sink).map(|()| true);
        }
        while !sink.is_full() {
            let head = self.heads.peek().map(|&Reverse(head)| head);
            let is_due = |file: &mut Waiting| {
                let start = (file.start_ns, !file.part.is_of_trades);
                head.is_none_or(|head| file.date == self.date && start < (head.time_ns, head.is_of_books))
            };
            if let Some(file) = self.waiting.pop_front_if(is_due) {
                self.start(file, options, sink);
                break;
            }
            let Some(Head { lane: number, is_of_books, .. }) = head else { return Ok(false) };
            // A batch holds events or rows, never both.
            if !sink.is_empty()
                && sink.output.events.is_empty() != self.lane(number).sink.output.events.is_empty()
            {
                break;
            }
            self.hand_on(number, is_of_books, sink)?;
            self.heads.pop();
            self.queue(number);
            if self.empty_lane.is_some() {
                break;
            }
        }
        Ok(true)
    }

    fn lane(&mut self, number: usize) -> &mut Lane {
        self.lanes[number].as_mut().expect("only open lanes are queued")
    }

    /// Gives a file a lane of its own, unless it overlaps the end of its family's.
    fn start(&mut self, file: Waiting, options: &FeedOptions, sink: &Sink) {
        self.date = file.date;
        if let [number] = self.family_lanes[file.family][..] {
            let files = &mut self.lane(number).files;
            let last = files.waiting.back().or(files.latest.as_ref());
            if let Some(Relation::Overlaps(_) | Relation::Within(_)) =
                last.map(|last| relation(last, &file.part, options))
            {
                return files.waiting.push_back(file.part);
            }
        }
        let number = self.lanes.len();
        self.family_lanes[file.family].push(number);
        self.empty_lane = Some(number);
        self.lanes.push(Some(Box::new(Lane {
            files: Sequence::of_parts([file.part]),
            family: file.family,
            files_ended: 0,
            sink: sink.beside(),
            handed_on: 0,
            failure: None,
            is_settled: false,
        })));
    }

    fn read_ahead(&mut self, number: usize, options: &FeedOptions, sink: &mut Sink) -> Result<()> {
        let lane = self.lane(number);
        if let Some(failure) = lane.failure.take() {
            return Err(failure);
        }
        if lane.is_settled {
            self.leave_family(number);
            self.lanes[number] = None;
            self.empty_lane = None;
            return Ok(());
        }
        lane.sink.clear();
        lane.handed_on = 0;
        if !lane.read(sink, |files, own| files.fill(options, own)) && !self.find_successor(number) {
            let lane = self.lane(number);
            lane.read(sink, |_, own| own.settle().map(|()| true));
            lane.is_settled = true;
        }
        self.queue(number);
        Ok(())
    }

    /// Gives a lane the next file of its family or, failing that, the very next file if its family has no
    /// lane.
    fn find_successor(&mut self, number: usize) -> bool {
        let family = self.lane(number).family;
        // The ticks that a file of books still owes must not pass for those of a file of trades.
        let is_free = |file: &Waiting| self.family_lanes[file.family].is_empty() && !file.part.is_of_trades;
        let mut today = self.waiting.iter().take_while(|file| file.date == self.date);
        let first_is_free = today.clone().next().is_some_and(is_free);
        let place = today.position(|file| file.family == family).or(first_is_free.then_some(0));
        let Some(file) = place.and_then(|place| self.waiting.remove(place)) else { return false };
        self.leave_family(number);
        self.family_lanes[file.family].push(number);
        let lane = self.lane(number);
        lane.family = file.family;
        lane.files_ended += 1;
        lane.files.waiting.push_back(file.part);
        true
    }

    fn leave_family(&mut self, number: usize) {
        let family = self.lane(number).family;
        self.family_lanes[family].retain(|&other| other != number);
    }

    /// Puts a lane among the heads, or marks it as empty.
    fn queue(&mut self, number: usize) {
        let lane = self.lane(number);
        let head = lane.sink.item(lane.handed_on);
        let is_of_books = lane.files.latest.as_ref().is_none_or(|part| !part.is_of_trades);
        self.heads.extend(head.map(|(_, time_ns)| Reverse(Head { time_ns, is_of_books, lane: number })));
        self.empty_lane = head.is_none().then_some(number);
    }

    /// Moves a lane's next event or row into the feed's sink.
    fn hand_on(&mut self, number: usize, is_of_books: bool, sink: &mut Sink) -> Result<()> {
        let lane = self.lane(number);
        let at = lane.handed_on;
        let event = lane.sink.output.events.get(at).copied();
        let owner = Owner { lane: number, files_ended: lane.files_ended };
        let (symbol, time_ns) = lane.sink.item(at).expect("a lane among the heads has read ahead");
        lane.handed_on += 1;

        let before =
            if is_of_books { by_slot(&mut self.owners, symbol as usize).replace(owner) } else { None };
        if let Some(before) = before.filter(|before| before.lane != number) {
            self.check_ended(before, number, &sink.output.symbols.names[symbol as usize])?;
            // This decoder knows nothing of the book that the other one left.
            if event.is_some_and(|event| event.kind != Kind::Clear) {
                sink.output.events.push(Event::new(Kind::Reset, symbol, time_ns).more());
            }
        }
        sink.copy_item(&self.lane(number).sink, at);
        Ok(())
    }

    /// Two recordings of one symbol, interleaved, would make a book that never was.
    fn check_ended(&mut self, owner: Owner, number: usize, symbol: &str) -> Result<()> {
        let other = self.lanes[owner.lane].as_ref().filter(|lane| lane.files_ended == owner.files_ended);
        let Some(other) = other.map(|lane| lane.files.name.clone()) else { return Ok(()) };
        let problem = format!(
            "expected each symbol in one file at a time, found {symbol:?} also in {other}; \
             name the symbols apart, or read the files without --merge"
        );
        Err(FeedError::new(&self.lane(number).files.name, problem))
    }
}

impl Lane {
    /// Runs a step of reading with the feed's symbols and account. False if there was nothing left to read.
    fn read(&mut self, feed: &mut Sink, step: impl FnOnce(&mut Sequence, &mut Sink) -> Result<bool>) -> bool {
        self.sink.exchange_shared(feed);
        let outcome = step(&mut self.files, &mut self.sink);
        self.sink.exchange_shared(feed);
        self.failure = outcome.as_ref().err().cloned();
        outcome.unwrap_or(true)
    }
}

fn check_clocks(parts: &[Part]) -> Result<()> {
    let find = |origin| parts.iter().find(|part| part.starts_from(origin)).map(|part| name_of(&part.path));
    if let Some(capture) = find(Origin::Capture) {
        let problem = "expected files of messages to interleave, found a capture; leave out --merge for \
                       captures that follow one another, and join those of two lines with mergecap";
        return Err(FeedError::new(capture, problem));
    }
    let (Some(undated), Some(dated)) = (find(Origin::Midnight), find(Origin::Epoch)) else { return Ok(()) };
    let problem = format!("expected times with dates, to interleave with {dated}, found times of day");
    Err(FeedError::new(undated, problem))
}
