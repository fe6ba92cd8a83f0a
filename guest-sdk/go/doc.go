// Package sandplug is for writing Sandplug plugins: tools that drive Linux sandboxes.
//
// A plugin is a program whose main function calls [Export]. [NewTool] makes a
// tool of a typed function, and [CreateSandbox] gives it a machine to work on.
//
// A plugin has one thread. Goroutines work, but a call to the host blocks them
// all, and none runs between tool calls. Use [WaitAny] to keep several things
// in flight.
package sandplug

const (
	// chunkBytes is how much a stream moves in one host call.
	chunkBytes = 1 << 20
	// maxCallBytes is the most that any host call moves.
	maxCallBytes = 16 << 20
)
