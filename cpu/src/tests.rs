use super::*;
use attick_models::device::{DeviceBatch, DeviceStream, Run};
use attick_models::graph::{Binary, Op, Unary};
use attick_models::testing::{Builder, Positions, Transformer, mamba, random_cells, random_graph};
use attick_models::{Accuracy, Constant, Graph, Plan, Precision, Split, Tensor, compare, reference};
use std::sync::Arc;

fn fresh(plan: Plan, instructions: Instructions) -> Stream {
    Stream::new(Arc::new(Cpu::new(plan, instructions).unwrap())).unwrap()
}

fn stream(plan: Plan, instructions: Instructions) -> Stream {
    let mut stream = fresh(plan, instructions);
    // All bits set is NaN in every precision, so anything read before it is written shows.
    stream.memory.bytes().fill(0xff);
    stream
}

fn steps(stream: &mut Stream, rows: &[f32]) -> Vec<f32> {
    let inputs = stream.cpu.plan.input.len;
    let outputs = stream.cpu.plan.output.len;
    let mut answers = vec![f32::NAN; rows.len() / inputs * outputs];
    for (row, answer) in rows.chunks(inputs).zip(answers.chunks_mut(outputs)) {
        stream.step(row, answer).unwrap();
    }
    answers
}

/// In bursts of 1, 2, 4, 7, 11... rows.
fn bursts(stream: &mut Stream, mut rows: &[f32]) -> Vec<f32> {
    let inputs = stream.cpu.plan.input.len;
    let outputs = stream.cpu.plan.output.len;
    let mut scratch = Memory::new(stream.cpu.burst_scratch_bytes()).unwrap();
    scratch.bytes().fill(0xff);
    let mut answers = Vec::new();
    let mut size = 1;
    while !rows.is_empty() {
        let burst = rows.split_off(..rows.len().min(size * inputs)).unwrap();
        let mut answered = vec![f32::NAN; burst.len() / inputs * outputs];
        stream.run_with(scratch.bytes(), burst, &mut answered).unwrap();
        answers.extend(answered);
        size += size / 2 + 1;
    }
    answers
}

struct Case {
    graph: Graph,
    plan: Plan,
    rows: Vec<f32>,
    want: Vec<f64>,
}

impl Case {
    /// Long enough to wrap each ring of a random graph three times.
    const TICKS: usize = 170;

    fn new(graph: Graph, ticks: usize) -> Self {
        let plan = Plan::new(&graph, Split::NONE).unwrap();
        let rows = plan.random_rows(1, ticks);
        Self { want: reference::answers(&graph, &rows).unwrap(), graph, plan, rows }
    }

    fn split(&self, workers: usize) -> Plan {
        Plan::new(&self.graph, Split { workers, min_bytes: 0 }).unwrap()
    }

    /// `got` holds the last answers.
    #[track_caller]
    fn check(&self, got: &[f32], context: impl std::fmt::Debug) {
        let worst = compare(got, &self.want[self.want.len() - got.len()..], self.plan.output.len);
        assert!(worst.passed(), "{context:?}: {worst}\n{}", self.plan);
    }
}

pub fn best() -> Instructions {
    Instructions::available().next().unwrap()
}

#[test]
fn steps_and_bursts_equal_the_reference_on_every_instruction_set() {
    for seed in 0..200 {
        let case = Case::new(random_graph(seed), Case::TICKS);
        for instructions in Instructions::available() {
            let mut stream = stream(case.plan.clone(), instructions);
            case.check(&steps(&mut stream, &case.rows), (seed, instructions.name(), "steps"));
            stream.reset();
            case.check(&bursts(&mut stream, &case.rows), (seed, instructions.name(), "bursts after a reset"));
        }
    }
}

/// Each tick after the work ahead of it, and a slice of keeping warm.
fn spaced(stream: &mut Stream, rows: &[f32]) -> Vec<f32> {
    let mut warmer = Warmer::new(stream.cpu.clone()).unwrap();
    let ticks = rows.chunks(stream.cpu.plan.input.len).flat_map(|row| {
        stream.work_ahead().unwrap();
        warmer.slice(Some(stream));
        steps(stream, row)
    });
    ticks.collect()
}

fn bits(numbers: &[f32]) -> Vec<u32> {
    numbers.iter().map(|number| number.to_bits()).collect()
}

#[test]
fn work_ahead_and_keeping_warm_change_no_bit() {
    let mut keeping = 0;
    for seed in 0..150 {
        let workers = if seed % 10 == 0 { 2 } else { 1 };
        let plan = Plan::new(&random_graph(seed), Split { workers, min_bytes: 0 }).unwrap();
        let rows = plan.random_rows(1, 40);
        keeping += usize::from(!plan.kept.is_empty());
        let mut stream = stream(plan, best());
        let want = steps(&mut stream, &rows);
        // Work that was done for the old position must not count after the reset.
        stream.work_ahead().unwrap();
        stream.reset();
        assert_eq!(bits(&steps(&mut stream, &rows)), bits(&want), "{seed}");
        stream.reset();
        assert_eq!(bits(&spaced(&mut stream, &rows)), bits(&want), "{seed}\n{}", stream.cpu.plan);
    }
    assert!(keeping > 10, "{keeping}");
}

/// Each of three streams' answers to `rows`, taken in mixed batches of growing sizes after a false start.
fn batched(cpu: &Arc<Cpu>, rows: &[f32]) -> [Vec<f32>; 3] {
    let ticks: Vec<_> = rows.chunks(cpu.plan.input.len).collect();
    let mut streams = [(); 3].map(|()| Stream::new(cpu.clone()).unwrap());
    steps(&mut streams[1], ticks[5]);
    let mut batch = Batch::new(cpu.clone(), 200).unwrap();
    let mut answers = [(); 3].map(|()| Vec::new());
    let mut taken = [0; 3];
    let mut turn = 0;
    for size in [3, 1, 3, 2, 7, 3, 13, 60].into_iter().chain(std::iter::repeat(110)) {
        let mut runs = Vec::new();
        let mut row = 2;
        while row < 2 + size && taken.iter().any(|&count| count < ticks.len()) {
            turn += 1;
            let stream = turn % 3;
            let count = (if size > 3 { 1 + turn % 5 } else { 1 }).min(ticks.len() - taken[stream]);
            runs.extend((count > 0).then_some(Run {
                stream,
                position: taken[stream] as u64,
                first_row: row,
                rows: count,
            }));
            for _ in 0..count {
                batch.input_mut(row).copy_from_slice(ticks[taken[stream]]);
                taken[stream] += 1;
                row += 1;
            }
        }
        if runs.is_empty() {
            break;
        }
        streams.iter_mut().for_each(|stream| stream.work_ahead().unwrap());
        batch.run(&runs, &mut streams[..]).unwrap();
        for run in runs {
            assert_eq!(batch.input(run.first_row), ticks[run.position as usize]);
            (0..run.rows).for_each(|row| answers[run.stream].extend(batch.answer(run.first_row + row)));
        }
    }
    assert!(streams.iter().all(|stream| stream.position() == ticks.len() as u64));
    answers
}

#[test]
fn batches_of_mixed_streams_equal_the_reference() {
    for seed in 600..680 {
        let case = Case::new(random_graph(seed), 70);
        let cpu = Arc::new(Cpu::new(case.split(if seed % 10 == 0 { 2 } else { 1 }), best()).unwrap());
        for answers in batched(&cpu, &case.rows) {
            assert_eq!(answers.len(), case.want.len());
            case.check(&answers, seed);
        }
    }
}

#[test]
fn cells_equal_the_reference_as_steps_bursts_and_batches() {
    for seed in 0..70 {
        let case = Case::new(random_cells(seed), 70);
        for instructions in Instructions::available() {
            let mut stream = stream(case.plan.clone(), instructions);
            let stepped = steps(&mut stream, &case.rows);
            case.check(&stepped, (seed, instructions.name(), "steps"));
            stream.reset();
            case.check(&bursts(&mut stream, &case.rows), (seed, instructions.name(), "bursts after a reset"));
            stream.reset();
            assert_eq!(bits(&spaced(&mut stream, &case.rows)), bits(&stepped), "{seed}\n{}", case.plan);
        }
        let cpu = Arc::new(Cpu::new(case.split(if seed % 11 == 0 { 2 } else { 1 }), best()).unwrap());
        batched(&cpu, &case.rows).iter().for_each(|answers| case.check(answers, (seed, "batches")));
    }
}

#[test]
fn a_cells_state_moves_between_splits_and_instruction_sets() {
    for seed in 120..150 {
        let case = Case::new(random_cells(seed), 30);
        let (early, late) = case.rows.split_at(seed as usize % 9 * case.plan.input.len);
        let mut first = stream(case.split(2), best());
        let mut answers = steps(&mut first, early);
        let state = first.state().unwrap();
        drop(first);
        let mut second = stream(case.plan.clone(), Instructions::available().last().unwrap());
        second.restore(&state).unwrap();
        answers.extend(bursts(&mut second, late));
        case.check(&answers, seed);
    }
}

#[test]
fn a_state_of_many_tiles_equals_the_reference() {
    let case = Case::new(mamba(0), 12);
    case.check(&steps(&mut stream(case.plan.clone(), best()), &case.rows), "many terms");

    let mut builder = Builder::new(0, 2500);
    let state = builder.state(&[2500]);
    let decayed = builder.with_constant(Binary::Mul, state, 0.5, 0.4);
    let next = builder.binary(Binary::Add, decayed, 0);
    builder.keep(state, next);
    let case = Case::new(builder.graph, 5);
    case.check(&bursts(&mut stream(case.plan.clone(), best()), &case.rows), "many lanes");
}

#[test]
fn a_state_that_decays_ends_at_zero_and_not_at_a_denormal_number() {
    let mut builder = Builder::new(0, 3);
    let state = builder.state(&[3]);
    let decayed = builder.with_constant(Binary::Mul, state, 0.8, 0.1);
    let next = builder.binary(Binary::Add, decayed, 0);
    builder.keep(state, next);
    let mut stream = fresh(Plan::new(&builder.graph, Split::NONE).unwrap(), best());
    steps(&mut stream, &[0.0; 3 * 1200]);
    assert_eq!(stream.state().unwrap().rings, [[0.0; 3]]);
}

#[test]
fn answers_are_the_same_from_tick_one_billion() {
    let mut checked = 0;
    for seed in 200..260 {
        let graph = random_graph(seed);
        let Some(memory) = Plan::new(&graph, Split::NONE).unwrap().memory() else { continue };
        let case = Case::new(graph, memory as usize + 60);
        for position in [1_000_000_000, 1 << 62] {
            let mut stream = fresh(case.plan.clone(), best());
            stream.restore(&case.plan.save(position, |_| 0.5)).unwrap();
            case.check(&steps(&mut stream, &case.rows)[(memory as usize - 1) * case.plan.output.len..], seed);
        }
        checked += 1;
    }
    assert!(checked > 30);
}

#[test]
fn threads_equal_the_reference_and_state_moves_between_splits() {
    let mut split_plans = 0;
    for seed in 300..360 {
        let case = Case::new(random_graph(seed), 80);
        let (early, late) = case.rows.split_at((1 + seed as usize % 60) * case.plan.input.len);
        let mut first = stream(case.split(2 + seed as usize % 3), best());
        let mut answers = steps(&mut first, early);
        let state = first.state().unwrap();
        split_plans += usize::from(first.cpu.plan.workers > 1);
        drop(first);
        let mut second = fresh(case.split(2), Instructions::available().last().unwrap());
        second.restore(&state).unwrap();
        answers.extend(bursts(&mut second, late));
        case.check(&answers, seed);
    }
    assert!(split_plans > 40);
}

#[test]
fn models_packed_for_far_memory_equal_the_reference() {
    for shape in [Transformer::MEDIUM, Transformer::LARGE] {
        let case = Case::new(shape.graph(0), 20);
        let mut stream = stream(case.plan.clone(), best());
        let stepped = steps(&mut stream, &case.rows);
        case.check(&stepped, "steps");
        stream.reset();
        assert_eq!(bits(&bursts(&mut stream, &case.rows)), bits(&stepped));
    }
}

#[test]
fn half_and_int8_are_near_the_reference_but_not_equal_to_it() {
    // No size is a multiple of a vector, or of the four inputs that share a lane in 8 bits.
    let case = Case::new(Transformer::new(45, 3, 2, 101, 20).graph(0), 60);
    for instructions in Instructions::available() {
        for (accuracy, expected) in [(Accuracy::Half, 1e-4..5e-3), (Accuracy::Int8, 5e-3..0.15)] {
            let plan = case.plan.clone().with_accuracy(accuracy).unwrap();
            let error =
                compare(&steps(&mut stream(plan, instructions), &case.rows), &case.want, 3).relative_error();
            assert!(expected.contains(&error), "{} {accuracy}: {error}", instructions.name());
        }
    }
}

#[test]
fn int8_takes_a_share_of_only_a_few_rows() {
    let shape =
        Transformer { head_width: 9, positions: Positions::None, ..Transformer::new(64, 2, 2, 64, 8) };
    let case = Case::new(shape.graph(0), 20);
    let plan = case.split(2).with_accuracy(Accuracy::Int8).unwrap();
    let mut matrices = plan.stages.iter().flat_map(|stage| stage.kind.matrices());
    assert!(matrices.any(|matrix| matrix.rows() == 9 && matrix.encoding.bytes() == 1), "{plan}");
    for instructions in Instructions::available() {
        let answers = steps(&mut stream(plan.clone(), instructions), &case.rows);
        let error = compare(&answers, &case.want, 3).relative_error();
        assert!(error < 0.15, "{}: {error}", instructions.name());
    }
}

/// A ReLU of the input, times weights given by row and column.
fn product(inputs: usize, outputs: usize, weight: impl Fn(usize, usize) -> f64) -> Graph {
    let mut builder = Builder::new(0, inputs);
    let values = Tensor::from_fn([inputs, outputs], |at| weight(at / outputs, at % outputs));
    let weights = builder.graph.push_constant(Constant::new(&values, Precision::F32));
    let active = builder.unary(Unary::Relu, 0);
    builder.graph.push(Op::Matmul, &[active, weights]);
    builder.graph
}

#[test]
fn weights_on_an_8_bit_grid_take_a_byte_each_and_stay_exact() {
    let multiple = |row: usize, column: usize| ((row * 37 + column * 11) % 256) as f64 - 128.0;
    let case =
        Case::new(product(301, 139, |row, column| multiple(row, column) * (0.013 + column as f64 / 7.0)), 9);
    let plan = case.plan.clone().with_accuracy(Accuracy::Exact).unwrap();
    assert_eq!(plan.weight_bytes(), 301 * 139);
    for instructions in Instructions::available() {
        case.check(&steps(&mut stream(plan.clone(), instructions), &case.rows), instructions.name());
        case.check(&bursts(&mut stream(plan.clone(), instructions), &case.rows), instructions.name());
    }
}

#[test]
fn half_keeps_more_digits_than_float16_and_also_those_of_a_row_of_tiny_weights() {
    let error = |first_row_scale: f64| {
        let weight = |row, column| {
            ((1 + row * 131 + column * 17) as f64).sin() * if row == 0 { first_row_scale } else { 1.0 }
        };
        let graph = product(50, 43, weight);
        let plan = Plan::new(&graph, Split::NONE).unwrap().with_accuracy(Accuracy::Half).unwrap();
        let mut rows = plan.random_rows(1, 20);
        rows.iter_mut().step_by(50).for_each(|x| *x /= first_row_scale as f32);
        let want = reference::answers(&graph, &rows).unwrap();
        compare(&bursts(&mut stream(plan, best()), &rows), &want, 43).relative_error()
    };
    assert!(error(1.0) < 1e-4, "{}", error(1.0));
    assert!(error(1e-4) < 2e-3, "{}", error(1e-4));
}

#[test]
fn int8_passes_an_overflow_on() {
    let mut builder = Builder::new(0, 4);
    let wide = builder.linear(0, 70);
    let grown = builder.unary(Unary::Exp, wide);
    builder.linear(grown, 20);
    let plan = Plan::new(&builder.graph, Split::NONE).unwrap().with_accuracy(Accuracy::Int8).unwrap();
    assert!(plan.to_string().contains("i8 by i8"), "{plan}");
    for instructions in Instructions::available() {
        let answers =
            steps(&mut stream(plan.clone(), instructions), &[0.5, 0.0, 0.0, 0.0, 1e4, 0.0, 0.0, 0.0]);
        assert!(answers[..20].iter().all(|x| x.is_finite()) && answers[20..].iter().all(|x| x.is_nan()));
    }
}

#[test]
fn a_folded_norm_keeps_the_digits_of_prices() {
    let mut builder = Builder::new(0, 20);
    let normed = builder.norm(0, true);
    builder.linear(normed, 30);
    let plan = Plan::new(&builder.graph, Split::NONE).unwrap();
    // Quarter ticks around 1,000, whose mean over each row is 1,000 exactly.
    let rows: Vec<_> = (0..200).map(|at| 1000.0 + 0.25 * (at / 2 % 7) as f32 * [1.0, -1.0][at % 2]).collect();
    let want = reference::answers(&builder.graph, &rows).unwrap();
    let mut stream = stream(plan, best());
    assert_eq!(stream.cpu.programs[0].stages.len(), 1);
    let error = compare(&steps(&mut stream, &rows), &want, 30).relative_error();
    assert!(error < 2e-6, "{error}");
}

#[test]
fn no_bit_depends_on_batching_or_on_a_restore() {
    let sets: Vec<_> = Instructions::available().collect();
    // The first skips the zeros after its ReLUs.
    let graphs = std::iter::repeat_n(Transformer::new(136, 4, 1, 150, 9).graph(0), 6)
        .chain((700..760).map(random_graph));
    for (index, graph) in graphs.enumerate() {
        let accuracy = [Accuracy::Exact, Accuracy::Half, Accuracy::Int8][index % 3];
        let plan = Plan::new(&graph, Split::NONE).unwrap().with_accuracy(accuracy).unwrap();
        let rows = plan.random_rows(1, 50);
        let mut first = fresh(plan, sets[index / 3 % sets.len()]);
        let (early, late) = rows.split_at(rows.len() / 2);
        let mut want = steps(&mut first, early);
        let mut second = Stream::new(first.cpu.clone()).unwrap();
        second.restore(&first.state().unwrap()).unwrap();
        let rest = steps(&mut first, late);
        assert_eq!(bits(&bursts(&mut second, late)), bits(&rest), "{index}");
        want.extend(rest);
        for answers in batched(&first.cpu, &rows) {
            assert_eq!(bits(&answers), bits(&want), "{index}");
        }
    }
}

#[test]
fn functions_agree_with_the_reference_at_their_edges() {
    use Unary::*;
    let edges = [
        0.0,
        -0.0,
        1e-20,
        -1e-20,
        0.3,
        -0.3,
        1.0,
        -1.0,
        5.0,
        -5.0,
        80.0,
        -80.0,
        1e4,
        -1e4,
        1e12,
        -1e12,
        f32::NAN,
    ];
    let functions = [
        Abs,
        Sign,
        Floor,
        Sqrt,
        Rsqrt,
        Exp,
        Log,
        Log1p,
        Sin,
        Cos,
        Tanh,
        Sigmoid,
        Erf,
        Relu,
        LeakyRelu(0.1),
        Elu,
        Gelu,
        GeluTanh,
        Silu,
        Softplus,
    ];
    for (function, instructions) in
        functions.into_iter().flat_map(|f| Instructions::available().map(move |set| (f, set)))
    {
        let mut builder = Builder::new(0, edges.len());
        builder.graph.push(Op::Unary { function }, &[0]);
        let mut stream = stream(Plan::new(&builder.graph, Split::NONE).unwrap(), instructions);
        for (&x, got) in edges.iter().zip(steps(&mut stream, &edges)) {
            let want = reference::unary(function, x.into()) as f32;
            let is_near = want.is_finite() && (got - want).abs() <= 1e-6 * want.abs().max(1.0);
            assert!(
                is_near || got == want || got.is_nan() && want.is_nan(),
                "{} {function:?}({x}) = {got}, not {want}",
                instructions.name()
            );
        }
    }
}

#[test]
fn a_pruned_output_or_input_stays_pruned_in_every_precision() {
    const INPUTS: usize = 48;
    const OUTPUTS: usize = 32;
    let is_pruned: [fn(usize) -> bool; 2] = [|at| at % OUTPUTS == 1, |at| at / OUTPUTS == 0];
    for (is_pruned, first_input) in is_pruned.into_iter().zip([1.0, 1e5]) {
        let weight = |at: usize| if is_pruned(at) { 0.0 } else { (at as f64 + 1.0).sin() };
        let weights = Constant::new(&Tensor::from_fn([INPUTS, OUTPUTS], weight), Precision::F32);
        let mut builder = Builder::new(0, INPUTS);
        let weights = builder.graph.push_constant(weights);
        builder.graph.push(Op::Matmul, &[0, weights]);
        let plan = Plan::new(&builder.graph, Split::NONE).unwrap();
        let mut rows = plan.random_rows(1, 20);
        rows.iter_mut().step_by(INPUTS).for_each(|number| *number = first_input);
        let want = reference::answers(&builder.graph, &rows).unwrap();
        for accuracy in [Accuracy::Half, Accuracy::Int8] {
            let got = steps(&mut stream(plan.clone().with_accuracy(accuracy).unwrap(), best()), &rows);
            let worst =
                got.iter().zip(&want).map(|(&got, want)| (f64::from(got) - want).abs()).fold(0.0, f64::max);
            assert!(worst < 0.02, "{accuracy}: {worst}");
        }
    }
}
