//! Turns values into stages, on demand: asked for some cells in some order, each rule asks its inputs for
//! just what it needs. That one mechanism drops unused columns, folds reordering into weights, joins
//! products that share an input, and gives each worker its own heads.

use super::values::{self, Cell, Rule, Value, Values};
use crate::graph::{Binary, Unary};
use crate::plan::matrix::{Column, flush};
use crate::plan::ring::Owner;
use crate::plan::*;
use crate::{Error, Precision};
use std::collections::{BTreeMap, HashMap};

/// A longer chain is cut, which bounds the recursion.
const MAX_CHAIN: usize = 32;

/// The cells that each worker wants side by side.
type Demand = Shards<Vec<Cell>>;

pub fn lower(values: &Values, split: Split) -> Result<Plan, Error> {
    let reads = values.reads();
    let is_needed = |id: usize| reads[id].iter().any(|&count| count > 0);
    let (mut is_whole, mut chains, mut reaches) = (Vec::new(), Vec::new(), Vec::new());
    for (value, reads) in values.list.iter().zip(&reads) {
        let most = |of: &[usize]| value.inputs.iter().flatten().map(|cell| of[cell.value]).max().unwrap_or(0);
        let (is_divisible, lookback) = match &value.rule {
            Rule::Fixed(_) | Rule::Product { .. } | Rule::Unary(_) | Rule::Binary(_) | Rule::Where => {
                (true, 0)
            }
            Rule::Attention(attention) => (true, attention.keys.rows - 1),
            Rule::Conv { owner, .. } => (false, owner.rows - 1),
            _ => (false, 0),
        };
        let whole = !is_divisible || reads.iter().any(|&count| count > 1) || most(&chains) >= MAX_CHAIN;
        is_whole.push(whole);
        chains.push(if whole { 0 } else { most(&chains) + 1 });
        reaches.push(most(&reaches) + lookback);
    }
    let input = Span { len: values.list[0].width, ..Span::default() };
    let mut lowering = Lowering {
        values,
        split,
        is_whole,
        placed: HashMap::new(),
        stages: Vec::new(),
        rings: Vec::new(),
        last: input,
    };
    lowering.placed.insert(Shards::shared(values::cells(0, input.len)), input);
    for id in (0..values.list.len()).filter(|&id| is_needed(id)) {
        if lowering.is_whole[id] {
            lowering.whole(id);
        }
    }
    let output = lowering.place(&Shards::shared(values.output.clone()));
    let Lowering { mut stages, mut rings, .. } = lowering;
    crate::plan::limits::require_few_stages(&stages)?;
    let workers = stages.iter().map(|stage| stage.workers).max().unwrap_or(1);
    let counts = stages
        .iter_mut()
        .map(|stage| &mut stage.workers)
        .chain(rings.iter_mut().map(|ring| &mut ring.workers));
    counts.filter(|count| **count == 1).for_each(|count| *count = workers);
    let reach = values.output.iter().map(|cell| reaches[cell.value]).max().unwrap_or(0) as u64 + 1;
    let categories = categories(values);
    Ok(Plan {
        stages,
        rings,
        input,
        output,
        row_len: 0,
        workers,
        categories,
        reach,
        window: None,
        owners: values.owners.clone(),
    })
}

fn categories(values: &Values) -> Vec<Category> {
    let mut smallest = BTreeMap::new();
    for value in &values.list {
        let limits: Vec<(&Cell, usize)> = match &value.rule {
            Rule::Lookup { table } => value.inputs[0].iter().map(|cell| (cell, table.shape()[0])).collect(),
            Rule::Attention(attention) => {
                attention.turn.time.iter().flatten().zip(crate::time::BITS.map(|bits| 1 << bits)).collect()
            }
            _ => continue,
        };
        for (cell, limit) in limits.into_iter().filter(|(cell, _)| cell.value == 0) {
            let entries = smallest.entry(cell.column).or_insert(usize::MAX);
            *entries = limit.min(*entries);
        }
    }
    smallest.into_iter().map(|(column, entries)| Category { column, entries }).collect()
}

struct Lowering<'a> {
    values: &'a Values,
    split: Split,
    /// Values that every worker computes once, in full: those read twice, and those that cannot be divided.
    is_whole: Vec<bool>,
    placed: HashMap<Demand, Span>,
    /// Until the end, a count of one worker stands for all, and no two buffers overlap.
    stages: Vec<Stage>,
    rings: Vec<Ring>,
    last: Span,
}

impl<'a> Lowering<'a> {
    fn emit(&mut self, workers: usize, len: usize, kind: Kind) -> Span {
        self.last = self.last.part(self.last.len, len);
        self.stages.push(Stage { workers, rows: 1, output: self.last, kind, feeds_later: true });
        self.last
    }

    fn ring(&mut self, owner: Owner, columns: Shards<Vec<usize>>) -> usize {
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
        let demand = Shards::shared(values::cells(id, self.values.list[id].width));
        self.remembered(&demand, |this| this.compute(id, &demand).expect("any value can be computed in full"))
    }

    fn place(&mut self, demand: &Demand) -> Span {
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
    fn place_together<const N: usize>(&mut self, demands: [&Demand; N]) -> [Span; N] {
        let join = |worker| demands.iter().flat_map(|demand| demand.of(worker)).copied().collect();
        let joined = Shards((0..demands[0].0.len()).map(join).collect());
        if !self.is_product(&joined) {
            return demands.map(|demand| self.place(demand));
        }
        let mut rest = self.place(&joined);
        demands.map(|demand| {
            let part = rest.part(0, demand.of(0).len());
            rest = rest.part(part.len, rest.len - part.len);
            part
        })
    }

    /// The value behind all of the cells, if there is just one and it may be computed in part.
    fn divisible(&self, demand: &Demand) -> Option<usize> {
        let id = demand.of(0)[0].value;
        (!self.is_whole[id] && demand.0.iter().flatten().all(|cell| cell.value == id)).then_some(id)
    }

    /// Whether one linear stage can make all of the cells.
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

    /// The function and the argument, if the cells are a function of one argument that nothing else reads.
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
        Some(demand.map(|cells| cells.iter().map(|cell| numbers[cell.column] as f32).collect()))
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

    fn linear(&mut self, demand: &Demand, residual: Option<&Demand>, activation: Option<Unary>) -> Span {
        let list = &self.values.list;
        // In the order in which their own stage makes them, the inputs need no copying.
        let mut rows: Vec<_> = list[demand.of(0)[0].value].inputs[0].iter().copied().zip(0..).collect();
        rows.sort_unstable();
        let (inputs, rows): (Vec<Cell>, Vec<_>) =
            rows.into_iter().map(|(cell, row)| (cell, Some(row))).unzip();
        let columns = demand
            .map(|cells| cells.iter().map(|cell| column(&list[cell.value], cell.column)).collect::<Vec<_>>());
        let bias = demand
            .map(|cells| cells.iter().map(|cell| flush(list[cell.value].affine[cell.column].1)).collect());
        let len = demand.of(0).len();
        let residual = residual.map(|residual| self.place(residual));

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

    fn attention(&mut self, value: &Value, attention: &values::Attention, demand: &Demand) -> Option<Kind> {
        let (value_width, group) = (value.width / attention.heads, attention.heads / attention.key_heads);
        let (head_width, band) = (attention.keys.width / attention.key_heads, attention.keys.rows);
        let spread = |heads: &Shards<Vec<usize>>, width: usize| -> Shards<Vec<usize>> {
            heads.map(|heads| heads.iter().flat_map(|head| head * width..(head + 1) * width).collect())
        };
        let heads = demand.map(|cells| {
            cells.iter().step_by(value_width).map(|cell| cell.column / value_width).collect::<Vec<_>>()
        });
        let run = group.min(heads.of(0).len());
        let key_heads = heads.map(|heads| heads.chunks(run).map(|run| run[0] / group).collect::<Vec<_>>());
        let shares_keys =
            |heads: &[usize]| heads.len() == run && heads.iter().all(|head| head / group == heads[0] / group);
        let is_whole_heads =
            spread(&heads, value_width) == demand.map(|cells| cells.iter().map(|cell| cell.column).collect());
        if !is_whole_heads || !heads.0.iter().all(|heads| heads.chunks(run).all(shares_keys)) {
            return None;
        }
        let columns =
            [spread(&heads, head_width), spread(&key_heads, head_width), spread(&key_heads, value_width)];
        let inputs = [0, 1, 2].map(|side| {
            columns[side].map(|columns| columns.iter().map(|&at| value.inputs[side][at]).collect())
        });
        let [query, key, value] = self.place_together(inputs.each_ref());
        let [_, key_columns, value_columns] = columns;
        let bias = |bias: &crate::Constant| {
            spread(&heads, band).map(|ages| ages.iter().map(|&at| bias.get(at) as f32).collect())
        };
        Some(Kind::Attention(Attention {
            query,
            key,
            value,
            heads: heads.of(0).len(),
            key_heads: key_heads.of(0).len(),
            band,
            scale: attention.scale as f32,
            rope: attention.turn.steps.clone(),
            time: attention.turn.time.clone().map(|cells| self.place(&Shards::shared(cells))),
            bias: attention.bias.as_ref().map(bias),
            key_ring: self.ring(attention.keys, key_columns),
            value_ring: self.ring(attention.values, value_columns),
        }))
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

    /// Picks the cells out of whole values: in place if they are neighbours, else by a copy.
    fn gather(&mut self, demand: &Demand) -> Span {
        let ids = sources(demand);
        let inputs: Vec<_> = ids.iter().map(|&id| self.whole(id)).collect();
        let cells = demand.of(0);
        if demand.is_shared()
            && ids.len() == 1
            && cells.windows(2).all(|pair| pair[1].column == pair[0].column + 1)
        {
            return inputs[0].part(cells[0].column, cells.len());
        }
        let source = |cell: &Cell| (ids.partition_point(|&id| id < cell.value), cell.column);
        let sources = demand.map(|cells| cells.iter().map(source).collect());
        self.emit(demand.0.len(), cells.len(), Kind::General(General::Gather { inputs, sources }))
    }
}

/// The values behind the cells, in order.
fn sources(demand: &Demand) -> Vec<usize> {
    let mut ids: Vec<_> = demand.0.iter().flatten().map(|cell| cell.value).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// What the demanded columns of an elementwise value read on one side.
fn operand(value: &Value, side: usize, demand: &Demand) -> Demand {
    demand.map(|cells| cells.iter().map(|cell| value.inputs[side][cell.column]).collect())
}

fn column(product: &Value, column: usize) -> Column {
    let Rule::Product { weights, first } = &product.rule else { unreachable!("only products have weights") };
    Column { source: weights.clone(), index: first + column, scale: product.affine[column].0 }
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
