"""Translates PyTorch operations into a graph. What streams is decided in Rust."""
