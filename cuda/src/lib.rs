//! Runs attick plans on NVIDIA GPUs.
