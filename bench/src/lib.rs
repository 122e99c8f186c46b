//! Paced replay, latency histograms and hardware floors for attick.
