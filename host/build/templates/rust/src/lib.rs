use sandplug_guest::{Result, Sandbox, json, plugin, tool};

plugin! {
    tools: [count],
    capabilities: [Sandboxes, Processes],
}

#[json]
struct Count {
    words: u64,
}

/// Counts the words in a text.
#[tool]
fn count(
    /// The text to count.
    text: String,
) -> Result<Count> {
    Sandbox::options().with_sandbox(|sandbox| {
        let output = sandbox.command("wc").arg("-w").stdin(text).output()?;
        Ok(Count { words: output.stdout_text().trim().parse()? })
    })
}
