//! The attick model file, graph, float64 reference and planner.
