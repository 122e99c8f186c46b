//! One worker's part of a plan, packed and ready to run.

use super::attention::Attention;
use super::conv::Conv;
use super::elementwise::Elementwise;
use super::exchange::{Board, Exchange};
use super::frame::{Frame, Kernel, Runnable, Scratch};
use super::full_attention::FullAttention;
use super::gather::{Gather, Lookup, Shift};
use super::linear::Linear;
use super::matmul::Matmul;
use super::memory::Packer;
use super::norm::Norm;
use super::product::{PANEL, Product, STRIPES};
use super::reduce::{Fold, Reduce, Softmax};
use super::ring::{Order, RingLayout};
use super::rnn::Rnn;
use super::simd::{MAX_LANES, Target};
use attick_models::plan::{General, Kind, Matrix, Span, Stage};
use attick_models::{Plan, Precision};
use half::{bf16, f16};
use std::any::Any;
use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

/// The ticks, by the bytes that they read, that outgrow a core's own cache but can count on the shared one.
const SHARED_CACHE_BYTES: std::ops::Range<usize> = 1 << 20..12 << 20;

pub struct Program {
    kernels: Vec<Box<dyn Runnable>>,
    /// By position in the plan; `None` for a ring that this worker does not keep.
    pub rings: Vec<Option<RingLayout>>,
    pub ring_bytes: usize,
    input: Span,
    output: Span,
    row_len: usize,
    spare_len: usize,
}

/// Evaluates `$body` with `$element` as the type that stores numbers of `$precision`.
macro_rules! with_element {
    ($precision:expr, |$element:ident| $body:expr) => {
        match $precision {
            Precision::F16 => with_element!(@ f16, $element, $body),
            Precision::Bf16 => with_element!(@ bf16, $element, $body),
            Precision::F32 | Precision::F64 => with_element!(@ f32, $element, $body),
        }
    };
    (@ $type:ty, $element:ident, $body:expr) => {{
        type $element = $type;
        $body
    }};
}

impl Program {
    pub fn new<T: Target>(target: T, plan: &Plan, worker: usize, board: &Arc<Board>) -> io::Result<Self> {
        let weight_bytes = plan.weight_bytes() / plan.workers;
        let tick_bytes = plan.weight_bytes() + plan.ring_bytes();
        let stripes = if tick_bytes >= SHARED_CACHE_BYTES.end { STRIPES } else { 0 };
        let mut builder = Builder {
            target,
            plan,
            worker,
            board,
            packed: HashMap::new(),
            packer: Packer::new(if stripes == 0 { weight_bytes } else { 0 }),
            stripes: (0..stripes).map(|_| Packer::new(weight_bytes / STRIPES)).collect(),
            // The shared cache delivers narrow panels more evenly, and a window's tiles are no wider.
            panel_vectors: if plan.window.is_some() || SHARED_CACHE_BYTES.contains(&tick_bytes) {
                PANEL / 2
            } else {
                PANEL
            },
            program: Self {
                kernels: Vec::new(),
                rings: vec![None; plan.rings.len()],
                ring_bytes: 0,
                input: plan.input,
                output: plan.output,
                row_len: plan.row_len,
                spare_len: 0,
            },
        };
        // Only the first worker gives the answer, so the others are done at the last exchange.
        let last_exchange = plan.stages.iter().rposition(|stage| matches!(stage.kind, Kind::Exchange(_)));
        let needed = last_exchange.filter(|_| worker > 0).map_or(plan.stages.len(), |last| last + 1);
        for stage in plan.stages[..needed].iter().filter(|stage| worker < stage.workers) {
            builder.add(stage)?;
        }
        Ok(builder.program)
    }

    /// The scratch that `rows` ticks at once need, in bytes.
    pub fn scratch_bytes(&self, rows: usize) -> usize {
        (self.spare_len + rows * self.row_len) * size_of::<f32>()
    }

    /// Runs the ticks in `input`, and returns their answers.
    #[inline]
    pub fn run<'a>(
        &self,
        input: &[f32],
        position: u64,
        rings: &mut [u8],
        scratch: &'a mut [u8],
    ) -> impl Iterator<Item = &'a [f32]> + use<'a> {
        let (spare, rows) = self.split(scratch);
        let (mut count, mut rest) = (0, input);
        while let Some((tick, later)) = rest.split_at_checked(self.input.len) {
            rows[self.input.after(count).range()].copy_from_slice(tick);
            (count, rest) = (count + 1, later);
        }
        self.run_stages((0..self.kernels.len()).map(|stage| (stage, count)), position, rings, spare, rows);
        let (rows, output) = (&*rows, self.output);
        (0..count).map(move |row| &rows[output.after(row).range()])
    }

    /// The room that kernels may use as they like, and the numbers that spans point into.
    #[inline]
    pub fn split<'a>(&self, scratch: &'a mut [u8]) -> (&'a mut [f32], &'a mut [f32]) {
        bytemuck::cast_slice_mut::<u8, f32>(scratch).split_at_mut(self.spare_len)
    }

    /// Takes the position of each stage to run, and its count of rows.
    #[inline]
    pub fn run_stages(
        &self,
        stages: impl Iterator<Item = (usize, usize)>,
        position: u64,
        rings: &mut [u8],
        spare: &mut [f32],
        rows: &mut [f32],
    ) {
        let [spare, cells] = [spare, rows].map(|numbers| Cell::from_mut(numbers).as_slice_of_cells());
        let mut frame = Frame { rows: Scratch(cells), count: 0, position, rings, spare };
        for (stage, count) in stages {
            frame.count = count;
            self.kernels[stage].run(&mut frame);
        }
    }
}

struct Builder<'a, T> {
    target: T,
    plan: &'a Plan,
    worker: usize,
    board: &'a Arc<Board>,
    /// By [`Matrix::identity`].
    packed: HashMap<usize, Box<dyn Any>>,
    packer: Packer,
    /// Empty for a model that fits the caches.
    stripes: Vec<Packer>,
    panel_vectors: usize,
    program: Program,
}

impl<T: Target> Builder<'_, T> {
    fn add(&mut self, stage: &Stage) -> io::Result<()> {
        let (output, worker) = (stage.output, self.worker);
        match &stage.kind {
            Kind::Linear(linear) => with_element!(linear.weights.of(worker).precision, |E| {
                let (weights, bias) = (linear.weights.of(worker), linear.bias.of(worker));
                let product = self.packed_once(weights, |this| {
                    Product::<E>::new::<T>(
                        &mut this.packer,
                        &mut this.stripes,
                        this.panel_vectors,
                        weights,
                        bias,
                    )
                })?;
                self.push(Linear {
                    product,
                    input: linear.input,
                    residual: linear.residual,
                    output,
                    activation: linear.activation,
                });
            }),
            Kind::Norm(norm) => {
                let (gain, shift) = (self.packer.pack(&norm.gain)?, self.packer.pack(&norm.shift)?);
                let attick_models::plan::Norm { input, group, centered, epsilon, .. } = *norm;
                self.push(Norm { input, output, group, centered, epsilon, gain, shift });
            }
            Kind::Attention(stage) => {
                let tiles = stage.band.div_ceil(T::LANES);
                let rings = [(stage.key_ring, stage.head_width()), (stage.value_ring, stage.value_width())]
                    .map(|(ring, head_width)| {
                        self.ring(ring, Order::Tiles { head_width, lanes: T::LANES, tiles })
                    });
                self.need_spare(Attention::<f32>::spare_len(stage));
                if self.plan.rings[stage.key_ring].precision == Precision::F16 {
                    let kernel = Attention::<f16>::new::<T>(&mut self.packer, stage, output, worker, rings)?;
                    self.push(kernel);
                } else {
                    let kernel = Attention::<f32>::new::<T>(&mut self.packer, stage, output, worker, rings)?;
                    self.push(kernel);
                }
            }
            Kind::FullAttention(attention) => {
                self.need_spare(FullAttention::spare_len::<T>(attention));
                self.push(FullAttention { stage: attention.clone(), output });
            }
            Kind::Rnn(rnn) => with_element!(rnn.weights.precision, |E| {
                let ring = self.ring(rnn.ring, Order::Rows { run: output.len });
                let mut kernel = self.packed_once(&rnn.weights, |this| {
                    Rnn::<E>::new::<T>(&mut this.packer, rnn, output, ring)
                })?;
                (kernel.restarts, kernel.gates, kernel.output) = (rnn.restarts, rnn.gates, output);
                self.push(kernel);
            }),
            Kind::Conv(conv) => {
                let weights = conv.weights.as_ref().map(|weights| self.packer.pack(weights)).transpose()?;
                let ring = self.ring(conv.ring, Order::Rows { run: conv.input.len });
                self.push(Conv {
                    input: conv.input,
                    output,
                    taps: conv.taps,
                    dilation: conv.dilation,
                    weights,
                    ring,
                });
            }
            Kind::Elementwise(stage) => {
                let kernel = Elementwise::new(&mut self.packer, stage, output, worker)?;
                self.push(kernel);
            }
            Kind::General(general) => self.general(general, output),
            Kind::Exchange(stage) => {
                self.push(Exchange { stage: stage.clone(), output, worker, board: self.board.clone() })
            }
        }
        Ok(())
    }

    fn push(&mut self, kernel: impl Kernel<T>) {
        self.program.kernels.push(Box::new((self.target, kernel)));
    }

    fn general(&mut self, stage: &General, output: Span) {
        match stage.clone() {
            General::Gather { inputs, sources } => {
                self.push(Gather::new(&inputs, sources.of(self.worker), output))
            }
            General::Lookup { indices, table } => self.push(Lookup { indices, table, output }),
            General::Shift { input } => self.push(Shift { input, output }),
            General::Reduce { function, input, group } => {
                self.push(Reduce { function, input, group, output })
            }
            General::Softmax { input, group } => self.push(Softmax { input, group, output }),
            General::Fold { function, input, count, step } => {
                self.push(Fold { function, input, count, step, output })
            }
            General::Matmul { left, right, group, skipped } => {
                self.push(Matmul { left, right, group, skipped, output })
            }
        }
    }

    /// Stages that share a matrix also share its bias, and so all that is packed for them.
    fn packed_once<P: Clone + 'static>(
        &mut self,
        matrix: &Matrix,
        pack: impl FnOnce(&mut Self) -> io::Result<P>,
    ) -> io::Result<P> {
        if let Some(known) = self.packed.get(&matrix.identity()).and_then(|known| known.downcast_ref()) {
            return Ok(P::clone(known));
        }
        let packed = pack(self)?;
        self.packed.insert(matrix.identity(), Box::new(packed.clone()));
        Ok(packed)
    }

    fn ring(&mut self, index: usize, order: Order) -> RingLayout {
        let Program { rings, ring_bytes, .. } = &mut self.program;
        *rings[index].get_or_insert_with(|| RingLayout::new(&self.plan.rings[index], order, ring_bytes))
    }

    fn need_spare(&mut self, len: usize) {
        self.program.spare_len = self.program.spare_len.max(len.next_multiple_of(MAX_LANES));
    }
}
