//! Convolution, pooling and recurrence: operations that carry the past along time.

use super::symbolic::{Cell, Fixed, Rows, Span, one_tick};
use super::{Lifter, Outcome};
use crate::Tensor;
use crate::graph::{Op, Reduce, Sweep};

/// What a kernel covers within one tick.
struct Patches {
    /// `[stops, taps, channels]`.
    cells: Tensor<Cell>,
    /// That of the padded rows which the kernel reads.
    read: Span,
    /// That of its result.
    span: Span,
}

impl Lifter<'_> {
    pub(super) fn conv(
        &mut self,
        x: &Rows,
        weights: &Fixed,
        sweeps: &[Sweep],
        groups: usize,
    ) -> Outcome<Rows> {
        let &[ref kernel @ .., reads, outputs] = &weights.values.shape[..] else {
            unreachable!("weights have two axes or more")
        };
        let Patches { cells: patches, read, span } = self.patches(x, kernel, sweeps, false)?;
        let stops = patches.shape[0];
        let taps_across = patches.shape[1];
        let mut taps = kernel[x.axis];
        let dilation = sweeps[x.axis].dilation;
        // The taps across a tick become more channels of each group, and each stop there more groups.
        let patches = patches.reshape([stops, taps_across, groups, reads]).permute(&[0, 2, 1, 3]);
        let time_first: Vec<_> =
            [x.axis].into_iter().chain((0..kernel.len() + 2).filter(|&axis| axis != x.axis)).collect();
        let kernels = weights.values.permute(&time_first);
        let mut reads = taps_across * reads;
        let mut cells = patches.data;
        if read.repeats_first {
            // The graph's convolution starts from zeros, so here the taps along time become channels too.
            let at_age = |run: &[Cell], age: usize| -> Vec<Cell> {
                run.iter().map(|&cell| read.earlier(cell, age * dilation)).collect()
            };
            cells = cells
                .chunks(reads)
                .flat_map(|run| (0..taps).rev().flat_map(|age| at_age(run, age)))
                .collect();
            reads *= taps;
            taps = 1;
        }
        let input = self.columns(&cells)?;
        let node = if taps == 1 && groups == 1 {
            let matrix = self.stream.constant(weights.store(&kernels.reshape([reads, outputs])));
            self.stream.each_run(Op::Matmul, &[input, matrix], reads, outputs)
        } else {
            let tiled = kernels.reshape([taps, reads, 1, outputs]).broadcast(&[taps, reads, stops, outputs]);
            let tiled = self.stream.constant(weights.store(&tiled.reshape([taps, reads, stops * outputs])));
            let sweeps = vec![Sweep::causal(taps, dilation)];
            self.stream.push(Op::Conv { sweeps, groups: stops * groups }, &[input, tiled], &[stops * outputs])
        };
        Ok(self.rows(node, x.axis, span))
    }

    pub(super) fn pool(
        &mut self,
        x: &Rows,
        function: Reduce,
        kernel: &[usize],
        sweeps: &[Sweep],
    ) -> Outcome<Rows> {
        let is_extreme = matches!(function, Reduce::Max | Reduce::Min);
        if is_extreme && sweeps.get(x.axis).is_some_and(|sweep| sweep.padding != [0, 0]) {
            return Err(
                self.refuse("pads a maximum with -inf. Pad the start of the time axis with F.pad first")
            );
        }
        let Patches { cells: patches, read, span } = self.patches(x, kernel, sweeps, is_extreme)?;
        let taps = kernel[x.axis];
        let dilation = sweeps[x.axis].dilation;
        let patches = patches.permute(&[0, 2, 1]);
        let history = |&cell: &Cell| (0..taps).map(move |age| read.earlier(cell, age * dilation));
        let cells: Vec<_> = patches.data.iter().flat_map(history).collect();
        let length = patches.shape[2] * taps;
        let node = self.reduce_runs(function, &Tensor::new([cells.len() / length, length], cells))?;
        Ok(self.rows(node, x.axis, span))
    }

    /// A tap on padding reads zero or, for an extreme, what another tap of the same stop reads.
    fn patches(
        &mut self,
        x: &Rows,
        kernel: &[usize],
        sweeps: &[Sweep],
        is_extreme: bool,
    ) -> Outcome<Patches> {
        let Some(along) = sweeps.get(x.axis) else {
            return Err(
                self.refuse("takes the ticks as its channels. Put the time axis last, after the channels")
            );
        };
        if along.stride != 1 {
            return Err(self.refuse("strides along time, so it skips ticks. Use a stride of 1, and dilation"));
        }
        let reach = (kernel[x.axis] - 1) * along.dilation;
        self.reaches(reach + 1);
        let x = self.padded(x, along.padding[0])?;
        let span = self.advanced(x.span, reach, self.shape()[x.axis])?;

        let places = kernel.len();
        let zero = self.stream.ones().times(0.0);
        let stops = one_tick(&self.shape()[..places], &[x.axis]);
        let taps = one_tick(kernel, &[x.axis]);
        let tap_count = taps.iter().product::<usize>();
        let channels = x.cells.shape[places];
        let coordinate = |at: usize, sizes: &[usize], axis: usize| {
            at / sizes[axis + 1..].iter().product::<usize>() % sizes[axis]
        };
        let under = |stop, tap| {
            (0..places).filter(|&axis| axis != x.axis).try_fold(0, |place, axis| {
                let Sweep { stride, dilation, padding } = sweeps[axis];
                let padded =
                    coordinate(stop, &stops, axis) * stride + coordinate(tap, &taps, axis) * dilation;
                let size = x.cells.shape[axis];
                Some(place * size + padded.checked_sub(padding[0]).filter(|&index| index < size)?)
            })
        };
        let patches = Tensor::from_fn([stops.iter().product(), tap_count, channels], |at| {
            let stop = at / channels / tap_count;
            let another = || (0..tap_count).filter(|_| is_extreme).find_map(|tap| under(stop, tap));
            let place = under(stop, at / channels % tap_count).or_else(another);
            place.map_or(zero, |place| x.cells.data[place * channels + at % channels])
        });
        Ok(Patches { cells: patches, read: x.span, span })
    }

    pub(super) fn rnn(&mut self, op: &Op, gates: &Rows, parameters: [&Fixed; 2]) -> Outcome<Rows> {
        if gates.axis != 0 {
            return Err(self.refuse("recurs along an axis other than time. Check batch_first and time_axis"));
        }
        let gates = self.on_time(gates)?;
        let [weights, bias] = parameters.map(|fixed| self.stream.constant(fixed.store(&fixed.values)));
        let inputs = [self.columns(&gates.cells.data)?, weights, bias];
        let width = self.shape()[1];
        let node = self.stream.push(op.clone(), &inputs, &[width]);
        Ok(self.rows(node, 0, gates.span))
    }
}
