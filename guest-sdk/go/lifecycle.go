package sandplug

import (
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	lifecycle "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_lifecycle"
)

// A SandboxState is one of these, or the provider's own word. While a sandbox is paused
// or stopped, its commands, files and ports fail with the code "sandbox.not-running".
type SandboxState string

// The states that all providers share.
const (
	Running SandboxState = "running"
	Paused  SandboxState = "paused"
	Stopped SandboxState = "stopped"
)

// Pause freezes it with its memory and processes, and succeeds if it is paused or
// stopped. A [Process] or [Watcher] may end; attach again after [Sandbox.Resume].
func (s *Sandbox) Pause() error {
	return errorOf(ask(func() done { return lifecycle.Pause(s.handle) }))
}

// Stop ends its processes and keeps its files, and succeeds if it is stopped.
// A paused one fails with the code "sandbox.paused", so that its memory is not discarded.
func (s *Sandbox) Stop() error {
	return errorOf(ask(func() done { return lifecycle.Stop(s.handle) }))
}

// Resume runs a paused or stopped sandbox again, and leaves a running one alone. It gets the
// lifetime that it was created with, or what is left of the policy's sandboxes.max-lifetime.
func (s *Sandbox) Resume() error {
	return errorOf(ask(func() done { return lifecycle.Resume(s.handle, abi.None[uint32]()) }))
}

// ResumeFor is like [Sandbox.Resume], with another lifetime.
func (s *Sandbox) ResumeFor(lifetime time.Duration) error {
	return errorOf(ask(func() done { return lifecycle.Resume(s.handle, abi.Some(seconds(lifetime))) }))
}

// WaitForState waits until it is in a state, and reports false after timeout.
func (s *Sandbox) WaitForState(state SandboxState, timeout time.Duration) (bool, error) {
	return ask(func() result[bool] { return lifecycle.WaitForState(s.handle, string(state), millis(timeout)) })
}

// SetLabels replaces all of its labels. Names that start with "sandplug" are reserved.
func (s *Sandbox) SetLabels(labels map[string]string) error {
	var pairs []pair
	for name, value := range labels {
		pairs = append(pairs, pair{F0: name, F1: value})
	}
	return errorOf(ask(func() done { return lifecycle.SetLabels(s.handle, pairs) }))
}

// UpdateEnv sets some variables, and removes others, for the commands that start later.
func (s *Sandbox) UpdateEnv(set map[string]string, remove ...string) error {
	type change = abi.Tuple2[string, abi.Option[string]]
	var changes []change
	for name, value := range set {
		changes = append(changes, change{F0: name, F1: abi.Some(value)})
	}
	for _, name := range remove {
		changes = append(changes, change{F0: name})
	}
	return errorOf(ask(func() done { return lifecycle.UpdateEnv(s.handle, changes) }))
}
