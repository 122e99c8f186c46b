//! Random window graphs: a trunk that slides, then whatever mixes the ticks, then a head.

use super::builder::Builder;
use crate::graph::{Binary, Cell, KernelAxis, NodeId, Op, Reduce, Unary};
use crate::{Constant, Graph, Mode, Precision, Tensor};
use rand::Rng;

/// Every layer takes `[rows, columns]` and gives the same rank.
pub fn random_window(seed: u64) -> Graph {
    let mut builder = Builder::new(seed, 0);
    let ticks = builder.one_of(&[1, 2, 5, 9, 17, 22, 40, 70]);
    let inputs = builder.one_of(&[1, 3, 6, 16, 21]);
    let statics = builder.one_of(&[0, 0, 2]);
    builder.precision = builder.one_of(&[Precision::F32, Precision::F32, Precision::F16, Precision::Bf16]);
    builder.graph.nodes[0].op = Op::Input { shape: vec![ticks, inputs + statics], time_axis: 0 };
    (builder.graph.mode, builder.graph.statics) = (Mode::Window, statics);
    let mut x = builder.columns(0, 0, inputs);
    if statics > 0 {
        let newest = builder.rows(0, ticks - 1, 1);
        let steady = builder.columns(newest, inputs, statics);
        let steady = builder.dense(steady, inputs);
        x = builder.binary(Binary::Add, x, steady);
    }
    for _ in 0..builder.random.random_range(0..4) {
        x = builder.sliding_layer(x);
    }
    for _ in 0..builder.random.random_range(0..4) {
        x = if builder.random.random_bool(0.7) { builder.mixing_layer(x) } else { builder.sliding_layer(x) };
    }
    builder.head(x);
    builder.graph
}

impl Builder {
    /// Starts a window graph. The input is node 0.
    pub fn of_window(seed: u64, ticks: usize, inputs: usize) -> Self {
        let mut builder = Self::new(seed, inputs);
        builder.graph.nodes[0].op = Op::Input { shape: vec![ticks, inputs], time_axis: 0 };
        builder.graph.mode = Mode::Window;
        builder
    }

    fn sizes(&self, x: NodeId) -> [usize; 2] {
        let shape = &self.graph.shapes(self.graph.unanswered() + 1).expect("a valid graph")[x];
        [shape[0], shape[1..].iter().product()]
    }

    /// Reshapes all of `x`, its time axis too.
    pub fn shaped(&mut self, x: NodeId, shape: &[usize]) -> NodeId {
        self.graph.push(Op::Reshape { shape: shape.iter().map(|&size| size as i64).collect() }, &[x])
    }

    /// Reorders the axes of `x`.
    pub fn permuted(&mut self, x: NodeId, axes: &[usize]) -> NodeId {
        self.graph.push(Op::Permute { axes: axes.to_vec() }, &[x])
    }

    /// Every `step`-th row from `start` on.
    pub fn rows(&mut self, x: NodeId, start: usize, step: usize) -> NodeId {
        self.graph.push(Op::Slice { axis: 0, start, end: self.sizes(x)[0], step }, &[x])
    }

    fn table(&mut self, shape: &[usize], element: impl FnMut(usize) -> f64) -> NodeId {
        self.graph.push_constant(Constant::new(&Tensor::from_fn(shape, element), Precision::F32))
    }

    /// A product with random weights, and a random bias, on each row of a matrix.
    pub fn dense(&mut self, x: NodeId, outputs: usize) -> NodeId {
        let weights = self.weights(&[self.sizes(x)[1], outputs]);
        let bias = self.constant(&[outputs], 0.0, 0.3);
        let product = self.graph.push(Op::Matmul, &[x, weights]);
        self.binary(Binary::Add, product, bias)
    }

    fn kernel_axis(&mut self, places: usize) -> (usize, KernelAxis) {
        let taps = self.one_of(&[1, 2, 3, 4]);
        let dilation = self.one_of(&[1, 1, 2]);
        let stride = self.one_of(&[1, 1, 1, 2]);
        let reach = (taps - 1) * dilation;
        let padding = self.one_of(&[[0, 0], [reach, 0], [reach / 2, reach - reach / 2]]);
        (taps, KernelAxis { stride, dilation, padding: if places > reach { padding } else { [reach, 0] } })
    }

    /// Treats all ticks alike, except at padded edges.
    fn sliding_layer(&mut self, x: NodeId) -> NodeId {
        let ([rows, width], outputs) = (self.sizes(x), self.one_of(&[2, 7, 16, 20, 36, 80]));
        match self.random.random_range(0..11) {
            0 | 1 => {
                let y = self.dense(x, outputs);
                let function = self.one_of(&[Unary::Relu, Unary::Tanh, Unary::Gelu]);
                self.unary(function, y)
            }
            2 => {
                let (taps, axis) = self.kernel_axis(rows);
                let groups = self.one_of(&[1, 1, width, 2 - width % 2]);
                let outputs = if groups == width && groups > 1 { width } else { groups * outputs };
                let weights = self.weights(&[taps, width / groups, outputs]);
                self.graph.push(Op::Conv { axes: vec![axis], groups }, &[x, weights])
            }
            3 if width <= 40 => {
                let [(time_taps, in_time), (taps, across)] =
                    [rows, width].map(|places| self.kernel_axis(places));
                let image = self.shaped(x, &[rows, width, 1]);
                let weights = self.weights(&[time_taps, taps, 1, 3]);
                let y =
                    self.graph.push(Op::Conv { axes: vec![in_time, across], groups: 1 }, &[image, weights]);
                self.shaped(y, &self.sizes(y))
            }
            4 => {
                let taps = self.one_of(&[2, 3]);
                let function = self.one_of(&[Reduce::Max, Reduce::Min, Reduce::Mean]);
                let axis = KernelAxis { stride: 1, dilation: 1, padding: [1, taps - 2] };
                self.graph.push(Op::Pool { function, kernel: vec![taps], axes: vec![axis] }, &[x])
            }
            5 if width > 4 => {
                let centered = self.random.random();
                let mut y = self.graph.push(Op::Norm { centered, epsilon: 1e-2 }, &[x]);
                for function in [Binary::Mul, Binary::Sub, Binary::Div, Binary::Add] {
                    let constant = self.constant(&[width], 1.0, 0.4);
                    y = self.binary(function, y, constant);
                }
                y
            }
            6 => {
                let y = self.dense(x, width);
                let function = self.one_of(&[Binary::Add, Binary::Sub, Binary::Max]);
                let gain = self.constant(&[width], 0.7, 0.2);
                let y = self.binary(Binary::Mul, y, gain);
                self.binary(function, x, y)
            }
            7 => {
                let column = self.columns(x, 0, 1);
                let zero = self.table(&[], |_| 0.0);
                let ramp = self.table(&[rows, 1], |row| row as f64 / rows as f64);
                let is_negative = self.binary(Binary::Less, column, zero);
                let other = self.dense(x, width);
                // Both sides vanish with the column, so rounding cannot make the choice jump.
                let sides = [x, other].map(|side| self.binary(Binary::Mul, side, column));
                let chosen = self.graph.push(Op::Where, &[is_negative, sides[0], sides[1]]);
                let parts = [self.unary(Unary::Tanh, chosen), self.one_of(&[ramp, column])];
                self.graph.push(Op::Concat { axis: 1 }, &parts)
            }
            8 => {
                let column = self.columns(0, 0, 1);
                let table = self.constant(&[3, width], 0.0, 1.0);
                let entries = self.graph.push(Op::Gather { axis: 0 }, &[table, column]);
                let entries = self.shaped(entries, &self.sizes(entries));
                self.graph.push(Op::Concat { axis: 0 }, &[entries, x])
            }
            9 => {
                let parts = [self.dense(x, outputs), x];
                let both = self.graph.push(Op::Concat { axis: 1 }, &parts);
                let time_last = self.permuted(both, &[1, 0]);
                let gain = self.constant(&[outputs + width, 1], 0.7, 0.3);
                let scaled = self.binary(Binary::Mul, time_last, gain);
                self.permuted(scaled, &[1, 0])
            }
            _ => self.dense(x, outputs),
        }
    }

    fn mixing_layer(&mut self, x: NodeId) -> NodeId {
        let [rows, width] = self.sizes(x);
        match self.random.random_range(0..12) {
            0..=2 => self.window_attention(x),
            3 => {
                let y = self.dense(x, 24);
                let positions = self.constant(&[rows, 24], 0.0, 1.0);
                let y = self.binary(Binary::Add, y, positions);
                self.window_attention(y)
            }
            4 => {
                let cell = self.one_of(&[Cell::Lstm, Cell::Gru]);
                let hidden = self.one_of(&[3, 16, 20]);
                let gates = cell.gates() * hidden;
                let inputs =
                    [self.dense(x, gates), self.weights(&[hidden, gates]), self.constant(&[gates], 0.0, 0.5)];
                self.graph.push(Op::Rnn { cell }, &inputs)
            }
            5 => self.permuted(x, &[1, 0]),
            6 => {
                let outputs = self.one_of(&[1, 6, 19]);
                let weights = self.constant(&[outputs, rows], 0.0, (3.0 / rows as f64).sqrt());
                self.graph.push(Op::Matmul, &[weights, x])
            }
            7 => {
                let function = self.one_of(&[Reduce::Mean, Reduce::Max]);
                let axis = self.one_of(&[0, 0, 1]);
                let summary = self.graph.push(Op::Reduce { function, axis }, &[x]);
                let gain = self.table(&[], |_| 0.5);
                let summary = self.binary(Binary::Mul, summary, gain);
                self.binary(Binary::Sub, x, summary)
            }
            8 => {
                let [query, key] = [(); 2].map(|()| {
                    let y = self.dense(x, 6);
                    self.shaped(y, &[rows, 2, 3])
                });
                let factors = [self.permuted(query, &[1, 0, 2]), self.permuted(key, &[1, 2, 0])];
                let scores = self.graph.push(Op::Matmul, &factors);
                let weights = self.graph.push(Op::Softmax, &[scores]);
                let mixed = self.graph.push(Op::Matmul, &[weights, x]);
                let mixed = self.permuted(mixed, &[1, 0, 2]);
                self.shaped(mixed, &[rows, 2 * width])
            }
            9 => {
                let picks: Vec<_> = (0..rows).map(|_| self.random.random_range(0..rows) as f64).collect();
                let picks = self.table(&[rows], |at| picks[at]);
                self.graph.push(Op::Gather { axis: 0 }, &[x, picks])
            }
            10 if rows * width <= 120 => {
                let tokens = self.shaped(x, &[rows * width, 1]);
                self.dense(tokens, 8)
            }
            _ => {
                let start = self.random.random_range(0..rows);
                let step = self.one_of(&[1, 2, 3]);
                self.rows(x, start, step)
            }
        }
    }

    fn window_attention(&mut self, x: NodeId) -> NodeId {
        let ([rows, width], (heads, key_heads)) = (self.sizes(x), self.one_of(&[(1, 1), (3, 3), (4, 2)]));
        let key_width = self.one_of(&[2, 5, 8, 16]);
        let value_width = self.one_of(&[1, 7, 16]);
        let mut inputs = Vec::new();
        for (heads, head_width) in [(heads, key_width), (key_heads, key_width), (key_heads, value_width)] {
            let y = self.dense(x, heads * head_width);
            inputs.push(self.shaped(y, &[rows, heads, head_width]));
        }
        if self.random.random_bool(0.2) {
            (0..2).for_each(|at| inputs[at] = self.graph.push(Op::Rope { rates: vec![0.3] }, &[inputs[at]]));
        }
        let mask = |sees: bool| if sees { 0.0 } else { f64::NEG_INFINITY };
        let causal = |at: usize| at % rows <= at / rows;
        let mut band = None;
        match self.random.random_range(0..7) {
            0 | 1 => inputs.push(self.table(&[rows, rows], |at| mask(causal(at)))),
            2 => inputs.push(
                self.table(&[rows, rows], |at| mask(at % rows == 0 || (at % rows).abs_diff(at / rows) < 3)),
            ),
            3 => inputs.push(self.constant(&[heads, rows, rows], 0.0, 1.0)),
            4 => {
                let by_key = self.columns(x, 0, 1);
                let visible = self.table(&[rows, rows], |at| causal(at).into());
                let sides = [visible, self.permuted(by_key, &[1, 0]), self.table(&[], |_| mask(false))];
                inputs.push(self.graph.push(Op::Where, &sides));
            }
            5 => {
                band = Some(4);
                inputs.push(self.constant(&[heads, 4], 0.0, 1.0));
            }
            _ => {}
        }
        let attended =
            self.graph.push(Op::Attention { scale: 1.0 / (key_width as f64).sqrt(), band }, &inputs);
        let attended = self.shaped(attended, &[rows, heads * value_width]);
        let y = self.dense(attended, width);
        self.binary(Binary::Add, x, y)
    }

    fn head(&mut self, x: NodeId) -> NodeId {
        let [rows, width] = self.sizes(x);
        let y = match self.random.random_range(0..6) {
            0 => self.graph.push(Op::Reduce { function: Reduce::Mean, axis: 0 }, &[x]),
            1 => self.shaped(x, &[1, rows * width]),
            2 => self.rows(x, rows.saturating_sub(5), 1),
            3 => return self.rows(x, 0, 2),
            _ => self.rows(x, rows - 1, 1),
        };
        self.dense(y, 3)
    }
}
