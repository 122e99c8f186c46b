//! Packs one worker's part of a plan: a kernel for each stage, and its weights in the order of use.

use super::attention::Attention;
use super::conv::Conv;
use super::elementwise::Elementwise;
use super::exchange::{Board, Exchange};
use super::frame::{Kernel, Runnable};
use super::full_attention::FullAttention;
use super::fused::Fused;
use super::gather::{Gather, Lookup, Shift};
use super::linear::Linear;
use super::matmul::Matmul;
use super::memory::{LINE_BYTES, Packed, Packer};
use super::norm::Norm;
use super::product::{PANEL, Product, STRIPES};
use super::program::{self, Needs, Program, Rehearsal};
use super::reduce::{Fold, Reduce, Softmax};
use super::ring::{Order, RingLayout};
use super::rnn::Rnn;
use super::simd::{MAX_LANES, Stored, Target};
use attick_models::plan::{self, Ahead, Encoding, General, Kind, Matrix, Span, Stage};
use attick_models::{Plan, Precision};
use half::{bf16, f16};
use std::any::Any;
use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The ticks, by the bytes that they read, that outgrow a core's own cache but can count on the shared one.
const SHARED_CACHE_BYTES: Range<usize> = 1 << 20..12 << 20;

/// The most that work ahead fetches for the next tick: about as much as a core's own cache holds.
const URGENT_BYTES: usize = 1 << 20;
/// It does so in pieces, last first.
const URGENT_PIECE_BYTES: usize = 32 << 10;

/// A stage that reads no more than this takes under a microsecond.
const QUICK_STAGE_BYTES: usize = 32 << 10;

/// Evaluates `$body` with `$product` as `$matrix` and `$bias`, packed in the type that the matrix's encoding asks for.
macro_rules! with_product {
    ($builder:expr, $matrix:expr, $bias:expr, |$product:ident| $body:expr) => {
        match $matrix.encoding {
            Encoding::F32 => with_product!(@ $builder.product::<f32>($matrix, $bias), $product, $body),
            Encoding::F16 => with_product!(@ $builder.product::<f16>($matrix, $bias), $product, $body),
            Encoding::Bf16 => with_product!(@ $builder.product::<bf16>($matrix, $bias), $product, $body),
            Encoding::I8 { .. } => with_product!(@ $builder.product::<i8>($matrix, $bias), $product, $body),
        }
    };
    (@ $packed:expr, $product:ident, $body:expr) => {{
        let $product = $packed?;
        $body
    }};
}

pub fn build<T: Target>(target: T, plan: &Plan, worker: usize, board: &Arc<Board>) -> io::Result<Program> {
    let weight_bytes = plan.weight_bytes() / plan.workers;
    let tick_bytes = plan.weight_bytes() + plan.ring_bytes();
    let stripes = if tick_bytes >= SHARED_CACHE_BYTES.end { STRIPES } else { 0 };
    // The shared cache delivers narrow panels more evenly, and a window's tiles are no wider.
    let is_narrow = plan.window.is_some() || SHARED_CACHE_BYTES.contains(&tick_bytes);
    let mut builder = Builder {
        target,
        plan,
        worker,
        board,
        packed: HashMap::new(),
        packer: Packer::new(if stripes == 0 { weight_bytes } else { 0 }),
        stripes: (0..stripes).map(|_| Packer::new(weight_bytes / STRIPES)).collect(),
        panel_vectors: if is_narrow { PANEL / 2 } else { PANEL },
        program: Program { rings: vec![None; plan.rings.len()], row_len: plan.row_len, ..Program::default() },
    };
    // Only the first worker gives the answer, so the others are done at the last exchange.
    let last_exchange = plan.stages.iter().rposition(|stage| matches!(stage.kind, Kind::Exchange(_)));
    let needed = last_exchange.filter(|_| worker > 0).map_or(plan.stages.len(), |last| last + 1);
    // A state that they have read by then has to be replaced as well.
    let loops: Vec<_> = plan.loops().into_iter().filter(|stages| stages.start < needed).collect();
    let needed = loops.last().map_or(needed, |stages| stages.end.max(needed));
    let own_before = |end: usize| plan.stages[..end].iter().filter(|stage| worker < stage.workers);
    for stage in own_before(needed) {
        builder.add(stage)?;
    }
    let mut program = builder.program;
    program.loops =
        loops.iter().map(|all| own_before(all.start).count()..own_before(all.end).count()).collect();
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

struct Builder<'a, T> {
    target: T,
    plan: &'a Plan,
    worker: usize,
    board: &'a Arc<Board>,
    /// By [`Matrix::identity`]. Stages that share a matrix also share its bias.
    packed: HashMap<usize, Box<dyn Any>>,
    packer: Packer,
    /// Empty for a model that fits the caches.
    stripes: Vec<Packer>,
    panel_vectors: usize,
    program: Program,
}

impl<T: Target> Builder<'_, T> {
    fn add(&mut self, stage: &Stage) -> io::Result<()> {
        let state_before = self.program.state.end;
        let kernel = self.kernel(stage)?;
        self.program.stages.push(program::Stage { kernel, ahead: stage.ahead });

        let packers = std::iter::once(&mut self.packer).chain(&mut self.stripes);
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
            Kind::Linear(linear) => {
                let &plan::Linear { input, residual, activation, .. } = linear;
                with_product!(self, linear.weights.of(worker), linear.bias.of(worker), |product| {
                    self.bind(Linear { product, input, residual, output, activation })
                })
            }
            Kind::Norm(norm) => {
                let gain = self.packer.pack(&norm.gain)?;
                let shift = self.packer.pack(&norm.shift)?;
                let &plan::Norm { input, group, centered, epsilon, .. } = norm;
                self.bind(Norm { input, output, group, centered, epsilon, gain, shift })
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
                let own_gates = reserve_floats(&mut self.program.state, gates.len + MAX_LANES);
                with_product!(self, &rnn.weights, &rnn.bias, |product| {
                    self.bind(Rnn { cell, restarts, gates, output, product, ring, own_gates })
                })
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

    fn product<E: Stored>(&mut self, matrix: &Matrix, bias: &[f32]) -> io::Result<Product<T, E>> {
        if let Some(known) = self.packed.get(&matrix.identity()).and_then(|known| known.downcast_ref()) {
            return Ok(Product::clone(known));
        }
        let product = Product::new(&mut self.packer, &mut self.stripes, self.panel_vectors, matrix, bias)?;
        self.packed.insert(matrix.identity(), Box::new(product.clone()));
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
