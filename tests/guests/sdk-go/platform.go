package main

import (
	"time"

	"sandplug.invalid/sandplug"
)

const lifetime = 10 * time.Minute

func session(sandbox *sandplug.Sandbox, _ nothing) object {
	shell := must(sandbox.OpenSession(sandplug.SessionOptions{Dir: "/usr", Env: map[string]string{"A": "1"}}))
	stdout(shell.Shell("cd bin; B=2"))
	seen := stdout(sandbox.Session(shell.ID()).Shell("echo $A$B $PWD"))
	check(shell.Close())
	var replayed []any
	if sandplug.Supports("processes.replay") {
		command := sandbox.Shell("echo again")
		command.Retain = true
		id := must(command.Start()).ID()
		text := string(must(must(sandbox.Replay(id)).Finish()).Stdout)
		check(sandbox.Forget(id))
		replayed = []any{text, code(errorOf(sandbox.Replay(id)))}
	}
	return object{"seen": seen, "closed": code(errorOf(shell.Shell("true").Start())), "replayed": replayed}
}

func find(sandbox *sandplug.Sandbox, _ nothing) object {
	files := sandbox.Files()
	check(files.WriteFile("d/a.txt", []byte("one\ntwo é\ntwo\n")))
	var lines [][]any
	for _, found := range must(files.FindText("d", "two", 1)) {
		lines = append(lines, []any{found.Path, found.Line, found.Content})
	}
	missing := code(files.ReplaceText("two", "2", "d/a.txt", "gone"))
	names, text := must(files.FindNames(".", "?.txt")), must(files.ReadText("d/a.txt"))
	return object{"lines": lines, "names": names, "missing": missing, "text": text}
}

func share(nothing) (object, error) {
	sandbox := must(sandplug.CreateSandbox())
	check(sandbox.Files().WriteFile("f", []byte("shared")))
	sharing, result := sandbox.Sharing(), object{"files": nil, "port": nil, "token": nil}
	if sandplug.Supports("sharing.revoke") {
		check(sharing.RevokeURLs())
	}
	if sandplug.Supports("sharing") {
		down, up := must(sharing.DownloadURL("f", lifetime)), must(sharing.UploadURL("f", lifetime))
		result["files"] = object{"down": down.URL, "up": up.URL, "lasts": time.Until(down.ExpiresAt) > lifetime/2}
	}
	if sandplug.Supports("sharing.ports") {
		result["port"] = must(sharing.PortURL(8000, lifetime)).URL
	}
	if sandplug.Supports("sharing.tokens") {
		token := must(sharing.CreateToken(lifetime, sandplug.TokenOptions{Processes: true, Ports: []uint16{8000}}))
		result["token"] = []string{token.URL, token.Token}
	}
	result["too_wide"] = code(errorOf(sharing.CreateToken(lifetime, sandplug.TokenOptions{Files: true})))
	return result, nil
}

func place(nothing) (object, error) {
	var refused []any
	for _, placement := range []sandplug.Placement{{Region: "eu"}, {GPUs: 1, GPUType: "h100"}, {OS: "macos"}} {
		refused = append(refused, code(errorOf(sandplug.SandboxOptions{Placement: placement}.Create())))
	}
	if !sandplug.Supports("sandbox.spot") {
		return object{"refused": refused, "placed": nil}, nil
	}
	cheap := sandplug.Placement{Spot: true, Ephemeral: true}
	sandbox := must(sandplug.SandboxOptions{Template: "built", Placement: cheap}.Create())
	defer sandbox.Close()
	var log, outcome string
	for part, err := range sandbox.BuildLog("").Parts() {
		log, outcome = log+string(must(part, err).Bytes), part.Outcome
	}
	info := must(sandbox.Info()).Placement
	return object{"refused": refused, "placed": object{
		"info":       []any{info.Region, info.Spot, info.Ephemeral, info.GPUs, info.OS},
		"build":      []string{log, outcome},
		"entrypoint": string(must(sandbox.EntrypointLog(6))),
	}}, nil
}
