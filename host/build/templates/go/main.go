package main

import (
	"strconv"
	"strings"

	"sandplug.invalid/sandplug"
)

func main() {
	sandplug.Export(sandplug.Plugin{
		Name:         "__plugin__",
		Version:      "0.1.0",
		Capabilities: []sandplug.Capability{sandplug.Sandboxes, sandplug.Processes},
		Tools:        []sandplug.Tool{sandplug.NewTool("count", "Counts the words in a text.", count)},
	})
}

type Input struct {
	Text string `json:"text" description:"The text to count."`
}

type Count struct {
	Words int `json:"words"`
}

func count(input Input) (Count, error) {
	sandbox, err := sandplug.CreateSandbox()
	if err != nil {
		return Count{}, err
	}
	defer sandbox.Close()

	wc := sandbox.Command("wc", "-w")
	wc.Stdin = []byte(input.Text)
	output, err := wc.Output()
	if err != nil {
		return Count{}, err
	}
	words, err := strconv.Atoi(strings.TrimSpace(string(output)))
	return Count{words}, err
}
