package main

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"time"

	"sandplug.invalid/sandplug"
	"sandplug.invalid/sandplug/wasihttp"
)

func git(sandbox *sandplug.Sandbox, _ nothing) object {
	repo, clone, files := sandbox.Git("r"), sandbox.Git("copy"), sandbox.Files()
	plain := sandplug.Transfer{Timeout: time.Minute}
	check(repo.Init("main", false))
	check(repo.SetUser(sandplug.Person{Name: "A", Email: "a@a.invalid"}, sandplug.LocalScope))
	check(files.WriteFile("r/é f", []byte("one")))
	status := must(repo.Status())
	check(repo.Add(status.Files[0].Path))
	staged := len(must(repo.DiffStaged(""))) > 0 && len(must(repo.Diff(""))) == 0
	must(repo.Commit("first", sandplug.Person{}, false))
	check(repo.CreateBranch("topic", ""))
	check(repo.Checkout("main"))
	check(repo.DeleteBranch("topic", false))

	check(sandbox.Git("hub").Init("main", true))
	check(repo.AddRemote("origin", "/home/user/hub", false))
	noUpstream := code(repo.Push(plain))
	check(repo.Push(sandplug.Transfer{SetUpstream: true}))
	check(clone.Clone("hub", sandplug.Transfer{Branch: "main"}))
	check(files.WriteFile("r/é f", []byte("two")))
	check(repo.Add("."))
	must(repo.Commit("second", sandplug.Person{Name: "B", Email: "b@b.invalid"}, false))
	check(repo.Push(plain))
	check(clone.Fetch(plain))
	check(clone.Pull(plain))

	var log [][]any
	for _, commit := range must(repo.Log("", 9)) {
		log = append(log, []any{commit.Message, commit.Author.Name, len(commit.Parents)})
	}
	check(repo.Reset(sandplug.ResetSoft, "HEAD~"))
	check(repo.Unstage("", "."))
	check(repo.Restore("", "."))
	names, current, err := repo.Branches()
	check(err)
	remote := must(repo.Remotes())[0]
	name := func(scope sandplug.ConfigScope) any {
		value, isSet, err := repo.Config("user.name", scope)
		if check(err); !isSet {
			return nil
		}
		return value
	}
	return object{
		"new":         []string{status.Branch, status.Files[0].Path, status.Files[0].Unstaged},
		"staged":      staged,
		"log":         log,
		"branches":    []any{names, current},
		"remotes":     [][]string{{remote.Name, remote.URL}},
		"no_upstream": noUpstream,
		"pulled":      must(files.ReadText("copy/é f")),
		"undone":      must(files.ReadText("r/é f")),
		"config":      []any{name(sandplug.AnyScope), name(sandplug.GlobalScope)},
		"store":       code(repo.StoreCredential("token")),
	}
}

func cells(sandbox *sandplug.Sandbox, _ nothing) object {
	type options = sandplug.CellOptions
	run := func(code string, o options) sandplug.Execution { return must(sandbox.RunCode(code, o)) }
	first := run("n = 20; print('é'); n / 0", options{})
	endless := run("while True: pass", options{Timeout: time.Second})
	image := run(`type('P', (), {'_repr_png_': lambda _: b'\xff'})()`, options{})
	cell := must(sandbox.StartCode("print('x', end='', flush=True)\nwhile True: pass", options{}))
	early, _ := must(cell.NextEvent(time.Minute)).(sandplug.Stdout)
	check(cell.Interrupt())
	streamed := []any{string(early), must(cell.Finish()).Interrupted}
	check(cell.Close())

	context := must(sandbox.CreateContext("python", "/tmp"))
	own := options{Context: context.ID}
	cwd := run("import os; os.getcwd()", own).Text()
	listed := slices.Contains(must(sandbox.Contexts()), context)
	check(sandbox.RestartContext(context.ID))
	restarted := run("os", own).Error.Name
	check(sandbox.RemoveContext(context.ID))
	return object{
		"first":     []string{string(first.Stdout), first.Error.Name},
		"timed_out": endless.TimedOut,
		"value":     run("n + 1", options{Language: "python"}).Text(),
		"png":       numbers(image.Results[0].Formats["image/png"]),
		"streamed":  streamed,
		"isolated":  run("n", options{Isolated: true}).Error.Name,
		"own":       []any{cwd, listed, restarted, code(errorOf(sandbox.RunCode("1", own)))},
	}
}

type servers struct {
	URL   string `json:"url"`
	Other string `json:"other"`
}

func outside(sandbox *sandplug.Sandbox, to servers) object {
	client := http.Client{Transport: wasihttp.Transport{}}
	text := func(response *http.Response) string {
		body := must(io.ReadAll(response.Body))
		check(response.Body.Close())
		return string(body)
	}
	post := must(http.NewRequest("POST", to.URL+"/a b?c=d", bytes.NewReader(make([]byte, 100_000))))
	post.Header.Set("X-Own", "own")
	response := must(client.Do(post))
	answer := []any{response.StatusCode, response.Header.Get("X-Seen"), text(response)}

	serve := sandbox.Shell("printf $T > page; exec python3 -m http.server 8000")
	serve.SecretEnv = map[string]string{"T": "token"}
	must(serve.Start())
	must(sandbox.Ports().Wait(8000, time.Minute))
	way := must(sandbox.Ports().URL(8000))
	get := must(http.NewRequest("GET", way.URL+"/page", nil))
	for name, value := range way.Headers {
		get.Header.Set(name, value)
	}
	refused := code(errorOf(sandplug.Call[any]("other", nil)))
	return object{
		"answer":    answer,
		"elsewhere": code(errorOf(client.Get(to.Other))),
		"port":      text(must(client.Do(get))),
		"functions": []any{sandplug.FunctionNames(), must(sandplug.Call[[]string]("twice", "é")), refused},
	}
}
