package sandplug

import (
	"encoding/json"

	servers "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_language_servers"
)

// A LanguageServer runs until it is closed. Relative paths start at its root.
type LanguageServer struct{ handle *servers.LanguageServer }

// A Completion has a Label, the protocol's Kind, and a Detail.
type Completion = servers.Completion

// A Definition has a Name, the protocol's Kind, and its Path and Line, from 0.
type Definition = servers.Definition

// LanguageServer starts a server, such as pylsp, for the project in the folder root.
func (s *Sandbox) LanguageServer(argv []string, root string) (*LanguageServer, error) {
	handle, err := ask(func() result[*servers.LanguageServer] { return servers.StartServer(s.handle, argv, root) })
	if err != nil {
		return nil, err
	}
	return &LanguageServer{handle}, nil
}

// OpenFile tells it a file's text, or with none what is on disk. language is such as python.
func (l *LanguageServer) OpenFile(path string, language string, content string) error {
	return errorOf(ask(func() done { return l.handle.OpenFile(path, language, unlessZero(content)) }))
}

// CloseFile has it go by the file on disk again.
func (l *LanguageServer) CloseFile(path string) error {
	return errorOf(ask(func() done { return l.handle.CloseFile(path) }))
}

// Completions returns what could be typed at a line and a UTF-16 column, both from 0.
func (l *LanguageServer) Completions(path string, line int, column int) ([]Completion, error) {
	return ask(func() result[[]Completion] { return l.handle.Completions(path, clamp(line), clamp(column)) })
}

// DocumentSymbols returns what a file defines, at any depth.
func (l *LanguageServer) DocumentSymbols(path string) ([]Definition, error) {
	return ask(func() result[[]Definition] { return l.handle.DocumentSymbols(path) })
}

// WorkspaceSymbols returns what the project defines under a name like query.
func (l *LanguageServer) WorkspaceSymbols(query string) ([]Definition, error) {
	return ask(func() result[[]Definition] { return l.handle.WorkspaceSymbols(query) })
}

// Request makes any other request of the protocol.
func (l *LanguageServer) Request(method string, params json.RawMessage) (json.RawMessage, error) {
	return askJSON(func() result[string] { return l.handle.Request(method, string(params)) })
}

// Close ends it.
func (l *LanguageServer) Close() error {
	l.handle.Drop()
	return nil
}
