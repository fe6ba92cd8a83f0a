package sandplug

import (
	"cmp"
	"time"

	lifecycle "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_lifecycle"
	sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"
)

// An Expiry is what becomes of a sandbox when a timer runs out.
type Expiry string

// The expiries.
const (
	Destroy Expiry = "destroy" // it ends
	Pause   Expiry = "pause"   // it is paused, with its memory
	Stop    Expiry = "stop"    // it is stopped, with its files
)

var expiries = map[Expiry]sandboxes.Expiry{
	Destroy: sandboxes.Expiry_Destroy,
	Pause:   sandboxes.Expiry_Pause,
	Stop:    sandboxes.Expiry_Stop,
}

// Timers say what happens to a sandbox that nobody attends to. A zero field changes nothing.
type Timers struct {
	// OnTimeout happens at the end of its lifetime. At first: [Destroy].
	OnTimeout Expiry
	// Retention is how long it is kept each time that it rests.
	// At first: until the policy's sandboxes.max-lifetime.
	Retention time.Duration
	// IdleTimeout is how long it may go unused before OnIdle happens.
	// [Forever] turns that off, as it is at first.
	IdleTimeout time.Duration
	// OnIdle goes with IdleTimeout. Default: [Pause].
	OnIdle Expiry
	// WakeOnRequest lets a request resume it when it is paused.
	// Needs the policy's sandboxes.wake-on-request. At first: [No].
	WakeOnRequest Choice
}

// SetLifetime moves its timeout to this long from now, within the policy's sandboxes.max-lifetime.
func (s *Sandbox) SetLifetime(lifetime time.Duration) error {
	return errorOf(ask(func() done { return s.handle.SetLifetimeSeconds(seconds(lifetime)) }))
}

// SetTimers changes the timers that are set in t, and leaves the others.
func (s *Sandbox) SetTimers(t Timers) error {
	return errorOf(withTimers(t, func(timers *sandboxes.Timers) done {
		return lifecycle.SetTimers(s.handle, timers)
	}))
}

// ResetIdleTimer restarts the idle timer, for work that the provider cannot see.
func (s *Sandbox) ResetIdleTimer() error {
	return errorOf(ask(func() done { return lifecycle.ResetIdleTimer(s.handle) }))
}

func (t Timers) validate() error {
	for _, expiry := range []Expiry{t.OnTimeout, t.OnIdle} {
		if _, known := expiries[expiry]; !known && expiry != "" {
			return Failf(Invalid, "timers.invalid", "%q is not an expiry action; use destroy, pause or stop", expiry)
		}
	}
	if t.OnIdle != "" && t.IdleTimeout == 0 {
		return Failf(Invalid, "timers.invalid", "OnIdle needs an IdleTimeout")
	}
	return nil
}

func withTimers[T any](t Timers, use func(*sandboxes.Timers) result[T]) (zero T, _ error) {
	if err := t.validate(); err != nil {
		return zero, err
	}
	return ask(func() result[T] {
		timers := sandboxes.MakeTimers()
		defer timers.Drop()
		setSeconds(timers.SetRetentionSeconds, t.Retention)
		setChoice(timers.SetWakeOnRequest, t.WakeOnRequest)
		if t.OnTimeout != "" {
			timers.SetOnTimeout(expiries[t.OnTimeout])
		}
		onIdle := expiries[cmp.Or(t.OnIdle, Pause)]
		if t.IdleTimeout == Forever {
			timers.SetIdle(0, onIdle)
		} else if t.IdleTimeout != 0 {
			// One that is already over, as from time.Until, must not mean never.
			timers.SetIdle(max(1, seconds(t.IdleTimeout)), onIdle)
		}
		return use(timers)
	})
}
