//! An embedded, low-latency inference engine for order-book ticks.
