//! The expansion of `#[tool]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Error, FnArg, Ident, ItemFn, Pat, Result, ReturnType, Signature, Type};
use syn::{LitBool, Token, ext::IdentExt, meta::ParseNestedMeta, parenthesized, spanned::Spanned};

/// Each with its name in the manifest.
const HINTS: [(&str, &str); 4] = [
    ("read_only", "readOnlyHint"),
    ("destructive", "destructiveHint"),
    ("idempotent", "idempotentHint"),
    ("open_world", "openWorldHint"),
];

/// What stands between the attribute's parentheses.
#[derive(Default)]
pub(crate) struct Options {
    hints: Vec<TokenStream>,
    needs: TokenStream,
}

impl Options {
    pub(crate) fn parse(&mut self, option: &ParseNestedMeta) -> Result<()> {
        if option.path.is_ident("needs") {
            let list;
            parenthesized!(list in option.input);
            self.needs = list.parse()?;
            return Ok(());
        }
        let (_, name) =
            HINTS.iter().find(|(hint, _)| option.path.is_ident(hint)).ok_or_else(|| {
                option.error(
                    "expected `read_only`, `destructive`, `idempotent`, `open_world` or `needs`",
                )
            })?;
        let value = !option.input.peek(Token![=]) || option.value()?.parse::<LitBool>()?.value;
        self.hints.push(quote! { (#name, #value) });
        Ok(())
    }
}

/// Keeps the function, and adds a struct of the same name that is its input.
///
/// Types and functions have separate namespaces, so one path names both, and
/// `plugin!` finds the struct wherever the function is imported.
pub(crate) fn expand(
    mut function: ItemFn,
    Options { hints, needs }: &Options,
) -> Result<TokenStream> {
    check(&function.sig)?;
    let (names, fields): (Vec<_>, Vec<_>) =
        function.sig.inputs.iter_mut().map(take_field).collect::<Result<_>>()?;

    let (visibility, ident) = (&function.vis, &function.sig.ident);
    let docs: Vec<_> = function.attrs.iter().filter(|attribute| is(attribute, "doc")).collect();
    if docs.is_empty() {
        let message = "a tool needs a doc comment, which tells its callers what it does";
        return Err(Error::new(ident.span(), message));
    }
    let name = ident.unraw().to_string();
    let derives = crate::input_derives();

    Ok(quote! {
        // A tool's signature is fixed by its caller, whatever its body needs.
        #[allow(
            clippy::fn_params_excessive_bools,
            clippy::needless_pass_by_value,
            clippy::too_many_arguments,
            clippy::unnecessary_wraps
        )]
        #function

        #(#docs)*
        #derives
        #[serde(deny_unknown_fields)]
        #[allow(non_camel_case_types)]
        #visibility struct #ident { #(#fields,)* }

        impl #ident {
            #[doc(hidden)]
            #visibility fn tool() -> ::sandplug_guest::__private::Tool {
                let mut _tool = ::sandplug_guest::__private::Tool::new(#name, |_input: Self| {
                    #ident(#(_input.#names),*)
                });
                _tool.annotations = &[#(#hints),*];
                _tool.needs = {
                    #[allow(unused_imports, clippy::enum_glob_use)]
                    use ::sandplug_guest::Capability::*;
                    const { &[#needs] }
                };
                _tool
            }
        }
    })
}

fn check(signature: &Signature) -> Result<()> {
    let (span, message) = if let Some(keyword) = signature.asyncness {
        (keyword.span, "a tool cannot be async; calls block, and `wait_any` waits for several")
    } else if !signature.generics.params.is_empty() {
        (signature.generics.span(), "a tool cannot be generic: its schema needs concrete types")
    } else if matches!(signature.output, ReturnType::Default) {
        (signature.ident.span(), "a tool returns a `Result`; write `-> Result<()>` for no value")
    } else {
        return Ok(());
    };
    Err(Error::new(span, message))
}

/// Turns a parameter into a field, which takes over the attributes that only a field can have.
fn take_field(parameter: &mut FnArg) -> Result<(Ident, TokenStream)> {
    let FnArg::Typed(parameter) = parameter else {
        return Err(Error::new_spanned(parameter, "a tool is a free function, with no `self`"));
    };
    let Pat::Ident(pattern) = &*parameter.pat else {
        let message = "a tool's parameter needs a plain name, which is its name in the input";
        return Err(Error::new_spanned(&parameter.pat, message));
    };
    let (name, ty) = (&pattern.ident, &parameter.ty);
    if matches!(**ty, Type::Reference(_)) {
        return Err(Error::new_spanned(ty, "a tool owns its input: write `String` for `&str`"));
    }
    let moved = parameter.attrs.extract_if(.., |attribute| {
        ["doc", "serde", "schemars"].iter().any(|name| is(attribute, name))
    });
    Ok((name.clone(), quote! { #(#moved)* #name: #ty }))
}

fn is(attribute: &Attribute, name: &str) -> bool {
    attribute.path().is_ident(name)
}
