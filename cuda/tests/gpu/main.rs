//! The GPU runner against the float64 reference. Tests named `stand_in` run on the stand-in driver, each in a
//! process of its own; those named `card` are the same tests on a GPU, and say that they were skipped where
//! there is none.

/// Makes both tests out of each function of a [`support::Device`]. `test on setup` chooses the stand-in's
/// card.
macro_rules! on_both {
    ($($test:ident $(on $setup:expr)?),+ $(,)?) => {
        mod stand_in {
            use attick_stand_in::Setup;
            $(#[test]
            fn $test() {
                let setup = [$($setup,)? Setup::default()].into_iter().next().unwrap();
                setup.run(|card| super::$test(&crate::support::Device::StandIn(card)));
            })+
        }
        mod card {
            $(#[test]
            fn $test() {
                crate::support::with_card(super::$test);
            })+
        }
    };
}

mod answers;
mod batches;
mod bursts;
mod compilers;
mod compiling;
mod faults;
mod leases;
mod processes;
mod sharing;
mod splits;
mod streams;
mod support;
mod windows;
