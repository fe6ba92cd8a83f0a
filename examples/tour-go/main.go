// A file, a command and a terminal, from Go.
package main

import (
	"fmt"
	"io"
	"strings"

	"sandplug.invalid/sandplug"
)

func main() {
	sandplug.Export(sandplug.Plugin{
		Name:        "tour-go",
		Version:     "0.1.0",
		Description: "A file, a command and a terminal, from Go",
		Capabilities: []sandplug.Capability{
			sandplug.Sandboxes, sandplug.Processes, sandplug.Terminals, sandplug.FilesWrite,
		},
		Tools: []sandplug.Tool{
			sandplug.NewTool("tour", "Measures a text with the sandbox's own tools, and asks a terminal for its size.", tour),
		},
	})
}

type Input struct {
	Text string `json:"text" description:"Any text."`
}

type Tour struct {
	Bytes        int    `json:"bytes" description:"The size of the text, by wc."`
	SHA256       string `json:"sha256" description:"Its hash, by sha256sum."`
	TerminalSize string `json:"terminal_size" description:"Rows and columns, by stty."`
}

func tour(input Input) (seen Tour, _ error) {
	sandbox, err := sandplug.CreateSandbox()
	if err != nil {
		return seen, err
	}
	defer sandbox.Close()

	if err := sandbox.Files().WriteFile("text", []byte(input.Text)); err != nil {
		return seen, err
	}
	measures, err := sandbox.Shell("wc -c < text && sha256sum text").Output()
	if err != nil {
		return seen, err
	}
	if _, err := fmt.Sscan(string(measures), &seen.Bytes, &seen.SHA256); err != nil {
		return seen, fmt.Errorf("reading %q: %w", measures, err)
	}

	terminal, err := sandbox.Command("stty", "size").StartTerminal(sandplug.TerminalOptions{Rows: 24, Cols: 80})
	if err != nil {
		return seen, err
	}
	defer terminal.Close()
	size, err := io.ReadAll(terminal)
	seen.TerminalSize = strings.TrimSpace(string(size))
	return seen, err
}
