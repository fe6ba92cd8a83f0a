package main

import (
	"slices"
	"time"

	"sandplug.invalid/sandplug"
)

const patience = time.Minute

func resting(nothing) (object, error) {
	sandbox := must(sandplug.SandboxOptions{
		Labels: map[string]string{"role": "rest"},
		Timers: sandplug.Timers{OnTimeout: sandplug.Pause},
	}.Create())
	defer sandbox.Close()
	check(sandbox.Files().WriteFile("log", []byte("1")))

	check(sandbox.Pause())
	paused := must(sandbox.Info()).State
	refused := code(errorOf(sandbox.Files().ReadFile("log")))
	found := must(sandplug.ListSandboxes(sandplug.Query{State: sandplug.Paused}))
	listed := slices.ContainsFunc(found, func(info sandplug.SandboxInfo) bool { return info.ID == sandbox.ID() })
	check(sandbox.Resume())
	woke := must(sandbox.WaitForState(sandplug.Running, patience))

	check(sandbox.Stop())
	stopped := must(sandbox.Info()).State
	check(sandbox.ResumeFor(5 * time.Minute))
	log := must(sandbox.Files().ReadText("log"))
	if sandplug.Supports("lifecycle.retention") {
		check(sandbox.SetTimers(sandplug.Timers{Retention: 2 * time.Hour}))
	}
	return object{"paused": paused, "refused": refused, "listed": listed, "woke": woke, "stopped": stopped, "log": log}, nil
}

func amend(nothing) (object, error) {
	sandbox := must(sandplug.SandboxOptions{Env: map[string]string{"A": "1", "B": "2"}}.Create())
	defer sandbox.Close()
	seen := object{"labels": nil, "env": nil, "idle": nil}
	if sandplug.Supports("sandbox.relabel") {
		check(sandbox.SetLabels(map[string]string{"k": "v"}))
		seen["labels"] = must(sandbox.Info()).Labels
	}
	if sandplug.Supports("sandbox.update-env") {
		check(sandbox.UpdateEnv(map[string]string{"A": "3"}, "B"))
		seen["env"] = stdout(sandbox.Shell("echo $A$B"))
	}
	if sandplug.Supports("lifecycle.idle") {
		check(sandbox.SetTimers(sandplug.Timers{IdleTimeout: 10 * time.Minute, OnIdle: sandplug.Pause}))
		check(sandbox.ResetIdleTimer())
		seen["idle"] = true
	}
	seen["metrics"] = must(sandbox.Metrics()) != nil
	seen["logs"] = len(must(sandbox.Logs(time.Time{}, 100)))
	return seen, nil
}

func serve(nothing) (object, error) {
	sandbox := must(sandplug.CreateSandbox())
	check(must(sandbox.Command("python3", "-m", "http.server", "8000").Start()).Close())
	ports, network := sandbox.Ports(), sandbox.Network()
	must(ports.Wait(8000, patience))
	listening, way := must(ports.List()), must(ports.URL(8000))

	check(network.Set(sandplug.NetworkRules{Allow: []string{"a.example.invalid"}}))
	narrowed := must(network.Get()).Allow
	must(sandbox.Command("bash", "-c", ": </dev/tcp/b.example.invalid/80; true").Output())
	refused := [][]string{}
	if sandplug.Supports("network.log") {
		for _, it := range must(network.Refusals()) {
			refused = append(refused, []string{it.Destination, it.Message})
		}
	}
	check(network.Reset())
	reset := must(network.Get()).Allow
	return object{"ports": listening, "url": way.URL, "headers": way.Headers, "narrowed": narrowed, "refused": refused, "reset": reset}, nil
}
