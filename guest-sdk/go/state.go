package sandplug

import (
	"sandplug.invalid/sandplug/internal/abi"
	state "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_state"
)

// GetState returns the value of a key, or nil if it has none. An empty value is not nil.
//
// The state is a small store that outlives the instance, and is private to its scope:
// the plugin's name and the tenant. A key is 1 to 512 bytes.
func GetState(key string) ([]byte, error) {
	value, err := ask(func() result[abi.Option[[]byte]] { return state.Get(key) })
	return value.Value, err
}

// SetState gives a key a value. Past the policy's state.max-size or
// state.max-keys it fails as [Limit], and changes nothing.
func SetState(key string, value []byte) error {
	return errorOf(ask(func() done { return state.Set(key, value) }))
}

// RemoveState removes a key. It succeeds if there is none.
func RemoveState(key string) error {
	return errorOf(ask(func() done { return state.Remove(key) }))
}

// CompareAndSwapState changes a key to value only if it is expected now, and
// reports whether it was. For both, nil means that the key does not exist.
func CompareAndSwapState(key string, expected, value []byte) (swapped bool, _ error) {
	return ask(func() result[bool] { return state.CompareAndSwap(key, unlessNil(expected), unlessNil(value)) })
}

// StateKeys returns the keys that start with prefix, in order.
func StateKeys(prefix string) ([]string, error) {
	return ask(func() result[[]string] { return state.Keys(prefix) })
}

func unlessNil(bytes []byte) abi.Option[[]byte] {
	return abi.Option[[]byte]{Value: bytes, Present: bytes != nil}
}
