// Package abi is what the generated bindings stand on.
//
// It takes the place of the generator's support module, which keeps all that
// the host returns until the next tool call, and lets the garbage collector run
// while the host is writing a result. It also stands in for the two names that
// the bindings use from package runtime, Pinner and AddCleanup.
//
// WebAssembly has one thread, and goroutines switch only where they block or
// allocate, so nothing here needs a lock.
package abi

import (
	"errors"
	"runtime"
	"unicode/utf8"
	"unsafe"
)

// ErrNotText is the panic for a string that the host would trap on.
var ErrNotText = errors.New("a name, path, argument or value is not UTF-8 text")

// heapCheckBytes is how much may arrive between two looks at the heap.
const heapCheckBytes = 1 << 20

var (
	kept      []any   // memory that only the host's integers point to
	calls     int     // host calls that have not finished reading their results
	received  uintptr // bytes since the last look at the heap
	heapReady bool
)

func init() { heapReady = true }

// A Pinner keeps the arguments and results of one host call alive.
// Go's heap never moves, so a reference is enough.
type Pinner struct{ active bool }

// Pin keeps pointer until no host call is under way.
func (p *Pinner) Pin(pointer any) {
	if !p.active {
		p.active = true
		calls++
	}
	kept = append(kept, pointer)
}

// Unpin ends the call. By now its results are ordinary Go values.
func (p *Pinner) Unpin() {
	if p.active {
		p.active = false
		calls--
	}
	Unpin()
}

// Unpin lets go of what the host has written, and catches up on collection.
func Unpin() {
	if calls > 0 {
		return
	}
	clear(kept)
	kept = kept[:0]
	if heapIsDue() || handlesAreDue() {
		runtime.GC()
		runtime.Gosched() // lets the cleanups drop forgotten handles
		fewestHandles = handles
	}
}

// heapIsDue makes the check that the runtime could not make in realloc.
func heapIsDue() bool {
	if received < heapCheckBytes {
		return false
	}
	received = 0
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return heap.HeapAlloc >= heap.NextGC
}

// Allocate returns pinned memory that suits any alignment.
func Allocate(pinner interface{ Pin(any) }, size, _ uintptr) unsafe.Pointer {
	pointer := allocate(size)
	pinner.Pin(pointer)
	return pointer
}

func allocate(size uintptr) unsafe.Pointer {
	// Never empty: the address that Go gives to empty slices need not be aligned.
	return unsafe.Pointer(&make([]uint64, max(1, (size+7)/8))[0])
}

// StringData is unsafe.StringData for a string that goes to the host.
func StringData(text string) *byte {
	if !utf8.ValidString(text) {
		panic(ErrNotText)
	}
	return unsafe.StringData(text)
}

// realloc gives the host room for a result, or for a tool's input.
//
// Calling the host from here is a trap, and the collector does: it reads clocks
// and runs other goroutines. A pinned goroutine neither starts a collection,
// assists one, nor yields. The allocator also times itself when the heap grows,
// so the adapter answers with its last reading meanwhile.
//
//go:wasmexport cabi_realloc
func realloc(old unsafe.Pointer, oldSize, _, size uintptr) unsafe.Pointer {
	if !heapReady {
		return sbrk(size) // for the WASI adapter's own stack and state
	}
	procPin()
	pauseClock(true)
	pointer := allocate(size)
	copy(unsafe.Slice((*byte)(pointer), size), unsafe.Slice((*byte)(old), oldSize))
	kept = append(kept, pointer)
	received += size
	pauseClock(false)
	procUnpin()
	return pointer
}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)
