//! A window stream's state: its last ticks, from which a device rebuilds all else, and how far it has worked.

use crate::{Error, Plan, State};

/// The tick of position p is in slot `p % ticks`.
pub struct LastTicks {
    rows: Vec<f32>,
    row_len: usize,
    is_ahead: bool,
}

impl LastTicks {
    /// `None` for a stream plan.
    pub fn new(plan: &Plan) -> Option<Self> {
        // Not zeros, whose pages the first ticks would have to fault in.
        let rows = vec![f32::NAN; plan.window.as_ref()?.ticks * plan.input.len];
        Some(Self { rows, row_len: plan.input.len, is_ahead: false })
    }

    /// Whether the stages ahead of the tick at `position` are to run now. They then count as done.
    #[inline]
    pub fn starts_ahead(&mut self, position: u64) -> bool {
        position > 0 && !std::mem::replace(&mut self.is_ahead, true)
    }

    /// Keeps a tick, and says whether the stages ahead of it have run.
    #[inline]
    pub fn record(&mut self, position: u64, row: &[f32]) -> bool {
        let start = self.start(position);
        self.rows[start..][..self.row_len].copy_from_slice(row);
        std::mem::take(&mut self.is_ahead) && position > 0
    }

    /// The memory that [`record`](Self::record) writes.
    pub fn memory(&self) -> &[f32] {
        &self.rows
    }

    /// The numbers of the `count` ticks before `position`, oldest first.
    pub fn newest(&self, position: u64, count: usize) -> impl Iterator<Item = f32> {
        (position - count as u64..position)
            .flat_map(|at| &self.rows[self.start(at)..][..self.row_len])
            .copied()
    }

    /// The saved state of a stream that has taken `position` ticks.
    pub fn state(&self, position: u64) -> State {
        let mut rows = self.rows.clone();
        rows[position.min(self.ticks()) as usize * self.row_len..].fill(0.0);
        State { position, rings: vec![rows] }
    }

    /// The ticks of `state`, oldest first. A device takes them in from position 0, and then calls
    /// [`Self::adopt`].
    pub fn replay(&self, state: &State) -> Result<Vec<f32>, Error> {
        state.require_rings(&[self.rows.len()])?;
        let positions = state.position.saturating_sub(self.ticks())..state.position;
        Ok(positions.flat_map(|at| &state.rings[0][self.start(at)..][..self.row_len]).copied().collect())
    }

    /// Takes over the ticks that another stream of the same plan keeps.
    pub fn copy_from(&mut self, source: &Self) {
        self.rows.copy_from_slice(&source.rows);
        self.is_ahead = false;
    }

    /// Takes over the ticks of a saved state, which must fit the plan.
    pub fn adopt(&mut self, state: &State) {
        self.rows.copy_from_slice(&state.rings[0]);
        self.is_ahead = false;
    }

    fn ticks(&self) -> u64 {
        (self.rows.len() / self.row_len) as u64
    }

    fn start(&self, position: u64) -> usize {
        (position % self.ticks()) as usize * self.row_len
    }
}
