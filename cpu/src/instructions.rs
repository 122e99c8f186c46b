//! The choice of instruction set, made once when a model is packed.

use super::builder::build;
use super::exchange::Board;
use super::program::Program;
use attick_models::Plan;
use rten_simd::isa;
use std::io;
use std::sync::Arc;

const OVERRIDE: &str = "ATTICK_SIMD";

/// A set of vector instructions. Holding one proves that this CPU has it.
#[derive(Clone, Copy)]
pub enum Instructions {
    /// 16 numbers a vector.
    #[cfg(target_arch = "x86_64")]
    Avx512(isa::Avx512Isa),
    /// 8 numbers a vector.
    #[cfg(target_arch = "x86_64")]
    Avx2(isa::Avx2Isa),
    /// 4 numbers a vector.
    #[cfg(target_arch = "aarch64")]
    Neon(isa::ArmNeonIsa),
    /// Plain Rust, for any CPU.
    Portable(isa::GenericIsa),
}

impl Instructions {
    /// What this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let known = [
            #[cfg(target_arch = "x86_64")]
            isa::Avx512Isa::new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            isa::Avx2Isa::new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            isa::ArmNeonIsa::new().map(Self::Neon),
            Some(Self::Portable(isa::GenericIsa::new())),
        ];
        known.into_iter().flatten()
    }

    /// The fastest, or the one that the environment names.
    pub fn chosen() -> io::Result<Self> {
        let wanted = std::env::var_os(OVERRIDE).unwrap_or_default();
        Self::available().find(|set| wanted.is_empty() || wanted == set.name()).ok_or_else(|| {
            let names: Vec<_> = Self::available().map(Self::name).collect();
            io::Error::other(format!(
                "{OVERRIDE}: expected one of {} on this CPU, found {wanted:?}",
                names.join(", ")
            ))
        })
    }

    /// The name that `ATTICK_SIMD` takes.
    pub const fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable(_) => "portable",
        }
    }

    pub(super) fn program(self, plan: &Plan, worker: usize, board: &Arc<Board>) -> io::Result<Program> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(target) => build(target, plan, worker, board),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(target) => build(target, plan, worker, board),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(target) => build(target, plan, worker, board),
            Self::Portable(target) => build(target, plan, worker, board),
        }
    }
}
