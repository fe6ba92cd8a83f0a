package sandplug

import (
	"errors"
	"io/fs"

	processes "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_processes"
	sessions "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sessions"
)

// A Session is a bash whose scripts run in turn, and share a working folder,
// variables and functions. It lasts through a pause. A stop may end it, and so may
// exit or a script that is killed. Scripts then fail with the code "session.not-found".
type Session struct {
	sandbox *Sandbox
	id      string
}

// SessionOptions are the settings of a new session. A zero field means the default.
type SessionOptions struct {
	// Dir is where it starts. Default: /home/user.
	Dir string
	// Env is set over the sandbox's own environment.
	Env map[string]string
}

// OpenSession opens a new session.
func (s *Sandbox) OpenSession(o SessionOptions) (*Session, error) {
	id, err := ask(func() result[string] {
		options := sessions.MakeSessionOptions()
		defer options.Drop()
		setUnlessZero(options.SetCwd, o.Dir)
		for name, value := range o.Env {
			options.SetEnv(name, value)
		}
		return sessions.OpenSession(s.handle, options)
	})
	if err != nil {
		return nil, err
	}
	return s.Session(id), nil
}

// Session returns one that was opened earlier. Its first script shows whether it is still open.
func (s *Sandbox) Session(id string) *Session { return &Session{s, id} }

// ID returns what [Sandbox.Session] takes.
func (s *Session) ID() string { return s.id }

// Shell prepares to run a script in the session. Of the fields of the [Cmd],
// only Timeout, MaxOutput and Retain may be set.
func (s *Session) Shell(script string) *Cmd {
	return &Cmd{sandbox: s.sandbox, make: func() *processes.Command {
		command := processes.CommandShell(script)
		command.SetSession(s.id)
		return command
	}}
}

// Close ends the session, and kills its running scripts. It succeeds if the session
// has ended, also with its sandbox.
func (s *Session) Close() error {
	_, err := ask(func() done { return sessions.CloseSession(s.sandbox.handle, s.id) })
	// A kept or lent sandbox that was only let go of still has the session.
	if s.sandbox.destroyed || errors.Is(err, Gone) && !errors.Is(err, fs.ErrClosed) {
		return nil
	}
	return err
}
