//! The linear stage.

use super::elementwise::activate;
use super::frame::{Frame, Kernel};
use super::product::{Operands, Product};
use super::simd::{Stored, Target};
use attick_models::graph::Unary;
use attick_models::plan::Span;

pub struct Linear<E> {
    pub product: Product<E>,
    pub input: Span,
    pub residual: Option<Span>,
    pub output: Span,
    pub activation: Option<Unary>,
}

impl<T: Target, E: Stored> Kernel<T> for Linear<E> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let rows = frame.rows;
        let is_relu = matches!(self.activation, Some(Unary::Relu));
        let operands = Operands {
            input: rows.from(self.input),
            residual: self.residual.map(|residual| rows.from(residual)),
            output: rows.from(self.output),
            floor: if is_relu { 0.0 } else { f32::NEG_INFINITY },
        };
        self.product.multiply(target, &operands, frame.count);
        if let Some(function) = self.activation.filter(|_| !is_relu) {
            activate(target, function, operands.output, operands.output, frame.count, self.output.len);
        }
    }
}
