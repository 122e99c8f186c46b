//! Functions of each column on its own.

use super::activations::{gelu, tanh};
use super::frame::{Frame, Kernel, Rows, Scratch, vectors};
use super::memory::{Packed, Packer};
use super::simd::{ALL_BITS, Element, Target, Vector};
use attick_models::graph::{Binary, Unary};
use attick_models::plan::{self, Span};
use rten_vecmath as math;
use std::io;
use std::marker::PhantomData;

pub struct Elementwise {
    output: Span,
    form: Form,
}

enum Form {
    Unary(Unary, Span),
    Binary(Binary, Option<Unary>, [Operand; 2]),
    Where([Operand; 3]),
}

enum Operand {
    Row(Span),
    Fixed(Packed<f32>),
}

/// The rows of an operand, in scratch or among the constants. Their bounds have been checked once for all.
#[derive(Clone, Copy)]
struct Lines<'a> {
    start: *const f32,
    stride: usize,
    count: usize,
    len: usize,
    numbers: PhantomData<&'a f32>,
}

impl Operand {
    #[inline(always)]
    fn lines<'a>(&'a self, rows: Scratch<'a>, count: usize, len: usize) -> Lines<'a> {
        let (start, stride) = match self {
            Self::Row(span) => (rows.0[Span { len, ..*span }.reach(count)].as_ptr().cast(), span.stride),
            Self::Fixed(numbers) => (numbers[..len].as_ptr(), 0),
        };
        Lines { start, stride, count, len, numbers: PhantomData }
    }
}

impl Lines<'_> {
    #[inline(always)]
    fn load<T: Target>(self, target: T, row: usize, at: usize) -> Vector<T> {
        assert!(row < self.count && at + T::LANES <= self.len);
        // SAFETY: the lines were made from a slice that holds all of their rows, which they still borrow.
        unsafe { f32::read(target, self.start.wrapping_add(row * self.stride + at)) }
    }
}

impl Elementwise {
    pub fn new(
        packer: &mut Packer,
        stage: &plan::Elementwise,
        output: Span,
        worker: usize,
    ) -> io::Result<Self> {
        let mut pack = |operand: &plan::Operand| match operand {
            plan::Operand::Row(span) => Ok(Operand::Row(*span)),
            plan::Operand::Fixed(numbers) => packer.pack(numbers.of(worker)).map(Operand::Fixed),
        };
        let form = match stage {
            plan::Elementwise::Unary { function, input } => Form::Unary(*function, *input),
            plan::Elementwise::Binary { function, activation, left, right } => {
                Form::Binary(*function, *activation, [pack(left)?, pack(right)?])
            }
            plan::Elementwise::Where { condition, chosen, otherwise } => {
                Form::Where([pack(condition)?, pack(chosen)?, pack(otherwise)?])
            }
        };
        Ok(Self { output, form })
    }
}

impl<T: Target> Kernel<T> for Elementwise {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let &mut Frame { rows, count, .. } = frame;
        let len = self.output.len.next_multiple_of(T::LANES);
        let output = rows.from(self.output);
        let activate =
            |function, input| activate(target, function, rows.from(input), output, count, self.output.len);
        let output = output.block(count, len);
        match &self.form {
            Form::Unary(function, input) => activate(*function, *input),
            Form::Binary(function, activation, [left, right]) => {
                let activated = Operand::Row(self.output);
                let left = match (activation, left) {
                    (Some(activation), Operand::Row(input)) => {
                        activate(*activation, *input);
                        &activated
                    }
                    _ => left,
                };
                let left = left.lines(rows, count, len);
                let right = right.lines(rows, count, len);
                macro_rules! each {
                    ($function:expr) => {
                        for row in 0..count {
                            for at in vectors::<T>(len) {
                                binary($function, left.load(target, row, at), right.load(target, row, at))
                                    .store(output.row(row), at);
                            }
                        }
                    };
                }
                // The common functions get loops of their own, with no choice left inside.
                match function {
                    Binary::Add => each!(Binary::Add),
                    Binary::Sub => each!(Binary::Sub),
                    Binary::Mul => each!(Binary::Mul),
                    Binary::Div => each!(Binary::Div),
                    _ => each!(*function),
                }
            }
            Form::Where([condition, chosen, otherwise]) => {
                let condition = condition.lines(rows, count, len);
                let chosen = chosen.lines(rows, count, len);
                let otherwise = otherwise.lines(rows, count, len);
                for row in 0..count {
                    for at in vectors::<T>(len) {
                        let mask =
                            condition.load(target, row, at).map(|x| if x != 0.0 { ALL_BITS } else { 0.0 });
                        mask.choose(chosen.load(target, row, at), otherwise.load(target, row, at))
                            .store(output.row(row), at);
                    }
                }
            }
        }
    }
}

/// Writes `function` of `count` rows of `len` numbers, and junk up to the end of each row's last vector.
pub fn activate<T: Target>(target: T, function: Unary, input: Rows, output: Rows, count: usize, len: usize) {
    macro_rules! each {
        (|$x:ident| $y:expr) => {
            each!(|$x, _at| $y)
        };
        (|$x:ident, $at:ident| $y:expr) => {
            target.enter(
                #[inline(always)]
                || {
                    let padded = len.next_multiple_of(T::LANES);
                    let input = input.block(count, padded);
                    let output = output.block(count, padded);
                    for row in 0..count {
                        for $at in vectors::<T>(padded) {
                            let $x = target.load(input.row(row), $at);
                            $y.store(output.row(row), $at);
                        }
                    }
                },
            )
        };
    }
    match function {
        Unary::Abs => each!(|x| x.abs()),
        Unary::Sign => each!(|x| x.map(|x| if x == 0.0 { 0.0 } else { x.signum() })),
        Unary::Floor => each!(|x| x.map(f32::floor)),
        Unary::Round => each!(|x| x.map(f32::round_ties_even)),
        Unary::Sqrt => each!(|x| x.map(f32::sqrt)),
        Unary::Rsqrt => each!(|x| x.map(|x| 1.0 / x.sqrt())),
        Unary::Exp => each!(|x| x.apply(math::Exp {})),
        Unary::Log => each!(|x| x.apply(math::Ln::default())),
        Unary::Log1p => each!(|x| x.apply(math::Ln1p::default())),
        Unary::Log2 => each!(|x| x.map(f32::log2)),
        Unary::Log10 => each!(|x| x.map(log10)),
        // These take another way for a whole vector if any lane is large, so junk could change a bit.
        Unary::Sin => each!(|x, at| (target.first(len - at) & x).apply(math::Sin::new())),
        Unary::Cos => each!(|x, at| (target.first(len - at) & x).apply(math::Cos::new())),
        Unary::Atan => each!(|x| x.map(f32::atan)),
        Unary::Asinh => each!(|x| x.map(f32::asinh)),
        Unary::Tanh => each!(|x| tanh(target, x)),
        Unary::Sigmoid => each!(|x| x.apply(math::Sigmoid {})),
        Unary::Erf => each!(|x| x.apply(math::Erf {})),
        Unary::Relu => each!(|x| x.at_least(target.splat(0.0))),
        Unary::LeakyRelu(slope) => each!(|x| x.map(|x| if x < 0.0 { x * slope } else { x })),
        Unary::Elu => each!(|x| x.apply(math::Elu { alpha: 1.0 })),
        Unary::Gelu => each!(|x| gelu(target, x)),
        Unary::GeluTanh => each!(|x| x.apply(math::ApproxGelu {})),
        Unary::Silu => each!(|x| x.apply(math::Silu {})),
        Unary::Softplus => each!(|x| x.apply(math::Softplus {})),
    }
}

#[inline(always)]
pub fn binary<T: Target>(function: Binary, a: Vector<T>, b: Vector<T>) -> Vector<T> {
    match function {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => a.zip(b, f32::powf),
        Binary::Fmod => a.zip(b, |a, b| a % b),
        Binary::Min => a.zip(b, smaller),
        Binary::Max => a.zip(b, larger),
        Binary::Less => a.zip(b, |a, b| f32::from(a < b)),
        Binary::LessEqual => a.zip(b, |a, b| f32::from(a <= b)),
        Binary::Equal => a.zip(b, |a, b| f32::from(a == b)),
    }
}

/// Through float64, so that a power of ten gives a whole number whichever C library is linked.
fn log10(x: f32) -> f32 {
    f64::from(x).log10() as f32
}

/// Unlike `f32::min`, it passes NaN on.
#[inline(always)]
pub fn smaller(a: f32, b: f32) -> f32 {
    if a < b || a.is_nan() { a } else { b }
}

#[inline(always)]
pub fn larger(a: f32, b: f32) -> f32 {
    if a > b || a.is_nan() { a } else { b }
}
