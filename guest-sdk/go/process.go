package sandplug

import (
	"io"
	"iter"
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	processes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_processes"
	terminals "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_terminals"
	waiting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_waiting"
)

// A Process is a connection to a process or a terminal, and an [io.ReadWriteCloser].
type Process struct {
	handle *processes.Process
	id     string
	stderr tail
	closed bool
}

func newProcess(handle *processes.Process, err error) (*Process, error) {
	if err != nil {
		return nil, err
	}
	return &Process{handle: handle, id: handle.Id(), stderr: tail{capacity: chunkBytes}}, nil
}

// ProcessInfo describes a running process or terminal.
type ProcessInfo struct {
	ID string
	// Args is its program and arguments.
	Args []string
	// Session is the id of the shell session that it runs in, if any.
	Session string
}

// Processes lists the running processes that commands started.
func (s *Sandbox) Processes() ([]ProcessInfo, error) {
	return listed(func() result[[]processes.ProcessInfo] { return processes.ListProcesses(s.handle) })
}

// Terminals lists the running terminals.
func (s *Sandbox) Terminals() ([]ProcessInfo, error) {
	return listed(func() result[[]processes.ProcessInfo] { return terminals.ListTerminals(s.handle) })
}

func listed(list func() result[[]processes.ProcessInfo]) ([]ProcessInfo, error) {
	found, err := ask(list)
	return convert(found, func(p processes.ProcessInfo) ProcessInfo { return ProcessInfo{p.Id, p.Argv, p.Session.Value} }), err
}

// Attach connects to a running process, for its output from now on.
func (s *Sandbox) Attach(id string) (*Process, error) {
	return newProcess(ask(func() result[*processes.Process] { return processes.Attach(s.handle, id) }))
}

// AttachTerminal connects to a running terminal, for its output from now on.
func (s *Sandbox) AttachTerminal(id string) (*Process, error) {
	return newProcess(ask(func() result[*processes.Process] { return terminals.Attach(s.handle, id) }))
}

// Replay connects to a process, running or ended, for its output from the start.
// What the provider no longer has is [Interrupted].
func (s *Sandbox) Replay(id string) (*Process, error) {
	return newProcess(ask(func() result[*processes.Process] { return processes.Replay(s.handle, id) }))
}

// Forget kills a process, and discards its output. It succeeds if there is none.
func (s *Sandbox) Forget(id string) error {
	return errorOf(ask(func() done { return processes.Forget(s.handle, id) }))
}

// ID returns what [Sandbox.Attach] or [Sandbox.AttachTerminal] takes.
func (p *Process) ID() string { return p.id }

// Read reads standard output, and fails where some was lost. It sets the last
// MiB of standard error aside for [Process.Finish]. To follow both as they
// come, use [Process.Events] instead.
func (p *Process) Read(buffer []byte) (int, error) {
	for len(buffer) > 0 {
		event, err := p.next(min(len(buffer), chunkBytes))
		if err != nil {
			return 0, err
		}
		switch event := event.(type) {
		case Stdout:
			return copy(buffer, event), nil
		case Stderr:
			p.stderr.push(event)
		case Dropped:
			return 0, errDropped()
		case Interrupted:
			return 0, errInterrupted()
		case ExitStatus:
			return 0, io.EOF
		}
	}
	return 0, nil
}

func errDropped() error {
	return Failf(Limit, "process.output-lost", "output was dropped; read it sooner, or raise limits.output")
}

func errInterrupted() error {
	return Failf(Unavailable, "process.output-lost", "the connection broke, and output may be missing")
}

// Write sends input. It waits while the process is not reading.
func (p *Process) Write(bytes []byte) (int, error) { return writeChunks(bytes, p.handle.Write) }

// CloseStdin ends the input. A terminal has no such thing: send it byte 4.
func (p *Process) CloseStdin() error { return errorOf(ask(p.handle.CloseStdin)) }

// Resize changes the size of its terminal, and tells the program.
func (p *Process) Resize(rows, cols uint16) error {
	return errorOf(ask(func() done { return terminals.Resize(p.handle, rows, cols) }))
}

// A Signal is for a process and its children.
type Signal uint8

// The signals.
const (
	SIGHUP  = Signal(processes.Signal_Hangup)
	SIGINT  = Signal(processes.Signal_Interrupt)
	SIGQUIT = Signal(processes.Signal_Quit)
	SIGKILL = Signal(processes.Signal_Kill)
	SIGUSR1 = Signal(processes.Signal_User1)
	SIGUSR2 = Signal(processes.Signal_User2)
	SIGTERM = Signal(processes.Signal_Terminate)
)

// Signal signals it and its children. It succeeds if they have already ended.
func (p *Process) Signal(signal Signal) error {
	if signal > SIGTERM {
		return Failf(Invalid, "signal.invalid", "%d is not a signal; use one such as sandplug.SIGTERM", signal)
	}
	return errorOf(ask(func() done { return p.handle.SendSignal(uint8(signal)) }))
}

// Kill sends SIGKILL.
func (p *Process) Kill() error { return p.Signal(SIGKILL) }

// Wait waits for the end, and leaves the output to be read.
func (p *Process) Wait() (ExitStatus, error) {
	status, err := forever(p.handle.Wait)
	return newExitStatus(status), err
}

// WaitTimeout is like [Process.Wait], but gives up after timeout.
func (p *Process) WaitTimeout(timeout time.Duration) (_ ExitStatus, ended bool, _ error) {
	status, err := ask(func() result[abi.Option[processes.ExitStatus]] { return p.handle.Wait(millis(timeout)) })
	return newExitStatus(status.Value), status.Present, err
}

// Finish waits for the end, and returns the output that has not been read. An
// open input stays open. After an error, what had arrived can still be read.
func (p *Process) Finish() (Result, error) {
	result, err := newResult(ask(p.handle.Finish))
	if err == nil {
		earlier, dropped := p.stderr.take()
		result.Stderr = append(earlier, result.Stderr...)
		result.DroppedBytes += dropped
	}
	return result, err
}

// Close detaches, and leaves the process running.
// What it writes until the next attach is lost.
func (p *Process) Close() error {
	if !p.closed {
		p.closed = true
		p.handle.Detach()
		p.handle.Drop()
	}
	return nil
}

// Exit is for [WaitAny], and is ready once the process has ended.
func (p *Process) Exit() Waitable { return exit{p} }

type exit struct{ process *Process }

func (e exit) subscribe() *waiting.Waitable { return e.process.handle.SubscribeExit() }

func (p *Process) subscribe() *waiting.Waitable { return p.handle.Subscribe() }

// Events yields what the process does, up to its [ExitStatus] or an error.
func (p *Process) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for {
			event, err := p.next(chunkBytes)
			if _, ended := event.(ExitStatus); !yield(event, err) || ended || err != nil {
				return
			}
		}
	}
}

// NextEvent returns the next event, with at most maxBytes of output, or nil
// after timeout. The [ExitStatus] repeats for ever.
func (p *Process) NextEvent(maxBytes int, timeout time.Duration) (Event, error) {
	event, err := ask(func() result[abi.Option[processes.ProcessEvent]] {
		return p.handle.Read(clamp(maxBytes), millis(timeout))
	})
	if !event.Present {
		return nil, err
	}
	return newEvent(event.Value), nil
}

func (p *Process) next(maxBytes int) (Event, error) {
	for {
		if event, err := p.NextEvent(maxBytes, Forever); event != nil || err != nil {
			return event, err
		}
	}
}
