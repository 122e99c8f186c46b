//! A shard's books, symbols and topics: all that commands change, and that a checkpoint holds.

use attick_market::Market;
use serde::{Deserialize, Serialize};

use super::served_model::ServedModel;
use super::topic::Topic;

/// The models that one engine can serve at once, apart from swaps.
pub const MAX_TOPICS: usize = 16;

/// What all topics share of a symbol, apart from its book.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Symbol {
    pub id: u32,
    /// Of its next tick.
    pub sequence: u64,
    /// The tag of its last event or row.
    pub last_tag: Option<u64>,
}

pub struct Tables {
    pub market: Market,
    /// By slot, like the market's books.
    pub symbols: Box<[Option<Symbol>]>,
    /// In the order in which they answer. There is room for [`MAX_TOPICS`].
    #[expect(clippy::vec_box, reason = "a topic is built, and freed, on the control's thread")]
    pub topics: Vec<Box<Topic>>,
}

impl Tables {
    #[inline]
    pub fn models(&mut self) -> impl Iterator<Item = &mut ServedModel> {
        self.topics.iter_mut().flat_map(|topic| topic.models())
    }

    pub fn topic(&mut self, id: u32) -> &mut Topic {
        let topic = self.topics.iter_mut().find(|topic| topic.id == id);
        topic.expect("the control names only topics that it has added")
    }
}
