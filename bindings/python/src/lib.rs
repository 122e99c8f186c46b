//! The native half of the attick Python package.
