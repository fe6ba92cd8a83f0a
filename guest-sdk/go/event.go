package sandplug

import processes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_processes"

// An Event is something that a process did: [Stdout], [Stderr], [Dropped],
// [Interrupted] or, last of all, its [ExitStatus].
type Event interface{ event() }

type (
	// Stdout is bytes from standard output or a terminal. They can end inside a character.
	Stdout []byte
	// Stderr is bytes from standard error.
	Stderr []byte
	// Dropped counts bytes that were lost here, because nobody read for too long.
	Dropped int64
	// Interrupted says that the connection broke here and was restored. Output may be missing.
	Interrupted struct{}
)

func (Stdout) event()      {}
func (Stderr) event()      {}
func (Dropped) event()     {}
func (Interrupted) event() {}
func (ExitStatus) event()  {}

func newEvent(event processes.ProcessEvent) Event {
	switch event.Tag() {
	case processes.ProcessEvent_Stdout:
		return Stdout(event.Stdout())
	case processes.ProcessEvent_Stderr:
		return Stderr(event.Stderr())
	case processes.ProcessEvent_Dropped:
		return Dropped(event.Dropped())
	case processes.ProcessEvent_Interrupted:
		return Interrupted{}
	default:
		return newExitStatus(event.Exited())
	}
}
