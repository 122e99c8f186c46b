//! Shares out work that the planner leaves to a few blocks, or has every block repeat.
//!
//! The planner's split suits cores, which are few and meet slowly. A team has many blocks, each of which
//! reads slowly, so two more splits pay here: a head's columns among several blocks, and a matrix's among
//! all.

use std::mem::replace;

use attick_models::plan::Span;

use super::steps::{Combine, Exchange, Heads, Op, Step, Steps, Store, buffer_of};
use crate::protocol::WARPS;
use crate::team::{Blocks, Team};

/// The scores that a crew holds at once, and so can send in one go. As `MAX_LOADS` in attention.cuh, for a
/// key and a value each.
const MAX_SHARED_PASSES: usize = 8;

pub(super) fn spread(steps: &mut Steps, team: Team) -> Blocks {
    let min_bytes = team.split.min_bytes;
    let offered = team.split.workers;
    if steps.workers == 1 && steps.list.iter().any(|step| is_worth_cutting(step, offered, min_bytes)) {
        steps.workers = offered;
        steps.list.iter_mut().for_each(|step| step.workers = offered);
    }
    let blocks = team.blocks(steps.workers);
    share_heads(steps, blocks, min_bytes);
    cut_products(steps, min_bytes);
    gather_rotations(steps);
    blocks
}

fn is_worth_cutting(step: &Step, workers: usize, min_bytes: usize) -> bool {
    let Op::Product(product) = &step.op else { return false };
    let has_quad_each = step.output.len >= 4 * workers;
    workers > 1 && has_quad_each && matches!(&product.weights[..], [shared] if shared.bytes() >= min_bytes)
}

/// Gives each block a run of the columns of each large matrix that all would have read whole, such as a
/// recurrent layer's or a convolution's. An exchange then puts the runs side by side.
fn cut_products(steps: &mut Steps, min_bytes: usize) {
    let workers = steps.workers;
    for mut step in std::mem::take(&mut steps.list) {
        let is_cut = step.workers == workers && is_worth_cutting(&step, workers, min_bytes);
        let (true, Op::Product(product)) = (is_cut, &mut step.op) else {
            steps.list.push(step);
            continue;
        };
        let share = step.output.len.div_ceil(workers).next_multiple_of(4);
        let runs = (0..workers).map(|worker| worker * share..(worker + 1) * share);
        product.bias[0].resize(workers * share, 0.0);
        product.bias = runs.clone().map(|run| product.bias[0][run].to_vec()).collect();
        product.weights = runs.map(|run| product.weights[0].with_columns(vec![run])).collect();
        let input = steps.new_buffer(share);
        let exchange = Exchange {
            input,
            combine: Combine::SideBySide,
            senders: workers,
            residual: product.residual.take(),
            activation: product.activation.take(),
        };
        let joining = Step { op: Op::Exchange(exchange), output: replace(&mut step.output, input), ..step };
        steps.list.extend([step, joining]);
    }
}

/// Spreads each layer whose heads are one to a block over the whole team. See `SharedHead` in exchange.cuh.
fn share_heads(steps: &mut Steps, blocks: Blocks, min_bytes: usize) {
    let readers = steps.readers();
    for index in 1..steps.list.len() {
        let Op::Store(store) = &steps.list[index].op else { continue };
        let workers = steps.list[index].workers;
        let Some(heads) = shared(store.heads, workers, blocks, min_bytes) else { continue };
        let Some(first) = index.checked_sub(1 + usize::from(store.rotations.is_some())) else { continue };
        // The product before the attention, its steps, the product after it, and the exchange.
        let Some(layer) = steps.list.get_mut(first..=index + 4) else { continue };
        if is_plain_layer(layer, &readers) {
            layer.iter_mut().enumerate().for_each(|(index, step)| share_step(step, heads, index == 0));
        }
    }
}

/// A block's share of a head, if the head is large enough to gain and divides evenly.
fn shared(whole: Heads, workers: usize, blocks: Blocks, min_bytes: usize) -> Option<Heads> {
    let sharers = blocks.count / workers;
    let divides = sharers * workers == blocks.count
        && blocks.cluster.is_multiple_of(sharers)
        && [whole.key_width, whole.value_width].iter().all(|width| width.is_multiple_of(4 * sharers));
    let bytes = whole.band * (whole.key_width + whole.value_width) * size_of::<f32>();
    if whole.count > 1 || sharers == 1 || !divides || bytes < min_bytes {
        return None;
    }
    let key_width = whole.key_width / sharers;
    let value_width = whole.value_width / sharers;
    let heads = Heads { key_width, value_width, parts: WARPS, sharers, ..whole };
    let fits_one_round =
        key_width.max(value_width) <= 4 * heads.lanes() && heads.passes() <= MAX_SHARED_PASSES;
    fits_one_round.then_some(heads)
}

/// Whether the steps are a product, an attention, a product and an exchange, each feeding only the next.
fn is_plain_layer(layer: &[Step], readers: &[usize]) -> bool {
    let [first, .., store, _, merge, last, exchange] = layer else { return false };
    let (Op::Product(before), Op::Store(store), Op::Product(after), Op::Exchange(exchange)) =
        (&first.op, &store.op, &last.op, &exchange.op)
    else {
        return false;
    };
    let inner = &layer[..layer.len() - 1];
    inner.iter().all(|step| step.workers == first.workers && readers[buffer_of(step.output)] == 1)
        && [before, after].iter().all(|product| product.weights.len() == first.workers)
        && before.residual.is_none()
        && is_whole_of(store, first.output)
        && after.input == merge.output
        && exchange.input == last.output
}

/// Whether the span is the queries, the keys and the values, in that order.
pub(super) fn is_whole_of(store: &Store, span: Span) -> bool {
    let Store { query, key, value, .. } = *store;
    let starts = [query.offset, key.offset, value.offset, span.range().end];
    starts == [span.offset, query.range().end, key.range().end, value.range().end]
}

/// Worker `w * sharers + s` takes share `s` of what worker `w` had.
fn share_step(step: &mut Step, heads: Heads, is_first: bool) {
    let Heads { sharers, key_width, value_width, .. } = heads;
    let owners = step.workers;
    let shares = || (0..owners).flat_map(|owner| (0..sharers).map(move |share| (owner, share)));
    let own = |lists: &[Vec<f32>], owner: usize| lists[owner % lists.len()].clone();
    match &mut step.op {
        Op::Product(product) if is_first => {
            let columns = |share: usize| {
                let [query, key] = [share, sharers + share].map(|index| index * key_width);
                let value = 2 * sharers * key_width + share * value_width;
                vec![query..query + key_width, key..key + key_width, value..value + value_width]
            };
            let bias = |(owner, share)| {
                let whole = own(&product.bias, owner);
                columns(share).into_iter().flatten().map(|column| whole[column]).collect()
            };
            product.bias = shares().map(bias).collect();
            product.weights =
                shares().map(|(owner, share)| product.weights[owner].with_columns(columns(share))).collect();
            step.output.len /= sharers;
        }
        Op::Rotations { rates, .. } => {
            let pairs = key_width / 2;
            *rates = shares().map(|(_, share)| rates[0][share * pairs..][..pairs].to_vec()).collect();
            step.output.len = key_width;
        }
        Op::Store(store) => {
            store.key = store.query.part(key_width, key_width);
            store.value = store.query.part(2 * key_width, value_width);
            store.query.len = key_width;
            store.rotations = store.rotations.map(|rotations| rotations.part(0, key_width));
            store.heads = heads;
            step.output.len = heads.queries_len();
        }
        Op::Attend(attend) => {
            attend.query.len = heads.queries_len();
            attend.heads = heads;
            attend.bias =
                attend.bias.as_ref().map(|bias| shares().map(|(owner, _)| own(bias, owner)).collect());
            step.output.len = heads.softmaxes_len();
        }
        Op::Merge { softmaxes, .. } => {
            step.op = Op::Merge { softmaxes: softmaxes.part(0, heads.softmaxes_len()), heads };
            step.output.len = value_width;
        }
        Op::Product(product) => {
            let bias = |(owner, share)| match share {
                0 => own(&product.bias, owner),
                _ => vec![0.0; step.output.len],
            };
            product.bias = shares().map(bias).collect();
            let rows = |share: usize| share * value_width..(share + 1) * value_width;
            product.weights =
                shares().map(|(owner, share)| product.weights[owner].with_rows(rows(share))).collect();
            product.input.len = value_width;
        }
        Op::Exchange(exchange) => return exchange.senders *= sharers,
        _ => unreachable!("a plain layer has no other step"),
    }
    step.workers *= sharers;
}

/// Moves the rotations to the front, and has layers with the same rates share them.
pub(super) fn gather_rotations(steps: &mut Steps) {
    let is_rotations = |step: &mut Step| matches!(step.op, Op::Rotations { .. });
    let all: Vec<_> = steps.list.extract_if(.., is_rotations).collect();
    let mut distinct: Vec<Step> = Vec::new();
    for mut step in all {
        let is_same = |known: &&Step| match (&known.op, &step.op) {
            (Op::Rotations { rates, time }, Op::Rotations { rates: own_rates, time: own_time }) => {
                rates == own_rates && time == own_time
            }
            _ => false,
        };
        let Some(known) = distinct.iter().find(is_same) else {
            step.workers = steps.workers;
            step.recurrence = None;
            distinct.push(step);
            continue;
        };
        for user in &mut steps.list {
            if let Op::Store(store) = &mut user.op
                && store.rotations == Some(step.output)
            {
                store.rotations = Some(known.output);
            }
        }
    }
    steps.list.splice(..0, distinct);
}
