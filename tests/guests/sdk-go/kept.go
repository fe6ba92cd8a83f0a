package main

import "sandplug.invalid/sandplug"

type keyInput struct {
	Key string `json:"key"`
}

func workspace(input keyInput) (object, error) {
	sandbox := must(sandplug.SandboxOptions{}.GetOrCreate(input.Key, func(fresh *sandplug.Sandbox) error {
		return errorOf(fresh.Shell("printf s >> log").Output())
	}))
	defer sandbox.Close()
	stdout(sandbox.Shell("printf u >> log"))
	log := must(sandbox.Files().ReadText("log"))
	return object{"id": sandbox.ID(), "log": log, "keys": must(sandplug.ListKeys())}, nil
}

func forget(input keyInput) (object, error) {
	claim := must(sandplug.ClaimKey(input.Key, patience))
	defer claim.Close()
	check(claim.Forget())
	return object{"keys": must(sandplug.ListKeys())}, nil
}

func borrow(nothing) (object, error) {
	desk := must(sandplug.LentSandbox("desk"))
	defer desk.Close()
	return object{
		"note":    must(desk.Files().ReadText("note")),
		"refused": code(desk.Destroy()),
		"other":   must(sandplug.LentSandbox("other")) != nil,
	}, nil
}
