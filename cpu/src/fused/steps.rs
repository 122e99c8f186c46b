//! Chooses the passes over a tile. The patterns that recurrences spend their time in take one pass each.

use attick_models::graph::{Binary, Unary};
use attick_models::plan::{Formula, Fused};

/// What one pass computes from its operands `a, b, c...`. Each operation is rounded on its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Spreads one number of each line over a vector.
    Splat,
    Copy,
    Unary(Unary),
    Binary(Binary),
    Where,
    /// `a + b * c`.
    AddProduct,
    /// Copies to the stage's output, and leaves what follows each line as it is.
    Output,
    /// Copies to the state. This and the next two make denormal numbers zero: a state that decays would
    /// otherwise come to rest on one, and slow every tick from then on.
    Keep,
    /// `a * b + c * d`.
    Recur,
    /// `exp(a * b) * c + d * e`.
    Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Formula(usize),
    One,
}

/// Where a pass puts its result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination {
    /// A temporary, which stands for this formula from then on.
    Formula(usize),
    State {
        part: usize,
    },
    /// By position in [`Fused::outputs`].
    Output(usize),
    /// It is added to the sums of this output.
    Sums(usize),
}

pub struct Step {
    pub action: Action,
    pub operands: Vec<Operand>,
    pub destination: Destination,
}

/// The passes of a stage in order. Those that write the state come last, unless nothing needs the old one.
pub fn steps(stage: &Fused) -> Vec<Step> {
    let updates = stage.state.as_ref().map_or(&[][..], |state| &state.updates);
    let mut chooser = Chooser::new(stage, updates);
    let mut steps = Vec::new();
    // Backwards, so that a pattern claims its inner formulas before they get passes of their own.
    for (id, formula) in stage.formulas.iter().enumerate().rev() {
        let outputs = stage.outputs.iter().enumerate().filter(|(_, output)| output.formula == id);
        for (index, output) in outputs {
            steps.push(if output.is_summed {
                let operands = chooser.factors(id).to_vec();
                Step { action: Action::AddProduct, operands, destination: Destination::Sums(index) }
            } else {
                Step::of(Action::Output, &[id], Destination::Output(index))
            });
        }
        if !chooser.is_claimed[id] {
            steps.extend(chooser.step(id, formula));
        }
    }
    steps.reverse();
    for (part, &update) in updates.iter().enumerate() {
        steps.push(Step::of(Action::Keep, &[update], Destination::State { part }));
    }
    steps
}

impl Step {
    fn of(action: Action, formulas: &[usize], destination: Destination) -> Self {
        Self { action, operands: formulas.iter().copied().map(Operand::Formula).collect(), destination }
    }
}

struct Chooser<'a> {
    formulas: &'a [Formula],
    updates: &'a [usize],
    /// How many formulas, outputs and parts of the state read each formula.
    readers: Vec<usize>,
    /// Whether a formula is worked out inside the pass of its one reader.
    is_claimed: Vec<bool>,
}

impl<'a> Chooser<'a> {
    fn new(stage: &'a Fused, updates: &'a [usize]) -> Self {
        let mut readers = vec![0; stage.formulas.len()];
        let outputs = stage.outputs.iter().map(|output| &output.formula);
        for &read in stage.formulas.iter().flat_map(Formula::operands).chain(outputs).chain(updates) {
            readers[read] += 1;
        }
        Self { formulas: &stage.formulas, updates, is_claimed: vec![false; readers.len()], readers }
    }

    fn step(&mut self, id: usize, formula: &Formula) -> Option<Step> {
        let action = match *formula {
            Formula::Row { strides: [_, _, 0], .. } => Action::Splat,
            // The parts are replaced in order, so one that moves to a later part has to be put aside.
            Formula::State { part } if self.updates.iter().skip(part + 1).any(|&update| update == id) => {
                Action::Copy
            }
            Formula::Row { .. } | Formula::Fixed { .. } | Formula::State { .. } => return None,
            Formula::Binary(Binary::Add, terms) if self.updates.contains(&id) => {
                return Some(self.recurrence(id, terms));
            }
            Formula::Unary(function, _) => Action::Unary(function),
            Formula::Binary(function, _) => Action::Binary(function),
            Formula::Where(_) => Action::Where,
        };
        let operands = if formula.operands().is_empty() { &[id] } else { formula.operands() };
        Some(Step::of(action, operands, Destination::Formula(id)))
    }

    /// The pass of a new state that is a sum.
    fn recurrence(&mut self, id: usize, terms: [usize; 2]) -> Step {
        let [first, second] = terms.map(|term| self.factors(term));
        let destination = Destination::Formula(id);
        for ([a, b], other) in [(first, second), (second, first)] {
            for (decay, decayed) in [(a, b), (b, a)] {
                if let Operand::Formula(decay) = decay
                    && let Formula::Unary(Unary::Exp, exponent) = self.formulas[decay]
                    && self.readers[decay] == 1
                    && self.is_state(decayed)
                {
                    self.is_claimed[decay] = true;
                    let operands = [&self.factors(exponent)[..], &[decayed], &other].concat();
                    return Step { action: Action::Decay, operands, destination };
                }
            }
        }
        Step { action: Action::Recur, operands: [first, second].concat(), destination }
    }

    fn is_state(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Formula(id) if matches!(self.formulas[id], Formula::State { .. }))
    }

    /// A formula as a product: its own factors if nothing else reads it, and else itself and 1.
    fn factors(&mut self, id: usize) -> [Operand; 2] {
        match self.formulas[id] {
            Formula::Binary(Binary::Mul, factors) if self.readers[id] == 1 => {
                self.is_claimed[id] = true;
                factors.map(Operand::Formula)
            }
            _ => [Operand::Formula(id), Operand::One],
        }
    }
}
