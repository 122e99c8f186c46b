//! What a result's receipt remembers of its replay.

use std::collections::BTreeMap;

use attick::{Counters, Status};
use attick_market::Feed;
use serde::{Deserialize, Serialize};

use crate::statics::{Statics, StaticsTaken};

/// The counts that are not zero, by name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Counts {
    /// The ticks of each status, by its name.
    pub statuses: BTreeMap<String, u64>,
    /// How often the feed did each thing that a sound one does not, by its name.
    pub anomalies: BTreeMap<String, u64>,
    /// How the recording was read, and what of it was passed over.
    #[serde(default)]
    pub account: Vec<String>,
    #[serde(default)]
    pub(super) statics: StaticsTaken,
}

impl Counts {
    pub(super) fn new(counters: &Counters, feed: &Feed, statics: &[Statics]) -> Self {
        fn seen(counts: &[(&str, u64)]) -> BTreeMap<String, u64> {
            counts.iter().filter(|(_, count)| *count > 0).map(|&(name, count)| (name.into(), count)).collect()
        }
        Self {
            statuses: seen(&Status::ALL.map(|status| (status.name(), counters.ticks(status)))),
            anomalies: seen(&counters.anomalies.named()),
            account: feed.account().lines(),
            statics: StaticsTaken::new(statics, feed.symbols()),
        }
    }
}
