package main

import "sandplug.invalid/sandplug"

type settings struct {
	Greeting *string `json:"greeting" description:"What to say."`
	Times    *uint32 `json:"times"`
}

var configured = sandplug.NewTool("configured", "Returns its settings.",
	func(nothing) (settings, error) { return sandplug.ReadSettings(settings{}) }).
	WithHint(sandplug.ReadOnly, true).
	WithHint(sandplug.OpenWorld, false).
	WithNeeds(sandplug.State, sandplug.FolderRead("data"))
