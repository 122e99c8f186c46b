//! Places in scratch, numbers and functions as CUDA C++. `r` is a window stage's row, and `i` a column.

use attick_models::graph::{Binary, Reduce, Unary};
use attick_models::plan::Span;

use super::text::UNPLACED;

pub(super) fn offset(span: Span) -> String {
    match span.stride {
        0 => format!("{UNPLACED}{}", span.offset),
        stride => format!("{UNPLACED}{} + r * {stride}", span.offset),
    }
}

pub(super) fn start(span: Span) -> String {
    format!("row + {}", offset(span))
}

/// Column `i` of the span.
pub(super) fn number(span: Span) -> String {
    format!("row[{} + i]", offset(span))
}

/// Whether the spans, and their parts of these widths, start on whole quads.
pub(super) fn is_aligned(spans: &[Span], widths: &[usize]) -> bool {
    spans
        .iter()
        .flat_map(|span| [&span.offset, &span.stride])
        .chain(widths)
        .all(|count| count.is_multiple_of(4))
}

pub(super) fn for_each(output: Span, value: &str) -> String {
    format!("each_in<SCOPE, {}>([&](int i) {{ {} = {value}; }});", output.len, number(output))
}

pub(super) fn literal(value: f32) -> String {
    if value.is_finite() { format!("{value:e}f") } else { format!("as_float({:#x})", value.to_bits()) }
}

pub(super) fn activated(function: Option<Unary>, x: String) -> String {
    let name = match function {
        None => return x,
        Some(Unary::LeakyRelu(slope)) => return format!("leaky_relu({x}, {})", literal(slope)),
        Some(Unary::Abs) => "fabsf",
        Some(Unary::Sign) => "sign",
        Some(Unary::Floor) => "floorf",
        Some(Unary::Round) => "rintf",
        Some(Unary::Sqrt) => "sqrtf",
        Some(Unary::Rsqrt) => "rsqrtf",
        Some(Unary::Exp) => "expf",
        Some(Unary::Log) => "logf",
        Some(Unary::Log1p) => "log1pf",
        Some(Unary::Log2) => "exact_log2",
        Some(Unary::Log10) => "exact_log10",
        Some(Unary::Sin) => "sinf",
        Some(Unary::Cos) => "cosf",
        Some(Unary::Atan) => "atanf",
        Some(Unary::Asinh) => "asinhf",
        Some(Unary::Tanh) => "tanhf",
        Some(Unary::Sigmoid) => "sigmoid",
        Some(Unary::Erf) => "erff",
        Some(Unary::Relu) => "relu",
        Some(Unary::Elu) => "elu",
        Some(Unary::Gelu) => "gelu",
        Some(Unary::GeluTanh) => "gelu_tanh",
        Some(Unary::Silu) => "silu",
        Some(Unary::Softplus) => "softplus",
    };
    format!("{name}({x})")
}

pub(super) fn binary(function: Binary, a: &str, b: &str) -> String {
    match function {
        Binary::Add => format!("{a} + {b}"),
        Binary::Sub => format!("{a} - {b}"),
        Binary::Mul => format!("{a} * {b}"),
        Binary::Div => format!("{a} / {b}"),
        Binary::Pow => format!("powf({a}, {b})"),
        Binary::Fmod => format!("fmodf({a}, {b})"),
        Binary::Min => format!("minimum({a}, {b})"),
        Binary::Max => format!("maximum({a}, {b})"),
        Binary::Less => format!("{a} < {b}"),
        Binary::LessEqual => format!("{a} <= {b}"),
        Binary::Equal => format!("{a} == {b}"),
    }
}

/// The number that changes nothing, the function that adds another, and the factor at the end.
pub(super) fn reduction(function: Reduce, count: usize) -> String {
    let (neutral, combine) = match function {
        Reduce::Sum | Reduce::Mean => (0.0, Binary::Add),
        Reduce::Max => (f32::NEG_INFINITY, Binary::Max),
        Reduce::Min => (f32::INFINITY, Binary::Min),
    };
    let scale = literal(if function == Reduce::Mean { 1.0 / count as f32 } else { 1.0 });
    format!("{}, [](float a, float b) {{ return {}; }}, {scale}", literal(neutral), binary(combine, "a", "b"))
}
