//! Joins a product with the steps on either side of it, where a tick then needs no barrier between them.
//!
//! | Before | The product |
//! |---|---|
//! | A norm of its whole input | finds the mean and the spread in its own shuffles |
//! | The merge of attention's parts | merges each quad as it reads it |
//!
//! | After | The product |
//! |---|---|
//! | An exchange | sends from its registers |
//! | Attention's store | rotates its outputs, and puts keys and values straight into the rings |
//!
//! A transformer's layer is then five groups, which on one block have a barrier each.

use attick_models::plan::Kind;

use super::expressions::is_aligned;
use super::matrix::{Layout, QUAD_CYCLES};
use super::spread::is_whole_of;
use super::steps::{Op, Product, Step, Steps, buffer_of};

/// Each quad of a normed input needs its gains in registers.
const MAX_NORMED_QUADS: usize = 4;
/// Every crew repeats the merge, so past this many quads of parts for a thread a step of its own is quicker.
const MAX_MERGED_QUADS: usize = 16;
/// What a quad of the input costs on top of reading it, in the rough cycles of [`Layout::cycles`].
const NORM_CYCLES: usize = 40;

/// Steps that run as one statement, by their places in the list.
pub(super) struct Group {
    pub before: Option<usize>,
    pub main: usize,
    pub after: Option<usize>,
    /// If the main step is a product.
    pub layout: Option<Layout>,
}

impl Group {
    pub fn steps(&self) -> impl Iterator<Item = usize> + use<> {
        self.before.into_iter().chain([self.main]).chain(self.after)
    }
}

/// The groups of the steps that run ahead, or of the others.
pub(super) fn fuse(steps: &Steps, is_ahead: bool) -> Vec<Group> {
    let readers = steps.readers();
    let mut groups: Vec<Group> = Vec::new();
    let mut section =
        (0..steps.list.len()).filter(|&index| steps.list[index].is_ahead == is_ahead).peekable();
    while let Some(main) = section.next() {
        let step = &steps.list[main];
        let Op::Product(product) = &step.op else {
            groups.push(Group { before: None, main, after: None, layout: None });
            continue;
        };
        let is_private = readers[buffer_of(step.output)] == 1;
        let after = section.next_if(|&next| is_private && can_follow(step, &steps.list[next]));
        let follower = after.map(|after| &steps.list[after]);
        // An exchange sends whole quads, and a rotation needs whole pairs.
        let grain = follower.map_or(1, |next| if matches!(next.op, Op::Store(_)) { 2 } else { 4 });
        let layouts = || Layout::all(&product.weights).filter(|layout| layout.warp_outputs() % grain == 0);
        let joined = groups.last().filter(|group| group.layout.is_none()).and_then(|group| {
            let last = &steps.list[group.main];
            let is_read_later = product
                .residual
                .into_iter()
                .chain(follower.into_iter().flat_map(|next| next.op.inputs()))
                .any(|span| buffer_of(span) == buffer_of(last.output));
            let has_other_readers = readers[buffer_of(last.output)] > 1;
            let may_join = !is_read_later && (last.workers == step.workers || !has_other_readers);
            may_join.then(|| joined_layout(last, product, has_other_readers, layouts())).flatten()
        });
        let before = joined.and_then(|_| groups.pop()).map(|group| group.main);
        let layout = joined.or_else(|| layouts().min_by_key(|layout| layout.cycles(QUAD_CYCLES)));
        groups.push(Group { before, main, after, layout });
    }
    groups
}

fn can_follow(product: &Step, next: &Step) -> bool {
    match &next.op {
        Op::Exchange(exchange) => exchange.input == product.output && exchange.senders == product.workers,
        Op::Store(store) => {
            next.workers == product.workers
                && is_whole_of(store, product.output)
                && is_aligned(&[], &[store.heads.key_width, store.heads.value_width])
        }
        _ => false,
    }
}

/// The quickest layout with which the product can take in the step before it, if there is one.
fn joined_layout(
    last: &Step,
    product: &Product,
    has_other_readers: bool,
    layouts: impl Iterator<Item = Layout>,
) -> Option<Layout> {
    let (max_quads, quad_cycles) = match &last.op {
        _ if last.output != product.input => return None,
        Op::Plain(Kind::Norm(norm)) if norm.group == norm.input.len && norm.group >= 4 => {
            let is_finite = norm.gain.iter().chain(&norm.shift).all(|number| number.is_finite());
            (is_finite && is_aligned(&[norm.input], &[]))
                .then_some((MAX_NORMED_QUADS, QUAD_CYCLES + NORM_CYCLES))?
        }
        Op::Merge { heads, .. } if !has_other_readers && is_aligned(&[], &[heads.value_width]) => {
            (MAX_MERGED_QUADS / heads.parts, 2 * QUAD_CYCLES * heads.parts)
        }
        _ => return None,
    };
    let suitable = layouts.filter(|layout| layout.is_one_load() && layout.quads() <= max_quads);
    suitable.min_by_key(|layout| layout.cycles(quad_cycles))
}
