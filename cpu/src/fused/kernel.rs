//! Runs a fused stage's instructions, a tile at a time.

use super::code::{Base, Code, Instruction, Place, compile, state_line};
use super::steps::Action;
use crate::elementwise::{activate, binary};
use crate::frame::{Frame, Kernel, Rows, Scratch};
use crate::memory::{Packed, Packer};
use crate::ring::RingLayout;
use crate::simd::{ALL_BITS, Element, Target, Vector};
use attick_models::graph::Binary;
use attick_models::plan::{self, Grid, Span};
use std::cell::Cell;
use std::f32::consts::LOG2_E;
use std::io;

pub struct Fused {
    grid: Grid,
    code: Code,
    fixed: Packed<f32>,
    /// The ring, and its numbers at position 0. Those are read only once, so they are not among the weights.
    state: Option<(RingLayout, Vec<f32>)>,
}

/// One tile of one row, and the memory that its places point into.
#[derive(Clone, Copy)]
struct Tile<'a> {
    rows: Scratch<'a>,
    row: usize,
    fixed: &'a [f32],
    state: &'a [Cell<f32>],
    temporaries: &'a [Cell<f32>],
    /// Its first group, term and lane.
    corner: [usize; 3],
    terms: usize,
    lanes: usize,
}

impl Fused {
    /// `ring` lies in runs of the grid's lanes.
    pub fn new<T: Target>(
        packer: &mut Packer,
        stage: &plan::Fused,
        output: Span,
        ring: Option<RingLayout>,
    ) -> io::Result<Self> {
        let mut code = compile(stage, output, T::LANES);
        let fixed = packer.pack(&std::mem::take(&mut code.fixed))?;
        let state = ring.zip(stage.state.as_ref()).map(|(ring, state)| (ring, state.first.clone()));
        Ok(Self { grid: stage.grid, code, fixed, state })
    }

    pub const fn spare_len(&self) -> usize {
        self.code.temporaries_len
    }

    /// Fills the state as position 0 finds it.
    #[cold]
    fn start(&self, state: &[Cell<f32>]) {
        let Some((_, first)) = &self.state else { return };
        for (line, numbers) in state.chunks(state_line(self.grid)).zip(first.chunks(self.grid.lanes)) {
            line.iter().zip(numbers).for_each(|(to, &number)| to.set(number));
        }
    }

    fn row<T: Target>(&self, target: T, mut tile: Tile) {
        let Grid { groups, terms, lanes } = self.grid;
        let Code { tile_terms, tile_lanes, .. } = self.code;
        let run = |instructions: &[Instruction], tile: &Tile| {
            instructions.iter().for_each(|instruction| execute(target, instruction, tile));
        };
        for group in 0..groups {
            for lane in (0..lanes).step_by(tile_lanes) {
                tile.lanes = tile_lanes.min(lanes - lane);
                let line = Tile { corner: [group, 0, lane], terms: 1, ..tile };
                run(&self.code.before_terms, &line);
                for term in (0..terms).step_by(tile_terms) {
                    tile.corner = [group, term, lane];
                    tile.terms = tile_terms.min(terms - term);
                    run(&self.code.on_tile, &tile);
                }
                run(&self.code.after_terms, &line);
            }
        }
    }
}

impl<T: Target> Kernel<T> for Fused {
    #[inline(always)]
    fn run(&self, target: T, frame: &mut Frame) {
        let &mut Frame { rows, count, runs, spare, .. } = frame;
        let tile = Tile {
            rows,
            row: 0,
            fixed: &self.fixed,
            state: &[],
            temporaries: spare,
            corner: [0; 3],
            terms: 0,
            lanes: 0,
        };
        let Some((ring, _)) = &self.state else {
            return (0..count).for_each(|row| self.row(target, Tile { row, ..tile }));
        };
        for run in runs {
            let state = Cell::from_mut(ring.elements::<f32>(frame.state(run))).as_slice_of_cells();
            if run.position == 0 {
                self.start(state);
            }
            run.row_range().for_each(|row| self.row(target, Tile { row, state, ..tile }));
        }
    }
}

impl<'a> Tile<'a> {
    #[inline(always)]
    fn start_of(&self, place: &Place) -> usize {
        let [group, term, lane] = if matches!(place.base, Base::Temporary) { [0; 3] } else { self.corner };
        place.offset + group * place.strides[0] + term * place.strides[1] + lane * place.strides[2]
    }

    /// The tile's lines at a place that is not fixed.
    #[inline(always)]
    fn lines(&self, place: &Place) -> Rows<'a> {
        let cells = match place.base {
            Base::Row(span) => self.rows.at(self.row, span),
            Base::State => self.state,
            Base::Temporary => self.temporaries,
            Base::Fixed => unreachable!("fixed numbers are only read, and by vectors"),
        };
        Rows { cells: &cells[self.start_of(place)..], stride: place.strides[1] }
    }

    /// The tile's first number at a place, which is checked to hold whole vectors on each of its lines.
    #[inline(always)]
    fn first_number<T: Target>(&self, place: &Place) -> *const f32 {
        let last_vector = (self.lanes - 1) / T::LANES * T::LANES;
        let len = (self.terms - 1) * place.strides[1] + last_vector * place.strides[2] + T::LANES;
        match place.base {
            Base::Fixed => self.fixed[self.start_of(place)..][..len].as_ptr(),
            _ => self.lines(place).cells[..len].as_ptr().cast(),
        }
    }
}

fn execute<T: Target>(target: T, instruction: &Instruction, tile: &Tile) {
    macro_rules! pass {
        (|$($operand:ident),+| $result:expr) => {
            target.enter(
                #[inline(always)]
                || pass(target, instruction, tile, #[inline(always)] |[$($operand),+]| $result),
            )
        };
    }
    match instruction.action {
        Action::Splat => target.enter(
            #[inline(always)]
            || splat(target, instruction, tile),
        ),
        Action::Output => target.enter(
            #[inline(always)]
            || output(target, instruction, tile),
        ),
        Action::Unary(function) => {
            let input = tile.lines(&instruction.operands[0]);
            activate(target, function, input, tile.lines(&instruction.result), tile.terms, tile.lanes);
        }
        Action::Copy => pass!(|x| x),
        Action::Keep => pass!(|x| without_denormals(x)),
        Action::Binary(Binary::Add) => pass!(|a, b| a + b),
        Action::Binary(Binary::Sub) => pass!(|a, b| a - b),
        Action::Binary(Binary::Mul) => pass!(|a, b| a * b),
        Action::Binary(function) => pass!(|a, b| binary(function, a, b)),
        Action::Where => {
            pass!(|condition, a, b| condition.map(|x| if x != 0.0 { ALL_BITS } else { 0.0 }).choose(a, b))
        }
        Action::AddProduct => pass!(|sum, a, b| sum + a * b),
        Action::Recur => pass!(|a, b, c, d| without_denormals(a * b + c * d)),
        Action::Decay => pass!(|a, b, state, c, d| without_denormals(decay(target, a * b) * state + c * d)),
    }
}

/// Writes `function` of the operands at each vector of the tile, and junk up to the end of each line's last.
#[inline(always)]
fn pass<T: Target, const OPERANDS: usize>(
    target: T,
    instruction: &Instruction,
    tile: &Tile,
    function: impl Fn([Vector<T>; OPERANDS]) -> Vector<T>,
) {
    let places = &instruction.operands[..OPERANDS];
    let mut firsts = [std::ptr::null(); OPERANDS];
    // All bits for an operand that moves along the lanes, and none for one that stays.
    let mut moves = [0; OPERANDS];
    for operand in 0..OPERANDS {
        firsts[operand] = tile.first_number::<T>(&places[operand]);
        moves[operand] = if places[operand].strides[2] == 0 { 0 } else { usize::MAX };
    }
    let results = tile.lines(&instruction.result);
    let len = tile.lanes.next_multiple_of(T::LANES);
    for term in 0..tile.terms {
        for (vector, result) in results.row(term)[..len].chunks_exact(T::LANES).enumerate() {
            let mut operands = [target.splat(0.0); OPERANDS];
            for operand in 0..OPERANDS {
                // SAFETY: `first_number` checked that the place holds each vector of each line of the tile.
                operands[operand] = unsafe {
                    f32::read(target, firsts[operand].wrapping_add((vector * T::LANES) & moves[operand]))
                };
            }
            function(operands).store(result, 0);
        }
        for operand in 0..OPERANDS {
            firsts[operand] = firsts[operand].wrapping_add(places[operand].strides[1]);
        }
    }
}

#[inline(always)]
fn splat<T: Target>(target: T, instruction: &Instruction, tile: &Tile) {
    let numbers = tile.lines(&instruction.operands[0]);
    let vectors = tile.lines(&instruction.result);
    for term in 0..tile.terms {
        target.splat(numbers.row(term)[0].get()).store(vectors.row(term), 0);
    }
}

#[inline(always)]
fn output<T: Target>(target: T, instruction: &Instruction, tile: &Tile) {
    if tile.lanes.is_multiple_of(T::LANES) {
        return pass(
            target,
            instruction,
            tile,
            #[inline(always)]
            |[x]| x,
        );
    }
    let place = &instruction.operands[0];
    let first = tile.first_number::<T>(place);
    let results = tile.lines(&instruction.result);
    for term in 0..tile.terms {
        for lane in (0..tile.lanes).step_by(T::LANES) {
            let from = first.wrapping_add(term * place.strides[1] + lane * place.strides[2]);
            // SAFETY: `first_number` checked that the place holds each vector of each line of the tile.
            unsafe { f32::read(target, from) }.store_first(results.row(term), lane, tile.lanes - lane);
        }
    }
}

#[inline(always)]
fn without_denormals<T: Target>(x: Vector<T>) -> Vector<T> {
    x.map(|x| if x.abs() < f32::MIN_POSITIVE { 0.0 } else { x })
}

/// `exp` as the factor of a state, in about half of the library's steps. It is within 3e-7 of the result, and
/// far nearer around 1, where a slow decay needs that. It stops at 2^-80, so 1e-24 of the old state stays.
#[inline(always)]
fn decay<T: Target>(target: T, exponent: Vector<T>) -> Vector<T> {
    const LARGEST_POWER: f32 = 127.0;
    let (power, growth) = (exponent * target.splat(LOG2_E)).at_most(target.splat(LARGEST_POWER)).exp2_parts();
    power.mul_add(growth, power)
}
