package sandplug

import (
	"math"
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	waiting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_waiting"
)

// Forever is the longest timeout.
const Forever time.Duration = math.MaxInt64

// A Waitable is something that [WaitAny] can wait for: a [*Process] or its
// [Process.Exit], a [*Reader], a [*Watcher] or a [*PendingSandbox]. It is ready
// when its next read, or wait, would return at once.
type Waitable interface {
	subscribe() *waiting.Waitable
}

// WaitAny waits until one of items is ready, and returns the positions of all
// that are, or none after timeout. With no items it is a sleep that a cancelled
// call cuts short.
func WaitAny(timeout time.Duration, items ...Waitable) ([]int, error) {
	ready, err := ask(func() result[[]uint32] {
		handles := make([]*waiting.Waitable, len(items))
		for i, item := range items {
			handles[i] = item.subscribe()
			defer handles[i].Drop()
		}
		return waiting.WaitAny(handles, millis(timeout))
	})
	return convert(ready, func(index uint32) int { return int(index) }), err
}

// forever repeats a bounded wait until it has a value.
func forever[T any](wait func(millis uint32) result[abi.Option[T]]) (T, error) {
	for {
		value, err := ask(func() result[abi.Option[T]] { return wait(math.MaxUint32) })
		if err != nil || value.Present {
			return value.Value, err
		}
	}
}
