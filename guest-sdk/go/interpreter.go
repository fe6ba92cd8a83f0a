package sandplug

import (
	"time"

	"sandplug.invalid/sandplug/internal/abi"
	interpreter "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_interpreter"
	waiting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_waiting"
)

// CellOptions say where a cell runs: by default in the context that all such cells of Python share.
type CellOptions struct {
	// Language has a shared context of its own.
	Language string
	// Context is the id of one.
	Context string
	// Isolated runs it in a new context, which ends with it.
	Isolated bool
	// Timeout interrupts it, which keeps the variables.
	Timeout time.Duration
}

// A CodeContext is a kernel with variables of its own.
type CodeContext struct{ ID, Language, Dir string }

// A CellResult is something that a cell showed.
type CellResult struct {
	// IsMain says that it is the value of the cell's last expression.
	IsMain bool
	// Formats has its content by media type, such as "text/plain" or "image/png".
	Formats map[string][]byte
}

// A CellError is an exception that ended a cell.
type CellError struct{ Name, Message, Traceback string }

// A CellEnd says how a cell ended.
type CellEnd struct {
	// Error is the exception, unless it was the interrupt.
	Error                 *CellError
	Interrupted, TimedOut bool
	// StateLost says that the kernel died or had to be replaced, so that its variables are lost.
	StateLost bool
}

// An Execution is what a finished cell gave.
type Execution struct {
	CellEnd
	Stdout, Stderr []byte
	Results        []CellResult
	// DroppedBytes is how much there was no room to keep.
	DroppedBytes int64
}

// Text returns the value of its last expression.
func (e Execution) Text() string {
	for _, shown := range e.Results {
		if shown.IsMain {
			return string(shown.Formats["text/plain"])
		}
	}
	return ""
}

// A CellEvent is [Stdout], [Stderr], a [CellResult], [Dropped] or, at last, a [CellEnd].
type CellEvent interface{ isCellEvent() }

func (Stdout) isCellEvent()     {}
func (Stderr) isCellEvent()     {}
func (CellResult) isCellEvent() {}
func (Dropped) isCellEvent()    {}
func (CellEnd) isCellEvent()    {}

// A Cell runs, or waits for its turn.
type Cell struct{ handle *interpreter.Cell }

// RunCode runs a cell to its end. An exception is a result. It needs [Processes].
func (s *Sandbox) RunCode(code string, o CellOptions) (Execution, error) {
	cell, err := s.StartCode(code, o)
	if err != nil {
		return Execution{}, err
	}
	defer cell.Close()
	return cell.Finish()
}

// StartCode starts a cell, to follow its output or to interrupt it.
func (s *Sandbox) StartCode(code string, o CellOptions) (*Cell, error) {
	handle, err := ask(func() result[*interpreter.Cell] {
		options := interpreter.MakeCellOptions(code)
		defer options.Drop()
		setUnlessZero(options.SetLanguage, o.Language)
		setUnlessZero(options.SetContext, o.Context)
		setUnlessZero(options.SetIsolated, o.Isolated)
		setUnlessZero(options.SetTimeoutMillis, millis(o.Timeout))
		return interpreter.StartCell(s.handle, options)
	})
	if err != nil {
		return nil, err
	}
	return &Cell{handle}, nil
}

// NextEvent returns the next event, or nil after timeout. The [CellEnd] repeats for ever.
func (c *Cell) NextEvent(timeout time.Duration) (CellEvent, error) {
	next, err := ask(func() result[abi.Option[interpreter.CellEvent]] { return c.handle.Read(millis(timeout)) })
	if !next.Present {
		return nil, err
	}
	switch event := next.Value; event.Tag() {
	case interpreter.CellEvent_Stdout:
		return Stdout(event.Stdout()), nil
	case interpreter.CellEvent_Stderr:
		return Stderr(event.Stderr()), nil
	case interpreter.CellEvent_Shown:
		return newCellResult(event.Shown()), nil
	case interpreter.CellEvent_Dropped:
		return Dropped(event.Dropped()), nil
	default:
		return newCellEnd(event.Ended()), nil
	}
}

// Finish waits for the end, and returns what has not been read.
func (c *Cell) Finish() (Execution, error) {
	run, err := ask(c.handle.Finish)
	return Execution{newCellEnd(run.End), run.Stdout, run.Stderr, convert(run.Results, newCellResult), int64(run.DroppedBytes)}, err
}

// Interrupt stops it as Ctrl-C would, which keeps the variables.
func (c *Cell) Interrupt() error {
	return errorOf(ask(func() (nothing done) {
		c.handle.Interrupt()
		return nothing
	}))
}

// Close lets go of it, and interrupts it if it still runs.
func (c *Cell) Close() error {
	c.handle.Drop()
	return nil
}

func (c *Cell) subscribe() *waiting.Waitable { return c.handle.Subscribe() }

// CreateContext starts a kernel in dir, by default /home/user.
func (s *Sandbox) CreateContext(language, dir string) (CodeContext, error) {
	created, err := ask(func() result[interpreter.Context] {
		return interpreter.CreateContext(s.handle, language, unlessZero(dir))
	})
	return newContext(created), err
}

// Contexts lists its contexts, the shared ones included.
func (s *Sandbox) Contexts() ([]CodeContext, error) {
	all, err := ask(func() result[[]interpreter.Context] { return interpreter.ListContexts(s.handle) })
	return convert(all, newContext), err
}

// RestartContext gives a context a new kernel, with no variables.
func (s *Sandbox) RestartContext(id string) error {
	return errorOf(ask(func() done { return interpreter.RestartContext(s.handle, id) }))
}

// RemoveContext ends a context. It succeeds if there is none.
func (s *Sandbox) RemoveContext(id string) error {
	return errorOf(ask(func() done { return interpreter.RemoveContext(s.handle, id) }))
}

func newContext(it interpreter.Context) CodeContext { return CodeContext{it.Id, it.Language, it.Cwd} }

func newCellResult(shown interpreter.CellResult) CellResult {
	formats := make(map[string][]byte, len(shown.Formats))
	for _, format := range shown.Formats {
		formats[format.F0] = format.F1
	}
	return CellResult{shown.IsMain, formats}
}

func newCellEnd(end interpreter.CellEnd) CellEnd {
	ended := CellEnd{nil, end.Interrupted, end.TimedOut, end.StateLost}
	if end.Exception.Present {
		ended.Error = (*CellError)(&end.Exception.Value)
	}
	return ended
}
