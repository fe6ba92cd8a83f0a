package abi

import (
	"errors"
	"runtime"
)

// ErrClosed is the panic for a handle that is used after it was dropped.
var ErrClosed = errors.New("the sandbox, process, file or folder was closed")

// handleSlack is how many handles may pile up before forgotten ones are looked
// for. They take too little memory to start a collection themselves.
const handleSlack = 16

var handles, fewestHandles int

func handlesAreDue() bool { return handles >= fewestHandles+handleSlack }

// A Handle is the number of one of the host's resources, or 0 once given up.
type Handle struct{ number int32 }

// MakeHandle takes ownership of a number.
func MakeHandle(number int32) *Handle {
	handle := new(Handle)
	handle.Set(number)
	return handle
}

// Set fills an empty handle.
func (h *Handle) Set(number int32) {
	h.number = number
	handles++
}

// Use lends the number.
func (h *Handle) Use() int32 {
	if h.number == 0 {
		panic(ErrClosed)
	}
	return h.number
}

// Take gives the number up.
func (h *Handle) Take() int32 {
	h.Use()
	return h.TakeOrNil()
}

// TakeOrNil gives the number up, or returns 0 if that has happened.
func (h *Handle) TakeOrNil() int32 {
	number := h.number
	if number != 0 {
		h.number = 0
		handles--
		fewestHandles = min(fewestHandles, handles)
	}
	return number
}

// AddCleanup is runtime.AddCleanup.
func AddCleanup[T, S any](owner *T, cleanup func(S), argument S) {
	runtime.AddCleanup(owner, cleanup, argument)
}
