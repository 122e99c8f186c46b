//! What a tick has to do, and how much of that waits for the tick, as the plan counts it.

use attick_models::Plan;
use attick_models::plan::{Ahead, Kind, Stage, Work};

/// A stream's multiply-adds are those of its matrices and its attention.
pub fn work(plan: &Plan) -> Work {
    if let Some(window) = &plan.window {
        return window.work;
    }
    let count = |stage: &Stage| match &stage.kind {
        Kind::Attention(stage) => stage.heads * stage.band * (stage.head_width() + stage.value_width()),
        kind => kind.matrices().iter().map(|matrix| matrix.rows() * matrix.columns()).sum(),
    };
    let all = plan.stages.iter().map(count).sum::<usize>() as u64;
    let ahead = plan.stages.iter().filter(|stage| multiplies_ahead(stage)).map(count).sum::<usize>() as u64;
    Work { whole: all, live: all, computed: all, urgent: all - ahead }
}

/// The matrices and the cache, less the matrices that a stream is done with before the tick comes.
pub fn urgent_bytes(plan: &Plan) -> usize {
    let mut urgent = plan.clone();
    if plan.window.is_none() {
        urgent.stages.retain(|stage| !multiplies_ahead(stage));
    }
    urgent.weight_bytes() + plan.ring_bytes()
}

fn multiplies_ahead(stage: &Stage) -> bool {
    match stage.ahead {
        Ahead::Nothing => false,
        // Attention's part is only its rotation.
        Ahead::Part => !matches!(stage.kind, Kind::Attention(_)),
        Ahead::Whole => true,
    }
}
