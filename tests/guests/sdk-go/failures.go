package main

import (
	"errors"
	"fmt"
	"io/fs"

	"sandplug.invalid/sandplug"
)

const forbidden = "/tmp/forbidden"

func denial(sandbox *sandplug.Sandbox, _ nothing) object {
	denied := failure(sandbox.Files().WriteFile(forbidden, []byte("x")))
	return object{"kind": denied.Kind, "code": denied.Code, "written": must(sandbox.Files().Exists(forbidden))}
}

type failInput struct {
	How string `json:"how" enum:"denied,denied-io,custom,plain"`
}

func fail(sandbox *sandplug.Sandbox, input failInput) object {
	denied := sandbox.Files().WriteFile(forbidden, []byte("x"))
	check(map[string]error{
		"denied":    fmt.Errorf("while saving: %w", denied),
		"denied-io": &fs.PathError{Op: "while", Path: "saving", Err: denied},
		"custom":    sandplug.Failf(sandplug.Conflict, "scenario.busy", "try later"),
		"plain":     errors.New("it broke"),
	}[input.How])
	return nil
}

func crash(*sandplug.Sandbox, nothing) object { panic("on purpose") }
