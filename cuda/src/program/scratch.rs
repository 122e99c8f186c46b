//! Gives each buffer its place in a row's scratch.
//!
//! Buffers that are never needed together share a place. The plan has done that for its stages, but fused
//! steps need their buffers for longer, and like layers need like buffers in the same place to be one loop.
//! The input and whatever is made ahead share with nothing.

use std::ops::{Range, RangeInclusive};

use attick_models::plan::{ALIGN, Span};

use super::fuse::Group;
use super::loops::Loop;
use super::steps::{INPUT_BUFFER, Steps, buffer_of, locate};
use super::text::{UNPLACED, marked, rewrite, varying};

/// Buffers that are to have one place.
#[derive(Default)]
struct Class {
    buffers: Vec<usize>,
    len: usize,
    /// The steps over which each is needed.
    lives: Vec<RangeInclusive<usize>>,
}

impl Class {
    fn overlaps(&self, other: &Self) -> bool {
        let overlap = |a: &RangeInclusive<usize>, b: &RangeInclusive<usize>| {
            a.start() <= b.end() && b.start() <= a.end()
        };
        self.lives.iter().any(|own| other.lives.iter().any(|other| overlap(own, other)))
    }

    fn lasts(&self) -> bool {
        self.lives == [ALWAYS]
    }
}

const ALWAYS: RangeInclusive<usize> = 0..=usize::MAX;

pub(super) struct Scratch {
    starts: Vec<usize>,
    pub len: usize,
}

impl Scratch {
    /// `statements` are those of the tick's groups.
    pub fn new(steps: &Steps, inputs: usize, groups: &[Group], statements: &[String]) -> Self {
        let mut classes = one_class_each(steps, inputs, groups);
        if let Some(layers) = Loop::find(statements) {
            for index in layers.start..layers.end - layers.period {
                let [own, next] =
                    [index, index + layers.period].map(|index| marked(&statements[index], UNPLACED));
                own.into_iter()
                    .zip(next)
                    .for_each(|(own, next)| join(&mut classes, locate(own).0, locate(next).0));
            }
        }
        // Lasting buffers come first and in order, so that those of like layers lie evenly.
        classes.sort_by_key(|class| !class.lasts());
        let mut scratch = Self { starts: vec![0; steps.buffers], len: 0 };
        let mut placed: Vec<(Range<usize>, &Class)> = Vec::new();
        for class in classes.iter().filter(|class| class.len > 0) {
            let len = class.len.next_multiple_of(ALIGN);
            // A request's header lies just before its inputs.
            let mut start = ALIGN;
            for (taken, other) in &placed {
                if taken.start < start + len && start < taken.end && class.overlaps(other) {
                    start = taken.end;
                }
            }
            placed.insert(
                placed.partition_point(|(taken, _)| taken.start <= start),
                (start..start + len, class),
            );
            class.buffers.iter().for_each(|&buffer| scratch.starts[buffer] = start);
            // Kernels may read a little past a span.
            scratch.len = scratch.len.max(start + len + ALIGN);
        }
        scratch
    }

    pub fn input_at(&self) -> usize {
        self.starts[INPUT_BUFFER]
    }

    pub fn place_of(&self, offset: usize) -> usize {
        let (buffer, inside) = locate(offset);
        self.starts[buffer] + inside
    }

    /// All that a step may touch, since some move whole quads.
    pub fn range(&self, span: Span) -> Range<usize> {
        let start = self.place_of(span.offset);
        start..(start + span.len).next_multiple_of(4)
    }

    /// Puts places where the text has offsets.
    pub fn fill_in(&self, text: &str) -> String {
        rewrite(text, UNPLACED, |offset| varying(self.place_of(offset)))
    }
}

fn one_class_each(steps: &Steps, inputs: usize, groups: &[Group]) -> Vec<Class> {
    let mut classes: Vec<_> =
        (0..steps.buffers).map(|buffer| Class { buffers: vec![buffer], ..Class::default() }).collect();
    let mut touch = |span: Span, during: RangeInclusive<usize>| {
        let class = &mut classes[buffer_of(span)];
        class.len = class.len.max(locate(span.offset).1 + span.len);
        let life = class.lives.pop().unwrap_or(during.clone());
        class.lives.push(*life.start().min(during.start())..=*life.end().max(during.end()));
    };
    touch(Span { len: inputs, ..Span::default() }, ALWAYS);
    touch(steps.answer, usize::MAX..=usize::MAX);
    steps.list.iter().filter(|step| step.is_ahead).for_each(|step| touch(step.output, ALWAYS));
    for group in groups {
        let during = group.before.unwrap_or(group.main)..=group.after.unwrap_or(group.main);
        for step in group.steps().map(|index| &steps.list[index]) {
            step.op.inputs().into_iter().chain([step.output]).for_each(|span| touch(span, during.clone()));
        }
    }
    classes
}

/// Makes one class of those of two buffers, unless both are needed at once.
fn join(classes: &mut [Class], first: usize, second: usize) {
    let class_of = |buffer| classes.iter().position(|class| class.buffers.contains(&buffer));
    let [first, second] = [first, second].map(|buffer| class_of(buffer).expect("each buffer has a class"));
    if first != second && !classes[first].overlaps(&classes[second]) {
        let joining = std::mem::take(&mut classes[second]);
        let class = &mut classes[first];
        class.len = class.len.max(joining.len);
        class.buffers.extend(joining.buffers);
        class.lives.extend(joining.lives);
    }
}
