//! Rough costs of a window's stages, in multiply-adds, from which a device decides how to spread its work.

use super::rows::row_multiply_adds;
use crate::plan::dependence::Dependence;
use crate::plan::program::Plan;
use crate::plan::stage::Stage;

/// Writing a number takes about as long as this many multiply-adds.
const COST_OF_A_NUMBER: usize = 16;

/// What the ticks of a window plan cost.
pub struct WindowCosts {
    /// A tick that gets an answer, with its work ahead.
    pub answered_tick: usize,
    /// Giving new scratch its constants, and filling its window with ticks that get no answer.
    pub filling: usize,
    /// The part of an answered tick that goes to matrices whose weights each serve only a few rows.
    pub few_rows: usize,
}

impl Plan {
    /// `None` for a stream plan. A stage has few rows if it takes under `many_rows` at a time.
    pub fn window_costs(&self, many_rows: usize) -> Option<WindowCosts> {
        let window = self.window.as_ref()?;
        let sum =
            |counts: &dyn Fn(&&Stage) -> bool| self.stages.iter().filter(counts).map(cost).sum::<usize>();
        let has_few_rows = |stage: &&Stage| {
            let is_row_by_row = stage.kind.dependence() == Dependence::LastResult;
            !stage.kind.matrices().is_empty() && (is_row_by_row || stage.rows < many_rows)
        };
        Some(WindowCosts {
            answered_tick: sum(&|_| true).max(1),
            filling: window.ticks * sum(&|stage| stage.feeds_later) + COST_OF_A_NUMBER * self.row_len,
            few_rows: sum(&has_few_rows),
        })
    }
}

pub fn row_cost(stage: &Stage, row: usize) -> usize {
    row_multiply_adds(&stage.kind, row) + COST_OF_A_NUMBER * stage.output.len
}

pub fn cost(stage: &Stage) -> usize {
    (0..stage.rows).map(|row| row_cost(stage, row)).sum()
}
