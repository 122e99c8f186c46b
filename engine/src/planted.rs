//! Deliberate faults, compiled into tests only, to prove that `verify` finds them.

use attick_models::Plan;
use attick_models::plan::Kind;

pub fn plant(mut plan: Plan) -> Plan {
    let fault = std::env::var("ATTICK_PLANTED_FAULT").unwrap_or_default();
    for stage in &mut plan.stages {
        match (&mut stage.kind, fault.as_str()) {
            (Kind::Attention(attention), "cache") => attention.band -= 1,
            (Kind::Attention(attention), "kernel") => attention.scale *= 1.01,
            _ => {}
        }
    }
    plan
}
