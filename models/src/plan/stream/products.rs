//! Lowers a product: cuts off what can run ahead, and shares the rest out among the workers.

use super::lower::{Demand, Lowering};
use super::values::ColumnId;
use crate::graph::{Binary, Unary};
use crate::plan::matrix::{Matrix, flush};
use crate::plan::stage::{Elementwise, Exchange, Kind, Linear, Operand, Shards, Span};

/// A product is cut in two only if this many of its weights can then be read ahead. Fewer take no longer than
/// a stage takes to start.
const MIN_EARLY_WEIGHTS: usize = 256;

/// An input of a product, and the row of weights that it meets.
type Term = (ColumnId, usize);

impl Lowering<'_> {
    /// One product, or two if some of its inputs are known before the tick and the rest are not.
    pub fn linear(&mut self, demand: &Demand, residual: Option<&Demand>, activation: Option<Unary>) -> Span {
        let values = self.values;
        let len = demand.of(0).len();
        // In the order in which their own stage makes them, the inputs need no copying.
        let mut terms: Vec<Term> =
            values.list[demand.of(0)[0].value].inputs[0].iter().copied().zip(0..).collect();
        terms.sort_unstable();
        let bias_of = |each: &ColumnId| flush(values.list[each.value].affine[each.column].1);
        let bias = demand.map(|wanted| wanted.iter().map(bias_of).collect());
        let residual = residual.map(|residual| self.place(residual));
        let (early, late): (Vec<Term>, Vec<Term>) = terms.iter().partition(|term| values.is_early(term.0));
        if late.is_empty() || early.len() * len < MIN_EARLY_WEIGHTS {
            return self.product(demand, &terms, bias, residual, activation);
        }
        let mut addend = self.product(demand, &early, demand.map(|_| vec![0.0; len]), None, None);
        if let Some(residual) = residual {
            let [left, right] = [addend, residual].map(Operand::Row);
            let sum = Elementwise::Binary { function: Binary::Add, activation: None, left, right };
            addend = self.emit(demand.0.len(), len, Kind::Elementwise(sum));
        }
        self.product(demand, &late, bias, Some(addend), activation)
    }

    /// The demanded columns of a product over `terms`, shared out among the workers if that pays.
    fn product(
        &mut self,
        demand: &Demand,
        terms: &[Term],
        bias: Shards<Vec<f32>>,
        residual: Option<Span>,
        activation: Option<Unary>,
    ) -> Span {
        let list = &self.values.list;
        let inputs: Vec<_> = terms.iter().map(|term| term.0).collect();
        let rows: Vec<_> = terms.iter().map(|term| Some(term.1)).collect();
        let weights_of = |each: &ColumnId| list[each.value].weights_of(each.column).expect("it is a product");
        let columns = demand.map(|wanted| wanted.iter().map(weights_of).collect::<Vec<_>>());
        let len = demand.of(0).len();
        let share =
            demand.is_shared().then(|| self.split.share(self.values, &self.is_whole, &inputs, len)).flatten();
        let Some(share) = share else {
            let input = self.place(&Shards::shared(inputs));
            let weights = columns.map(|columns| Matrix::new(rows.clone(), columns.clone()));
            return self.emit(
                demand.0.len(),
                len,
                Kind::Linear(Linear { input, weights, bias, residual, activation }),
            );
        };
        // A short last share repeats its last input, against zero weights.
        let input = self.place(&shares(&inputs, share, inputs[inputs.len() - 1]));
        let weights = shares(&rows, share, None).map(|rows| Matrix::new(rows.clone(), columns.of(0).clone()));
        let senders = weights.0.len();
        let bias =
            Shards(bias.0.into_iter().chain(std::iter::repeat(vec![0.0; len])).take(senders).collect());
        let part = self.emit(
            senders,
            len,
            Kind::Linear(Linear { input, weights, bias, residual: None, activation: None }),
        );
        let input = self.emit(1, len, Kind::Exchange(Exchange { input: part, senders, residual }));
        activation.map_or(input, |function| {
            self.emit(1, len, Kind::Elementwise(Elementwise::Unary { function, input }))
        })
    }
}

/// Cuts `items` into runs of `share`, and fills up the last.
fn shares<T: Copy>(items: &[T], share: usize, filler: T) -> Shards<Vec<T>> {
    Shards(
        items
            .chunks(share)
            .map(|run| run.iter().copied().chain(std::iter::repeat(filler)).take(share).collect())
            .collect(),
    )
}
