//! Tests that cross attick's crates.
