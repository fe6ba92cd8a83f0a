package main

import (
	"encoding/json"
	"strings"

	"sandplug.invalid/sandplug"
)

type base struct {
	Image string `json:"image"`
}

func template(_ *sandplug.Sandbox, from base) object {
	recipe := sandplug.Recipe{}.Context("data")
	if from.Image != "" {
		recipe = recipe.Image(from.Image)
	}
	recipe = recipe.Workdir("app").Copy("note", "./").Env("A", "b").Run("echo $A$((6 * 7)) | tee -a note")
	var log strings.Builder
	name := must(recipe.SkipCache().Build(sandplug.BuildOptions{Name: "own", Log: &log}))
	sandbox := must(sandplug.SandboxOptions{Template: name}.Create())
	note := string(must(sandbox.Files().ReadFile("app/note")))
	check(sandbox.Close())
	listed := must(sandplug.ListTemplates())
	check(sandplug.DeleteTemplate(name))
	left := append([]string{}, must(sandplug.ListTemplates())...)
	return object{"seen": []any{strings.Contains(log.String(), "b42"), note, listed, left}}
}

type typing struct {
	Text string `json:"text"`
}

func desktop(sandbox *sandplug.Sandbox, input typing) object {
	screen := sandbox.Desktop()
	check(screen.Start(1024, 768))
	check(screen.Launch([]string{"xterm", "-T", "pad", "-e", "tee", "typed"}))
	var windows []sandplug.Window
	for len(windows) == 0 {
		windows = must(screen.Windows())
	}
	check(screen.Click(30, 20, "left"))
	check(screen.TypeText(input.Text))
	check(screen.Press("enter"))
	typed := stdout(sandbox.Shell("until grep . typed; do sleep 0.05; done"))
	seen := []any{windows[0].Title, must(screen.Pointer()).X, typed}
	return object{"seen": seen, "png": numbers(must(screen.Screenshot()))}
}

func complete(sandbox *sandplug.Sandbox, _ nothing) object {
	check(sandbox.Files().WriteFile("a.py", []byte("crab = 1\ncra")))
	server := must(sandbox.LanguageServer([]string{"pylsp"}, "."))
	check(server.OpenFile("a.py", "python", ""))
	seen := []any{must(server.Completions("a.py", 1, 3))[0].Label, must(server.DocumentSymbols("a.py"))[0].Path}
	// This server has neither.
	refused := []bool{errorOf(server.WorkspaceSymbols("crab")) != nil, errorOf(server.Request("a", nil)) != nil}
	check(server.CloseFile("a.py"))
	check(server.Close())
	return object{"seen": seen, "refused": refused}
}

func account(sandbox *sandplug.Sandbox, _ nothing) object {
	var refused []any
	for _, options := range []sandplug.SandboxOptions{
		{HeaderRules: map[string]map[string]string{"a.invalid": {"b": "c"}}},
		{Identities: map[string]string{"a": "b"}},
		{PlatformSecrets: map[string]string{"A": "b"}},
		{Proxy: "http://a.invalid"},
		{VendorOptions: map[string]json.RawMessage{"a": []byte("1")}},
	} {
		refused = append(refused, code(errorOf(options.Create())))
	}
	var whole sandplug.WholeAccount
	secrets := []any{code(errorOf(whole.ListSecrets())), code(errorOf(whole.DeleteSecret("a")))}
	return object{"refused": refused, "mcp": code(errorOf(sandbox.Services().MCP(nil))), "secrets": secrets}
}
