//! Gives each pass's operands and result their places in memory.

use super::steps::{Action, Destination, Operand, Step, steps};
use crate::simd::MAX_LANES;
use attick_models::plan::{self, Formula, Grid, Span, Strides};

/// The most numbers in a tile. At 4 KiB each, a tile's operands and temporaries share the nearest cache.
const TILE_NUMBERS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Row(Span),
    Fixed,
    State,
    /// It holds one tile, so its strides count from the tile's corner and not from the grid's.
    Temporary,
}

/// An operand or a result. With a step of 0 along the lanes, each line is one vector of equal numbers.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub base: Base,
    pub offset: usize,
    pub strides: Strides,
}

pub struct Instruction {
    pub action: Action,
    pub operands: Vec<Place>,
    pub result: Place,
}

#[derive(Default)]
pub struct Code {
    /// These run on one line before the first term of a tile's lanes, and after the last: they start and end
    /// sums.
    pub before_terms: Vec<Instruction>,
    pub after_terms: Vec<Instruction>,
    pub on_tile: Vec<Instruction>,
    pub tile_terms: usize,
    /// A whole number of vectors.
    pub tile_lanes: usize,
    /// The numbers of [`Base::Fixed`].
    pub fixed: Vec<f32>,
    pub temporaries_len: usize,
}

/// From one line of the state to the next.
pub const fn state_line(grid: Grid) -> usize {
    grid.lanes.next_multiple_of(MAX_LANES)
}

pub fn compile(stage: &plan::Fused, output: Span, vector_lanes: usize) -> Code {
    let grid = stage.grid;
    let tile_lanes = grid.lanes.next_multiple_of(vector_lanes).min(TILE_NUMBERS);
    let tile_terms = grid.terms.min(TILE_NUMBERS / tile_lanes);
    let code = Code { tile_terms, tile_lanes, ..Code::default() };
    let mut compiler = Compiler { stage, output, vector_lanes, code, places: Vec::new(), free: Vec::new() };
    for formula in &stage.formulas {
        let place = compiler.given_place(formula);
        compiler.places.push(place);
    }
    let steps = steps(stage);
    for (index, step) in steps.iter().enumerate() {
        compiler.add(step, &steps[index + 1..]);
    }
    compiler.code
}

struct Compiler<'a> {
    stage: &'a plan::Fused,
    output: Span,
    vector_lanes: usize,
    code: Code,
    /// Where each formula is now; `None` until it has been computed.
    places: Vec<Option<Place>>,
    /// Temporaries whose formulas have had their last reader.
    free: Vec<Place>,
}

impl Compiler<'_> {
    fn given_place(&mut self, formula: &Formula) -> Option<Place> {
        match *formula {
            Formula::Row { span, strides } => Some(Place { base: Base::Row(span), offset: 0, strides }),
            Formula::Fixed { ref numbers, strides } => Some(self.fixed(numbers, strides)),
            Formula::State { part } => Some(self.state(part)),
            Formula::Unary(..) | Formula::Binary(..) | Formula::Where(_) => None,
        }
    }

    /// A number that a whole line shares is stored as a vector.
    fn fixed(&mut self, numbers: &[f32], strides: Strides) -> Place {
        let copies = if strides[2] == 0 { self.vector_lanes } else { 1 };
        let fixed = &mut self.code.fixed;
        let offset = fixed.len();
        fixed.extend(numbers.iter().flat_map(|&number| std::iter::repeat_n(number, copies)));
        fixed.resize(fixed.len().next_multiple_of(MAX_LANES), 0.0);
        Place { base: Base::Fixed, offset, strides: strides.map(|stride| stride * copies) }
    }

    fn state(&self, part: usize) -> Place {
        let Grid { groups, terms, .. } = self.stage.grid;
        let line = state_line(self.stage.grid);
        Place { base: Base::State, offset: part * groups * terms * line, strides: [terms * line, line, 1] }
    }

    fn output(&self, index: usize) -> Place {
        let Grid { terms, lanes, .. } = self.stage.grid;
        let output = self.stage.outputs[index];
        let strides = if output.is_summed { [lanes, 0, 1] } else { [terms * lanes, lanes, 1] };
        Place { base: Base::Row(self.output), offset: output.column, strides }
    }

    /// Room for a tile, for a vector on each of its lines, or for one of its lines.
    fn temporary(&mut self, strides: Strides) -> Place {
        if let Some(at) = self.free.iter().position(|place| place.strides == strides) {
            return self.free.swap_remove(at);
        }
        let offset = self.code.temporaries_len;
        let len = if strides[1] == 0 { self.code.tile_lanes } else { self.code.tile_terms * strides[1] };
        self.code.temporaries_len += len.next_multiple_of(MAX_LANES);
        Place { base: Base::Temporary, offset, strides }
    }

    fn add(&mut self, step: &Step, later: &[Step]) {
        let mut operands: Vec<_> = step.operands.iter().map(|&operand| self.place_of(operand)).collect();
        let result = match step.destination {
            Destination::Formula(id) => {
                let place = self.place_for(id, step.action, later);
                self.places[id] = Some(place);
                place
            }
            Destination::State { part } if operands[0] == self.state(part) => return,
            Destination::State { part } => self.state(part),
            Destination::Output(index) => self.output(index),
            Destination::Sums(index) => {
                let sums = self.sums(index);
                operands.insert(0, sums);
                sums
            }
        };
        // The functions of one number read whole lines of scratch or state.
        if matches!(step.action, Action::Unary(_))
            && (operands[0].base == Base::Fixed || operands[0].strides[2] == 0)
        {
            let operands = std::mem::replace(&mut operands, vec![result]);
            self.code.on_tile.push(Instruction { action: Action::Copy, operands, result });
        }
        self.code.on_tile.push(Instruction { action: step.action, operands, result });
        for &operand in &step.operands {
            if let Operand::Formula(id) = operand
                && !is_read(id, later)
                && let Some(place) = self.places[id].take_if(|place| place.base == Base::Temporary)
            {
                self.free.push(place);
            }
        }
    }

    fn place_of(&mut self, operand: Operand) -> Place {
        match operand {
            Operand::Formula(id) => self.places[id].expect("a formula is computed before it is read"),
            Operand::One => self.fixed(&[1.0], [0; 3]),
        }
    }

    /// A new state goes straight to its place, if no later pass reads the old one there.
    fn place_for(&mut self, id: usize, action: Action, later: &[Step]) -> Place {
        if action == Action::Splat {
            return self.temporary([0, self.vector_lanes, 0]);
        }
        let updates = self.stage.state.as_ref().map_or(&[][..], |state| &state.updates);
        if matches!(action, Action::Recur | Action::Decay)
            && let Some(part) = updates.iter().position(|&update| update == id)
        {
            let is_old = |formula: &Formula| matches!(formula, Formula::State { part: its } if *its == part);
            let mut formulas = self.stage.formulas.iter().enumerate();
            if !formulas.any(|(old, formula)| is_old(formula) && is_read(old, later)) {
                return self.state(part);
            }
        }
        self.temporary([0, self.code.tile_lanes, 1])
    }

    /// A line that starts from zeros, and goes to the output once all terms are in it.
    fn sums(&mut self, index: usize) -> Place {
        let sums = self.temporary([0, 0, 1]);
        let zero = self.fixed(&[0.0], [0; 3]);
        let result = self.output(index);
        self.code.before_terms.push(Instruction { action: Action::Copy, operands: vec![zero], result: sums });
        self.code.after_terms.push(Instruction { action: Action::Output, operands: vec![sums], result });
        sums
    }
}

fn is_read(formula: usize, steps: &[Step]) -> bool {
    steps.iter().any(|step| step.operands.contains(&Operand::Formula(formula)))
}
