//! How the control changes a shard without the shard ever allocating, freeing or waiting.
//!
//! A command arrives with all the memory that it needs, is carried out between two batches, and goes back
//! holding whatever it displaced.

use std::mem;
use std::sync::mpsc::Sender;

use attick_market::FeatureState;
use rtrb::{Consumer, Producer};

use super::served_model::ServedModel;
use super::served_stream::ServedStream;
use super::snapshot::Snapshot;
use super::stream_copy::StreamCopy;
use super::swap::{Changed, Course, Swap};
use super::tables::{Symbol, Tables};
use super::topic::Topic;
use crate::predictions::Withdrawal;

/// A symbol's part in one served model.
pub struct Membership {
    pub topic: u32,
    pub serial: u64,
    /// Its place in the model's basket.
    pub member: Option<usize>,
    /// `None` when it is removed, and in a basket, whose one stream stays.
    pub stream: Option<Box<ServedStream>>,
}

/// A saved state, made ready for a topic's wanted model.
pub struct Restoration {
    pub stream: Box<ServedStream>,
    pub features: Option<FeatureState>,
    pub warming_rows: u64,
    pub last_tick_ns: Option<i64>,
}

/// One symbol's state on its way out.
pub struct SaveRequest {
    /// For each of the topic's served models. Only that of the one which answers is filled.
    pub copies: Vec<StreamCopy>,
    /// The next usable tick of the symbol, or of a member of its basket, will throw the history away.
    pub will_restart: bool,
    pub last_tick_ns: Option<i64>,
}

pub enum Command {
    Nothing,
    /// Adds a symbol or, with `None`, removes it.
    SetSymbol {
        slot: usize,
        id: Option<u32>,
        memberships: Vec<Membership>,
    },
    Reset {
        slot: usize,
    },
    Restore {
        topic: u32,
        slot: usize,
        restoration: Box<Restoration>,
    },
    Save {
        topic: u32,
        slot: usize,
        request: Box<SaveRequest>,
    },
    AddTopic(Option<Box<Topic>>),
    RemoveTopic {
        topic: u32,
        removed: Option<Box<Topic>>,
    },
    BeginSwap {
        topic: u32,
        course: Course,
        arriving: Option<(Box<ServedModel>, Changed)>,
    },
    SteerSwap {
        topic: u32,
        course: Course,
    },
    EndSwap {
        topic: u32,
        ended: Option<Swap>,
    },
    /// Stays with the shard until the copy is done.
    Checkpoint(Box<Snapshot>),
}

/// A command on its way.
pub struct Envelope {
    pub command: Command,
    /// The number of the operation that it is part of. `None` for a save, which changes nothing.
    pub operation: Option<u64>,
    /// How many events a worker must have handled before it.
    pub after_events: u64,
    /// By topic and symbol, newest predictions that are erased once the ticks before the command are
    /// published.
    pub withdrawals: Vec<(u32, u32, Withdrawal)>,
    /// Who wants the command once it is back with the control.
    pub reply: Option<Sender<Command>>,
}

/// The shard's end of the two queues.
pub struct Inbox {
    pub commands: Consumer<Box<Envelope>>,
    pub returns: Producer<Box<Envelope>>,
}

/// The commands that may be out with a shard: enough to add and restore every symbol before the first event.
/// Each shard hears of every operation, so this goes by the whole engine's symbols.
pub const fn capacity(max_symbols: usize) -> usize {
    4 * max_symbols + 64
}

impl Envelope {
    #[inline]
    pub fn snapshot(&mut self) -> &mut Snapshot {
        let Command::Checkpoint(snapshot) = &mut self.command else {
            unreachable!("only a checkpoint's command stays")
        };
        snapshot
    }

    pub fn new(command: Command) -> Self {
        Self { command, operation: None, after_events: 0, withdrawals: Vec::new(), reply: None }
    }
}

impl Inbox {
    /// How many events must have been handled before the next command, if there is one.
    #[inline]
    pub fn next_due(&self) -> Option<u64> {
        self.commands.peek().ok().map(|envelope| envelope.after_events)
    }

    pub fn send_back(&mut self, envelope: Box<Envelope>) {
        assert!(self.returns.push(envelope).is_ok(), "both queues can hold every command that is out");
    }
}

impl Command {
    /// The slot of the symbol that it changes.
    pub fn changed_slot(&self) -> Option<usize> {
        match self {
            Self::SetSymbol { slot, .. } | Self::Reset { slot } | Self::Restore { slot, .. } => Some(*slot),
            _ => None,
        }
    }

    /// No tick may be waiting.
    pub fn carry_out(&mut self, tables: &mut Tables) {
        match self {
            Self::Nothing | Self::Checkpoint(_) => {}
            Self::SetSymbol { slot, id, memberships } => set_symbol(tables, *slot, *id, memberships),
            Self::Reset { slot } => tables.topics.iter_mut().for_each(|topic| reset(topic, *slot)),
            Self::Restore { topic, slot, restoration } => restore(tables, *topic, *slot, restoration),
            Self::Save { topic, slot, request } => save(tables, *topic, *slot, request),
            Self::AddTopic(topic) => tables.topics.extend(topic.take()),
            Self::RemoveTopic { topic, removed } => {
                let index = tables.topics.iter().position(|each| each.id == *topic);
                *removed = index.map(|index| tables.topics.remove(index));
            }
            Self::BeginSwap { topic, course, arriving } => {
                let (model, changed) = arriving.take().expect("a command is carried out once");
                tables.topic(*topic).begin_swap(model, *course, changed);
            }
            Self::SteerSwap { topic, course } => tables.topic(*topic).steer_swap(*course),
            Self::EndSwap { topic, ended } => *ended = tables.topic(*topic).swap.take(),
        }
    }
}

fn set_symbol(tables: &mut Tables, slot: usize, id: Option<u32>, memberships: &mut [Membership]) {
    tables.market.reset(slot as u32);
    tables.symbols[slot] = id.map(|id| Symbol { id, sequence: 0, last_tag: None });
    for Membership { topic, serial, member, stream } in memberships {
        let topic = tables.topic(*topic);
        let model = topic.model(*serial).expect("the control knows the served models");
        if let Some(maker) = &mut model.row_maker {
            match id {
                Some(_) => maker.features.add_symbol(slot as u32, *member),
                None => maker.features.remove_symbol(slot as u32),
            }
        }
        if model.profile.is_basket {
            continue;
        }
        mem::swap(&mut model.streams.0[slot], stream);
        model.row_maker.iter_mut().for_each(|maker| maker.warming_rows[slot] = 0);
        // A newcomer is as cold under one model as under the other.
        topic.swap.iter().for_each(|swap| swap.changed.take_over(slot, swap.course));
    }
}

fn reset(topic: &mut Topic, slot: usize) {
    let Some(key) = topic.key_of(slot) else { return };
    for model in topic.models() {
        model.streams.at(key).progress.restart();
        model.row_maker.iter_mut().for_each(|maker| maker.features.reset(slot as u32));
    }
}

fn restore(tables: &mut Tables, topic: u32, slot: usize, restoration: &mut Restoration) {
    if let Some(time_ns) = restoration.last_tick_ns {
        tables.market.set_last_tick_ns(slot as u32, time_ns).expect("each slot has a book");
    }
    let topic = tables.topic(topic);
    let key = topic.key_of(slot).expect("the control restores only symbols that the model serves");
    reset(topic, slot);
    topic.swap.iter().for_each(|swap| swap.changed.take_over(key, swap.course));
    let stream = topic.wanted.streams.0[key].as_mut().expect("the symbol has a stream");
    mem::swap(stream, &mut restoration.stream);
    if let Some(maker) = &mut topic.wanted.row_maker {
        maker.warming_rows[key] = restoration.warming_rows;
        if let Some(state) = &restoration.features {
            maker.features.restore(slot as u32, state).expect("the control has tried the state");
        }
    }
}

fn save(tables: &mut Tables, topic: u32, slot: usize, request: &mut SaveRequest) {
    let Tables { market, symbols, topics } = tables;
    let topic = topics.iter_mut().find(|each| each.id == topic).expect("the control knows the topics");
    let key = topic.key_of(slot).expect("the control saves only symbols that the model serves");
    let candidates = if topic.wanted.profile.is_basket { 0..symbols.len() } else { slot..slot + 1 };
    let mut members = candidates.filter(|&other| topic.key_of(other) == Some(key));
    request.will_restart = members.any(|member| market.will_restart(member as u32));
    request.last_tick_ns = market.last_tick_ns(slot as u32);
    let answering = match &topic.swap {
        Some(swap) if !swap.is_taken_over(key) => swap.leaving.profile.serial,
        _ => topic.wanted.profile.serial,
    };
    for copy in request.copies.iter_mut().filter(|copy| copy.serial == answering) {
        copy.advance(topic, usize::MAX);
    }
}
