//! The macros of `sandplug-guest`, which re-exports them.

mod tool;

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, ItemFn, parse::Nothing, parse_macro_input};

/// Makes a function a tool, which `plugin!` can then list.
///
/// The tool has the function's name, and its doc comment as the description.
/// Each parameter is a field of the input, with a doc comment of its own and any
/// `#[serde]` or `#[schemars]` attributes. An `Option` may be left out, and
/// unknown fields are refused. The function returns a `Result` of anything that
/// has a JSON form: see [`macro@json`].
///
/// `#[tool(read_only, open_world = false, needs(FilesRead))]` adds hints for MCP clients, of
/// `read_only`, `destructive`, `idempotent` and `open_world`, and the capabilities that the tool
/// cannot work without.
#[proc_macro_attribute]
pub fn tool(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut options = tool::Options::default();
    let parser = syn::meta::parser(|option| options.parse(&option));
    parse_macro_input!(arguments with parser);
    let function = parse_macro_input!(item as ItemFn);
    tool::expand(function, &options).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Gives a struct or an enum a JSON form and a schema, for use in a tool's input or result.
///
/// This derives `Serialize`, `Deserialize` and `JsonSchema`, without the plugin
/// having to depend on their crates. Their attributes go below it.
#[proc_macro_attribute]
pub fn json(arguments: TokenStream, item: TokenStream) -> TokenStream {
    parse_macro_input!(arguments as Nothing);
    let item = parse_macro_input!(item as DeriveInput);
    let derives = input_derives();
    quote! {
        #[derive(::sandplug_guest::__private::serde::Serialize)]
        #derives
        #item
    }
    .into()
}

fn input_derives() -> proc_macro2::TokenStream {
    quote! {
        #[derive(
            ::sandplug_guest::__private::serde::Deserialize,
            ::sandplug_guest::__private::schemars::JsonSchema,
        )]
        #[serde(crate = "::sandplug_guest::__private::serde")]
        #[schemars(crate = "::sandplug_guest::__private::schemars")]
    }
}
