//! Convolution, pooling and recurrence: operations that carry the past along time.

use super::elements::{Element, Fixed, Rows, Timing, one_tick};
use super::importer::Importer;
use super::refusal::Outcome;
use crate::graph::{KernelAxis, Op, Reduce};
use crate::tensor::Tensor;

/// What a kernel covers within one tick.
struct Patches {
    /// `[stops, taps, channels]`.
    elements: Tensor<Element>,
    /// That of the padded rows which the kernel reads.
    read: Timing,
    /// That of its result.
    timing: Timing,
}

impl Importer<'_> {
    pub(super) fn conv(
        &mut self,
        x: &Rows,
        weights: &Fixed,
        axes: &[KernelAxis],
        groups: usize,
    ) -> Outcome<Rows> {
        let &[ref kernel @ .., reads, outputs] = &weights.values.shape[..] else {
            unreachable!("weights have two axes or more")
        };
        let Patches { elements: patches, read, timing } = self.patches(x, kernel, axes, false)?;
        let stops = patches.shape[0];
        let taps_across = patches.shape[1];
        let mut taps = kernel[x.axis];
        let dilation = axes[x.axis].dilation;
        // The taps across a tick become more channels of each group, and each stop there more groups.
        let patches = patches.reshape([stops, taps_across, groups, reads]).permute(&[0, 2, 1, 3]);
        let time_first: Vec<_> =
            [x.axis].into_iter().chain((0..kernel.len() + 2).filter(|&axis| axis != x.axis)).collect();
        let kernels = weights.values.permute(&time_first);
        let mut reads = taps_across * reads;
        let mut elements = patches.data;
        if read.repeats_first {
            // The graph's convolution starts from zeros, so here the taps along time become channels too.
            let at_age = |run: &[Element], age: usize| -> Vec<Element> {
                run.iter().map(|&element| read.earlier(element, age * dilation)).collect()
            };
            elements = elements
                .chunks(reads)
                .flat_map(|run| (0..taps).rev().flat_map(|age| at_age(run, age)))
                .collect();
            reads *= taps;
            taps = 1;
        }
        let input = self.columns(&elements)?;
        let node = if taps == 1 && groups == 1 {
            let matrix = self.stream.nodes.constant(weights.store(&kernels.reshape([reads, outputs])));
            self.stream.each_run(Op::Matmul, &[input, matrix], reads)
        } else if taps == 1 && groups == outputs && self.has_state {
            // A cell's convolution over its kept ticks. As a sum it is one stage, and not one for each group.
            let by_group = kernels.reshape([reads, outputs]).permute(&[1, 0]);
            self.stream.weighted_sums(input, by_group.broadcast(&[stops, outputs, reads]).data, reads)
        } else {
            let tiled = kernels.reshape([taps, reads, 1, outputs]).broadcast(&[taps, reads, stops, outputs]);
            let tiled =
                self.stream.nodes.constant(weights.store(&tiled.reshape([taps, reads, stops * outputs])));
            let axes = vec![KernelAxis::causal(taps, dilation)];
            self.stream.push(Op::Conv { axes, groups: stops * groups }, &[input, tiled])
        };
        Ok(self.rows(node, x.axis, timing))
    }

    pub(super) fn pool(
        &mut self,
        x: &Rows,
        function: Reduce,
        kernel: &[usize],
        axes: &[KernelAxis],
    ) -> Outcome<Rows> {
        let is_extreme = matches!(function, Reduce::Max | Reduce::Min);
        if is_extreme && axes.get(x.axis).is_some_and(|along| along.padding != [0, 0]) {
            return Err(
                self.refuse("pads a maximum with -inf. Pad the start of the time axis with F.pad first")
            );
        }
        let Patches { elements: patches, read, timing } = self.patches(x, kernel, axes, is_extreme)?;
        let taps = kernel[x.axis];
        let dilation = axes[x.axis].dilation;
        let patches = patches.permute(&[0, 2, 1]);
        let history = |&element: &Element| (0..taps).map(move |age| read.earlier(element, age * dilation));
        let elements: Vec<_> = patches.data.iter().flat_map(history).collect();
        let length = patches.shape[2] * taps;
        let node = self.reduce_runs(function, &Tensor::new([elements.len() / length, length], elements))?;
        Ok(self.rows(node, x.axis, timing))
    }

    /// A tap on padding reads zero or, for an extreme, what another tap of the same stop reads.
    fn patches(
        &mut self,
        x: &Rows,
        kernel: &[usize],
        axes: &[KernelAxis],
        is_extreme: bool,
    ) -> Outcome<Patches> {
        let Some(along) = axes.get(x.axis) else {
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
        let timing = self.advanced(x.timing, reach, self.shape()[x.axis])?;

        let places = kernel.len();
        let zero = self.stream.ones().times(0.0);
        let stops = one_tick(&self.shape()[..places], &[x.axis]);
        let taps = one_tick(kernel, &[x.axis]);
        let tap_count = taps.iter().product::<usize>();
        let channels = x.elements.shape[places];
        let coordinate = |at: usize, sizes: &[usize], axis: usize| {
            at / sizes[axis + 1..].iter().product::<usize>() % sizes[axis]
        };
        let under = |stop, tap| {
            (0..places).filter(|&axis| axis != x.axis).try_fold(0, |place, axis| {
                let KernelAxis { stride, dilation, padding } = axes[axis];
                let padded =
                    coordinate(stop, &stops, axis) * stride + coordinate(tap, &taps, axis) * dilation;
                let size = x.elements.shape[axis];
                Some(place * size + padded.checked_sub(padding[0]).filter(|&index| index < size)?)
            })
        };
        let patches = Tensor::from_fn([stops.iter().product(), tap_count, channels], |at| {
            let stop = at / channels / tap_count;
            let another = || (0..tap_count).filter(|_| is_extreme).find_map(|tap| under(stop, tap));
            let place = under(stop, at / channels % tap_count).or_else(another);
            place.map_or(zero, |place| x.elements.data[place * channels + at % channels])
        });
        Ok(Patches { elements: patches, read: x.timing, timing })
    }

    pub(super) fn rnn(&mut self, op: &Op, gates: &Rows, parameters: [&Fixed; 2]) -> Outcome<Rows> {
        if gates.axis != 0 {
            return Err(self.refuse("recurs along an axis other than time. Check batch_first and time_axis"));
        }
        let gates = self.on_time(gates)?;
        let [weights, bias] = parameters.map(|fixed| self.stream.nodes.constant(fixed.store(&fixed.values)));
        let inputs = [self.columns(&gates.elements.data)?, weights, bias];
        let node = self.stream.push(op.clone(), &inputs);
        Ok(self.rows(node, 0, gates.timing))
    }
}
