//! Finding a request's route in a platform's list.

use percent_encoding::percent_decode_str;

pub(crate) struct Route {
    /// As the list has it.
    pub(crate) pattern: &'static str,
    /// The decoded parts of the path that stand where the pattern has braces.
    values: Vec<String>,
}

impl Route {
    /// The value of the pattern's `place`th pair of braces, from 0.
    pub(crate) fn value(&self, place: usize) -> &str {
        self.values.get(place).map_or("", String::as_str)
    }
}

/// The first that fits.
pub(crate) fn find_route(
    routes: &[(&str, &'static str)],
    method: &str,
    path: &str,
) -> Option<Route> {
    routes.iter().filter(|route| route.0 == method).find_map(|&(_, pattern)| {
        let (mut parts, mut values) = (path.split('/'), Vec::new());
        for wanted in pattern.split('/') {
            let part = parts.next()?;
            if wanted.starts_with('{') {
                values.push(percent_decode_str(part).decode_utf8_lossy().into_owned());
            } else if wanted != part {
                return None;
            }
        }
        parts.next().is_none().then_some(Route { pattern, values })
    })
}
