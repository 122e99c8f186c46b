//! Cuts a stream plan's stages into steps.
//!
//! Each stage with state falls into what can be done ahead and what needs the tick:
//!
//! | Stage | Ahead | On the tick |
//! |---|---|---|
//! | attention | rotations | store, attend, merge |
//! | recurrent layer | recall, product | gates |
//! | convolution | older taps | remember, and a copy of the newest tap if anything needs one |

use std::ops::Range;

use attick_models::Plan;
use attick_models::plan::{self, Ahead, Attention, Conv, Dependence, Kind, Linear, Rnn, Span, Stage};

use super::matrix::Weights;
use super::steps::{
    Attend, Combine, Exchange, Gates, Heads, INPUT_BUFFER, Op, Product, Step, Steps, Store, Taps, buffer_of,
};
use crate::protocol::WARPS;

/// Each part of a band adds to the merge, so there are only enough to keep a crew to this many past ticks.
const PASSES_A_PART: usize = 4;

pub(super) fn lower(plan: &Plan) -> Steps {
    let steps = Steps { list: Vec::new(), answer: plan.output, buffers: INPUT_BUFFER, workers: plan.workers };
    let mut lowering = Lowering { plan, steps, loops: plan.loops(), written: Vec::new(), stage: 0 };
    let input = lowering.steps.new_buffer(plan.input.len);
    lowering.written.push((plan.input, input));
    for (index, stage) in plan.stages.iter().enumerate() {
        lowering.stage = index;
        lowering.add_stage(stage.clone());
    }
    let answer = lowering.find(plan.output);
    let mut steps = lowering.steps;
    steps.answer = answer;
    drop_unread_copies(&mut steps);
    start_with_input_products(&mut steps);
    steps
}

pub(super) fn product_of(linear: &Linear) -> Product {
    Product {
        input: linear.input,
        weights: linear.weights.0.iter().map(Weights::whole).collect(),
        bias: linear.bias.0.clone(),
        residual: linear.residual,
        activation: linear.activation,
    }
}

/// A recurrent layer's product with its last output, which is the start of `state`.
pub(super) fn recurrent_product(rnn: &Rnn, state: Span) -> Product {
    Product {
        input: state.part(0, rnn.weights.rows()),
        weights: vec![Weights::whole(&rnn.weights)],
        bias: vec![rnn.bias.clone()],
        residual: None,
        activation: None,
    }
}

struct Lowering<'a> {
    plan: &'a Plan,
    steps: Steps,
    loops: Vec<Range<usize>>,
    /// Each span of the plan's scratch that has been written, oldest first, and where its numbers are now.
    written: Vec<(Span, Span)>,
    stage: usize,
}

impl Lowering<'_> {
    fn find(&self, span: Span) -> Span {
        let holds = |old: Span| old.offset <= span.offset && span.range().end <= old.range().end;
        let found = self.written.iter().rfind(|(old, _)| holds(*old));
        let (old, new) = found.expect("a stage reads only what has been written");
        new.part(span.offset - old.offset, span.len)
    }

    fn add_stage(&mut self, mut stage: Stage) {
        let planned = stage.output;
        stage.output = self.plan.input;
        stage.spans_mut().for_each(|span| *span = self.find(*span));
        let output = self.steps.new_buffer(planned.len);
        self.written.push((planned, output));
        let is_ahead = stage.ahead != Ahead::Nothing;
        match stage.kind {
            Kind::Linear(linear) => self.push(Op::Product(product_of(&linear)), output, is_ahead),
            Kind::Exchange(plan::Exchange { input, senders, residual }) => {
                let exchange = Exchange { input, combine: Combine::Sum, senders, residual, activation: None };
                self.push(Op::Exchange(exchange), output, is_ahead);
            }
            Kind::Attention(attention) => self.attention(attention, output, is_ahead),
            Kind::Rnn(rnn) => self.recurrent_layer(&rnn, output, is_ahead),
            Kind::Conv(conv) => self.conv(conv, planned, output, is_ahead),
            kind => self.push(Op::Plain(kind), output, stage.ahead == Ahead::Whole),
        }
    }

    fn push(&mut self, op: Op, output: Span, is_ahead: bool) {
        let stage = &self.plan.stages[self.stage];
        let on_loop =
            self.loops.iter().find(|stages| stages.contains(&self.stage)).map(|stages| stages.start);
        let recurrence =
            on_loop.or((stage.kind.dependence() == Dependence::LastResult).then_some(self.stage));
        self.steps.list.push(Step {
            op,
            output,
            workers: stage.workers,
            stage: self.stage,
            is_ahead,
            recurrence,
        });
    }

    fn push_new(&mut self, op: Op, len: usize, is_ahead: bool) -> Span {
        let output = self.steps.new_buffer(len);
        self.push(op, output, is_ahead);
        output
    }

    fn attention(&mut self, attention: Attention, output: Span, is_ahead: bool) {
        let Attention { query, key, value, band, scale, time, key_ring, value_ring, .. } = attention;
        let mut heads = Heads {
            count: attention.heads,
            key_width: attention.head_width(),
            value_width: attention.value_width(),
            band,
            parts: 1,
            sharers: 1,
            key_ring,
            value_ring,
        };
        heads.parts = heads.passes().div_ceil(PASSES_A_PART).min(WARPS / heads.count).max(1);
        let rotations = (!attention.rope.is_empty()).then(|| {
            // The rest of a head, up to whole quads, does not rotate.
            let mut rates = attention.rope;
            rates.resize(2 * heads.key_width.div_ceil(4), 0);
            let len = 2 * rates.len();
            self.push_new(Op::Rotations { rates: vec![rates], time }, len, is_ahead)
        });
        let store = Store { query, key, value, rotations, heads };
        let query = self.push_new(Op::Store(store), heads.queries_len(), false);
        let attend = Attend { query, heads, scale, bias: attention.bias.map(|bias| bias.0) };
        let softmaxes = self.push_new(Op::Attend(attend), heads.softmaxes_len(), false);
        self.push(Op::Merge { softmaxes, heads }, output, false);
    }

    fn recurrent_layer(&mut self, rnn: &Rnn, output: Span, is_ahead: bool) {
        let ring = rnn.ring;
        let state = self.push_new(Op::Recall { ring }, self.plan.rings[ring].width(), is_ahead);
        let product = Op::Product(recurrent_product(rnn, state));
        let from_state = self.push_new(product, rnn.weights.columns(), is_ahead);
        let gates = Gates { cell: rnn.cell, from_input: rnn.gates, from_state, state, ring };
        self.push(Op::Gates(gates), output, false);
    }

    fn conv(&mut self, conv: Conv, planned: Span, output: Span, is_ahead: bool) {
        let Conv { input, dilation, ring, .. } = conv;
        let taps = Taps { count: conv.taps, dilation, ring };
        self.push_new(Op::Remember { input, ring }, 0, false);
        if let Some(weights) = conv.weights {
            return self.push(Op::Depthwise { input, taps, weights }, output, false);
        }
        let older_len = output.len - input.len;
        if older_len > 0 {
            self.push(Op::OlderTaps(taps), output.part(0, older_len), is_ahead);
        }
        self.push(Op::Copy(input), output.part(older_len, input.len), false);
        // What reads the newest tap alone takes the input itself.
        self.written.push((planned.part(older_len, input.len), input));
    }
}

fn drop_unread_copies(steps: &mut Steps) {
    let reads: Vec<_> = steps.list.iter().flat_map(|step| step.op.inputs()).chain([steps.answer]).collect();
    let is_read = |output: Span| {
        reads.iter().any(|&read| buffer_of(read) == buffer_of(output) && read.range().end > output.offset)
    };
    steps.list.retain(|step| !matches!(step.op, Op::Copy(_)) || is_read(step.output));
}

/// Where a product of the input adds the result just before it, as a first layer's embedding does, it goes
/// first and the other adds it. It then needs no barrier of its own, and leaves that layer like the rest.
fn start_with_input_products(steps: &mut Steps) {
    let readers = steps.readers();
    for index in 1..steps.list.len() {
        let [.., earlier, step] = &mut steps.list[..=index] else { continue };
        let Op::Product(product) = &mut step.op else { continue };
        let (Op::Product(Product { residual: earlier_residual @ None, activation: None, .. })
        | Op::Exchange(Exchange { residual: earlier_residual @ None, activation: None, .. })) =
            &mut earlier.op
        else {
            continue;
        };
        let can_swap = buffer_of(product.input) == INPUT_BUFFER
            && product.residual == Some(earlier.output)
            && product.activation.is_none()
            && readers[buffer_of(earlier.output)] == 1
            && (earlier.workers, earlier.is_ahead) == (step.workers, step.is_ahead)
            && earlier.recurrence.or(step.recurrence).is_none();
        if can_swap {
            *earlier_residual = product.residual.take();
            std::mem::swap(&mut earlier.output, &mut step.output);
            steps.list[..=index].rotate_right(1);
        }
    }
}
