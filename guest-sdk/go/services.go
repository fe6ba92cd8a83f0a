package sandplug

import (
	"encoding/json"
	"time"

	services "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_services"
)

// Services are what only some vendors' sandboxes can do. Each returns the vendor's own JSON.
// An optional zero is left out.
type Services struct{ sandbox *Sandbox }

// Services returns what only some vendors' sandboxes can do.
func (s *Sandbox) Services() Services { return Services{s} }

func askJSON(call func() result[string]) (json.RawMessage, error) {
	answer, err := ask(call)
	return json.RawMessage(answer), err
}

// MCP returns its MCP endpoint. With servers, in the vendor's terms, it first starts a gateway.
func (s Services) MCP(servers json.RawMessage) (PortURL, error) {
	way, err := ask(func() result[services.PortUrl] { return services.Mcp(s.sandbox.handle, unlessZero(string(servers))) })
	return PortURL{way.Url, mapOf(way.Headers)}, err
}

// DockerStatus returns Docker's state, once it has started or after the wait.
func (s Services) DockerStatus(wait time.Duration) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.DockerStatus(s.sandbox.handle, millis(wait)) })
}

// PullVolume fetches what others have written to a mounted volume. Repeat a pending pull with its
// id.
func (s Services) PullVolume(volume string, requestID string, wait time.Duration) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.PullVolume(s.sandbox.handle, volume, requestID, millis(wait)) })
}

// ListVariables returns the variables that the provider's agent gives each command.
func (s Services) ListVariables() (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.ListVariables(s.sandbox.handle) })
}

// Measure returns what the sandbox uses now, by the provider's agent.
func (s Services) Measure() (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.Measure(s.sandbox.handle) })
}

// Concatenate joins files into one, and removes them.
func (s Services) Concatenate(sources []string, destination string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.Concatenate(s.sandbox.handle, sources, destination) })
}

// ListAttachedSecrets returns the platform secrets that it has, without their values.
func (s Services) ListAttachedSecrets() (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.ListAttachedSecrets(s.sandbox.handle) })
}

// AttachSecrets replaces its platform secrets. Each gets a variable of its own name.
func (s Services) AttachSecrets(names []string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.AttachSecrets(s.sandbox.handle, names) })
}

// ListExposedPorts returns the ports that have been given URLs. Needs [Ports].
func (s Services) ListExposedPorts() (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.ListExposedPorts(s.sandbox.handle) })
}

// UnexposePort takes a port's URL away, until it is asked for again. Needs [Ports].
func (s Services) UnexposePort(port uint16) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.UnexposePort(s.sandbox.handle, port) })
}

// ListDesktopHelpers returns the state of each process that makes up the desktop.
func (s Services) ListDesktopHelpers() (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.ListDesktopHelpers(s.sandbox.handle) })
}

// RestartDesktopHelper restarts one of the desktop's processes.
func (s Services) RestartDesktopHelper(name string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.RestartDesktopHelper(s.sandbox.handle, name) })
}

// ReadDesktopHelperLog returns the standard output of one of the desktop's processes, or its
// errors.
func (s Services) ReadDesktopHelperLog(name string, stderr bool) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.ReadDesktopHelperLog(s.sandbox.handle, name, stderr) })
}

// ReadNodeTree returns the accessibility tree of focused, all, or with pid of that process.
func (s Services) ReadNodeTree(scope string, pid int, maxDepth int) (json.RawMessage, error) {
	return askJSON(func() result[string] {
		return services.ReadNodeTree(s.sandbox.handle, scope, unlessZero(clamp(pid)), unlessZero(clamp(maxDepth)))
	})
}

// FindNodes returns the accessibility nodes in such a scope that have this role, and this text in
// their names.
func (s Services) FindNodes(scope string, pid int, role string, name string) (json.RawMessage, error) {
	return askJSON(func() result[string] {
		return services.FindNodes(s.sandbox.handle, scope, unlessZero(clamp(pid)), unlessZero(role), unlessZero(name))
	})
}

// FocusNode gives an accessibility node the focus.
func (s Services) FocusNode(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.FocusNode(s.sandbox.handle, id) })
}

// InvokeNode does one of a node's actions, or its first.
func (s Services) InvokeNode(id string, action string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.InvokeNode(s.sandbox.handle, id, unlessZero(action)) })
}

// SetNodeValue replaces the text of a node.
func (s Services) SetNodeValue(id string, value string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.SetNodeValue(s.sandbox.handle, id, value) })
}

// StartRecording starts to record the screen.
func (s Services) StartRecording(label string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.StartRecording(s.sandbox.handle, unlessZero(label)) })
}

// StopRecording ends a recording. Its filePath is then a file of the sandbox.
func (s Services) StopRecording(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.StopRecording(s.sandbox.handle, id) })
}

// ListRecordings returns all recordings.
func (s Services) ListRecordings() (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.ListRecordings(s.sandbox.handle) })
}

// GetRecording returns one recording.
func (s Services) GetRecording(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.GetRecording(s.sandbox.handle, id) })
}

// DeleteRecording deletes a recording and its file.
func (s Services) DeleteRecording(id string) (json.RawMessage, error) {
	return askJSON(func() result[string] { return services.DeleteRecording(s.sandbox.handle, id) })
}
