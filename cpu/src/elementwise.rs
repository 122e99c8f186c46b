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

/// One row of an operand, in scratch or among the constants.
#[derive(Clone, Copy)]
struct Line<'a> {
    start: *const f32,
    len: usize,
    numbers: PhantomData<&'a f32>,
}

impl Operand {
    #[inline(always)]
    fn line<'a>(&'a self, rows: Scratch<'a>, row: usize, len: usize) -> Line<'a> {
        let start = match self {
            Self::Row(span) => rows.at(row, *span)[..len].as_ptr().cast(),
            Self::Fixed(numbers) => numbers[..len].as_ptr(),
        };
        Line { start, len, numbers: PhantomData }
    }
}

impl Line<'_> {
    #[inline(always)]
    fn load<T: Target>(self, target: T, at: usize) -> Vector<T> {
        assert!(at + T::LANES <= self.len);
        // SAFETY: the line was made from a slice of `len` numbers, which it still borrows.
        unsafe { f32::read(target, self.start.add(at)) }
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
        let rows = frame.rows;
        let count = frame.count;
        let len = self.output.len.next_multiple_of(T::LANES);
        let output = rows.from(self.output);
        match &self.form {
            Form::Unary(function, input) => {
                activate(target, *function, rows.from(*input), output, count, len)
            }
            Form::Binary(function, activation, [left, right]) => {
                let activated = Operand::Row(self.output);
                let mut left = left;
                if let (Some(activation), Operand::Row(input)) = (activation, left) {
                    activate(target, *activation, rows.from(*input), output, count, len);
                    left = &activated;
                }
                macro_rules! each {
                    ($function:expr) => {
                        for row in 0..count {
                            let left = left.line(rows, row, len);
                            let right = right.line(rows, row, len);
                            let output = &output.row(row)[..len];
                            for at in vectors::<T>(len) {
                                binary($function, left.load(target, at), right.load(target, at))
                                    .store(output, at);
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
                for row in 0..count {
                    for at in vectors::<T>(len) {
                        let mask = condition
                            .line(rows, row, len)
                            .load(target, at)
                            .map(|x| if x != 0.0 { ALL_BITS } else { 0.0 });
                        let chosen = chosen.line(rows, row, len);
                        let otherwise = otherwise.line(rows, row, len);
                        mask.choose(chosen.load(target, at), otherwise.load(target, at))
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
            target.enter(
                #[inline(always)]
                || {
                    for row in 0..count {
                        let input = input.row(row);
                        let output = output.row(row);
                        for at in vectors::<T>(len) {
                            let $x = target.load(input, at);
                            $y.store(output, at);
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
        Unary::Sin => each!(|x| x.apply(math::Sin::new())),
        Unary::Cos => each!(|x| x.apply(math::Cos::new())),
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
