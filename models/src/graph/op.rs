//! The operations of a graph. Sequence operations put time first and channels last.

use serde::{Deserialize, Serialize};

/// Truth values are the numbers 0 and 1. Binary operations broadcast as in NumPy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    /// The ticks. The size given for `time_axis` is the length traced; a run may have any length.
    Input {
        /// The traced input's sizes.
        shape: Vec<usize>,
        /// The axis along which the ticks lie.
        time_axis: usize,
    },
    /// The tensor of that name in [`Graph::constants`](super::Graph::constants).
    Constant {
        /// Its key.
        name: String,
    },
    /// One size may be -1, for whatever remains.
    Reshape {
        /// The result's sizes.
        shape: Vec<i64>,
    },
    /// Reorders the axes, as NumPy's `transpose` does.
    Permute {
        /// The input's axis behind each of the result's.
        axes: Vec<usize>,
    },
    /// Python's `start:end:step` along one axis.
    Slice {
        /// The axis to cut.
        axis: usize,
        /// The first place taken.
        start: usize,
        /// The first place past those taken.
        end: usize,
        /// At least 1.
        step: usize,
    },
    /// Joins its inputs, in order.
    Concat {
        /// The axis along which they are joined.
        axis: usize,
    },
    /// `(table, indices)`, as NumPy's `take`. Indices are truncated; one outside the table gives NaN.
    Gather {
        /// The table's axis that the indices pick from.
        axis: usize,
    },
    /// A function of each number.
    Unary {
        /// Which one.
        function: Unary,
    },
    /// A function of each pair of numbers from two inputs.
    Binary {
        /// Which one.
        function: Binary,
    },
    /// `(condition, chosen, otherwise)`.
    Where,
    /// Leaves `axis` with size 1.
    Reduce {
        /// How the numbers are combined.
        function: Reduce,
        /// The axis along which they are.
        axis: usize,
    },
    /// `([..., m, k], [..., k, n])`; the leading axes broadcast.
    Matmul,
    /// `([places..., channels], [kernel..., channels / groups, outputs])`, padded with zeros.
    Conv {
        /// One for each axis of the places.
        #[serde(rename = "sweeps")]
        axes: Vec<KernelAxis>,
        /// Channels and outputs come in this many equal groups, and an output reads only its own.
        groups: usize,
    },
    /// `[places..., channels]`. Padding counts as zero in a sum or mean, and never wins a maximum or minimum.
    Pool {
        /// How the numbers under the kernel are combined.
        function: Reduce,
        /// The kernel's size along each axis of the places.
        kernel: Vec<usize>,
        /// One for each axis of the places.
        #[serde(rename = "sweeps")]
        axes: Vec<KernelAxis>,
    },
    /// `[T, channels]` to `[T, taps, channels]`: the last `taps` ticks, oldest first, with zeros before the
    /// first tick. Only a stream has it.
    History {
        /// The ticks in each row, counting the current one.
        taps: usize,
    },
    /// `(first)`, a constant, to `[T, ...]`. Row 0 is `first`, and row t is row t - 1 of the node `next`,
    /// which has the same shape and may come later. Operations on the loop that this closes must each work
    /// within one tick. Only a stream has it.
    State {
        /// The node that gives the next tick's state.
        next: usize,
    },
    /// Over the last axis.
    Softmax,
    /// Over the last axis, with no gain or shift: LayerNorm if `centered`, else RMSNorm.
    Norm {
        /// Whether the mean is taken off first.
        centered: bool,
        /// Added to the variance.
        epsilon: f64,
    },
    /// `(query [T, heads, d], key [S, key heads, d], value [S, key heads, e], bias?)` to `[T, heads, e]`.
    ///
    /// Neighbouring heads share a key head. With a `band`, tick t sees itself and the `band - 1` ticks
    /// before it, and the bias is `[heads, band]`, by age. Without one it sees all, and the bias broadcasts
    /// to `[heads, T, S]`. The bias is added after scaling, and holds any mask's fill value.
    Attention {
        /// Multiplies each product of a query and a key.
        scale: f64,
        /// The ticks that a query sees, counting its own.
        band: Option<usize>,
    },
    /// `(gates [T, n * width], weights [width, n * width], bias [n * width])` to `[T, width]`, from a zero
    /// state. `gates` is the projected input; the weights and bias apply to the state. Gates are in PyTorch's
    /// order.
    Rnn {
        /// The kind of layer, which gives n.
        cell: Cell,
    },
    /// `[T, heads, d]`. Turns columns `2i` and `2i + 1` of each head, as x and y, anticlockwise by
    /// `t * rates[i]` radians. Columns past the last pair stay.
    Rope {
        /// Radians a tick, for each pair.
        rates: Vec<f64>,
    },
    /// `(x [T, heads, d], time [T, 3])`. As [`Op::Rope`], but pair `i` turns by `steps[i]` units of 2^-64 of
    /// a circle for each nanosecond of the tick's [`time`](crate::time). Only a stream has it.
    TimeRope {
        /// One for each pair.
        steps: Vec<u64>,
    },
}

/// A function of one number. Each means what PyTorch's of that name does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unary {
    /// The absolute value.
    Abs,
    /// -1, 0 or 1.
    Sign,
    /// Rounds down.
    Floor,
    /// Halves go to the even neighbour.
    Round,
    /// The square root.
    Sqrt,
    /// `1 / sqrt(x)`.
    Rsqrt,
    /// `e^x`.
    Exp,
    /// The natural logarithm.
    Log,
    /// `log(1 + x)`, which keeps the digits of a small x.
    Log1p,
    /// Exact at powers of two, which a multiple of [`Unary::Log`] is not.
    Log2,
    /// The logarithm to base 10.
    Log10,
    /// The sine of radians.
    Sin,
    /// The cosine of radians.
    Cos,
    /// The inverse tangent.
    Atan,
    /// The inverse hyperbolic sine.
    Asinh,
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / (1 + e^-x)`.
    Sigmoid,
    /// The error function.
    Erf,
    /// Makes a negative x zero.
    Relu,
    /// Multiplies a negative x by this slope.
    LeakyRelu(f32),
    /// Makes a negative x `e^x - 1`.
    Elu,
    /// x times the normal distribution's share below x.
    Gelu,
    /// [`Unary::Gelu`], approximated with a tanh.
    GeluTanh,
    /// `x * sigmoid(x)`.
    Silu,
    /// `log(1 + e^x)`.
    Softplus,
}

/// A function of two numbers, a and b. A comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// a to the power of b.
    Pow,
    /// The exact remainder of a division, with the sign of the dividend.
    Fmod,
    /// The smaller, or NaN if either is.
    Min,
    /// The larger, or NaN if either is.
    Max,
    /// `a < b`.
    Less,
    /// `a <= b`.
    LessEqual,
    /// `a == b`.
    Equal,
}

/// How many numbers become one. A NaN among them gives NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduce {
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// The largest.
    Max,
    /// The smallest.
    Min,
}

/// The kind of a built-in recurrent layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    /// As PyTorch's `LSTM`.
    Lstm,
    /// As PyTorch's `GRU`.
    Gru,
}

impl Cell {
    /// The gates of each unit.
    pub const fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }
}

/// How the kernel of a convolution or a pool moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelAxis {
    /// The places from one position of the kernel to the next.
    pub stride: usize,
    /// The places from one tap to the next.
    pub dilation: usize,
    /// Places added before the first and after the last.
    pub padding: [usize; 2],
}

impl KernelAxis {
    /// Along time, with the last tap on the current tick.
    pub const fn causal(taps: usize, dilation: usize) -> Self {
        Self { stride: 1, dilation, padding: [(taps - 1) * dilation, 0] }
    }
}

impl Op {
    /// What messages call it.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Input { .. } => "input",
            Self::Constant { .. } => "constant",
            Self::Reshape { .. } => "reshape",
            Self::Permute { .. } => "permute",
            Self::Slice { .. } => "slice",
            Self::Concat { .. } => "concat",
            Self::Gather { .. } => "gather",
            Self::Unary { .. } => "unary",
            Self::Binary { .. } => "binary",
            Self::Where => "where",
            Self::Reduce { .. } => "reduce",
            Self::Matmul => "matmul",
            Self::Conv { .. } => "conv",
            Self::Pool { .. } => "pool",
            Self::History { .. } => "history",
            Self::State { .. } => "state",
            Self::Softmax => "softmax",
            Self::Norm { .. } => "norm",
            Self::Attention { .. } => "attention",
            Self::Rnn { .. } => "rnn",
            Self::Rope { .. } => "rope",
            Self::TimeRope { .. } => "time rope",
        }
    }
}
