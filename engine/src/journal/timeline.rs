//! Puts a journal's records back in the order in which each worker met them.
//!
//! The file has the inputs in the feed's order, and beside them each worker's actions, such as "after 7
//! inputs a batch ended". Either may come first, so each waits in a queue until the other is there. Where a
//! run ends in a crash, some inputs and operations have no action to place them. They are then taken in the
//! order in which they were handed in, each as a batch of its own. A restart does that too, so a journal
//! replays across restarts.

use std::collections::VecDeque;

use attick_market::Decoder;
use serde_json::Value;

use super::decoders::Decoders;
use super::error::{JournalError, Problem};
use super::reader::Reader;
use super::record::{Action, Input, Operation, Origin, Published, Record, Run};
use super::step::Step;

/// A ring has at most this many lanes, and a record's header has a byte for its worker.
const MAX_WORKERS: usize = 256;

/// What a [`Timeline`] drives.
pub trait Follower {
    type Error: From<JournalError>;

    /// A run begins. All of the one before it has been given.
    fn begin(&mut self, run: &Run) -> Result<(), Self::Error>;
    /// An operation, before any worker carries it out.
    fn operate(&mut self, number: u64, call: Value) -> Result<(), Self::Error>;
    fn step(&mut self, worker: usize, step: Step) -> Result<(), Self::Error>;
    /// What the worker published when the journal was written.
    fn published(&mut self, worker: usize, published: Published) -> Result<(), Self::Error>;
}

/// What waits for one worker.
#[derive(Default)]
struct Lane {
    /// The last of the inputs that have been read.
    inputs: VecDeque<Input>,
    /// How many inputs the journal has had so far.
    known: u64,
    actions: VecDeque<(u64, Action)>,
    /// The operations below this number are behind the worker.
    next_operation: u64,
    /// How many of its inputs a checkpoint holds, once the search for that has come so far.
    checkpointed: Option<u64>,
}

impl Lane {
    fn taken(&self) -> u64 {
        self.known - self.inputs.len() as u64
    }

    fn take_inputs<F: Follower>(
        &mut self,
        until: u64,
        mut take: impl FnMut(Step) -> Result<(), F::Error>,
    ) -> Result<(), F::Error> {
        let count = until.saturating_sub(self.taken()) as usize;
        self.inputs.drain(..count).try_for_each(|input| take(input.step()))
    }
}

/// An operation that some worker has yet to carry out.
struct OpenOperation {
    number: u64,
    inputs: Vec<u64>,
    /// `None` once the follower has it.
    call: Option<Value>,
}

pub struct Timeline {
    reader: Reader,
    lanes: Vec<Lane>,
    operations: VecDeque<OpenOperation>,
    decoders: Decoders,
    is_closed: bool,
}

impl Timeline {
    /// Starts where `reader` is, which must be at the start of a run that does not go on from an earlier one.
    pub fn new(reader: Reader) -> Self {
        Self {
            reader,
            lanes: Vec::new(),
            operations: VecDeque::new(),
            decoders: Decoders::default(),
            is_closed: false,
        }
    }

    /// Starts just after the checkpoint that `operation` of `run` took, on an engine with so many workers.
    /// `reader` is at the checkpoint's offset. `None` if the journal does not hold all that went into the
    /// checkpoint, as when the process was killed with the disk behind.
    pub fn after_checkpoint(
        reader: Reader,
        workers: usize,
        run: u64,
        operation: u64,
    ) -> Result<Option<Self>, JournalError> {
        let mut timeline = Self::new(reader);
        timeline.lanes.resize_with(workers, Lane::default);
        let mut is_operation_found = false;
        let mut last_feed_hole = None;
        while !(is_operation_found && timeline.has_passed_checkpoint()) {
            match timeline.reader.read()? {
                None | Some(Record::Run(_)) => return Ok(None),
                Some(Record::Operation(found)) if found.run != run => return Ok(None),
                Some(Record::Operation(found)) if found.number <= operation => {
                    is_operation_found |= found.number == operation;
                }
                Some(Record::FeedHole { records, inputs }) => {
                    for (lane, &count) in timeline.lanes.iter_mut().zip(&inputs) {
                        lane.inputs.clear();
                        lane.known = count;
                    }
                    timeline.decoders.0.clear();
                    last_feed_hole = Some((timeline.hole(records), inputs));
                }
                Some(record) => timeline.search(record, operation)?,
            }
        }
        for (worker, lane) in timeline.lanes.iter_mut().enumerate() {
            let held = lane.checkpointed.expect("the search has ended");
            if let Some((hole, _)) = last_feed_hole.take_if(|(_, inputs)| inputs.get(worker) > Some(&held)) {
                return Err(hole);
            }
            let Some(stale) = held.checked_sub(lane.taken()) else { return Ok(None) };
            lane.inputs.drain(..stale as usize);
            lane.next_operation = operation + 1;
        }
        Ok(Some(timeline))
    }

    fn has_passed_checkpoint(&self) -> bool {
        self.lanes.iter().all(|lane| lane.checkpointed.is_some_and(|held| lane.known >= held))
    }

    /// Keeps a record, unless it is of a worker that has not come to the checkpoint yet.
    fn search(&mut self, record: Record, operation: u64) -> Result<(), JournalError> {
        match record {
            Record::Action { worker, inputs, action } if self.lane(worker)?.checkpointed.is_none() => {
                if matches!(action, Action::CarriedOut(number) if number == operation) {
                    self.lane(worker)?.checkpointed = Some(inputs);
                }
            }
            Record::WorkerHole { worker, .. } if self.lane(worker)?.checkpointed.is_none() => {}
            Record::Input { worker, index, .. } if self.lane(worker)?.inputs.is_empty() => {
                self.lane(worker)?.known = index;
                self.keep(record)?;
            }
            Record::Progress(counts) => {
                let idle_lanes = self.lanes.iter_mut().zip(counts).filter(|(lane, _)| lane.inputs.is_empty());
                idle_lanes.for_each(|(lane, count)| lane.known = count);
            }
            record => self.keep(record)?,
        }
        Ok(())
    }

    /// Gives `follower` all that is left of the journal.
    pub fn play<F: Follower>(&mut self, follower: &mut F) -> Result<(), F::Error> {
        self.advance_all(follower)?;
        while let Some(record) = self.reader.read()? {
            match record {
                Record::Run(run) => {
                    self.settle(follower)?;
                    self.begin(&run)?;
                    follower.begin(&run)?;
                }
                Record::Action { worker, .. } | Record::Input { worker, .. }
                    if self.operations.is_empty() =>
                {
                    self.keep(record)?;
                    self.advance(worker, follower)?;
                }
                record => {
                    self.keep(record)?;
                    self.advance_all(follower)?;
                }
            }
        }
        self.settle(follower)
    }

    fn begin(&mut self, run: &Run) -> Result<(), JournalError> {
        self.is_closed = false;
        if run.origin != Origin::Journal && (1..=MAX_WORKERS).contains(&run.workers) {
            self.decoders.0.clear();
            self.lanes.clear();
            self.lanes.resize_with(run.workers, Lane::default);
        }
        match self.lanes.len() == run.workers && run.workers > 0 {
            true => Ok(()),
            false => Err(self.reader.damaged("a run does not fit the one before it")),
        }
    }

    fn lane(&mut self, worker: usize) -> Result<&mut Lane, JournalError> {
        self.lanes
            .get_mut(worker)
            .ok_or_else(|| self.reader.damaged("a record names a worker that the run lacks"))
    }

    fn hole(&self, records: u64) -> JournalError {
        self.reader.error(Problem::Hole { offset: self.reader.block_offset(), records })
    }

    /// Puts a record in the queue where it waits.
    fn keep(&mut self, record: Record) -> Result<(), JournalError> {
        match record {
            Record::Input { worker, index, input } => {
                let lane = self.lane(worker)?;
                if index != lane.known {
                    return Err(self.reader.damaged("an input is missing"));
                }
                lane.inputs.push_back(input);
                lane.known += 1;
            }
            Record::Action { worker, inputs, action } => {
                self.lane(worker)?.actions.push_back((inputs, action))
            }
            Record::Operation(Operation { number, inputs, call, .. }) => {
                if inputs.len() != self.lanes.len() {
                    return Err(self.reader.damaged("an operation does not fit its run"));
                }
                self.operations.push_back(OpenOperation { number, inputs, call: Some(call) });
            }
            Record::FeedHole { records, .. } | Record::WorkerHole { records, .. } => {
                return Err(self.hole(records));
            }
            Record::Decoder(number, record) => self.decoders.follow(number, record),
            Record::Closed => self.is_closed = true,
            Record::Run(_) | Record::Progress(_) => {}
        }
        Ok(())
    }

    fn advance_all<F: Follower>(&mut self, follower: &mut F) -> Result<(), F::Error> {
        (0..self.lanes.len()).try_for_each(|worker| self.advance(worker, follower))
    }

    /// Goes through a worker's actions for as long as what they need has been read.
    fn advance<F: Follower>(&mut self, worker: usize, follower: &mut F) -> Result<(), F::Error> {
        while let Some((inputs, action)) = self.lanes[worker].actions.front()
            && *inputs <= self.lanes[worker].known
            && !matches!(*action, Action::CarriedOut(number) if !self.has_operation(number))
        {
            let lane = &mut self.lanes[worker];
            let (inputs, action) = lane.actions.pop_front().expect("it was just seen");
            lane.take_inputs::<F>(inputs, |step| follower.step(worker, step))?;
            match action {
                Action::EndOfBatch => follower.step(worker, Step::EndOfBatch)?,
                Action::CarriedOut(number) => self.carry_out(worker, number, follower)?,
                Action::Published(published) => follower.published(worker, published)?,
            }
        }
        Ok(())
    }

    /// Whether an operation has been read, and so have all the inputs that were handed in before it.
    fn has_operation(&self, number: u64) -> bool {
        let first = self.operations.front().map_or(0, |operation| operation.number);
        let operation = number.checked_sub(first).and_then(|index| self.operations.get(index as usize));
        operation.is_some_and(|operation| {
            self.lanes.iter().zip(&operation.inputs).all(|(lane, &inputs)| lane.known >= inputs)
        })
    }

    fn carry_out<F: Follower>(
        &mut self,
        worker: usize,
        number: u64,
        follower: &mut F,
    ) -> Result<(), F::Error> {
        let given = self.operations.partition_point(|operation| operation.call.is_none());
        for operation in self.operations.range_mut(given..).take_while(|operation| operation.number <= number)
        {
            operation.call.take().map(|call| follower.operate(operation.number, call)).transpose()?;
        }
        follower.step(worker, Step::Operation(number))?;
        self.lanes[worker].next_operation = number.saturating_add(1);
        let oldest_open = self.lanes.iter().map(|lane| lane.next_operation).min();
        while self.operations.pop_front_if(|operation| Some(operation.number) < oldest_open).is_some() {}
        Ok(())
    }

    /// Ends a run: takes the inputs and operations that no action has placed, and drops the actions that lack
    /// theirs.
    fn settle<F: Follower>(&mut self, follower: &mut F) -> Result<(), F::Error> {
        let open: Vec<_> = self.operations.iter().map(|open| (open.number, open.inputs.clone())).collect();
        for (number, inputs) in open {
            if !self.has_operation(number) {
                break;
            }
            for (worker, until) in inputs.into_iter().enumerate() {
                if self.lanes[worker].next_operation <= number {
                    self.take_singly(worker, until, follower)?;
                    self.carry_out(worker, number, follower)?;
                }
            }
        }
        self.operations.clear();
        for worker in 0..self.lanes.len() {
            self.lanes[worker].actions.clear();
            self.take_singly(worker, self.lanes[worker].known, follower)?;
        }
        Ok(())
    }

    fn take_singly<F: Follower>(
        &mut self,
        worker: usize,
        until: u64,
        follower: &mut F,
    ) -> Result<(), F::Error> {
        follower.step(worker, Step::EndOfBatch)?;
        self.lanes[worker].take_inputs::<F>(until, |step| {
            follower.step(worker, step)?;
            follower.step(worker, Step::EndOfBatch)
        })
    }

    /// How many inputs each worker has had.
    pub fn inputs(&self) -> Vec<u64> {
        self.lanes.iter().map(|lane| lane.known).collect()
    }

    /// Whether the last run ended in good order.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The decoders as the records so far have left them, each with its number.
    pub fn into_decoders(self) -> impl Iterator<Item = (u32, Decoder)> {
        self.decoders.0.into_iter()
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }
}
