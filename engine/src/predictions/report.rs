//! What an engine says about itself to other processes, through its ring's board.

use serde::{Deserialize, Serialize};

use super::board::MAX_REPORT_BYTES;

/// The state of an engine and of the model that publishes to one ring. Times are by
/// [`now_ns`](super::prediction::now_ns).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// When the engine wrote this report.
    pub posted_ns: i64,
    /// The model that answered last.
    pub model_version: u64,
    /// One for each thread that runs ticks.
    pub workers: Vec<WorkerReport>,
    /// Counts since the start, by name.
    pub counters: Vec<(String, u64)>,
    /// Ticks since the start, by the name of their status.
    pub ticks: Vec<(String, u64)>,
    /// How long ticks have lately taken, over all workers.
    pub latency: RecentLatency,
    /// Empty until a row has been sampled. If not all fit on the board, those that have drifted least are
    /// left out.
    pub inputs: Vec<InputDrift>,
    /// How many inputs did not fit in `inputs`.
    pub inputs_left_out: usize,
}

/// A thread that runs ticks: a worker, or else the one that hands in events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerReport {
    /// When it was last seen to publish, flush or idle; at first, when the engine was made.
    pub heartbeat_ns: i64,
    /// The events that wait for it.
    pub queue_depth: u64,
}

/// From handing in an event to publishing its prediction, over the last seconds. Each is at most 3% too high.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecentLatency {
    /// How far back these figures reach.
    pub period_ns: i64,
    /// With none, the percentiles are 0.
    pub ticks: u64,
    /// The median.
    pub p50_ns: u64,
    /// The time that one tick in a hundred exceeds.
    pub p99_ns: u64,
    /// The time that one tick in a thousand exceeds.
    pub p999_ns: u64,
    /// The slowest tick of the period.
    pub max_ns: u64,
}

/// The mean and the standard deviation of some rows, in one column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    /// In the units in which the model takes the column.
    pub mean: f64,
    /// The standard deviation, in the same units.
    pub deviation: f64,
}

/// One of the model's inputs, lately and in the rows that were checked at export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputDrift {
    /// The input's column, as the recipe or the export names it.
    pub name: String,
    /// Over a sample of the live rows of all symbols, in which newer rows count for more.
    pub recent: Moments,
    /// `None` if the export had no real rows.
    pub exported: Option<Moments>,
}

impl InputDrift {
    /// How far the mean has moved, in the export's deviations. Infinite if an input that was constant has
    /// moved.
    pub fn shift(&self) -> Option<f64> {
        let exported = self.exported?;
        let difference = self.recent.mean - exported.mean;
        Some(if difference == 0.0 { 0.0 } else { difference / exported.deviation })
    }

    /// The recent deviation over the export's.
    pub fn spread(&self) -> Option<f64> {
        let exported = self.exported?.deviation;
        Some(if self.recent.deviation == exported { 1.0 } else { self.recent.deviation / exported })
    }
}

impl Report {
    /// Puts the inputs whose means have moved furthest first.
    pub fn sort_inputs(&mut self) {
        let distance = |input: &InputDrift| input.shift().map_or(0.0, f64::abs);
        self.inputs.sort_by(|one, other| distance(other).total_cmp(&distance(one)));
    }

    /// JSON that fits on the board.
    pub(crate) fn encode(mut self) -> Vec<u8> {
        loop {
            let json = serde_json::to_vec(&self).expect("a report is plain data");
            if json.len() <= MAX_REPORT_BYTES {
                return json;
            }
            // Without inputs, even the report of the most workers takes a small part of the board.
            let kept = self.inputs.len() / 2;
            self.inputs_left_out += self.inputs.len() - kept;
            self.sort_inputs();
            self.inputs.truncate(kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_is_too_long_keeps_the_inputs_that_have_moved_most() {
        let input = |index: u32| InputDrift {
            name: format!("x{index}"),
            recent: Moments { mean: -f64::from(index), deviation: 1.0 },
            exported: Some(Moments { mean: 0.0, deviation: 2.0 }),
        };
        let json = Report { inputs: (0..5000).map(input).collect(), ..Report::default() }.encode();
        let report: Report = serde_json::from_slice(&json).unwrap();
        assert!(json.len() <= MAX_REPORT_BYTES && report.inputs_left_out > 0);
        assert_eq!(report.inputs.len() + report.inputs_left_out, 5000);
        assert_eq!((report.inputs[0].shift(), report.inputs[0].spread()), (Some(-2499.5), Some(0.5)));
    }
}
