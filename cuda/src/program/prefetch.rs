//! Writes a tick's statements, and decides where each product's weights start on their way.
//!
//! A statement is quicker than a load from L2, so weights are fetched into registers well ahead, in the order
//! of their use and as far as the registers allow. The first are fetched before the tick comes. In a cluster,
//! the rest are fetched while blocks wait for each other, since loads would otherwise hold up shared memory.
//! No weights are queued just before a poll of L2, which would have to wait behind them.
//!
//! In a loop over layers, the first products of each layer are fetched during the layer before.

use super::loops::{Loop, for_layer};
use super::text::Text;
use crate::team::Blocks;

/// The packs that a thread may hold for later statements. Attention and exchanges need its other registers.
const MAX_HELD_PACKS: usize = 28;
/// A product after a loop that is this small, such as a model's head, is held all through the loop.
const MAX_PINNED_PACKS: usize = 4;
/// Where blocks have no wait to fetch in, fetching starts this many statements ahead.
const STATEMENTS_AHEAD: usize = 3;

/// Stands for the product's variable in a statement.
pub(super) const PRODUCT: &str = "$";

#[derive(Default)]
pub(super) struct Statement {
    /// The type of its product's variable, the call that fetches it, and what a thread then holds.
    pub product: String,
    pub fetch: String,
    pub packs: usize,
    /// A barrier or a mark of the cycles.
    pub opening: String,
    pub code: String,
    pub wait: Option<Wait>,
}

/// A statement's wait for other blocks. Its product is done with by then.
pub(super) struct Wait {
    /// The rest of the statement.
    pub code: String,
    pub is_exchange: bool,
}

impl Statement {
    /// All that has to be alike in like layers.
    pub fn text(&self) -> String {
        let rest = self.wait.as_ref().map_or("", |wait| &wait.code);
        [&self.product, &self.fetch, &self.opening, &self.code, rest].join("\n")
    }
}

/// Writes the first fetches, then `start`, and then the statements. Variables are named after `name`.
pub(super) fn write(statements: &[Statement], name: &str, start: &str, blocks: Blocks, text: &mut Text) {
    let layers = Loop::find(&statements.iter().map(Statement::text).collect::<Vec<_>>());
    let mut writer = Writer {
        statements,
        name,
        blocks,
        text,
        layers,
        is_in_loop: false,
        pinned: None,
        fetched: 0,
        wanted: statements.len(),
        limit: statements.len(),
    };
    for (index, statement) in statements.iter().enumerate().filter(|(_, statement)| statement.packs > 0) {
        if writer.in_first_layer(index) == index {
            writer.text.lines(&format!("{} {name}_{index};", statement.product));
        }
    }
    match layers {
        Some(layers) => writer.with_loop(layers, start),
        None => {
            writer.fetch_wanted(0);
            writer.text.lines(start);
            (0..statements.len()).for_each(|index| writer.statement(index));
        }
    }
}

struct Writer<'a> {
    statements: &'a [Statement],
    name: &'a str,
    blocks: Blocks,
    text: &'a mut Text,
    layers: Option<Loop>,
    is_in_loop: bool,
    pinned: Option<usize>,
    /// The statements before this one have their weights on the way.
    fetched: usize,
    /// Those before this one should have, as soon as there are registers.
    wanted: usize,
    /// Those from this one on cannot yet.
    limit: usize,
}

impl Writer<'_> {
    fn with_loop(&mut self, layers: Loop, start: &str) {
        let count = self.statements.len();
        let first_after = (layers.end..count).find(|&index| self.statements[index].packs > 0);
        self.pinned = first_after.filter(|&index| self.statements[index].packs <= MAX_PINNED_PACKS);
        let first_wait = layers.body().find(|&index| self.fetches_in_wait(index)).unwrap_or(layers.start);
        let mut early = (first_wait + 2).min(layers.body().end);
        while self.held(layers.start, early) > MAX_HELD_PACKS {
            early -= 1;
        }

        self.limit = early;
        self.fetch_wanted(0);
        self.pinned.into_iter().for_each(|index| self.fetch(index));
        self.text.lines(start);
        (0..layers.start).for_each(|index| self.statement(index));
        self.fetch_until(early);

        self.text.lines(Loop::opening());
        self.is_in_loop = true;
        self.limit = early + layers.period;
        self.wanted = early;
        layers.body().for_each(|index| self.statement(index));
        self.fetch_until(self.limit);
        self.text.lines("}");
        self.is_in_loop = false;

        self.limit = count;
        self.fetched = layers.end;
        self.wanted = layers.end + STATEMENTS_AHEAD;
        self.fetch_wanted(layers.end);
        (layers.end..count).for_each(|index| self.statement(index));
    }

    fn statement(&mut self, index: usize) {
        let statement = &self.statements[index];
        self.fetch_until(index + 1);
        self.lines(index, |statement| &statement.opening);
        self.lines(index, |statement| &statement.code);
        if let Some(wait) = &statement.wait {
            if self.fetches_in_wait(index) {
                let count = self.statements.len();
                let next_wait =
                    (index + 1..count).find(|&later| self.fetches_in_wait(later)).unwrap_or(count);
                // What follows the next wait is needed too soon after it to be fetched there, unless that is
                // long.
                let is_long = wait.is_exchange && self.blocks.meet_through_l2();
                self.wanted = next_wait + if is_long { 1 } else { 2 };
                if is_long {
                    // Or the assembler starts the loads before the sends, which then wait behind them.
                    self.text.lines("block_sync();");
                }
                self.fetch_wanted(index + 1);
            }
            self.lines(index, |statement| statement.wait.as_ref().map_or("", |wait| &wait.code));
        }
        if let Some(layers) = self.layers.filter(|_| self.is_in_loop) {
            self.text.lines(&layers.exit_after(index));
        }
        let is_before_poll = self.statements.get(index + 1).is_some_and(|next| next.wait.is_some());
        if self.blocks.cluster == 1 && !is_before_poll {
            self.wanted = index + 1 + STATEMENTS_AHEAD;
        }
        self.fetch_wanted(index + 1);
    }

    fn fetches_in_wait(&self, index: usize) -> bool {
        self.blocks.cluster > 1 && self.statements[index].wait.is_some()
    }

    /// The statement of the loop's body that stands for this one.
    fn in_first_layer(&self, index: usize) -> usize {
        match self.layers {
            Some(Loop { start, period, end }) if (start..end).contains(&index) => {
                start + (index - start) % period
            }
            _ => index,
        }
    }

    fn held(&self, start: usize, end: usize) -> usize {
        let pinned = self.pinned.filter(|&pinned| pinned >= end);
        (start..end).chain(pinned).map(|index| self.statements[index].packs).sum()
    }

    /// `now` is the first statement that still needs its weights.
    fn fetch_wanted(&mut self, now: usize) {
        // A variable takes the next layer's weights only once it is done with this one's.
        let free = self.layers.filter(|_| self.is_in_loop).map_or(usize::MAX, |layers| now + layers.period);
        let end = self.wanted.min(self.limit).min(free);
        while self.fetched < end && self.held(now, self.fetched + 1) <= MAX_HELD_PACKS {
            self.fetch_until(self.fetched + 1);
        }
    }

    fn fetch_until(&mut self, end: usize) {
        for index in self.fetched..end {
            if self.statements[index].packs > 0 && self.pinned != Some(index) {
                self.fetch(index);
            }
        }
        self.fetched = self.fetched.max(end);
    }

    fn fetch(&mut self, index: usize) {
        let Some(layers) = self.layers.filter(|_| self.is_in_loop) else {
            return self.lines(index, |statement| &statement.fetch);
        };
        let own = self.in_first_layer(index);
        let layers_ahead = usize::from(own < index);
        let layer = ["layer", "(layer + 1)"][layers_ahead];
        let call = for_layer(&self.statements[own].fetch, &self.statements[own + layers.period].fetch, layer);
        let count = layers.layers_with(own);
        // Left as they were, the registers would count as needed all round the loop.
        let guarded = format!("if ({layer} < {count}) {call}\nelse {PRODUCT} = {{}};");
        let is_always_needed = layers_ahead == 0 && count == layers.layers_with(layers.start);
        let lines = if is_always_needed { call } else { guarded };
        self.text.lines(&lines.replace(PRODUCT, &format!("{}_{own}", self.name)));
    }

    fn lines(&mut self, index: usize, part: impl Fn(&Statement) -> &str) {
        let own = part(&self.statements[index]);
        let lines = match self.layers.filter(|_| self.is_in_loop) {
            Some(layers) => for_layer(own, part(&self.statements[index + layers.period]), "layer"),
            None => own.into(),
        };
        self.text.lines(&lines.replace(PRODUCT, &format!("{}_{index}", self.name)));
    }
}
