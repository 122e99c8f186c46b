//! Books and features, fed directly as a gateway feeds them.

mod baskets;
mod books;
mod columns;
mod copies;
mod flows;
mod growth;
mod rig;
