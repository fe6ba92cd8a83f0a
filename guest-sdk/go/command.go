package sandplug

import (
	"bytes"
	"fmt"
	"time"

	processes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_processes"
	sandboxes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sandboxes"
	terminals "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_terminals"
)

// A Cmd is something to run in a sandbox, any number of times.
// [Sandbox.Command], [Sandbox.Shell] and [Session.Shell] make one. A zero field means the default.
type Cmd struct {
	// Env is set over the sandbox's own environment.
	Env map[string]string
	// SecretEnv has, for each variable, the name of a secret. Needs that secret's env.
	SecretEnv map[string]string
	// Dir is the working folder. Default: /home/user.
	Dir string
	// User runs it. Default: "user".
	User string
	// Stdin is the whole input.
	Stdin []byte
	// OpenStdin leaves the input open for [Process.Write], in place of Stdin.
	OpenStdin bool
	// Timeout kills the process and its children after this long. Default: never.
	Timeout time.Duration
	// MaxOutput is how many unread bytes are kept. Default and ceiling: limits.output.
	MaxOutput int
	// Shell runs the script of [Sandbox.Shell]. Default: "bash".
	Shell string
	// Login makes that shell read the login profile.
	Login bool
	// Retain has the provider keep its output for [Sandbox.Replay] until [Sandbox.Forget].
	// Default: only for a while after its end, if at all.
	Retain bool

	sandbox *Sandbox
	make    func() *processes.Command
}

// Command prepares to run a program, found on the PATH, with exactly these
// arguments. A program that does not exist exits with 127.
func (s *Sandbox) Command(program string, args ...string) *Cmd {
	return &Cmd{sandbox: s, make: func() *processes.Command { return processes.MakeCommand(program, args) }}
}

// Shell prepares to run a script.
func (s *Sandbox) Shell(script string) *Cmd {
	return &Cmd{sandbox: s, make: func() *processes.Command { return processes.CommandShell(script) }}
}

// Run runs the command to its end. A non-zero exit is a result, not an error.
func (c *Cmd) Run() (Result, error) {
	return newResult(withCommand(c, processes.Run))
}

// Output runs the command and returns its standard output. As in os/exec, an
// unsuccessful end is an [*ExitError]. Lost output is an error too.
func (c *Cmd) Output() ([]byte, error) {
	result, err := c.Run()
	switch {
	case err != nil:
	case !result.Success():
		err = &ExitError{result}
	case result.DroppedBytes > 0:
		err = errDropped()
	case result.Interrupted:
		err = errInterrupted()
	}
	return result.Stdout, err
}

// Start starts the command. It outlives the tool call, unless that is cancelled.
func (c *Cmd) Start() (*Process, error) {
	return newProcess(withCommand(c, processes.Spawn))
}

// TerminalOptions are the settings of a new terminal.
type TerminalOptions struct {
	// Rows and Cols are its size, in characters.
	Rows, Cols uint16
	// Raw passes bytes unchanged both ways: no echo, line editing or signal keys.
	Raw bool
}

// StartTerminal starts the command on a new terminal, whose input is always open.
func (c *Cmd) StartTerminal(o TerminalOptions) (*Process, error) {
	open := func(sandbox *sandboxes.Sandbox, command *processes.Command) result[*processes.Process] {
		options := terminals.MakeTerminalOptions(o.Rows, o.Cols)
		defer options.Drop()
		setUnlessZero(options.SetRaw, o.Raw)
		return terminals.Open(sandbox, command, options)
	}
	return newProcess(withCommand(c, open))
}

func withCommand[T any](c *Cmd, start func(*sandboxes.Sandbox, *processes.Command) result[T]) (zero T, _ error) {
	if c.OpenStdin && c.Stdin != nil {
		return zero, Failf(Invalid, "command.invalid", "set Stdin or OpenStdin, not both")
	}
	return ask(func() result[T] {
		command := c.make()
		defer command.Drop()
		setUnlessZero(command.SetCwd, c.Dir)
		setUnlessZero(command.SetUser, c.User)
		setUnlessZero(command.SetShell, c.Shell)
		setUnlessZero(command.SetLogin, c.Login)
		setUnlessZero(command.SetRetain, c.Retain)
		for name, value := range c.Env {
			command.SetEnv(name, value)
		}
		for name, secret := range c.SecretEnv {
			command.SetSecretEnv(name, secret)
		}
		if c.Stdin != nil {
			command.SetStdin(c.Stdin)
		}
		if c.OpenStdin {
			command.SetStdinOpen()
		}
		if c.Timeout != 0 {
			// One that is already over, as from time.Until, must not mean never.
			command.SetTimeoutMillis(max(1, millis(c.Timeout)))
		}
		if c.MaxOutput != 0 {
			command.SetMaxOutputBytes(clamp(c.MaxOutput))
		}
		return start(c.sandbox.handle, command)
	})
}

// An ExitStatus says how a process ended.
type ExitStatus struct {
	// Code is -1 if it was killed.
	Code int
	// Signal is the Linux number of the signal that killed it, or 0 if that is unknown.
	Signal int
	// TimedOut says that its timeout killed it.
	TimedOut bool
}

// Success reports whether it exited with 0.
func (s ExitStatus) Success() bool { return s.Code == 0 }

func newExitStatus(status processes.ExitStatus) ExitStatus {
	code := -1
	if status.Code.Present {
		code = int(status.Code.Value)
	}
	return ExitStatus{code, int(status.Signal.Value), status.TimedOut}
}

// A Result is how a process ended, and what it wrote.
type Result struct {
	ExitStatus
	// Stdout is also all of a terminal's output.
	Stdout, Stderr []byte
	// DroppedBytes is how much output there was no room to keep.
	DroppedBytes int64
	// Interrupted says that the connection broke on the way, so output may be missing.
	Interrupted bool
}

func newResult(output processes.Output, err error) (Result, error) {
	status := newExitStatus(output.Status)
	return Result{status, output.Stdout, output.Stderr, int64(output.DroppedBytes), output.Interrupted}, err
}

// An ExitError is an unsuccessful end, as reported by [Cmd.Output].
type ExitError struct{ Result }

// Error says how it ended, with the end of its standard error.
func (e *ExitError) Error() string {
	message := fmt.Sprintf("exit status %d", e.Code)
	if e.TimedOut {
		message = "timed out"
	} else if e.Code < 0 {
		message = "killed"
	}
	last := tail{capacity: 1024}
	last.push(bytes.TrimSpace(e.Stderr))
	if stderr, _ := last.take(); len(stderr) > 0 {
		message += ": " + string(stderr)
	}
	return message
}
