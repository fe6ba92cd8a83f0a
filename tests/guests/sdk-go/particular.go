package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"runtime/debug"
	"sync"

	"sandplug.invalid/sandplug"
)

func misuse(sandbox *sandplug.Sandbox, _ nothing) object {
	files := sandbox.Files()
	process := must(sandbox.Command("true").Start())
	check(process.Close())
	_, missing := files.Open("nope")
	_, exit := sandbox.Shell("echo oops >&2; exit 3").Output()
	capped := sandbox.Command("echo", "long")
	capped.MaxOutput = 1
	return object{
		"path":     code(files.WriteFile("\xff", nil)),
		"argument": code(errorOf(sandbox.Command("echo", "\xff").Run())),
		"signal":   code(process.Signal(99)),
		"closed":   errors.Is(errorOf(process.Wait()), fs.ErrClosed),
		"missing":  []bool{errors.Is(missing, fs.ErrNotExist), errors.Is(missing, sandplug.NotFound), errors.Is(missing, sandplug.Denied)},
		"exit":     exit.Error(),
		"capped":   code(errorOf(capped.Output())),
	}
}

func unclosed(sandbox *sandplug.Sandbox, input countInput) object {
	check(sandbox.Files().WriteFile("f", []byte("x")))
	read := 0
	for range input.Count {
		read += must(must(sandbox.Files().Open("f")).Read(make([]byte, 1)))
	}
	return object{"read": read}
}

func crowd(sandbox *sandplug.Sandbox, input countInput) object {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	var group sync.WaitGroup
	intact := make([]int, 4)
	for worker := range intact {
		group.Go(func() {
			path, content := fmt.Sprint(worker), cycle(200_000, 251-worker)
			check(sandbox.Files().WriteFile(path, content))
			for range input.Count {
				both := must(sandbox.Files().ReadMany(path, path))
				runtime.Gosched()
				if bytes.Equal(both[0].Content, content) && bytes.Equal(bytes.Clone(both[1].Content), content) {
					intact[worker]++
				}
			}
		})
	}
	group.Wait()
	return object{"intact": intact}
}

func closing(input keyInput) (object, error) {
	created := must(sandplug.CreateSandbox())
	id := created.ID()
	openedBefore := must(sandplug.OpenSandbox(id))
	claim := must(sandplug.ClaimKey(input.Key, 0))
	defer claim.Close()
	check(claim.Keep(created))
	for _, sandbox := range []*sandplug.Sandbox{created, openedBefore, must(sandplug.OpenSandbox(id)), must(claim.Existing())} {
		check(sandbox.Close())
	}
	closed := code(created.Destroy())

	survivor := must(claim.Existing())
	state := must(survivor.Info()).State
	check(survivor.Destroy())
	return object{"closed": closed, "state": state, "keys": must(sandplug.ListKeys())}, nil
}

type setupInput struct {
	Panics bool `json:"panics"`
}

func badSetup(input setupInput) (any, error) {
	return sandplug.SandboxOptions{}.GetOrCreate("bad", func(*sandplug.Sandbox) error {
		err := sandplug.Failf(sandplug.Failed, "scenario.setup", "it broke")
		if input.Panics {
			panic(err)
		}
		return err
	})
}

func zeros(sandbox *sandplug.Sandbox, _ nothing) object {
	check(sandplug.SetState("empty", nil))
	empty := must(sandplug.GetState("empty"))
	swaps := []bool{
		must(sandplug.CompareAndSwapState("empty", nil, nil)),
		must(sandplug.CompareAndSwapState("empty", empty, nil)),
	}

	defer must(sandplug.CreateSandbox()).Close()
	first := must(sandplug.SearchSandboxes(sandplug.Query{Limit: 1}))
	last := must(sandplug.SearchSandboxes(sandplug.Query{Limit: 1, Cursor: first.Next}))
	return object{
		"swaps":  swaps,
		"nil":    []bool{empty == nil, must(sandplug.GetState("empty")) == nil},
		"next":   []bool{first.Next != "", last.Next != ""},
		"listed": len(must(sandplug.ListSandboxes(sandplug.Query{Limit: 1}))),
		"timers": []any{
			code(sandbox.SetTimers(sandplug.Timers{IdleTimeout: sandplug.Forever})),
			code(sandbox.SetTimers(sandplug.Timers{OnIdle: sandplug.Pause})),
			code(sandbox.SetTimers(sandplug.Timers{OnTimeout: "sleep"})),
		},
	}
}

func measure(input text) (int, error) { return len(input.Text), nil }

func index(input countInput) (byte, error) { return "abc"[input.Count], nil }
