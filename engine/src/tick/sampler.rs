//! Recording runs of one stream's rows and answers for the shadow check.
//!
//! Each stream has one buffer. Its shard fills it and sends it to the checker, which gives it back.

use attick_process::{Footprint, Spans};
use rtrb::{Consumer, Producer};

use super::queue::touched_queue;

/// Consecutive ticks of one stream.
#[derive(Default)]
pub struct Sample {
    pub first_position: u64,
    pub filled: usize,
    pub rows: Box<[f32]>,
    pub answers: Box<[f32]>,
}

/// The shard's end.
pub struct Sampler {
    sample: Option<Sample>,
    full: Producer<Sample>,
    emptied: Consumer<Sample>,
    /// A recurrent model's answers depend on every row, so only a stream's first ticks can be checked.
    from_start_only: bool,
    _footprint: Footprint,
}

/// The checker's end.
pub struct Samples {
    pub full: Consumer<Sample>,
    pub emptied: Producer<Sample>,
}

impl Sampler {
    pub fn new(sample: Sample, from_start_only: bool) -> (Self, Samples) {
        let mut spans = Spans::default();
        spans.add(&sample.rows[..]);
        spans.add(&sample.answers[..]);
        let full = touched_queue(1, Sample::default, &mut spans);
        let emptied = touched_queue(1, Sample::default, &mut spans);
        let sampler = Self {
            sample: Some(sample),
            full: full.0,
            emptied: emptied.1,
            from_start_only,
            _footprint: Footprint::shared_with_children(spans),
        };
        (sampler, Samples { full: full.1, emptied: emptied.0 })
    }

    /// `answer` is NaN for a tick that has none.
    #[inline]
    pub fn record(&mut self, position: u64, row: &[f32], answer: &[f32]) {
        if self.sample.is_none() {
            self.sample = self.emptied.pop().ok();
        }
        let Some(sample) = &mut self.sample else { return };
        if sample.filled == 0 || position != sample.first_position + sample.filled as u64 {
            sample.first_position = position;
            sample.filled = 0;
            if self.from_start_only && position > 0 {
                return;
            }
        }
        sample.rows[sample.filled * row.len()..][..row.len()].copy_from_slice(row);
        sample.answers[sample.filled * answer.len()..][..answer.len()].copy_from_slice(answer);
        sample.filled += 1;
        if let Some(sample) = self.sample.take_if(|sample| sample.filled * row.len() == sample.rows.len()) {
            assert!(self.full.push(sample).is_ok(), "a stream has one sample");
        }
    }
}
