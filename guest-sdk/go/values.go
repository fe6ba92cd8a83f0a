package sandplug

import (
	"math"
	"time"

	"sandplug.invalid/sandplug/internal/abi"
)

// A Choice is a setting whose zero value is neither yes nor no, but "not set".
type Choice uint8

// The choices.
const (
	Yes Choice = iota + 1
	No
)

func setChoice(set func(bool), choice Choice) {
	if choice != 0 {
		set(choice == Yes)
	}
}

func setSeconds(set func(uint32), duration time.Duration) {
	if duration != 0 {
		set(seconds(duration))
	}
}

func setUnlessZero[T comparable](set func(T), value T) {
	if unlessZero(value).Present {
		set(value)
	}
}

func unlessZero[T comparable](value T) abi.Option[T] {
	var zero T
	return abi.Option[T]{Value: value, Present: value != zero}
}

func timeAt(unixMillis uint64) time.Time { return time.UnixMilli(int64(unixMillis)) }

func seconds(duration time.Duration) uint32 { return count(duration, time.Second) }

func millis(duration time.Duration) uint32 { return count(duration, time.Millisecond) }

// count rounds up, so that a short time does not become none.
func count(duration, unit time.Duration) uint32 {
	if duration <= 0 {
		return 0
	}
	return clamp((duration-1)/unit + 1)
}

func clamp[N ~int | ~int64](n N) uint32 { return uint32(min(max(int64(n), 0), math.MaxUint32)) }

func convert[A, B any](items []A, each func(A) B) []B {
	converted := make([]B, len(items))
	for i, item := range items {
		converted[i] = each(item)
	}
	return converted
}

type pair = abi.Tuple2[string, string]

func mapOf(pairs []pair) map[string]string {
	all := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		all[pair.F0] = pair.F1
	}
	return all
}
