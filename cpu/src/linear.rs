//! The linear stage.

use super::elementwise::activate;
use super::frame::{Frame, Kernel};
use super::product::{Multiply, Operands};
use super::simd::Target;
use attick_models::graph::Unary;
use attick_models::plan::Span;

pub struct Linear<P> {
    pub product: P,
    pub input: Span,
    pub residual: Option<Span>,
    pub output: Span,
    pub activation: Option<Unary>,
}

impl<T: Target, P: Multiply<T>> Kernel<T> for Linear<P> {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let rows = frame.rows;
        let is_relu = matches!(self.activation, Some(Unary::Relu));
        let operands = Operands {
            residual: self.residual.map(|residual| rows.from(residual)),
            floor: if is_relu { 0.0 } else { f32::NEG_INFINITY },
            is_brief: frame.is_brief,
            ..Operands::new(rows.from(self.input), rows.from(self.output), frame.spare)
        };
        self.product.multiply(target, &operands, frame.count);
        if let Some(function) = self.activation.filter(|_| !is_relu) {
            activate(target, function, operands.output, operands.output, frame.count, self.output.len);
        }
    }
}
