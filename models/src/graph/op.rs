//! The operations of a graph. Sequence operations put time first and channels last.

use serde::{Deserialize, Serialize};

/// Truth values are the numbers 0 and 1. Binary operations broadcast as in NumPy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    /// The ticks. The size given for `time_axis` is the length traced; a run may have any length.
    Input {
        shape: Vec<usize>,
        time_axis: usize,
    },
    /// The tensor of that name in [`Graph::constants`](super::Graph::constants).
    Constant {
        name: String,
    },
    /// One size may be -1, for whatever remains.
    Reshape {
        shape: Vec<i64>,
    },
    Permute {
        axes: Vec<usize>,
    },
    Slice {
        axis: usize,
        start: usize,
        end: usize,
        step: usize,
    },
    Concat {
        axis: usize,
    },
    /// `(table, indices)`, as NumPy's `take`. Indices are truncated; one outside the table gives NaN.
    Gather {
        axis: usize,
    },
    Unary {
        function: Unary,
    },
    Binary {
        function: Binary,
    },
    /// `(condition, chosen, otherwise)`.
    Where,
    /// Leaves `axis` with size 1.
    Reduce {
        function: Reduce,
        axis: usize,
    },
    /// `([..., m, k], [..., k, n])`; the leading axes broadcast.
    Matmul,
    /// `([places..., channels], [kernel..., channels / groups, outputs])`, padded with zeros.
    Conv {
        #[serde(rename = "sweeps")]
        axes: Vec<KernelAxis>,
        groups: usize,
    },
    /// `[places..., channels]`. Padding counts as zero in a sum or mean, and never wins a maximum or minimum.
    Pool {
        function: Reduce,
        kernel: Vec<usize>,
        #[serde(rename = "sweeps")]
        axes: Vec<KernelAxis>,
    },
    /// `[T, channels]` to `[T, taps, channels]`: the last `taps` ticks, oldest first, with zeros before the
    /// first tick. Only a stream has it.
    History {
        taps: usize,
    },
    /// `(first)`, a constant, to `[T, ...]`. Row 0 is `first`, and row t is row t - 1 of the node `next`,
    /// which has the same shape and may come later. Operations on the loop that this closes must each work
    /// within one tick. Only a stream has it.
    State {
        next: usize,
    },
    /// Over the last axis.
    Softmax,
    /// Over the last axis, with no gain or shift: LayerNorm if `centered`, else RMSNorm.
    Norm {
        centered: bool,
        epsilon: f64,
    },
    /// `(query [T, heads, d], key [S, key heads, d], value [S, key heads, e], bias?)` to `[T, heads, e]`.
    ///
    /// Neighbouring heads share a key head. With a `band`, tick t sees itself and the `band - 1` ticks
    /// before it, and the bias is `[heads, band]`, by age. Without one it sees all, and the bias broadcasts
    /// to `[heads, T, S]`. The bias is added after scaling, and holds any mask's fill value.
    Attention {
        scale: f64,
        band: Option<usize>,
    },
    /// `(gates [T, n * width], weights [width, n * width], bias [n * width])` to `[T, width]`, from a zero
    /// state. `gates` is the projected input; the weights and bias apply to the state. Gates are in PyTorch's
    /// order.
    Rnn {
        cell: Cell,
    },
    /// `[T, heads, d]`. Turns columns `2i` and `2i + 1` of each head, as x and y, anticlockwise by
    /// `t * rates[i]` radians. Columns past the last pair stay.
    Rope {
        rates: Vec<f64>,
    },
    /// `(x [T, heads, d], time [T, 3])`. As [`Op::Rope`], but pair `i` turns by `steps[i]` units of 2^-64 of
    /// a circle for each nanosecond of the tick's [`time`](crate::time). Only a stream has it.
    TimeRope {
        steps: Vec<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unary {
    Abs,
    Sign,
    Floor,
    /// Halves go to the even neighbour.
    Round,
    Sqrt,
    Rsqrt,
    Exp,
    Log,
    Log1p,
    /// Exact at powers of two, which a multiple of [`Unary::Log`] is not.
    Log2,
    Log10,
    Sin,
    Cos,
    Atan,
    Asinh,
    Tanh,
    Sigmoid,
    Erf,
    Relu,
    LeakyRelu(f32),
    Elu,
    Gelu,
    GeluTanh,
    Silu,
    Softplus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// The exact remainder of a division, with the sign of the dividend.
    Fmod,
    Min,
    Max,
    Less,
    LessEqual,
    Equal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduce {
    Sum,
    Mean,
    Max,
    Min,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cell {
    Lstm,
    Gru,
}

impl Cell {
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
    pub stride: usize,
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
