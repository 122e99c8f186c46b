//! Files read one after another, as if they were one.

use std::collections::VecDeque;
use std::path::Path;

use super::overlap::{Relation, relation};
use super::part::{Part, real_path};
use crate::decode::account::{Account, Item};
use crate::decode::error::{Decoded, FeedError, Result};
use crate::decode::needs::Contents;
use crate::features::Recipe;
use crate::files::open::open_file;
use crate::files::opening::Opening;
use crate::files::options::FeedOptions;
use crate::files::paths::streams::name_of;
use crate::files::reader::{Gives, Reader};
use crate::files::sink::Sink;

#[derive(Default)]
pub struct Sequence {
    pub waiting: VecDeque<Part>,
    /// `None` between two files and at the end.
    reader: Option<Box<dyn Reader>>,
    /// Of the current file.
    pub name: String,
    /// The last file that had anything new, which the next may overlap.
    pub latest: Option<Part>,
    /// How far in time that file has come, if it has given anything.
    reached_ns: Option<i64>,
}

impl Sequence {
    pub fn of_parts(parts: impl Into<VecDeque<Part>>) -> Self {
        Self { waiting: parts.into(), ..Self::default() }
    }

    pub fn of_reader(name: &str, reader: Box<dyn Reader>) -> Self {
        Self { name: name.into(), reader: Some(reader), ..Self::default() }
    }

    pub fn levels(&self) -> Option<usize> {
        self.reader.as_ref()?.levels()
    }

    /// Reads on or opens the next file, and tells whether there was anything left to do. After the last file,
    /// the caller [settles](Sink::settle) what its decoder still owes.
    pub fn fill(&mut self, options: &FeedOptions, sink: &mut Sink) -> Result<bool> {
        let Some(reader) = &mut self.reader else {
            let Some(part) = self.waiting.pop_front() else { return Ok(false) };
            let opened = self.open(part, options, sink);
            // A decoder that the new file has not taken over is at the end of its recording.
            return sink.settle().and(opened).map(|()| true);
        };
        let has_more = reader.read_batch(sink)?;
        if self.latest.as_ref().is_some_and(|part| part.start.is_some()) {
            self.reached_ns = self.reached_ns.max(reader.capture_time_ns().or_else(|| sink.latest_ns()));
        }
        if !has_more {
            reader.finish(sink)?;
            self.reader = None;
        }
        Ok(true)
    }

    fn open(&mut self, part: Part, options: &FeedOptions, sink: &mut Sink) -> Result<()> {
        self.name = name_of(&part.path);
        let next = self.waiting.front().map(|next| next.path.clone());
        let mut opening =
            Opening::new(&part.path, part.partner.as_deref(), next.as_deref(), &options.purpose);
        let mut reader = open_file(&mut opening, options, sink)?;
        check_contents(&*reader, part.is_of_trades, options, sink)
            .map_err(|problem| FeedError::new(&self.name, problem))?;
        if let Some(partner) = opening.taken.filter(|_| !part.is_pair) {
            self.forget(partner);
        }

        let relation = self.relation_to(&part, options);
        if let Relation::Overlaps(count) | Relation::Within(count) = relation {
            (0..count).try_for_each(|_| reader.skim().map(drop))?;
            let reason = "that the file before had too, at the start of";
            sink.output.account.pass_over_many(count, Item::Message, reason, file_name(&part.path));
        }
        match relation {
            Relation::Within(_) => {}
            Relation::Overlaps(_) => self.latest = Some(part),
            Relation::Follows | Relation::Alongside => {
                self.latest = Some(part);
                self.reached_ns = None;
            }
        }
        self.reader = Some(reader);
        Ok(())
    }

    fn relation_to(&self, part: &Part, options: &FeedOptions) -> Relation {
        let starts_later =
            part.start.zip(self.reached_ns).is_some_and(|(start, end_ns)| start.time_ns > end_ns);
        match &self.latest {
            Some(latest) if !starts_later => relation(latest, part, options),
            _ => Relation::Follows,
        }
    }

    /// Takes a file that is read as half of a pair out of those that wait.
    fn forget(&mut self, file: &Path) {
        let real = real_path(file);
        if let Some(place) = self.waiting.iter().position(|part| real_path(&part.path) == real) {
            self.waiting.remove(place);
        }
    }
}

/// Refuses a file that lacks what the recipe needs. `is_merged` says that a file of trades has books to join.
pub fn check_contents(
    reader: &dyn Reader,
    is_merged: bool,
    options: &FeedOptions,
    sink: &mut Sink,
) -> Decoded<()> {
    match reader.gives() {
        Gives::Rows => Ok(()),
        Gives::Trades if is_merged => Ok(()),
        Gives::Trades => {
            Err("expected a book, found trades; name the file of their books too, and let neither be a pipe"
                .into())
        }
        Gives::Books(contents) => {
            let trades = contents.trades || sink.shared.has_trade_files;
            options.purpose.needs().check_contents(Contents { trades, ..contents })?;
            if let Some(recipe) = options.purpose.recipe() {
                note_zeros(recipe, Contents { trades, ..contents }, &mut sink.output.account);
            }
            let extra = options.purpose.recipe().and_then(|recipe| recipe.extra().first());
            extra.filter(|_| options.extra.is_none()).map_or(Ok(()), |name| {
                Err(format!(
                    "expected a table with the extra column {name:?}, found none; give it with --extra"
                ))
            })
        }
    }
}

/// Says which columns stay 0, as a recipe with `any_feed` is not refused for them.
fn note_zeros(recipe: &Recipe, found: Contents, account: &mut Account) {
    let lacks_trades = recipe.reads_trades() && !found.trades;
    let lacks_order_flow = recipe.reads_order_flow() && !found.order_flow;
    let lack = match (lacks_trades, lacks_order_flow) {
        (true, true) => "trades, adds or cancels",
        (true, false) => "trades",
        (false, true) => "adds or cancels",
        (false, false) => return,
    };
    account.note(format_args!("the feed has no {lack}, so the features that are made of them are 0"));
}

fn file_name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}
