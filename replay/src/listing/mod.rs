//! A feed's books or feature rows as CSV, with no model: `attick book` and `attick features`.

mod books;
mod rows;

pub use books::write_books;
pub use rows::write_rows;
