//! Turns values into stages, on demand: asked for some columns in some order, each rule asks its inputs for
//! just what it needs. That one mechanism drops unused columns, folds reordering into weights, joins
//! products that share an input, and gives each worker its own heads.

use super::split::Split;
use super::values::{self, ColumnId, Fusion, Rule, Value, Values};
use crate::Precision;
use crate::graph::{Binary, Unary};
use crate::plan::matrix::{Matrix, flush};
use crate::plan::ring::{Owner, Ring};
use crate::plan::stage::{Ahead, Conv, Elementwise, General, Kind, Norm, Operand, Rnn, Shards, Span, Stage};
use std::collections::HashMap;

/// A longer chain is cut, which bounds the recursion.
const MAX_CHAIN: usize = 32;

/// The columns that each worker wants side by side.
pub type Demand = Shards<Vec<ColumnId>>;

/// Stages whose buffers lie end to end, after the input.
pub struct Lowered {
    pub stages: Vec<Stage>,
    pub rings: Vec<Ring>,
    pub input: Span,
    pub output: Span,
    pub workers: usize,
}

pub fn lower(values: &Values, split: Split) -> Lowered {
    let reads = values.reads();
    let input = Span { len: values.list[0].width, ..Span::default() };
    let mut lowering = Lowering {
        values,
        split,
        is_whole: whole_values(values, &reads),
        placed: HashMap::from([(Shards::shared(values::columns_of(0, input.len)), input)]),
        stages: Vec::new(),
        rings: Vec::new(),
        last: input,
    };
    for (id, reads) in reads.iter().enumerate() {
        if lowering.is_whole[id] && reads.iter().any(|&count| count > 0) {
            lowering.whole(id);
        }
    }
    let output = lowering.place(&Shards::shared(values.output.clone()));
    let Lowering { mut stages, mut rings, .. } = lowering;
    let workers = stages.iter().map(|stage| stage.workers).max().unwrap_or(1);
    let of_stages = stages.iter_mut().map(|stage| &mut stage.workers);
    let of_rings = rings.iter_mut().map(|ring| &mut ring.workers);
    of_stages.chain(of_rings).filter(|count| **count == 1).for_each(|count| *count = workers);
    Lowered { stages, rings, input, output, workers }
}

/// The values that every worker computes once, in full: those read twice, and those that cannot be divided.
fn whole_values(values: &Values, reads: &[Vec<u32>]) -> Vec<bool> {
    let mut is_whole = Vec::new();
    let mut chains = Vec::new();
    for (value, reads) in values.list.iter().zip(reads) {
        let chain = value.inputs.iter().flatten().map(|each| chains[each.value]).max().unwrap_or(0);
        let is_divisible = matches!(
            value.rule,
            Rule::Fixed(_)
                | Rule::Product { .. }
                | Rule::Unary(_)
                | Rule::Binary(_)
                | Rule::Where
                | Rule::Attention(_)
        );
        let whole = !is_divisible || reads.iter().any(|&count| count > 1) || chain >= MAX_CHAIN;
        is_whole.push(whole);
        chains.push(if whole { 0 } else { chain + 1 });
    }
    is_whole
}

pub struct Lowering<'a> {
    pub values: &'a Values,
    pub split: Split,
    /// See [`whole_values`].
    pub is_whole: Vec<bool>,
    placed: HashMap<Demand, Span>,
    /// Until the end, a count of one worker stands for all, and no two buffers overlap.
    stages: Vec<Stage>,
    rings: Vec<Ring>,
    last: Span,
}

impl<'a> Lowering<'a> {
    pub fn emit(&mut self, workers: usize, len: usize, kind: Kind) -> Span {
        self.last = self.last.part(self.last.len, len);
        self.stages.push(Stage {
            workers,
            rows: 1,
            output: self.last,
            kind,
            feeds_later: true,
            ahead: Ahead::Nothing,
        });
        self.last
    }

    pub fn ring(&mut self, owner: Owner, columns: Shards<Vec<usize>>) -> usize {
        self.rings.push(Ring {
            rows: owner.rows,
            precision: Precision::F32,
            workers: columns.0.len(),
            columns,
            owner,
        });
        self.rings.len() - 1
    }

    fn remembered(&mut self, demand: &Demand, make: impl FnOnce(&mut Self) -> Span) -> Span {
        if let Some(&span) = self.placed.get(demand) {
            return span;
        }
        let span = make(self);
        self.placed.insert(demand.clone(), span);
        span
    }

    fn whole(&mut self, id: usize) -> Span {
        let demand = Shards::shared(values::columns_of(id, self.values.list[id].width));
        self.remembered(&demand, |this| this.compute(id, &demand).expect("any value can be computed in full"))
    }

    pub fn place(&mut self, demand: &Demand) -> Span {
        self.remembered(demand, |this| {
            if this.is_product(demand) {
                return this.linear(demand, None, None);
            }
            this.divisible(demand)
                .and_then(|id| this.compute(id, demand))
                .unwrap_or_else(|| this.gather(demand))
        })
    }

    /// Places several demands, in one product if they share an input.
    pub fn place_together<const N: usize>(&mut self, demands: [&Demand; N]) -> [Span; N] {
        self.place_all(&demands).try_into().expect("a span for each demand")
    }

    fn place_all(&mut self, demands: &[&Demand]) -> Vec<Span> {
        let join = |worker| demands.iter().flat_map(|demand| demand.of(worker)).copied().collect();
        let joined = Shards((0..demands[0].0.len()).map(join).collect());
        if !self.is_product(&joined) {
            return demands.iter().map(|demand| self.place(demand)).collect();
        }
        let mut rest = self.place(&joined);
        let next_part = |demand: &&Demand| {
            let part = rest.part(0, demand.of(0).len());
            rest = rest.part(part.len, rest.len - part.len);
            part
        };
        demands.iter().map(next_part).collect()
    }

    /// The value behind all of the columns, if there is just one and it may be computed in part.
    fn divisible(&self, demand: &Demand) -> Option<usize> {
        let id = demand.of(0)[0].value;
        (!self.is_whole[id] && demand.0.iter().flatten().all(|each| each.value == id)).then_some(id)
    }

    /// Whether one linear stage can make all of the columns.
    fn is_product(&self, demand: &Demand) -> bool {
        let ids = sources(demand);
        let list = &self.values.list;
        ids.iter().all(|&id| {
            !self.is_whole[id]
                && matches!(list[id].rule, Rule::Product { .. })
                && list[id].inputs == list[ids[0]].inputs
        })
    }

    /// Computes the demanded columns of one value, or returns `None` if it does not divide that way.
    fn compute(&mut self, id: usize, demand: &Demand) -> Option<Span> {
        let value = &self.values.list[id];
        let kind = match &value.rule {
            Rule::Product { .. } => return Some(self.linear(demand, None, None)),
            Rule::Attention(attention) => self.attention(value, attention, demand)?,
            &Rule::Unary(function) => match operand(value, 0, demand) {
                input if self.is_product(&input) => return Some(self.linear(&input, None, Some(function))),
                input => Kind::Elementwise(Elementwise::Unary { function, input: self.place(&input) }),
            },
            &Rule::Binary(function) => {
                let mut sides = [0, 1].map(|side| operand(value, side, demand));
                if !self.fuses(function, &sides[0]) && self.fuses(function, &sides[1]) {
                    sides.reverse();
                }
                if function == Binary::Add && self.is_product(&sides[0]) && self.fixed(&sides[1]).is_none() {
                    return Some(self.linear(&sides[0], Some(&sides[1]), None));
                }
                Kind::Elementwise(self.binary(function, sides))
            }
            Rule::Where => {
                let [condition, chosen, otherwise] =
                    [0, 1, 2].map(|side| self.operand(&operand(value, side, demand)));
                Kind::Elementwise(Elementwise::Where { condition, chosen, otherwise })
            }
            Rule::Fused(fusion) => self.fused(value, fusion),
            _ => self.indivisible(value),
        };
        Some(self.emit(demand.0.len(), demand.of(0).len(), kind))
    }

    /// Whether this operand of a sum or product should go on the left, where stages fuse.
    fn fuses(&self, function: Binary, side: &Demand) -> bool {
        match function {
            Binary::Add => self.is_product(side),
            Binary::Mul => self.activation(side).is_some(),
            _ => false,
        }
    }

    /// The function and the argument, if the columns are a function of one argument that nothing else reads.
    fn activation(&self, demand: &Demand) -> Option<(Unary, Demand)> {
        let value = &self.values.list[self.divisible(demand)?];
        if let Rule::Unary(function) = value.rule {
            Some((function, operand(value, 0, demand)))
        } else {
            None
        }
    }

    fn fixed(&self, demand: &Demand) -> Option<Shards<Vec<f32>>> {
        let Rule::Fixed(numbers) = &self.values.list[demand.of(0)[0].value].rule else { return None };
        Some(demand.map(|wanted| wanted.iter().map(|each| numbers[each.column] as f32).collect()))
    }

    fn operand(&mut self, demand: &Demand) -> Operand {
        self.fixed(demand).map_or_else(|| Operand::Row(self.place(demand)), Operand::Fixed)
    }

    fn binary(&mut self, function: Binary, [left, right]: [Demand; 2]) -> Elementwise {
        let (activation, left) =
            self.activation(&left).map_or((None, left), |(function, input)| (Some(function), input));
        if self.fixed(&left).is_none() && self.fixed(&right).is_none() {
            let [left, right] = self.place_together([&left, &right]).map(Operand::Row);
            return Elementwise::Binary { function, activation, left, right };
        }
        Elementwise::Binary { function, activation, left: self.operand(&left), right: self.operand(&right) }
    }

    fn fused(&mut self, value: &Value, fusion: &Fusion) -> Kind {
        let demands: Vec<_> = value.inputs.iter().cloned().map(Shards::shared).collect();
        let mut stage = fusion.stage.clone();
        let mut spans = vec![None; demands.len()];
        for (first, span) in stage.inputs_mut().enumerate() {
            if spans[first].is_none() {
                // The gates of a cell are parts of one product, and are placed as one stage.
                let joins = |&other: &usize| {
                    let pair = [first, other].map(|at| demands[at].of(0)[0]);
                    other == first
                        || [&demands[first], &demands[other], &Shards::shared(pair.to_vec())]
                            .iter()
                            .all(|demand| self.is_product(demand))
                };
                let together: Vec<_> = (first..demands.len()).filter(joins).collect();
                let placed = self.place_all(&together.iter().map(|&at| &demands[at]).collect::<Vec<_>>());
                together.into_iter().zip(placed).for_each(|(at, placed)| spans[at] = Some(placed));
            }
            *span = spans[first].expect("it has just been placed");
        }
        if let (Some(state), Some(kept)) = (&mut stage.state, &fusion.kept) {
            let known = self
                .rings
                .iter()
                .position(|ring| ring.owner == kept.owner && *ring.columns.of(0) == kept.columns);
            state.ring = known.unwrap_or_else(|| self.ring(kept.owner, Shards::shared(kept.columns.clone())));
        }
        Kind::Fused(stage)
    }

    fn indivisible(&mut self, value: &'a Value) -> Kind {
        let input = self.place(&Shards::shared(value.inputs[0].clone()));
        let floats = |constant: &crate::Constant| constant.values().data.into_iter().map(flush).collect();
        match value.rule {
            Rule::Norm { group, centered, epsilon } => {
                let (gain, shift) =
                    value.affine.iter().map(|&(gain, shift)| (flush(gain), flush(shift))).unzip();
                Kind::Norm(Norm { input, group, centered, epsilon: epsilon as f32, gain, shift })
            }
            Rule::Rnn { cell, ref weights, ref bias, owner } => {
                let ring = self.ring(owner, Shards::shared((0..owner.width).collect()));
                Kind::Rnn(Rnn {
                    restarts: false,
                    cell,
                    gates: input,
                    weights: Matrix::whole(weights),
                    bias: floats(bias),
                    ring,
                })
            }
            Rule::Conv { taps, dilation, ref weights, ref channels, owner } => {
                let ring = self.ring(owner, Shards::shared(channels.clone()));
                Kind::Conv(Conv { input, taps, dilation, weights: weights.as_ref().map(floats), ring })
            }
            Rule::Lookup { ref table } => {
                Kind::General(General::Lookup { indices: input, table: Matrix::whole(table) })
            }
            Rule::Softmax { group } => Kind::General(General::Softmax { input, group }),
            Rule::Reduce { function, group } => Kind::General(General::Reduce { function, input, group }),
            _ => unreachable!("the input is placed first, and fixed numbers are only operands"),
        }
    }

    /// Picks the columns out of whole values: in place if they are neighbours, else by a copy.
    fn gather(&mut self, demand: &Demand) -> Span {
        let ids = sources(demand);
        let input_of = |each: &ColumnId| ids.partition_point(|&id| id < each.value);
        // Each input is cut down to the columns that are read, so that it shows which are known before the
        // tick.
        let mut firsts = vec![usize::MAX; ids.len()];
        let mut lasts = vec![0; ids.len()];
        for each in demand.0.iter().flatten() {
            let input = input_of(each);
            firsts[input] = each.column.min(firsts[input]);
            lasts[input] = each.column.max(lasts[input]);
        }
        let inputs: Vec<_> = (0..ids.len())
            .map(|at| self.whole(ids[at]).part(firsts[at], lasts[at] + 1 - firsts[at]))
            .collect();
        let wanted = demand.of(0);
        let are_neighbours = wanted.windows(2).all(|pair| pair[1].column == pair[0].column + 1);
        if demand.is_shared() && ids.len() == 1 && are_neighbours {
            return inputs[0];
        }
        let source = |each: &ColumnId| (input_of(each), each.column - firsts[input_of(each)]);
        let sources = demand.map(|wanted| wanted.iter().map(source).collect());
        self.emit(demand.0.len(), wanted.len(), Kind::General(General::Gather { inputs, sources }))
    }
}

/// The values behind the columns, in order.
fn sources(demand: &Demand) -> Vec<usize> {
    let mut ids: Vec<_> = demand.0.iter().flatten().map(|each| each.value).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// What the demanded columns of an elementwise value read on one side.
fn operand(value: &Value, side: usize, demand: &Demand) -> Demand {
    demand.map(|wanted| wanted.iter().map(|each| value.inputs[side][each.column]).collect())
}
