//! Packs one worker's part of a plan: a kernel for each stage, and its weights in the order of use.

use super::attention::Attention;
use super::conv::Conv;
use super::elementwise::Elementwise;
use super::exchange::{Board, Exchange};
use super::frame::{Kernel, Runnable};
use super::full_attention::FullAttention;
use super::fused::Fused;
use super::gather::{Gather, Lookup, Shift};
use super::linear::{Linear, NormedLinear, shifted_bias};
use super::matmul::Matmul;
use super::memory::{LINE_BYTES, Packed, Packer};
use super::norm::Norm;
use super::product::{Inputs, Matrices, Product};
use super::program::{self, Needs, Program, Rehearsal};
use super::reduce::{Fold, Reduce, Softmax};
use super::ring::{Order, RingLayout};
use super::rnn::Rnn;
use super::simd::{MAX_LANES, Stored, Target};
use attick_models::graph::Unary;
use attick_models::plan::{self, Ahead, General, Kind, Matrix, Span, Stage};
use attick_models::{Plan, Precision};
use half::f16;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The most that work ahead fetches for the next tick: about as much as a core's own cache holds.
const URGENT_BYTES: usize = 1 << 20;
/// It does so in pieces, last first.
const URGENT_PIECE_BYTES: usize = 32 << 10;

/// A stage that reads no more than this takes under a microsecond.
const QUICK_STAGE_BYTES: usize = 32 << 10;

/// The widest norm that is folded into the product after it. A wider one's wait is lost in the product's
/// time.
const MAX_FOLDED_WIDTH: usize = 64;

pub fn build<T: Target>(target: T, plan: &Plan, worker: usize, board: &Arc<Board>) -> io::Result<Program> {
    let (matrices, packer) = Matrices::new(target, plan);
    let mut builder = Builder {
        target,
        plan,
        worker,
        board,
        matrices,
        packer,
        folded: None,
        zeros: None,
        looked_ahead: 0,
        program: Program { rings: vec![None; plan.rings.len()], row_len: plan.row_len, ..Program::default() },
    };
    // Only the first worker gives the answer, so the others are done at the last exchange.
    let last_exchange = plan.stages.iter().rposition(|stage| matches!(stage.kind, Kind::Exchange(_)));
    let needed = last_exchange.filter(|_| worker > 0).map_or(plan.stages.len(), |last| last + 1);
    // A state that they have read by then has to be replaced as well.
    let loops: Vec<_> = plan.loops().into_iter().filter(|stages| stages.start < needed).collect();
    let needed = loops.last().map_or(needed, |stages| stages.end.max(needed));
    // How many kernels come before each of the plan's stages.
    let mut kernels_before = vec![0];
    for (index, stage) in plan.stages[..needed].iter().enumerate() {
        if worker < stage.workers {
            let next = plan.stages.get(index + 1).filter(|next| worker < next.workers);
            builder.add(stage, next)?;
        }
        kernels_before.push(builder.program.stages.len());
    }
    let mut program = builder.program;
    program.loops = loops.iter().map(|all| kernels_before[all.start]..kernels_before[all.end]).collect();
    program.kept =
        plan.kept.iter().map(|&span| (span, reserve_floats(&mut program.state, span.len))).collect();
    let is_early = |stage: &Stage| stage.ahead != Ahead::Nothing && !stage.kind.matrices().is_empty();
    if plan.stages.iter().any(is_early) {
        program.urgent_weights = first_weights(&program.needs);
    }
    Ok(program)
}

/// Takes room for `len` numbers at the end of a worker's state.
pub fn reserve_floats(state: &mut Range<usize>, len: usize) -> Range<usize> {
    let start = state.end;
    state.end += (len * size_of::<f32>()).next_multiple_of(LINE_BYTES);
    start..start + len * size_of::<f32>()
}

/// The first [`URGENT_BYTES`] that a tick reads.
fn first_weights(needs: &[Needs]) -> Vec<Packed<u8>> {
    let pieces = needs.iter().flat_map(|needs| &needs.weights).flat_map(|all| all.pieces(URGENT_PIECE_BYTES));
    let mut bytes = 0;
    pieces
        .take_while(|piece| {
            bytes += piece.len();
            bytes <= URGENT_BYTES
        })
        .collect()
}

/// The norm of `stage`, if it runs as a part of the product in `next`: see [`NormedLinear`].
fn folded_norm<'a>(plan: &Plan, stage: &'a Stage, next: &Stage) -> Option<&'a plan::Norm> {
    let (Kind::Norm(norm), Kind::Linear(linear)) = (&stage.kind, &next.kind) else { return None };
    let is_whole_row = norm.group == stage.output.len && linear.input == stage.output;
    let pays = plan.window.is_none() && norm.group <= MAX_FOLDED_WIDTH;
    (is_whole_row && pays && stage.ahead == next.ahead).then_some(norm)
}

/// Whether a stage leaves zeros in place of its negative numbers.
fn is_relu(stage: &Stage) -> bool {
    matches!(
        stage.kind,
        Kind::Linear(plan::Linear { activation: Some(Unary::Relu), .. })
            | Kind::Elementwise(plan::Elementwise::Unary { function: Unary::Relu, .. })
    )
}

struct Builder<'a, T: Target> {
    target: T,
    plan: &'a Plan,
    worker: usize,
    board: &'a Arc<Board>,
    matrices: Matrices<T>,
    packer: Packer,
    /// A norm that the next product is to take in.
    folded: Option<&'a plan::Norm>,
    /// The output of the last stage, if that ends in a ReLU.
    zeros: Option<Span>,
    /// How far into the state the products so far fetch ahead.
    looked_ahead: usize,
    program: Program,
}

impl<'a, T: Target> Builder<'a, T> {
    fn add(&mut self, stage: &'a Stage, next: Option<&Stage>) -> io::Result<()> {
        if let Some(norm) = next.and_then(|next| folded_norm(self.plan, stage, next)) {
            self.folded = Some(norm);
            return Ok(());
        }
        let state_before = self.program.state.end;
        let kernel = self.kernel(stage)?;
        self.zeros = is_relu(stage).then_some(stage.output);
        self.program.stages.push(program::Stage { kernel, ahead: stage.ahead });

        let packers = std::iter::once(&mut self.packer).chain(&mut self.matrices.stripes);
        let mut weights: Vec<_> = packers.flat_map(Packer::take_placed).collect();
        let has_matrix = !stage.kind.matrices().is_empty();
        if stage.ahead == Ahead::Whole || stage.ahead == Ahead::Part && has_matrix {
            weights.clear();
        }
        let bytes = weights.iter().map(|weights| weights.len()).sum::<usize>()
            + (self.program.state.end - state_before)
            + stage.output.len * size_of::<f32>();
        let rehearsal = match stage.kind {
            _ if stage.ahead == Ahead::Whole => Rehearsal::Never,
            // The other workers would not come.
            Kind::Exchange(_) => Rehearsal::Never,
            _ if bytes <= QUICK_STAGE_BYTES => Rehearsal::Whole,
            Kind::Linear(_) | Kind::Attention(_) => Rehearsal::Brief,
            _ => Rehearsal::Never,
        };
        self.program.needs.push(Needs { weights, rehearsal });
        Ok(())
    }

    fn kernel(&mut self, stage: &Stage) -> io::Result<Box<dyn Runnable>> {
        let output = stage.output;
        let worker = self.worker;
        Ok(match &stage.kind {
            Kind::Linear(linear) => self.linear(stage, linear)?,
            Kind::Norm(norm) => {
                let kernel = self.norm(norm, output)?;
                self.bind(kernel)
            }
            Kind::Attention(attention) => match self.plan.rings[attention.key_ring].precision {
                Precision::F16 => self.attention::<f16>(attention, output)?,
                _ => self.attention::<f32>(attention, output)?,
            },
            Kind::FullAttention(attention) => {
                self.need_spare(FullAttention::spare_len::<T>(attention));
                self.bind(FullAttention { stage: attention.clone(), output })
            }
            Kind::Rnn(rnn) => {
                let &plan::Rnn { cell, restarts, gates, .. } = rnn;
                let ring = self.ring(rnn.ring, Order::Rows { run: output.len });
                let own_gates = reserve_floats(
                    &mut self.program.state,
                    cell.gates() * output.len.next_multiple_of(T::LANES),
                );
                let product =
                    self.product(&rnn.weights, &rnn.bias, Inputs::LastOutput { gates: cell.gates() })?;
                self.bind(Rnn { cell, restarts, gates, output, product, ring, own_gates })
            }
            Kind::Conv(conv) => {
                let &plan::Conv { input, taps, dilation, .. } = conv;
                let weights = conv.weights.as_ref().map(|weights| self.packer.pack(weights)).transpose()?;
                let ring = self.ring(conv.ring, Order::Rows { run: input.len });
                self.bind(Conv { input, output, taps, dilation, weights, ring })
            }
            Kind::Elementwise(stage) => {
                let kernel = Elementwise::new(&mut self.packer, stage, output, worker)?;
                self.bind(kernel)
            }
            Kind::Fused(stage) => {
                let order = Order::Rows { run: stage.grid.lanes };
                let ring = stage.state.as_ref().map(|state| self.ring(state.ring, order));
                let kernel = Fused::new::<T>(&mut self.packer, stage, output, ring)?;
                self.need_spare(kernel.spare_len());
                self.bind(kernel)
            }
            Kind::General(general) => self.general(general, output),
            Kind::Exchange(stage) => {
                self.bind(Exchange { stage: stage.clone(), output, worker, board: self.board.clone() })
            }
        })
    }

    fn bind(&self, kernel: impl Kernel<T>) -> Box<dyn Runnable> {
        Box::new((self.target, kernel))
    }

    fn linear(&mut self, stage: &Stage, linear: &plan::Linear) -> io::Result<Box<dyn Runnable>> {
        let &plan::Linear { input, residual, activation, .. } = linear;
        let matrix = linear.weights.of(self.worker);
        let bias = linear.bias.of(self.worker);
        let norm = self.folded.take();
        let bias = norm.map_or_else(|| bias.clone(), |norm| shifted_bias(&norm.shift, matrix, bias));
        let norm = norm.map(|norm| self.norm(norm, input)).transpose()?;
        let follows_relu = norm.is_none() && self.zeros == Some(input);
        let product =
            self.product(matrix, &bias, if follows_relu { Inputs::OftenZero } else { Inputs::Any })?;
        // The state of the stages to come starts where that of the stages so far ends.
        let start = self.looked_ahead.max(self.program.state.end);
        self.looked_ahead = start + product.lookahead_bytes();
        let lookahead = start..self.looked_ahead;
        let linear = Linear {
            target: self.target,
            product,
            input,
            residual,
            output: stage.output,
            activation,
            lookahead,
        };
        let Some(norm) = norm else { return Ok(Box::new(linear)) };
        let both = NormedLinear { norm, linear };
        self.need_spare(both.spare_len());
        Ok(self.bind(both))
    }

    fn norm(&mut self, norm: &plan::Norm, output: Span) -> io::Result<Norm> {
        let &plan::Norm { input, group, centered, epsilon, .. } = norm;
        let gain = self.packer.pack(&norm.gain)?;
        let shift = self.packer.pack(&norm.shift)?;
        Ok(Norm { input, output, group, centered, epsilon, gain, shift })
    }

    fn attention<E: Stored>(
        &mut self,
        stage: &plan::Attention,
        output: Span,
    ) -> io::Result<Box<dyn Runnable>> {
        let tiles = stage.band.div_ceil(T::LANES);
        let rings = [(stage.key_ring, stage.head_width()), (stage.value_ring, stage.value_width())]
            .map(|(ring, head_width)| self.ring(ring, Order::Tiles { head_width, lanes: T::LANES, tiles }));
        self.need_spare(Attention::<E>::spare_len(stage));
        let reserve = |len| reserve_floats(&mut self.program.state, len);
        let kernel = Attention::<E>::new::<T>(&mut self.packer, stage, output, self.worker, rings, reserve)?;
        Ok(self.bind(kernel))
    }

    fn general(&self, stage: &General, output: Span) -> Box<dyn Runnable> {
        match stage.clone() {
            General::Gather { inputs, sources } => {
                self.bind(Gather::new(&inputs, sources.of(self.worker), output))
            }
            General::Lookup { indices, table } => self.bind(Lookup { indices, table, output }),
            General::Shift { input } => self.bind(Shift { input, output }),
            General::Reduce { function, input, group } => {
                self.bind(Reduce { function, input, group, output })
            }
            General::Softmax { input, group } => self.bind(Softmax { input, group, output }),
            General::Fold { function, input, count, step } => {
                self.bind(Fold { function, input, count, step, output })
            }
            General::Matmul { left, right, group, skipped } => {
                self.bind(Matmul { left, right, group, skipped, output })
            }
        }
    }

    fn product(&mut self, matrix: &Matrix, bias: &[f32], inputs: Inputs) -> io::Result<Product<T>> {
        let product = self.matrices.pack(&mut self.packer, matrix, bias, inputs)?;
        self.need_spare(product.spare_len());
        Ok(product)
    }

    fn ring(&mut self, index: usize, order: Order) -> RingLayout {
        let Program { rings, state, .. } = &mut self.program;
        *rings[index].get_or_insert_with(|| RingLayout::new(&self.plan.rings[index], order, &mut state.end))
    }

    fn need_spare(&mut self, len: usize) {
        self.program.spare_len = self.program.spare_len.max(len.next_multiple_of(MAX_LANES));
    }
}
