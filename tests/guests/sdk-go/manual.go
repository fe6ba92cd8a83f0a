package main

import "sandplug.invalid/sandplug"

// Report stands for a tool's result.
type Report struct{}

// Lasting is the manual's code. It is only compiled.
func Lasting() (Report, error) {
	options := sandplug.SandboxOptions{Timers: sandplug.Timers{OnTimeout: sandplug.Pause}}
	sandbox, err := options.GetOrCreate("workspace", func(fresh *sandplug.Sandbox) error {
		_, err := fresh.Shell("git init project").Output()
		return err
	})
	if err != nil {
		return Report{}, err
	}
	defer sandbox.Close()
	return Report{}, nil
}
