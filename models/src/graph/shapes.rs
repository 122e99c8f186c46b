//! Shape inference, which is also the validation of a graph read from a file.

use super::nodes::{Graph, Mode, NodeId};
use super::op::{KernelAxis, Op};
use crate::error::{Error, require};

const MAX_RANK: usize = 8;
const MAX_ELEMENTS: usize = 1 << 36;

type Shape = Vec<usize>;

impl Graph {
    /// Checks every operation and returns each node's shape on a sequence of `ticks`.
    pub fn shapes(&self, ticks: usize) -> Result<Vec<Vec<usize>>, Error> {
        self.check_input(ticks).map_err(Error::Model)?;
        let mut known = Vec::with_capacity(self.nodes.len());
        while known.len() < self.nodes.len() {
            known.push(self.next_shape(&known, ticks)?);
        }
        self.check_loops(&known)?;
        Ok(known)
    }

    /// The shape of the first node after those whose shapes are `known`.
    pub(crate) fn next_shape(&self, known: &[Vec<usize>], ticks: usize) -> Result<Vec<usize>, Error> {
        infer(self, known.len(), known, ticks).map_err(|problem| self.error(known.len(), problem))
    }

    fn check_input(&self, ticks: usize) -> Result<(), String> {
        require!(!self.nodes.is_empty(), "the graph has no operations");
        let statics = self.statics;
        if self.mode == Mode::Stream {
            require!(statics == 0, "expected no static inputs in stream mode, found {statics}");
            return Ok(());
        }
        let input = &self.nodes[0].op;
        require!(
            matches!(input, Op::Input { shape, time_axis: 0 } if shape.len() == 2 && shape[1] > statics),
            "expected a window's input to be [ticks, over {statics} columns], found {input:?}"
        );
        let window = self.unanswered() + 1;
        require!(self.window() == Some(ticks), "expected a window of {window} ticks, found {ticks}");
        Ok(())
    }
}

fn infer(graph: &Graph, id: NodeId, known: &[Shape], ticks: usize) -> Result<Shape, String> {
    let node = &graph.nodes[id];
    require!(node.inputs.iter().all(|&input| input < id), "expected earlier inputs, found {:?}", node.inputs);
    require!((id == 0) == matches!(node.op, Op::Input { .. }), "a graph has one input, its first operation");
    require!(
        graph.mode == Mode::Stream || !matches!(node.op, Op::TimeRope { .. }),
        "time-aware attention cannot be used in window mode. Give it a band and export in stream mode, \
         or give the window the \"time_gap\" column"
    );
    require!(
        graph.mode == Mode::Stream || !matches!(node.op, Op::History { .. } | Op::State { .. }),
        "only a stream has a history or a state"
    );
    let inputs: Vec<&[usize]> = node.inputs.iter().map(|&input| &known[input][..]).collect();
    let shape = match &node.op {
        Op::Constant { name } if inputs.is_empty() => {
            graph.constants.get(name).ok_or_else(|| format!("no tensor is named {name:?}"))?.shape().to_vec()
        }
        op => output(op, &inputs, ticks)
            .ok_or_else(|| format!("{op:?} does not fit inputs of shapes {inputs:?}"))?,
    };
    require!(
        shape.len() <= MAX_RANK && elements(&shape).is_some_and(|count| (1..=MAX_ELEMENTS).contains(&count)),
        "expected up to {MAX_RANK} axes and 1 to {MAX_ELEMENTS} elements, found shape {shape:?}"
    );
    Ok(shape)
}

/// The shape to which both stretch under NumPy's rules.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let size = |shape: &[usize], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let joined = |back| match (size(a, back), size(b, back)) {
        (1, size) | (size, 1) => Some(size),
        (left, right) => (left == right).then_some(left),
    };
    (0..a.len().max(b.len())).rev().map(joined).collect()
}

fn elements(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
}

fn resized(shape: &[usize], axis: usize, size: usize) -> Option<Shape> {
    let mut shape = shape.to_vec();
    *shape.get_mut(axis)? = size;
    Some(shape)
}

fn output(op: &Op, inputs: &[&[usize]], ticks: usize) -> Option<Shape> {
    match (op, inputs) {
        (Op::Input { shape, time_axis }, []) => resized(shape, *time_axis, ticks),
        (Op::Reshape { shape }, [x]) => {
            let count = elements(x)?;
            let given = shape.iter().filter(|&&size| size != -1).map(|&size| usize::try_from(size).ok());
            let rest = count.checked_div(elements(&given.collect::<Option<Shape>>()?)?)?;
            let sizes: Shape = shape.iter().map(|&size| usize::try_from(size).unwrap_or(rest)).collect();
            (elements(&sizes)? == count).then_some(sizes)
        }
        (Op::Permute { axes }, [x]) => (axes.len() == x.len()
            && (0..x.len()).all(|axis| axes.contains(&axis)))
        .then(|| axes.iter().map(|&axis| x[axis]).collect()),
        (&Op::Slice { axis, start, end, step }, [x]) if step > 0 && end <= *x.get(axis)? => {
            resized(x, axis, end.checked_sub(start)?.div_ceil(step))
        }
        (&Op::Concat { axis }, [first, ..]) => {
            let common = resized(first, axis, 0)?;
            let alike = inputs.iter().all(|part| resized(part, axis, 0).as_ref() == Some(&common));
            resized(first, axis, alike.then(|| inputs.iter().map(|part| part[axis]).sum())?)
        }
        (&Op::Gather { axis }, [table, indices]) if axis < table.len() => {
            Some([&table[..axis], indices, &table[axis + 1..]].concat())
        }
        (Op::Unary { .. }, [x]) | (Op::Softmax, [x @ [_, ..]]) => Some(x.to_vec()),
        (Op::Norm { epsilon, .. }, [x @ [_, ..]]) if *epsilon >= 0.0 => Some(x.to_vec()),
        (&Op::History { taps }, &[&[rows, channels]]) => Some(vec![rows, taps, channels]),
        (Op::State { .. }, [first]) => Some([&[ticks][..], first].concat()),
        (Op::Binary { .. }, [a, b]) => broadcast(a, b),
        (Op::Where, [condition, a, b]) => broadcast(condition, &broadcast(a, b)?),
        (Op::Reduce { axis, .. }, [x]) => resized(x, *axis, 1),
        (Op::Matmul, [[a @ .., rows, inner], [b @ .., shared, columns]]) if inner == shared => {
            Some([broadcast(a, b)?, vec![*rows, *columns]].concat())
        }
        (Op::Conv { axes, groups }, [[places @ .., channels], [kernel @ .., reads, outputs]])
            if reads.checked_mul(*groups)? == *channels && outputs.is_multiple_of(*groups) =>
        {
            kernel_stops(places, kernel, axes, *outputs)
        }
        (Op::Pool { kernel, axes, .. }, [[places @ .., channels]]) => {
            kernel_stops(places, kernel, axes, *channels)
        }
        (
            &Op::Attention { band, .. },
            &[&[rows, heads, width], &[seen, key_heads, key_width], value, ref bias @ ..],
        ) => {
            let all = [heads, rows, seen];
            let bias_fits = match (band, bias) {
                (_, []) => true,
                (Some(band), [bias]) => *bias == [heads, band],
                (None, [bias]) => broadcast(bias, &all)? == all,
                _ => false,
            };
            let value_width = *value.last()?;
            let fits = width == key_width
                && heads.is_multiple_of(key_heads)
                && *value == [seen, key_heads, value_width];
            (fits && bias_fits && band.is_none_or(|band| band > 0 && rows == seen))
                .then(|| vec![rows, heads, value_width])
        }
        (&Op::Rnn { cell }, &[&[rows, gates], &[width, columns], &[biases]]) => {
            (gates == cell.gates() * width && columns == gates && biases == gates).then(|| vec![rows, width])
        }
        (Op::Rope { rates }, [x @ [_, _, width]]) if 2 * rates.len() <= *width => Some(x.to_vec()),
        (Op::TimeRope { steps }, [x @ [rows, _, width], [times, 3]]) => {
            (rows == times && 2 * steps.len() <= *width).then(|| x.to_vec())
        }
        _ => None,
    }
}

/// The shape of a convolution or a pool: where the kernel stops along each axis, and then the channels.
fn kernel_stops(places: &[usize], kernel: &[usize], axes: &[KernelAxis], channels: usize) -> Option<Shape> {
    if kernel.len() != places.len() || axes.len() != places.len() {
        return None;
    }
    let stops = places.iter().zip(kernel).zip(axes).map(|((size, taps), axis)| {
        let padded = size.checked_add(axis.padding[0])?.checked_add(axis.padding[1])?;
        let reach = taps.checked_sub(1)?.checked_mul(std::num::NonZero::new(axis.dilation)?.get())?;
        Some((padded - 1).checked_sub(reach)?.checked_div(axis.stride)? + 1)
    });
    stops.chain([Some(channels)]).collect()
}
