package main

import "sandplug.invalid/sandplug"

func copies(sandbox *sandplug.Sandbox, _ nothing) object {
	readAndClose := func(copied *sandplug.Sandbox, err error) string {
		defer must(copied, err).Close()
		return must(copied.Files().ReadText("f"))
	}
	check(sandbox.Files().WriteFile("f", []byte("a")))
	name := must(sandbox.Snapshot(sandplug.SnapshotOptions{Name: "one", Memory: sandplug.No}))
	check(sandbox.Files().WriteFile("f", []byte("b")))
	var forks []string
	for _, fork := range must(sandbox.Fork(2, sandplug.ForkOptions{})) {
		forks = append(forks, readAndClose(fork.Sandbox, fork.Err))
	}
	restored := readAndClose(sandplug.SandboxOptions{Snapshot: name}.Create())
	before := must(sandplug.ListSnapshots())
	check(sandplug.DeleteSnapshot(name))
	return object{"forks": forks, "restored": restored, "before": before, "after": must(sandplug.ListSnapshots())}
}

func volume(nothing) (object, error) {
	name := must(sandplug.CreateVolume(sandplug.VolumeOptions{Name: "data"}))
	files, hasFiles := sandplug.VolumeFiles(name), sandplug.Supports("volumes.files")
	if hasFiles {
		check(files.WriteFile("/x", []byte("in")))
	}
	sandbox := must(sandplug.SandboxOptions{Volumes: map[string]string{"/mnt/data": name}}.Create())
	seen := stdout(sandbox.Shell("cat /mnt/data/x; printf out > /mnt/data/y"))
	check(sandbox.Close())
	var written any
	if hasFiles {
		written = must(files.ReadText("/y"))
	}
	before := must(sandplug.ListVolumes())
	check(sandplug.DeleteVolume(name))
	return object{"seen": seen, "written": written, "before": before, "after": must(sandplug.ListVolumes())}, nil
}

func remember(nothing) (object, error) {
	check(sandplug.SetState("a/1", []byte("x")))
	swaps := []bool{
		must(sandplug.CompareAndSwapState("a/1", []byte("y"), []byte("z"))),
		must(sandplug.CompareAndSwapState("a/1", []byte("x"), []byte("z"))),
		must(sandplug.CompareAndSwapState("a/2", nil, []byte("w"))),
	}
	keys, value := must(sandplug.StateKeys("a/")), must(sandplug.GetState("a/1"))
	for _, key := range keys {
		check(sandplug.RemoveState(key))
	}
	removed := must(sandplug.GetState("a/1")) == nil
	return object{"swaps": swaps, "keys": keys, "value": string(value), "removed": removed}, nil
}
