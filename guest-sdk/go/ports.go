package sandplug

import (
	"time"

	ports "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_ports"
)

// SandboxPorts are the TCP ports of one sandbox.
type SandboxPorts struct{ sandbox *Sandbox }

// Ports returns the way to the sandbox's servers.
func (s *Sandbox) Ports() SandboxPorts { return SandboxPorts{s} }

// List returns the ports that its programs listen on, in order.
func (p SandboxPorts) List() ([]uint16, error) {
	return ask(func() result[[]uint16] { return ports.ListPorts(p.sandbox.handle) })
}

// Wait waits until a program listens on a port, and reports false after timeout.
func (p SandboxPorts) Wait(port uint16, timeout time.Duration) (bool, error) {
	return ask(func() result[bool] { return ports.WaitForPort(p.sandbox.handle, port, millis(timeout)) })
}

// A PortURL is the way to a port.
type PortURL struct {
	// URL is the scheme, host and port, with no slash at the end.
	URL string
	// Headers go on every request. For a private port, they hold its token.
	Headers map[string]string
}

// URL says where HTTP and WebSocket requests reach a port, whether or not it listens yet.
func (p SandboxPorts) URL(port uint16) (PortURL, error) {
	way, err := ask(func() result[ports.PortUrl] { return ports.UrlOf(p.sandbox.handle, port) })
	return PortURL{way.Url, mapOf(way.Headers)}, err
}
