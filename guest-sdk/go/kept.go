package sandplug

import (
	"errors"
	"time"

	kept "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_kept"
)

// GetOrCreate returns the sandbox that is kept under key, running. If there is none, it
// creates one with these options, runs setup unless that is nil, and keeps it. If setup
// fails, the new sandbox is destroyed. Others who ask for the key meanwhile wait their turn.
//
// A kept sandbox that has ended fails with the code "sandbox.lost", until [Claim.Forget].
func (o SandboxOptions) GetOrCreate(key string, setup func(*Sandbox) error) (*Sandbox, error) {
	claim, err := ClaimKey(key, Forever)
	if err != nil {
		return nil, err
	}
	defer claim.Close()

	sandbox, err := claim.Existing()
	if err != nil {
		return nil, err
	}
	if sandbox != nil {
		return readyOrClosed(sandbox, sandbox.Resume)
	}
	if sandbox, err = o.Create(); err != nil {
		return nil, err
	}
	return readyOrClosed(sandbox, func() error {
		if setup != nil {
			if err := setup(sandbox); err != nil {
				return err
			}
		}
		return claim.Keep(sandbox)
	})
}

// readyOrClosed closes the sandbox if prepare fails or panics.
func readyOrClosed(sandbox *Sandbox, prepare func() error) (ready *Sandbox, err error) {
	defer func() {
		if ready == nil {
			err = errors.Join(err, sandbox.Close())
		}
	}()
	if err := prepare(); err != nil {
		return nil, err
	}
	return sandbox, nil
}

// ListKeys returns the keys of the scope's kept sandboxes, in order, lost ones included.
func ListKeys() ([]string, error) { return ask(kept.ListKeys) }

// A Claim is the sole right to a key, among all instances of the scope: the plugin's
// name and the tenant. It lasts until it is closed, or the tool call ends.
type Claim struct {
	handle *kept.Claim
	closed bool
}

// ClaimKey claims a key of up to 128 bytes. If another still holds it after
// timeout, or this instance does, that fails with the code "claim.held".
func ClaimKey(key string, timeout time.Duration) (*Claim, error) {
	handle, err := ask(func() result[*kept.Claim] { return kept.ClaimKey(key, millis(timeout)) })
	if err != nil {
		return nil, err
	}
	return &Claim{handle: handle}, nil
}

// Existing returns the sandbox under the key, which may be resting, or nil.
// One that has ended fails with the code "sandbox.lost", until Forget or Keep.
func (c *Claim) Existing() (*Sandbox, error) { return sandboxIfAny(ask(c.handle.Existing)) }

// Keep makes one of the instance's own sandboxes outlive it, under the key, and
// destroys what was there. From then on [Sandbox.Close] leaves it alive.
func (c *Claim) Keep(sandbox *Sandbox) error {
	_, err := ask(func() done { return c.handle.Keep(sandbox.handle) })
	if err == nil {
		delete(owned, sandbox.id)
	}
	return err
}

// Forget destroys the sandbox under the key, if there is one, and frees the key.
func (c *Claim) Forget() error { return errorOf(ask(c.handle.Forget)) }

// Close releases the key to others.
func (c *Claim) Close() error {
	if !c.closed {
		c.closed = true
		c.handle.Release()
		c.handle.Drop()
	}
	return nil
}
