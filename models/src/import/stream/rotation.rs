//! Finds rotary positions in queries and keys, from the numbers in their tables and not from their spelling.
//!
//! Two elements of a head are a pair if they mix the same columns. Read as x + iy, a pair is rotary if each
//! column's weight in it is its weight at tick 0 times e^(i * rate * t).

use super::elements::{Element, Series, Source, intern};
use super::importer::Importer;
use super::refusal::Outcome;
use crate::graph::{Binary, Op};

/// How far a table may be from a steady turn. Angles taken in float32 drift by about 1e-7 a tick.
const TABLE_TOLERANCE: f64 = 2e-3;

/// Rotation rates are fitted to tables that may have been rounded to float32.
const RATE_TOLERANCE: f64 = 1e-6;

const NOT_ROTARY: &str = "weights queries or keys by tables of positions that are not one steady rotation of \
    both. For RoPE, turn both by the same angles in every head, from tables kept in float32 or better";

type Terms = Vec<(Element, Option<Series>)>;
/// A head's query and key.
type Vectors = [Vec<Element>; 2];

/// How one query or key turns.
struct Rotation {
    /// Its elements: the pairs first, then those that stay.
    order: Vec<usize>,
    rates: Vec<f64>,
}

impl Importer<'_> {
    /// Splits the heads' vectors into rates, and vectors as they are before `Op::Rope` turns them.
    pub(super) fn unrotate(&mut self, heads: &[[&[Element]; 2]]) -> Outcome<(Vec<f64>, Vec<Vectors>)> {
        let sum = heads.iter().flatten().copied().flatten().find_map(|element| match element.source {
            Source::Sum(sum) => Some(sum),
            Source::Column { .. } => None,
        });
        let Some(sum) = sum else {
            return Ok((Vec::new(), heads.iter().map(|head| head.map(<[_]>::to_vec)).collect()));
        };
        let refusal = self.refuse_at(self.sums[sum].origin, NOT_ROTARY);
        let mut common: Option<Rotation> = None;
        let mut sums = Vec::new();
        for vector in heads.iter().flatten() {
            let terms = vector.iter().map(|&element| self.terms(element)).collect::<Option<Vec<_>>>();
            let terms = terms.ok_or_else(|| refusal.clone())?;
            let turn = turn(&terms, self.ticks).ok_or_else(|| refusal.clone())?;
            sums.extend(turn.order.iter().map(|&element| at_first_tick(&terms[element])));
            match &common {
                None => common = Some(turn),
                Some(common) if common.order == turn.order && same_rates(&common.rates, &turn.rates) => {}
                Some(_) => return Err(refusal),
            }
        }
        let Rotation { order, rates } = common.expect("there is a head");
        let elements = self.add_up(&sums)?;
        let sides = |head: &[Element]| [head[..order.len()].to_vec(), head[order.len()..].to_vec()];
        Ok((rates, elements.chunks(2 * order.len()).map(sides).collect()))
    }

    /// One element for each sum of elements. There is adding to do only if positions do not start at zero.
    fn add_up(&mut self, sums: &[Vec<Element>]) -> Outcome<Vec<Element>> {
        if sums.iter().all(|terms| terms.len() == 1) {
            return Ok(sums.concat());
        }
        // A repeated key is added up once, so that it is still seen to be repeated.
        let mut distinct = Vec::new();
        let places: Vec<_> = sums.iter().map(|terms| intern(&mut distinct, terms)).collect();
        let mut total = None;
        for term in 0..sums.iter().map(Vec::len).max().unwrap_or(0) {
            let element = |terms: &&Vec<Element>| terms.get(term).copied().unwrap_or(terms[0].times(0.0));
            let node = self.columns(&distinct.iter().map(element).collect::<Vec<_>>())?;
            let add = |total| self.stream.push(Op::Binary { function: Binary::Add }, &[total, node]);
            total = Some(total.map_or(node, add));
        }
        let elements = self.stream.elements(total.expect("a sum has terms"));
        Ok(places.into_iter().map(|place| elements[place]).collect())
    }
}

pub(super) fn same_rates(a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() <= RATE_TOLERANCE)
}

fn turn(vector: &[Terms], ticks: usize) -> Option<Rotation> {
    let moves = |terms: &Terms| terms.iter().any(|(_, table)| table.is_some());
    let mut order = Vec::new();
    let mut rates = Vec::new();
    for (first, x) in vector.iter().enumerate() {
        if moves(x) && !order.contains(&first) {
            let partner =
                |&second: &usize| !order.contains(&second) && columns(&vector[second]) == columns(x);
            let second = (first + 1..vector.len()).find(partner)?;
            rates.push(rate(x, &vector[second], ticks)?);
            order.extend([first, second]);
        }
    }
    let rest: Vec<_> = (0..vector.len()).filter(|element| !order.contains(element)).collect();
    order.extend(rest);
    Some(Rotation { order, rates })
}

/// The distinct columns, each with its lag, that an element mixes.
fn columns(terms: &Terms) -> Vec<(Source, usize)> {
    let mut columns: Vec<_> = terms.iter().map(|(element, _)| (element.source, element.lag)).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}

fn weight(terms: &Terms, column: (Source, usize), tick: usize) -> f64 {
    let own = terms.iter().filter(|(element, _)| (element.source, element.lag) == column);
    own.map(|(element, table)| element.scale * table.as_ref().map_or(1.0, |table| table.at(tick))).sum()
}

/// The radians a tick by which the pair `x + iy` turns, if it does so steadily.
fn rate(x: &Terms, y: &Terms, ticks: usize) -> Option<f64> {
    let columns = columns(x);
    let point = |column, tick| (weight(x, column, tick), weight(y, column, tick));
    let step = |tick| {
        let ((x0, y0), (x1, y1)) = (point(columns[0], tick - 1), point(columns[0], tick));
        (x0 * y1 - y0 * x1).atan2(x0 * x1 + y0 * y1)
    };
    let rate = (1..ticks).map(step).sum::<f64>() / (ticks - 1) as f64;
    let steady = |&column: &_| {
        let (x0, y0) = point(column, 0);
        (0..ticks).all(|tick| {
            let ((sin, cos), (x, y)) = ((rate * tick as f64).sin_cos(), point(column, tick));
            (x - (x0 * cos - y0 * sin)).hypot(y - (x0 * sin + y0 * cos)) <= TABLE_TOLERANCE * x0.hypot(y0)
        })
    };
    columns.iter().all(steady).then_some(rate)
}

/// An element at tick 0, as a sum of elements.
fn at_first_tick(terms: &Terms) -> Vec<Element> {
    let element = |(source, lag)| Element::new(source).lagged(lag).times(weight(terms, (source, lag), 0));
    let mut elements: Vec<_> = columns(terms).into_iter().map(element).collect();
    if elements.iter().any(|element| element.scale != 0.0) {
        elements.retain(|element| element.scale != 0.0);
    }
    elements
}
