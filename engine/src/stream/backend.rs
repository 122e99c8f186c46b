//! A stream on whichever device.

use crate::history::History;

pub(crate) enum Backend {
    Cpu(attick_cpu::Stream),
    Cuda(attick_cuda::Stream),
    Reference(History),
}

/// Evaluates `$body` with `$stream` as the [`DeviceStream`](attick_models::device::DeviceStream) in a
/// backend. It is a macro because the devices' faults and errors have types of their own.
macro_rules! on_device {
    ($backend:expr, |$stream:ident| $body:expr) => {
        match $backend {
            Backend::Cpu($stream) => $body,
            Backend::Cuda($stream) => $body,
            Backend::Reference($stream) => $body,
        }
    };
}
pub(super) use on_device;
