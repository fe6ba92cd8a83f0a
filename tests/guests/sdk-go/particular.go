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

func forget(sandbox *sandplug.Sandbox, input countInput) object {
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

func measure(input text) (int, error) { return len(input.Text), nil }

func index(input countInput) (byte, error) { return "abc"[input.Count], nil }
