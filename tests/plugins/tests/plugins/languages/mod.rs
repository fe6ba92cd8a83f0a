//! What is particular to each language's SDK and recipe.

mod c;
mod go;
mod libraries;
mod ordinary_python;
mod python;
mod rebuilding;
mod typescript;
