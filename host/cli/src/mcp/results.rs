//! A call's outcome, in MCP's terms.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock};
use sandplug::Error;
use serde_json::Value;

/// Those that models can look at.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Every failure is for the model to read, also that of its arguments, which it can correct.
pub(super) fn encode(outcome: Result<Value, Error>) -> CallToolResult {
    match outcome {
        Ok(value) => success(value),
        Err(error) => {
            CallToolResult::error(vec![ContentBlock::text(format!("{}: {error}", error.code()))])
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
