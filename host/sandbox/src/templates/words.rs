//! A Dockerfile's words and variables.

const MAX_BYTES: usize = 64 << 10;

/// Replaces `$NAME`, `${NAME}` and `${NAME:-DEFAULT}` by what `value_of` gives for each.
///
/// It gets the name and the default. None if the result would pass 64 KiB, or `value_of` gives none.
pub fn expand(
    mut text: &str,
    mut value_of: impl FnMut(&str, Option<&str>) -> Option<String>,
) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once('$') {
        let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let length = rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (inner, after) = braced.unwrap_or_else(|| rest.split_at(length.unwrap_or(rest.len())));
        expanded.push_str(before);
        match inner.split_once(":-") {
            _ if inner.is_empty() => expanded.push('$'),
            Some((name, default)) => expanded += &value_of(name, Some(default))?,
            None => expanded += &value_of(inner, None)?,
        }
        text = Some(after).filter(|_| expanded.len() <= MAX_BYTES)?;
    }
    Some(expanded + text)
}

/// Splits the arguments of `ENV` or `ARG`. None for an open quote, or a `$` that is to stay text.
pub(super) fn split(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let kept = match (character, quote) {
            ('$', Some('\'')) => return None,
            (_, Some(open)) if character == open => {
                quote = None;
                continue;
            }
            ('\'' | '"', None) => {
                quote = Some(character);
                word.get_or_insert_default();
                continue;
            }
            ('\\', None | Some('"')) => match characters.next().filter(|next| *next != '$')? {
                next if quote.is_none() || matches!(next, '"' | '\\') => next,
                next => {
                    word.get_or_insert_default().push('\\');
                    next
                }
            },
            (_, None) if character.is_whitespace() => {
                words.extend(word.take());
                continue;
            }
            _ => character,
        };
        word.get_or_insert_default().push(kept);
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
