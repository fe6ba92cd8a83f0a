package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"sandplug.invalid/sandplug"
)

func sandboxes(nothing) (object, error) {
	job := func(name string) map[string]string { return map[string]string{"job": name} }
	pending := must(sandplug.SandboxOptions{
		Template: "base",
		Labels:   job("é"),
		Env:      map[string]string{"A": "1"},
		Lifetime: 2 * time.Minute,
	}.Start())
	must(sandplug.WaitAny(sandplug.Forever, pending))
	created := must(pending.Wait())
	sandbox := must(sandplug.OpenSandbox(created.ID()))
	defer sandbox.Close()
	info := must(sandbox.Info())
	check(sandbox.SetLifetime(4 * time.Minute))
	extended := must(sandbox.Info()).ExpiresAt.After(info.ExpiresAt)
	withJob := func(name string) int { return len(must(sandplug.ListSandboxes(sandplug.Query{Labels: job(name)}))) }
	found := []int{withJob("é"), withJob("x")}
	env := stdout(sandbox.Shell("printf $A"))
	check(created.Close())

	var sized []any
	for _, options := range []sandplug.SandboxOptions{{CPUs: 1}, {MemoryMiB: 512}, {DiskMiB: 512}} {
		sized = append(sized, code(errorOf(options.Create())))
	}
	return object{
		"provider":  sandplug.Provider(),
		"supports":  []bool{sandplug.Supports("files"), sandplug.Supports("time-travel")},
		"info":      object{"template": info.Template, "state": info.State, "labels": info.Labels},
		"extended":  extended,
		"found":     found,
		"env":       env,
		"destroyed": failure(errorOf(sandbox.Command("true").Run())).Kind,
		"sized":     sized,
	}, nil
}

func random(nothing) (string, error) { return fmt.Sprint(rand.Uint64()), nil }

type countInput struct {
	Count int `json:"count"`
}

// leaked keeps handles from the collector, which would drop them.
var leaked []*sandplug.Sandbox

func leak(input countInput) (any, error) {
	sandbox := must(sandplug.CreateSandbox())
	for range input.Count {
		leaked = append(leaked, must(sandplug.OpenSandbox(sandbox.ID())))
	}
	return nil, nil
}

func report(nothing) (any, error) {
	fmt.Print("out 🦀")
	fmt.Fprintln(os.Stderr, "err")
	sandplug.Logf(sandplug.LevelWarn, "careful")
	sandplug.Progress("starting")
	sandplug.ProgressOf("halfway", 1, 2)
	return nil, nil
}

type echoInput struct {
	Text  string  `json:"text" description:"What to repeat."`
	Times *uint32 `json:"times" description:"How often. Default: once."`
}

type text struct {
	Text string `json:"text"`
}

func echo(input echoInput) (text, error) {
	if input.Times == nil {
		return text{input.Text}, nil
	}
	return text{strings.Repeat(input.Text, int(*input.Times))}, nil
}
