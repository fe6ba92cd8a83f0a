//! A call's outcome, in MCP's terms.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock},
};
use sandplug::Error;
use serde_json::{Value, json};

/// Those that models can look at.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Input that does not fit is the client's mistake. Any other failure is for the model to read.
pub(super) fn encode(outcome: Result<Value, Error>) -> Result<CallToolResult, ErrorData> {
    match outcome {
        Ok(value) => Ok(success(value)),
        Err(error @ Error::Input { .. }) => {
            Err(ErrorData::invalid_params(error.to_string(), Some(json!({ "code": error.code() }))))
        }
        Err(error) => {
            let text = ContentBlock::text(format!("{}: {error}", error.code()));
            Ok(CallToolResult::error(vec![text]))
        }
    }
}

fn success(value: Value) -> CallToolResult {
    let (mut shown, mut images) = (value.clone(), Vec::new());
    take_images(&mut shown, &mut images);
    let text = match shown {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let content = [ContentBlock::text(text)].into_iter().chain(images);
    let mut result = CallToolResult::success(content.collect());
    result.structured_content = Some(value).filter(Value::is_object);
    result
}

/// An image is base64 under a key that is its media type. As text it would only fill the context.
fn take_images(value: &mut Value, images: &mut Vec<ContentBlock>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| take_images(item, images)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match field {
                    Value::String(data)
                        if IMAGE_TYPES.contains(&key.as_str())
                            && BASE64_STANDARD.decode(&data).is_ok() =>
                    {
                        let data = std::mem::replace(data, format!("[image {}]", images.len() + 1));
                        images.push(ContentBlock::image(data, key));
                    }
                    _ => take_images(field, images),
                }
            }
        }
        _ => {}
    }
}
