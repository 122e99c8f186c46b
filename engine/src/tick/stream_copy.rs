//! A copy of one served stream and its features, into memory that the control has made ready.

use attick_market::FeatureState;
use attick_models::State;

use super::served_stream::Progress;
use super::topic::Topic;
use crate::error::Error;
use crate::stream::{CardCopy, Stream};

/// Where a stream's state goes.
pub enum StateCopy {
    /// Into a spare stream of the same runner, as fast as memory allows. Its state is read on another thread.
    Twin { stream: Stream, bytes_copied: usize },
    /// Into spare memory on the card, in one request. Another thread fetches it from there.
    OnCard(CardCopy),
    /// The reference gives its state at once. It allocates on every tick anyway.
    Fetched(Option<Result<State, Error>>),
}

pub struct StreamCopy {
    /// The served model, and its stream.
    pub serial: u64,
    pub key: usize,
    /// The slot of the stream's symbol, or of any member of its basket, and room for its features.
    pub features: Option<(usize, FeatureState)>,
    pub state: StateCopy,
    /// `None` until the copy has begun.
    pub progress: Option<Progress>,
    pub warming_rows: u64,
    /// Whether this model, and not the other of a swap, answers.
    pub answers: bool,
    pub is_done: bool,
}

impl StreamCopy {
    pub fn new(serial: u64, key: usize, features: Option<(usize, FeatureState)>, state: StateCopy) -> Self {
        Self { serial, key, features, state, progress: None, warming_rows: 0, answers: true, is_done: false }
    }

    /// Copies all but the stream's state, which only a tick changes. A second call does nothing.
    pub fn begin(&mut self, topic: &mut Topic) {
        if self.progress.is_some() {
            return;
        }
        if let Some(maker) = topic.row_maker_of(self.serial) {
            self.warming_rows = maker.warming_rows[self.key];
            if let Some((slot, state)) = &mut self.features {
                maker.features.save_into(*slot as u32, state);
            }
        }
        if let Some(swap) = &topic.swap {
            let is_wanted = topic.wanted.profile.serial == self.serial;
            self.answers = swap.changed.is_taken_over(self.key, swap.course) == is_wanted;
        }
        let model = topic.model(self.serial).expect("a served model stays until it has been copied");
        self.progress = Some(model.streams.at(self.key).progress);
    }

    /// Copies up to `max_bytes` more of the stream's state, and gives how many it did.
    pub fn advance(&mut self, topic: &mut Topic, max_bytes: usize) -> usize {
        if self.is_done {
            return 0;
        }
        self.begin(topic);
        let model = topic.model(self.serial).expect("a served model stays until it has been copied");
        let source = &mut model.streams.at(self.key).stream;
        match &mut self.state {
            StateCopy::Twin { stream, bytes_copied } => {
                let all = source.copy_bytes().expect("only a stream on the CPU has a twin");
                let bytes = max_bytes.min(all - *bytes_copied);
                stream.copy_part_from(source, *bytes_copied..*bytes_copied + bytes);
                *bytes_copied += bytes;
                self.is_done = *bytes_copied == all;
                bytes
            }
            StateCopy::OnCard(copy) => {
                source.copy_on_card(copy);
                self.is_done = true;
                max_bytes
            }
            StateCopy::Fetched(state) => {
                *state = Some(source.state());
                self.is_done = true;
                max_bytes
            }
        }
    }
}
