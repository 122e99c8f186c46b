use super::jobs::LEAD;
use super::tests::best;
use super::window::place_constants;
use super::window_batch::Segments;
use super::{Cpu, Instructions, Stream};
use attick_models::device::DeviceStream;
use attick_models::graph::{Binary, KernelAxis, Op, Reduce, Unary};
use attick_models::testing::{Builder, random_window};
use attick_models::{Graph, Plan, Split, compare, reference};
use rand::{Rng, SeedableRng};
use std::sync::Arc;

/// The answers that each case checks.
const ANSWERS: usize = 12;

struct Case {
    plan: Plan,
    rows: Vec<f32>,
    want: Vec<f64>,
    /// The ticks before the first answer.
    filling: usize,
}

impl Case {
    fn new(graph: &Graph, answers: usize) -> Self {
        let plan = Plan::new(graph, Split::NONE).unwrap();
        let filling = graph.unanswered();
        let rows = plan.random_rows(1, filling + answers);
        Self { want: reference::answers(graph, &rows).unwrap(), plan, rows, filling }
    }

    fn stream(&self, threads: usize, instructions: Instructions) -> Stream {
        let cpu = Arc::new(Cpu::new(self.plan.clone().cut_for(threads), instructions).unwrap());
        let mut stream = Stream::new(cpu.clone()).unwrap();
        // All bits set is NaN, so anything read before it is written shows.
        stream.memory.bytes().fill(0xff);
        place_constants(&cpu, stream.memory.bytes());
        stream
    }

    fn steps(&self, stream: &mut Stream, rows: &[f32]) -> Vec<f32> {
        let mut answers = vec![f32::NAN; rows.len() / self.plan.input.len * self.plan.output.len];
        for (row, answer) in rows.chunks(self.plan.input.len).zip(answers.chunks_mut(self.plan.output.len)) {
            stream.step(row, answer).unwrap();
        }
        answers
    }

    fn spaced(&self, stream: &mut Stream, rows: &[f32]) -> Vec<f32> {
        let ticks = rows.chunks(self.plan.input.len).flat_map(|row| {
            stream.work_ahead().unwrap();
            stream.work_ahead().unwrap();
            self.steps(stream, row)
        });
        ticks.collect()
    }

    /// `got` ends with the last answers.
    #[track_caller]
    fn check(&self, got: &[f32], context: impl std::fmt::Debug) {
        let len = got.len().min(self.want.len());
        let worst =
            compare(&got[got.len() - len..], &self.want[self.want.len() - len..], self.plan.output.len);
        assert!(worst.passed(), "{context:?}: {worst}\n{}", self.plan);
    }
}

#[test]
fn random_windows_equal_the_reference_on_every_instruction_set() {
    let mut saved = [0; 3];
    for seed in 0..400 {
        let case = Case::new(&random_window(seed), ANSWERS);
        for instructions in Instructions::available() {
            case.check(
                &case.steps(&mut case.stream(1, instructions), &case.rows),
                (seed, instructions.name()),
            );
        }
        let work = case.plan.window.unwrap().work;
        let gains = [work.live < work.whole, work.computed < work.live, work.urgent < work.computed];
        saved.iter_mut().zip(gains).for_each(|(count, gains)| *count += usize::from(gains));
    }
    assert!(saved.iter().all(|&count| count > 100), "{saved:?}");
}

#[test]
fn a_window_answers_alike_after_work_ahead_skips_a_reset_and_a_restore() {
    for seed in 400..600 {
        let case = Case::new(&random_window(seed), ANSWERS);
        let inputs = case.plan.input.len;
        let mut first = case.stream(1, best());
        case.steps(&mut first, &case.plan.random_rows(2, 3));
        first.work_ahead().unwrap();
        first.reset();
        let (early, late) = case.rows.split_at((case.filling + seed as usize % 4) * inputs);
        for (tick, row) in early.chunks(inputs).enumerate() {
            if tick % 3 == 0 {
                first.work_ahead().unwrap();
            }
            first.skip(row).unwrap();
        }
        let mut second = case.stream(1, best());
        second.restore(&first.state().unwrap()).unwrap();
        case.check(&case.steps(&mut second, late), (seed, "restored"));
        case.check(&case.spaced(&mut first, late), (seed, "spaced"));
        assert_eq!(first.state().unwrap(), second.state().unwrap());
    }
}

#[test]
fn windows_on_threads_equal_the_reference() {
    let large = (600..).map(|seed| (seed, random_window(seed))).filter(|(_, graph)| {
        let plan = Plan::new(graph, Split::NONE).unwrap().cut_for(2);
        let is_large = plan.window_costs(1).unwrap().answered_tick >= 1 << 20;
        is_large && plan.window.unwrap().thread_count() > 1
    });
    for (seed, graph) in large.take(12).chain([(0, mixer())]) {
        let case = Case::new(&graph, 3);
        let mut stream = case.stream(2, best());
        let (early, late) = case.rows.split_at(case.filling * case.plan.input.len);
        early.chunks(case.plan.input.len).for_each(|row| stream.skip(row).unwrap());
        case.check(&case.spaced(&mut stream, late), seed);
    }
}

/// In their usual order, each part would mend what the one before had spilt into its rows.
#[test]
fn the_threads_parts_of_a_stage_may_run_in_any_order() {
    let is_cut = |&seed: &u64| {
        let plan = Plan::new(&random_window(seed), Split::NONE).unwrap().cut_for(3);
        plan.window.unwrap().thread_count() > 1
    };
    for seed in (600..).filter(is_cut).take(100) {
        let mut case = Case::new(&random_window(seed), 2);
        case.plan = case.plan.cut_for(3);
        let threads = &mut case.plan.window.as_mut().unwrap().threads;
        let mut later = &mut case.plan.stages[..];
        for parts in threads.chunk_by(|_, &next| next != LEAD) {
            later.split_off_mut(..parts.len()).unwrap().reverse();
        }
        threads.fill(LEAD);
        for instructions in Instructions::available() {
            case.check(
                &case.steps(&mut case.stream(1, instructions), &case.rows),
                (seed, instructions.name()),
            );
        }
    }
}

/// A few rows under a large matrix, which threads share by columns.
fn mixer() -> Graph {
    let mut builder = Builder::of_window(0, 200, 12);
    let x = builder.permuted(0, &[1, 0]);
    let wide = builder.dense(x, 330);
    let wide = builder.unary(Unary::Tanh, wide);
    let y = builder.dense(wide, 200);
    builder.binary(Binary::Add, x, y);
    builder.graph
}

/// Scores made of several scaled and shifted products, some of them transposed, as axial attention has.
#[test]
fn sums_of_scaled_products_equal_the_reference() {
    const TICKS: usize = 18;
    const HEADS: usize = 3;
    for function in [Reduce::Sum, Reduce::Mean, Reduce::Max] {
        let mut builder = Builder::of_window(1, TICKS, 5);
        let [queries, keys] = [(); 2].map(|()| {
            let side = builder.dense(0, HEADS * 4);
            builder.shaped(side, &[TICKS, HEADS, 4])
        });
        let factors = [builder.permuted(queries, &[1, 0, 2]), builder.permuted(keys, &[1, 2, 0])];
        let mut terms = vec![builder.graph.push(Op::Matmul, &factors)];
        for (side, axes) in [(queries, [1, 0, 2]), (keys, [1, 2, 0])] {
            let side = builder.shaped(side, &[TICKS, HEADS, 1, 4]);
            let places = builder.constant(&[TICKS, 1, 4, TICKS], 0.0, 1.0);
            let product = builder.graph.push(Op::Matmul, &[side, places]);
            let product = builder.shaped(product, &[TICKS, HEADS, TICKS]);
            let operands = [builder.permuted(product, &axes), builder.constant(&[], 0.5, 0.2)];
            terms.push(builder.binary(Binary::Mul, operands[0], operands[1]));
        }
        let mut scores = builder.graph.push(Op::Concat { axis: 0 }, &terms);
        for function in [Binary::Mul, Binary::Add] {
            let by_head = builder.constant(&[3 * HEADS, 1, 1], 0.7, 0.3);
            scores = builder.binary(function, scores, by_head);
        }
        let scores = builder.shaped(scores, &[3, HEADS, TICKS, TICKS]);
        let scores = builder.graph.push(Op::Reduce { function, axis: 0 }, &[scores]);
        let both = [builder.graph.push(Op::Softmax, &[scores]), scores];
        builder.graph.push(Op::Concat { axis: 0 }, &both);
        let case = Case::new(&builder.graph, ANSWERS);
        for instructions in Instructions::available() {
            case.check(&case.steps(&mut case.stream(1, instructions), &case.rows), function);
        }
    }
}

/// Convolutions and pools over time and columns, with few channels and in groups, then flattened by channel.
#[test]
fn random_images_equal_the_reference() {
    for seed in 0..120 {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let mut pick = |choices: &[usize]| choices[random.random_range(0..choices.len())];
        let mut shape = [pick(&[9, 20]), pick(&[8, 12, 17]), pick(&[1, 2, 4, 12])];
        let mut builder = Builder::of_window(seed, shape[0], shape[1] * shape[2]);
        let mut x = builder.shaped(0, &shape);
        if pick(&[0, 0, 1]) == 1 {
            x = builder.permuted(x, &[2, 1, 0]);
            shape.reverse();
        }
        for _ in 0..3 {
            let kernel = vec![pick(&[1, 2, 3]), pick(&[1, 3, 4])];
            let axis = |taps: &usize| {
                let dilation = pick(&[1, 1, 2]);
                let reach = (taps - 1) * dilation;
                KernelAxis { stride: pick(&[1, 1, 2]), dilation, padding: [reach / 2, reach - reach / 2] }
            };
            let mut axes: Vec<_> = kernel.iter().map(axis).collect();
            x = if pick(&[0, 0, 1]) == 1 {
                for (axis, taps) in axes.iter_mut().zip(&kernel) {
                    *axis = KernelAxis { dilation: 1, padding: [taps / 2, (taps - 1) / 2], ..*axis };
                }
                let function = [Reduce::Max, Reduce::Mean][pick(&[0, 1])];
                builder.graph.push(Op::Pool { function, kernel, axes }, &[x])
            } else {
                let groups = pick(&[1, 2 - shape[2] % 2, shape[2]]);
                let weights =
                    builder.weights(&[kernel[0], kernel[1], shape[2] / groups, groups * pick(&[1, 2, 3])]);
                let convolved = builder.graph.push(Op::Conv { axes, groups }, &[x, weights]);
                builder.unary(Unary::Tanh, convolved)
            };
            shape.copy_from_slice(&builder.graph.shapes(builder.graph.unanswered() + 1).unwrap()[x]);
        }
        let by_channel = builder.permuted(x, &[2, 1, 0]);
        builder.shaped(by_channel, &[1, shape.iter().product()]);
        let case = Case::new(&builder.graph, ANSWERS);
        for instructions in Instructions::available() {
            case.check(
                &case.steps(&mut case.stream(1, instructions), &case.rows),
                (seed, instructions.name()),
            );
        }
    }
}

#[test]
fn a_long_run_in_segments_equals_single_ticks_and_leaves_the_stream_where_they_would() {
    let graphs = (0..60).map(random_window).chain([mixer()]);
    let mut batched = [0; 2];
    for (index, graph) in graphs.enumerate() {
        let threads = if index % 10 == 0 { 2 } else { 1 };
        let mut case = Case::new(&graph, 1);
        let mut single = case.stream(1, best());
        // Only the last has its ticks cut. The others' helper serves nothing but the run.
        case.plan.window.as_mut().unwrap().offered_threads = threads;
        let mut stream = case.stream(if index == 60 { threads } else { 1 }, best());
        let Some(segments) = Segments::new(stream.cpu()) else { continue };
        let Some(ticks) = (1..1500).find(|&ticks| segments.share_of(ticks) > 0) else { continue };
        let inputs = case.plan.input.len;
        let rows = case.plan.random_rows(3, case.filling + ticks + 6);
        let (filling, rest) = rows.split_at(case.filling * inputs);
        let (long, after) = rest.split_at((ticks + 1) * inputs);
        case.steps(&mut stream, filling);
        stream.work_ahead().unwrap();
        let mut got = vec![f32::NAN; (ticks + 1) * case.plan.output.len];
        stream.run(long, &mut got).unwrap();
        got.extend(case.steps(&mut stream, after));

        case.steps(&mut single, filling);
        let want: Vec<_> = case.steps(&mut single, rest).into_iter().map(f64::from).collect();
        let worst = compare(&got, &want, case.plan.output.len);
        assert!(worst.passed(), "{index}: {worst}");
        assert_eq!(stream.state().unwrap(), single.state().unwrap());
        batched[threads - 1] += 1;
    }
    assert!(batched[0] > 8 && batched[1] > 3, "{batched:?}");
}
