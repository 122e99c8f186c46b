//! Where a GPU's tick spends its cycles, stage by stage.

use attick_cuda::{Options, Runner};
use attick_models::device::DeviceStream;
use attick_models::plan::Accuracy;
use attick_models::{ModelFile, compare, reference};
use std::path::Path;

/// Enough that the first tick, which finds the caches cold, hardly counts.
const TICKS: usize = 200;

pub fn run(paths: &[String]) -> anyhow::Result<()> {
    for path in paths {
        let (ModelFile { graph, .. }, _) = ModelFile::read(Path::new(path))?;
        let runner = Runner::with_options(
            &graph,
            &Options { counts_cycles: true, ..Options::new(Accuracy::Exact, 1) },
        )?;
        let plan = runner.plan();
        let rows = plan.random_rows(0, graph.unanswered() + TICKS);
        let (filling, answered) = rows.split_at(graph.unanswered() * plan.input.len);
        let mut stream = runner.stream()?;
        filling.chunks(plan.input.len).try_for_each(|row| stream.skip(row))?;
        let filled = stream.cycles()?.expect("the kernel was built to count");
        let mut got = vec![0.0; TICKS * plan.output.len];
        for (row, out) in answered.chunks(plan.input.len).zip(got.chunks_mut(plan.output.len)) {
            stream.step(row, out)?;
        }
        let comparison = compare(&got, &reference::answers(&graph, &rows)?, plan.output.len);
        anyhow::ensure!(comparison.passed(), "{path} gives wrong answers: {comparison}\n{plan}");
        let cycles = stream.cycles()?.expect("the kernel was built to count");
        println!("{path}\n{plan}\n{}\n", cycles.since(&filled));
    }
    Ok(())
}
