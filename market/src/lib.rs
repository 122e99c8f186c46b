//! Order-book feeds, books, features and a market simulator for attick.
