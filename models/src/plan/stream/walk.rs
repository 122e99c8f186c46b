//! Walks a stream graph, and turns each operation into a value or just into a new order of columns.

use super::values::{Attention, ColumnId, KeptColumns, Rule, Turn, Value, Values, columns_of};
use crate::error::require;
use crate::graph::{self, KernelAxis, NodeId, Op};
use crate::plan::limits::{require_few_operations, require_few_weights};
use crate::plan::matrix::row_len;
use crate::plan::ring::Owner;
use crate::{Constant, Error, Graph, Tensor};

/// Limits that bound the planner's and the devices' memory before any is taken.
const MAX_WIDTH: usize = 1 << 20;
const MAX_NUMBERS: usize = 1 << 25;
const MAX_REMEMBERED: usize = 1 << 28;

pub fn values(graph: &Graph) -> Result<Values, Error> {
    require_few_operations(graph)?;
    let shapes = graph.shapes(1)?;
    let longer = graph.shapes(2)?;
    let values = Values { list: Vec::new(), output: Vec::new(), owners: Vec::new() };
    let mut walk = Walk { graph, values, rows: Vec::new(), numbers: 0, weights: 0, remembered: 0 };
    for (node, (shape, longer)) in shapes.iter().zip(&longer).enumerate() {
        let row = graph.constant(node).is_none().then(|| walk.row(node, shape, longer));
        walk.rows.push(row.transpose().map_err(|problem| graph.error(node, problem))?);
    }
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Op::State { next } = node.op {
            walk.next_state(id, next).map_err(|problem| graph.error(id, problem))?;
        }
    }
    let last = graph.nodes.len() - 1;
    walk.values.output = walk.tick(last).map_err(|problem| graph.error(last, problem))?.data.clone();
    Ok(walk.values)
}

struct Walk<'a> {
    graph: &'a Graph,
    values: Values,
    /// One tick of each node so far; `None` for a constant.
    rows: Vec<Option<Tensor<ColumnId>>>,
    numbers: usize,
    weights: usize,
    remembered: usize,
}

impl<'a> Walk<'a> {
    /// One tick of `node`, given its shapes over one tick and over two.
    fn row(&mut self, node: NodeId, shape: &[usize], longer: &[usize]) -> Result<Tensor<ColumnId>, String> {
        require!(
            shape.first() == Some(&1) && longer[0] == 2 && shape[1..] == longer[1..],
            "expected the ticks on axis 0 alone, found shape {shape:?} for one tick and {longer:?} for two"
        );
        let width: usize = shape.iter().product();
        self.count_numbers(width)?;
        let graph::Node { op, inputs } = &self.graph.nodes[node];
        let group = shape[shape.len() - 1];
        let columns = match op {
            Op::Input { .. } => self.push(Rule::Input, Vec::new(), width),
            Op::Reshape { .. } => self.flat(inputs[0])?,
            Op::Permute { axes } => self.tick(inputs[0])?.permute(axes).data,
            &Op::Slice { axis, start, end, step } => self.tick(inputs[0])?.slice(axis, start, end, step).data,
            &Op::Concat { axis } => {
                let parts = inputs.iter().map(|&input| self.tick(input)).collect::<Result<Vec<_>, _>>()?;
                Tensor::concat(&parts, axis).data
            }
            &Op::Gather { axis } => self.gather(axis, inputs[0], inputs[1], width)?,
            &Op::Unary { function } => self.push(Rule::Unary(function), vec![self.flat(inputs[0])?], width),
            &Op::Binary { function } => self.elementwise(Rule::Binary(function), inputs, shape)?,
            Op::Where => self.elementwise(Rule::Where, inputs, shape)?,
            &Op::Reduce { function, axis } => {
                let x = self.tick(inputs[0])?;
                let axis_last: Vec<_> =
                    (0..shape.len()).filter(|&other| other != axis).chain([axis]).collect();
                self.push(
                    Rule::Reduce { function, group: x.shape[axis] },
                    vec![x.permute(&axis_last).data],
                    width,
                )
            }
            Op::Softmax if shape.len() > 1 => {
                self.push(Rule::Softmax { group }, vec![self.flat(inputs[0])?], width)
            }
            &Op::Norm { centered, epsilon } if shape.len() > 1 => {
                self.push(Rule::Norm { group, centered, epsilon }, vec![self.flat(inputs[0])?], width)
            }
            Op::Matmul => {
                let x = self.tick(inputs[0])?.clone();
                let weights = self.weights(inputs[1], shape[..shape.len() - 1].iter().product())?;
                require!(
                    weights.shape().len() == 2,
                    "expected a matrix of weights, found shape {:?}",
                    weights.shape()
                );
                let rule = Rule::Product { weights: weights.clone(), first: 0 };
                x.rows().flat_map(|row| self.push(rule.clone(), vec![row.to_vec()], group)).collect()
            }
            Op::Conv { axes, groups } => self.conv(node, axes, *groups)?,
            &Op::History { taps } => {
                let x = self.flat(inputs[0])?;
                let owner = self.owner(node, 0, taps, x.len())?;
                let channels = (0..x.len()).collect();
                self.push(Rule::Conv { taps, dilation: 1, weights: None, channels, owner }, vec![x], width)
            }
            &Op::Attention { scale, band: Some(band) } => self.attention(node, scale, band, width)?,
            &Op::Rnn { cell } => {
                let weights = self.weights(inputs[1], 1)?.clone();
                let bias = self.fixed(inputs[2])?.clone();
                let owner = self.owner(node, 0, 1, width * if cell == graph::Cell::Lstm { 2 } else { 1 })?;
                self.push(Rule::Rnn { cell, weights, bias, owner }, vec![self.flat(inputs[0])?], width)
            }
            Op::State { .. } => {
                let first = self.fixed(inputs[0])?.clone();
                let kept =
                    KeptColumns { owner: self.owner(node, 0, 1, width)?, columns: (0..width).collect() };
                self.push(Rule::State { first, kept }, Vec::new(), width)
            }
            // Attention turns its own query and key, so the row stays as it is and `tick` hides it from
            // others.
            Op::Rope { .. } | Op::TimeRope { .. } => self.flat(inputs[0])?,
            Op::Attention { .. } => return Err("it has no band, so it cannot stream".into()),
            _ => return Err("it mixes ticks in a way that cannot stream".into()),
        };
        Ok(Tensor::new(shape, columns))
    }

    fn next_state(&mut self, state: NodeId, next: NodeId) -> Result<(), String> {
        let state = self.tick(state)?.data[0].value;
        self.push(Rule::Next { state }, vec![self.flat(next)?], 1);
        Ok(())
    }

    fn tick(&self, node: NodeId) -> Result<&Tensor<ColumnId>, String> {
        require!(
            !matches!(self.graph.nodes[node].op, Op::Rope { .. } | Op::TimeRope { .. }),
            "only attention's query and key may be turned by position or time"
        );
        self.rows[node]
            .as_ref()
            .ok_or_else(|| format!("expected operation {node} to depend on the input, found a constant"))
    }

    fn flat(&self, node: NodeId) -> Result<Vec<ColumnId>, String> {
        Ok(self.tick(node)?.data.clone())
    }

    fn fixed(&self, node: NodeId) -> Result<&'a Constant, String> {
        self.graph.constant(node).ok_or_else(|| format!("expected operation {node} to be a constant"))
    }

    /// A constant of which a device will pack `copies`.
    fn weights(&mut self, node: NodeId, copies: usize) -> Result<&'a Constant, String> {
        let weights = self.fixed(node)?;
        self.weights += weights.shape().iter().product::<usize>() * copies;
        require_few_weights(self.weights)?;
        Ok(weights)
    }

    fn count_numbers(&mut self, width: usize) -> Result<(), String> {
        require!(width <= MAX_WIDTH, "expected up to {MAX_WIDTH} numbers a tick, found {width}");
        self.numbers += width;
        require!(
            self.numbers <= MAX_NUMBERS,
            "expected up to {MAX_NUMBERS} numbers a tick over all operations, found more"
        );
        Ok(())
    }

    fn owner(&mut self, node: NodeId, part: usize, rows: usize, width: usize) -> Result<Owner, String> {
        self.remembered = self.remembered.saturating_add(rows.saturating_mul(width));
        require!(
            self.remembered <= MAX_REMEMBERED,
            "expected a stream to remember up to {MAX_REMEMBERED} numbers, found {}",
            self.remembered
        );
        let owner = Owner { node, part, rows, width };
        self.values.owners.push(owner);
        Ok(owner)
    }

    fn push(&mut self, rule: Rule, inputs: Vec<Vec<ColumnId>>, width: usize) -> Vec<ColumnId> {
        let has_affine = matches!(rule, Rule::Product { .. } | Rule::Norm { .. });
        let affine = vec![(1.0, 0.0); if has_affine { width } else { 0 }];
        self.values.list.push(Value { rule, inputs, width, affine });
        columns_of(self.values.list.len() - 1, width)
    }

    fn elementwise(
        &mut self,
        rule: Rule,
        inputs: &[NodeId],
        shape: &[usize],
    ) -> Result<Vec<ColumnId>, String> {
        let width = shape.iter().product();
        let operands = inputs.iter().map(|&input| match self.graph.constant(input) {
            Some(constant) => {
                Ok(self.push(Rule::Fixed(constant.values().broadcast(shape).data), Vec::new(), width))
            }
            None => Ok(self.tick(input)?.broadcast(shape).data),
        });
        let operands = operands.collect::<Result<_, String>>()?;
        Ok(self.push(rule, operands, width))
    }

    fn gather(
        &mut self,
        axis: usize,
        table: NodeId,
        indices: NodeId,
        width: usize,
    ) -> Result<Vec<ColumnId>, String> {
        if self.graph.constant(table).is_some() {
            let table = self.weights(table, 1)?;
            require!(table.shape().len() == 2, "expected a table of rows, found shape {:?}", table.shape());
            return Ok(self.push(Rule::Lookup { table: table.clone() }, vec![self.flat(indices)?], width));
        }
        let x = self.tick(table)?;
        let indices = self.fixed(indices)?.values();
        let entries = x.shape[axis];
        require!(
            indices.data.iter().all(|&index| index > -1.0 && index < entries as f64),
            "expected indices below {entries}"
        );
        Ok(x.gather(axis, &indices.map(|&index| index as usize)).data)
    }

    fn conv(&mut self, node: NodeId, axes: &[KernelAxis], groups: usize) -> Result<Vec<ColumnId>, String> {
        let inputs = &self.graph.nodes[node].inputs;
        let x = self.flat(inputs[0])?;
        let weights = self.weights(inputs[1], 1)?;
        let taps = weights.shape()[0];
        let outputs = row_len(weights);
        let dilation = axes.first().map_or(1, |axis| axis.dilation);
        require!(
            axes == [KernelAxis::causal(taps, dilation)],
            "expected one causal kernel along time, found {axes:?}"
        );
        let owner = self.owner(node, 0, (taps - 1) * dilation + 1, x.len())?;
        let reads = x.len() / groups;
        let writes = outputs / groups;
        if reads == 1 {
            let channels: Vec<_> = (0..outputs).map(|output| output / writes).collect();
            let input = channels.iter().map(|&channel| x[channel]).collect();
            let rule = Rule::Conv { taps, dilation, weights: Some(weights.clone()), channels, owner };
            return Ok(self.push(rule, vec![input], outputs));
        }
        self.count_numbers(taps * x.len())?;
        let shape = [taps, x.len()];
        let rule = Rule::Conv { taps, dilation, weights: None, channels: (0..x.len()).collect(), owner };
        let stacked = Tensor::new(shape, self.push(rule, vec![x], shape[0] * shape[1]));
        let mixed = (0..groups).flat_map(|group| {
            let input = stacked.slice(1, group * reads, (group + 1) * reads, 1).data;
            self.push(Rule::Product { weights: weights.clone(), first: group * writes }, vec![input], writes)
        });
        Ok(mixed.collect())
    }

    /// A query or a key as it is before any turn, and that turn.
    fn unturned(&self, node: NodeId) -> Result<(Tensor<ColumnId>, Turn), String> {
        let graph::Node { op, inputs } = &self.graph.nodes[node];
        let (source, turn) = match op {
            Op::Rope { rates } => {
                let step = |rate: &f64| (rate / std::f64::consts::TAU % 1.0 * 2f64.powi(64)) as i128 as u64;
                (inputs[0], Turn { steps: rates.iter().map(step).collect(), time: None })
            }
            Op::TimeRope { steps } => {
                let time = self.flat(inputs[1])?;
                require!(
                    time.iter()
                        .zip(time[0].column..)
                        .all(|(piece, column)| *piece == ColumnId { value: 0, column }),
                    "expected its time to be three neighbouring columns of the input, unchanged"
                );
                (inputs[0], Turn { steps: steps.clone(), time: Some(time) })
            }
            _ => (node, Turn::default()),
        };
        Ok((self.tick(source)?.clone(), turn))
    }

    fn attention(
        &mut self,
        node: NodeId,
        scale: f64,
        band: usize,
        width: usize,
    ) -> Result<Vec<ColumnId>, String> {
        let inputs = &self.graph.nodes[node].inputs;
        let (query, turn) = self.unturned(inputs[0])?;
        let (key, key_turn) = self.unturned(inputs[1])?;
        require!(
            turn == key_turn,
            "its query and key turn at different rates, so positions are not relative"
        );
        let value = self.flat(inputs[2])?;
        let bias = inputs.get(3).map(|&bias| self.fixed(bias).cloned()).transpose()?;
        let heads = query.shape[1];
        let key_heads = key.shape[1];
        let sees_itself = |bias: &Constant| (0..heads).all(|head| (bias.get(head * band) as f32).is_finite());
        require!(
            bias.as_ref().is_none_or(sees_itself),
            "its bias hides the current tick, so the first tick sees nothing"
        );
        // The scores are held for all heads at once.
        require!(
            band <= MAX_REMEMBERED / heads,
            "expected up to {MAX_REMEMBERED} scores, found {heads} heads of {band}"
        );
        let keys = self.owner(node, 0, band, key.data.len())?;
        let values = self.owner(node, 1, band, value.len())?;
        let attention = Attention { heads, key_heads, scale, turn, bias, keys, values };
        Ok(self.push(Rule::Attention(attention), vec![query.data, key.data, value], width))
    }
}
