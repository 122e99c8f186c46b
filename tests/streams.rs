//! A model's streams as a user sees them, across devices.

use attick::{Device, Model, Options, StepError, compare};
use attick_models::graph::Op;
use attick_models::testing::{Builder, Transformer, model_file, random_graph};
use attick_models::{Constant, Graph, Precision, Tensor};
use attick_testing::{CountingAllocator, allocator_calls_in};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn model(graph: Graph) -> Model {
    Model::from_file(&model_file(graph, None)).unwrap()
}

#[track_caller]
fn assert_right(model: &Model, rows: &[f32], got: &[f32]) {
    let worst = compare(got, &model.reference(rows).unwrap(), model.outputs());
    assert!(worst.passed(), "{worst}");
}

#[test]
fn attention_covers_exactly_the_last_eight_ticks() {
    // Zero queries make attention a plain mean, and tick t carries the number t.
    let mut builder = Builder::new(0, 2);
    let [zero, tick] = [0, 1].map(|column| {
        let column = builder.columns(0, column, 1);
        builder.reshape(column, &[1, 1])
    });
    let mean = builder.graph.push(Op::Attention { scale: 1.0, band: Some(8) }, &[zero, zero, tick]);
    builder.flatten(mean);
    let model = model(builder.graph);
    for device in [Device::Cpu, Device::Reference] {
        let mut stream = model.stream(device).unwrap();
        for ticks in 1..=17 {
            let want = ((ticks - 7).max(1) + ticks) as f32 / 2.0;
            let got = stream.step(&[0.0, ticks as f32]).unwrap()[0];
            assert!((got - want).abs() < 1e-5, "{device} after {ticks} ticks: {got}, not {want}");
        }
    }
}

#[test]
fn a_refused_row_changes_nothing() {
    let mut builder = Builder::new(0, 2);
    let table = builder.constant(&[3, 4], 0.0, 1.0);
    let category = builder.columns(0, 1, 1);
    let entry = builder.graph.push(Op::Gather { axis: 0 }, &[table, category]);
    let attended = builder.graph.push(Op::Attention { scale: 1.0, band: Some(4) }, &[entry; 3]);
    builder.flatten(attended);
    let model = model(builder.graph);
    let mut stream = model.stream(Device::Cpu).unwrap();
    let mut got = stream.step_through(&[0.0, 2.0]).unwrap();
    assert_eq!(stream.step(&[0.0]), Err(StepError::Length { expected: 2, found: 1 }));
    assert_eq!(
        stream.step(&[f32::INFINITY, 0.0]),
        Err(StepError::NotFinite { row: 0, column: 0, found: f32::INFINITY })
    );
    let late = stream.run(&[0.0, 1.0, 0.0, 3.0], &mut [0.0; 8]).unwrap_err();
    assert_eq!(
        late.to_string(),
        "row 1, column 1: expected a category or a piece of time from 0 to 2, found 3"
    );
    assert_eq!(stream.run(&[0.0, 1.0], &mut [0.0; 3]), Err(StepError::Length { expected: 4, found: 3 }));
    got.extend(stream.step(&[0.0, 0.0]).unwrap());
    assert_right(&model, &[0.0, 2.0, 0.0, 0.0], &got);
}

#[test]
fn no_kind_of_stage_allocates() {
    for seed in 0..60 {
        let model = model(random_graph(seed));
        let runner = model.runner(Options { half: seed % 4 == 0, ..Options::default() }).unwrap();
        let mut stream = runner.stream().unwrap();
        let mut workspace = runner.workspace();
        let (rows, mut answers) = (model.random_rows(seed, 60), vec![0.0; 60 * model.outputs()]);
        let calls = allocator_calls_in(|| {
            stream.step(&rows[..model.inputs()]).unwrap();
            stream.reset();
            stream.run_with(&mut workspace, &rows, &mut answers).unwrap();
        });
        assert_eq!(calls, 0, "seed {seed}");
    }
}

#[test]
fn the_reference_device_gives_the_same_answers_in_any_pieces() {
    for seed in 0..20 {
        let model = model(random_graph(seed));
        let rows = model.random_rows(seed, 240);
        let mut stream = model.stream(Device::Reference).unwrap();
        let got: Vec<_> =
            rows.chunks(37 * model.inputs()).flat_map(|rows| stream.step_through(rows).unwrap()).collect();
        assert_right(&model, &rows, &got);
    }
}

#[test]
fn streams_on_two_cores_take_turns_from_any_threads() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return eprintln!("skipped: this machine has one core");
    }
    let model = model(Transformer::new(96, 4, 1, 256, 20).graph(0));
    let runner = model.runner(Options { threads: 2, ..Options::default() }).unwrap();
    assert_eq!(runner.cpu().unwrap().plan.workers, 2);
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (model, rows, mut stream) = (&model, model.random_rows(seed, 50), runner.stream().unwrap());
            scope.spawn(move || assert_right(model, &rows, &stream.step_through(&rows).unwrap()));
        }
    });
}

#[test]
fn state_moves_from_the_cpu_to_the_stand_in_gpu_and_back() {
    attick_stand_in::Setup::default().run(|_| {
        let model = model(Transformer { key_heads: 1, ..Transformer::new(20, 4, 2, 24, 6) }.graph(0));
        let rows = model.random_rows(0, 24);
        let [first, second, third] = [0, 1, 2].map(|part| &rows[part * rows.len() / 3..][..rows.len() / 3]);
        let mut cpu = model.stream(Device::Cpu).unwrap();
        let mut gpu = model.stream(Device::Cuda).unwrap();
        let mut got = cpu.step_through(first).unwrap();
        gpu.restore(&cpu.state().unwrap()).unwrap();
        got.extend(gpu.step_through(second).unwrap());
        cpu.restore(&gpu.state().unwrap()).unwrap();
        got.extend(cpu.step_through(third).unwrap());
        assert_right(&model, &rows, &got);
    });
}

#[test]
fn a_model_gives_more_gpu_streams_than_its_first_runner_holds() {
    attick_stand_in::Setup::default().run(|_| {
        let model = model(Transformer::new(8, 2, 1, 8, 4).graph(0));
        let rows = model.random_rows(0, 2);
        let count = Options::default().max_streams + 2;
        let streams: Vec<_> = (0..count).map(|_| model.stream(Device::Cuda).unwrap()).collect();
        for mut stream in streams {
            assert_right(&model, &rows, &stream.step_through(&rows).unwrap());
        }
    });
}

#[test]
fn denormal_weights_never_reach_a_device() {
    let mut builder = Builder::new(0, 2);
    let weights =
        builder.graph.push_constant(Constant::new(&Tensor::new([2, 1], vec![1e-40, -1e-40]), Precision::F32));
    builder.graph.push(Op::Matmul, &[0, weights]);
    assert_eq!(model(builder.graph).stream(Device::Cpu).unwrap().step(&[1.0, 0.5]).unwrap(), [0.0]);
}
