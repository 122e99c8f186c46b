//! The GPU runner against the float64 reference. Tests named `emulated` run the kernels' source on the CPU;
//! those named `card` are the same tests on a GPU, and say that they were skipped where there is none.

/// Makes both tests out of each function of a [`support::Device`].
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {
        mod emulated {
            $(#[test]
            fn $test() {
                super::$test(&crate::support::Device::Emulated(Default::default()));
            })+
        }
        mod card {
            $(#[test]
            fn $test() {
                crate::support::with_card(stringify!($test), super::$test);
            })+
        }
    };
}

mod answers;
mod compiling;
mod faults;
mod processes;
mod streams;
mod support;
mod windows;
