//! The account of a feed: how it was read, and what was passed over and why.

use std::fmt::{self, Display};

use super::error::{FeedError, shown};

const MAX_NOTES: usize = 32;
const MAX_NOTE_CHARACTERS: usize = 1000;
const MAX_NAMES: usize = 8;
/// No format has more reasons to pass something over.
const MAX_REASONS: usize = 32;

/// What can be passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// A message, record, packet or row.
    Message,
    /// All of one symbol's messages.
    Symbol,
    /// A whole file, such as a vendor's manifest beside the data.
    File,
    /// A tick that gave no row of a model's inputs.
    Tick,
}

/// Everything of one kind that was passed over for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassedOver {
    /// Whether messages, symbols, files or ticks are counted.
    pub item: Item,
    /// Completes "passed over 3 messages ...".
    pub reason: &'static str,
    /// How many of them there were.
    pub count: u64,
    /// The first few distinct names: of the files or symbols, or of the messages' types or symbols.
    names: Vec<Box<[u8]>>,
    has_more_names: bool,
}

/// What a feed has done with its input so far. Its size is bounded, and its text is safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    notes: Vec<String>,
    has_more_notes: bool,
    passed_over: Vec<PassedOver>,
    /// It keeps no names, so that counting never allocates.
    only_counts: bool,
    /// The error of a feed that turns out to have no tick at all.
    pub(crate) why_empty: Option<FeedError>,
}

impl Account {
    /// An account for the tick path.
    pub(crate) fn of_counts() -> Self {
        Self { passed_over: Vec::with_capacity(MAX_REASONS), only_counts: true, ..Self::default() }
    }

    /// A line for each note, and then for each reason that something was passed over.
    pub fn lines(&self) -> Vec<String> {
        let more = self.has_more_notes.then(|| format!("(only the first {MAX_NOTES} notes are kept)"));
        let passed_over = self.passed_over.iter().map(PassedOver::to_string);
        self.notes.iter().cloned().chain(more).chain(passed_over).collect()
    }

    /// What was read and not used, with one entry for each reason.
    pub fn passed_over(&self) -> &[PassedOver] {
        &self.passed_over
    }

    /// Says why a file gave no tick. That is an error only if no other file gives one either.
    pub(crate) fn explain_emptiness(&mut self, cause: FeedError) {
        self.why_empty.get_or_insert(cause);
    }

    /// Says how something was read. The same words again, as from the next file, are kept once.
    pub(crate) fn note(&mut self, text: impl Display) {
        let text = text.to_string();
        let mut note: String = text.chars().take(MAX_NOTE_CHARACTERS).collect();
        if note.len() < text.len() {
            note += "...";
        }
        let note = note.replace(char::is_control, " ");
        if self.notes.contains(&note) {
            return;
        }
        if self.notes.len() < MAX_NOTES {
            self.notes.push(note);
        } else {
            self.has_more_notes = true;
        }
    }

    /// Counts one item that was not used. An empty `name` names nothing. Cheap enough to call for every row.
    #[inline]
    pub(crate) fn pass_over(&mut self, item: Item, reason: &'static str, name: impl AsRef<[u8]>) {
        self.pass_over_many(1, item, reason, name.as_ref());
    }

    /// The same for `count` items of one name.
    pub(crate) fn pass_over_many(&mut self, count: u64, item: Item, reason: &'static str, name: &[u8]) {
        if count == 0 {
            return;
        }
        let is_same = |known: &PassedOver| {
            known.item == item && (std::ptr::eq(known.reason, reason) || known.reason == reason)
        };
        let place = self.passed_over.iter().position(is_same).unwrap_or_else(|| {
            let names = Vec::new();
            self.passed_over.push(PassedOver { item, reason, count: 0, names, has_more_names: false });
            self.passed_over.len() - 1
        });
        let entry = &mut self.passed_over[place];
        entry.count += count;
        let wants_name = !self.only_counts && !name.is_empty() && !entry.has_more_names;
        if !wants_name || entry.names.iter().any(|known| **known == *name) {
            return;
        }
        if entry.names.len() < MAX_NAMES {
            entry.names.push(name.into());
        } else {
            entry.has_more_names = true;
        }
    }
}

/// Each line after `input`, in the columns of a replay's summary.
impl Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|line| writeln!(out, "input      {line}"))
    }
}

impl Display for PassedOver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match self.item {
            Item::Message => "message",
            Item::Symbol => "symbol",
            Item::File => "file",
            Item::Tick => "tick",
        };
        let plural = if self.count == 1 { "" } else { "s" };
        write!(out, "passed over {} {noun}{plural} {}", self.count, self.reason)?;
        for (at, name) in self.names.iter().enumerate() {
            // The end of a path says more than its start.
            let name = match self.item {
                Item::File => format!("{:?}", String::from_utf8_lossy(name)),
                _ => shown(name),
            };
            write!(out, "{} {name}", if at == 0 { ":" } else { "," })?;
        }
        out.write_str(if self.has_more_names { " and others" } else { "" })
    }
}
