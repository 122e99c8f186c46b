//! A second served model, which takes over from the first stream by stream.
//!
//! Both are given each tick. One answers, and the other runs its row once that answer has gone out. When the
//! wanted model is warm for a stream, they change parts. That depends on the rows alone, so it happens at the
//! same tick when a journal is run again. No command here touches the streams: each finds out at its next
//! tick.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::served_model::ServedModel;

/// What the control has asked of a swap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Course {
    /// The leaving model goes on taking rows after it has been relieved, so that it can return at once.
    pub is_trial: bool,
    /// Streams change over without waiting to be warm.
    pub is_hurried: bool,
    /// The swap has turned round: the wanted model is the earlier one.
    pub is_cancelled: bool,
}

/// For each stream's key, whether the later of the two models answers. The control reads it for the progress.
#[derive(Clone)]
pub struct Changed(Arc<[AtomicBool]>);

impl Changed {
    pub fn new(streams: usize) -> Self {
        Self((0..streams).map(|_| AtomicBool::new(false)).collect())
    }

    /// Whether the wanted model answers.
    #[inline]
    pub fn is_taken_over(&self, key: usize, course: Course) -> bool {
        self.0[key].load(Relaxed) != course.is_cancelled
    }

    #[inline]
    pub fn take_over(&self, key: usize, course: Course) {
        self.set(key, course, true);
    }

    #[inline]
    pub fn set(&self, key: usize, course: Course, is_taken_over: bool) {
        self.0[key].store(is_taken_over != course.is_cancelled, Relaxed);
    }
}

pub struct Swap {
    /// The model that the topic's wanted one takes over from.
    pub leaving: Box<ServedModel>,
    pub course: Course,
    pub changed: Changed,
}

impl Swap {
    /// Whether the wanted model answers this stream's next tick, as of now.
    #[inline]
    pub fn is_taken_over(&self, key: usize) -> bool {
        self.course.is_hurried || self.changed.is_taken_over(key, self.course)
    }

    /// The same, after letting it take over if it may.
    #[inline]
    pub fn take_over_if_ready(&self, key: usize, wanted: &mut ServedModel) -> bool {
        if self.changed.is_taken_over(key, self.course) {
            return true;
        }
        let is_ready = self.course.is_hurried || wanted.is_warm(key);
        if is_ready {
            self.changed.take_over(key, self.course);
        }
        is_ready
    }
}
