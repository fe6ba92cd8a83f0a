//! A build happens when an input has changed, and only then.

use std::{fs, path::Path};

use sandplug_build::{Language, Project};
use sandplug_test_guests::{tool_cache, wants_all_languages};
use serde_json::json;
use tempfile::TempDir;

use crate::local::rig::Rig;

fn write(project: &Project, path: &str, text: &str) {
    let path = project.folder().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Builds it twice, with the same bytes, and gives what its tool `say` returns.
async fn says(project: &Project) -> String {
    let plugin = project.build(&tool_cache()).unwrap();
    let made =
        |path: &Path| (fs::read(path).unwrap(), path.metadata().unwrap().modified().unwrap());
    let first = made(&plugin);
    write(project, "tests.json", "changed");
    assert!(made(&project.build(&tool_cache()).unwrap()) == first);
    let mut rig = Rig::start(plugin, "version = 1".parse().unwrap(), None).await;
    rig.ok("say", json!({})).await.as_str().unwrap().into()
}

/// The error of a build that fails, which must leave the last plugin.
fn refusal(project: &Project) -> String {
    let plugin = project.folder().join("p.wasm");
    let (before, error) = (fs::read(&plugin).unwrap(), project.build(&tool_cache()).unwrap_err());
    assert!(fs::read(plugin).unwrap() == before);
    error.to_string()
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn python() {
    if !wants_all_languages() {
        return;
    }
    let parent = TempDir::new().unwrap();
    let project = Project::create(&parent.path().join("p"), Language::Python).unwrap();
    let library = parent.path().join("library");
    let manifest = "[project]\nname = 'library'\nversion = '1'\n";
    fs::create_dir(&library)
        .and_then(|()| fs::write(library.join("pyproject.toml"), manifest))
        .unwrap();
    write(&project, "requirements.txt", "../library\nmarkupsafe==3.0.2\n");
    let source =
        "import library, pathlib\nfrom sandplug_guest import tool\n@tool\ndef say() -> str:\n";
    let data = "pathlib.Path(__file__).with_name('data.txt').read_text()";
    write(&project, "plugin.py", &format!("{source}    return library.WORD + {data}\n"));
    for (word, data) in [("a", "1"), ("a", "2"), ("b", "2")] {
        fs::write(library.join("library.py"), format!("WORD = '{word}'")).unwrap();
        write(&project, "data.txt", data);
        assert_eq!(says(&project).await, format!("{word}{data}"));
    }
    for (line, words) in [
        ("return (", "SyntaxError"),
        ("import absent", "provides `absent`"),
        ("import markupsafe._speedups", "is a native extension"),
        ("import aiohttp", "httpx.AsyncClient"),
    ] {
        write(&project, "plugin.py", &format!("{source}    {line}\n"));
        let error = refusal(&project);
        assert!(error.contains(r#"File "plugin.py", line 5"#) && error.contains(words), "{error}");
        assert!(!error.contains("sandplug_guest") && !error.contains("importlib"), "{error}");
    }
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn typescript() {
    if !wants_all_languages() {
        return;
    }
    let parent = TempDir::new().unwrap();
    let project = Project::create(&parent.path().join("p"), Language::TypeScript).unwrap();
    let source = r#"import { plugin, tool } from "@sandplug/guest"; import word from "library";
        export default plugin({ capabilities: [], tools: { say: tool({ description: "", run: () => word }) } });"#;
    write(&project, "src/index.ts", source);
    for word in ["a", "b"] {
        write(&project, "node_modules/library/index.js", &format!("export default '{word}'"));
        assert_eq!(says(&project).await, word);
    }
    write(&project, "src/index.ts", "export default (");
    assert!(refusal(&project).contains("cannot bundle"));
}
