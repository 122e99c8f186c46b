//! The attick command.
