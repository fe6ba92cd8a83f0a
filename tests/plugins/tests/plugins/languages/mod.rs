//! What is particular to each language's SDK and recipe.

mod c;
mod go;
mod python;
mod typescript;
