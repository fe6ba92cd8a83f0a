package main

import (
	"bytes"
	"io"
	"strings"

	"sandplug.invalid/sandplug"
)

func names(entries []sandplug.Entry, err error) (all []string) {
	for _, entry := range must(entries, err) {
		all = append(all, entry.Name)
	}
	return all
}

// cycle counts from 0 up to period, again and again.
func cycle(size, period int) []byte {
	content := make([]byte, size)
	for i := range content {
		content[i] = byte(i % period)
	}
	return content
}

func files(sandbox *sandplug.Sandbox, _ nothing) object {
	const script = "d/sub/café 🦀"
	files := sandbox.Files()
	check(files.WriteFile("d/bytes", cycle(256, 256)))
	check(files.WriteMany(
		sandplug.NewFile{Path: script, Content: []byte("héllo"), Mode: 0o755},
		sandplug.NewFile{Path: "d/empty"},
	))
	check(files.Rename("d/empty", "d/moved"))
	check(files.Chmod("d/moved", 0o600))
	maker := files
	if sandplug.Supports("files.user") {
		maker = files.As("root")
	}
	check(maker.MkdirAll("d/made"))
	made := must(files.Stat("d/made")).Mode.IsDir()
	check(files.Remove("d/made"))
	many := must(files.ReadMany("d/moved", "nope"))
	return object{
		"bytes":      numbers(must(files.ReadFile("d/bytes"))),
		"sha256":     stdout(sandbox.Command("sha256sum", "d/bytes"))[:64],
		"text":       must(files.ReadText(script)),
		"not_text":   code(errorOf(files.ReadText("d/bytes"))),
		"too_large":  code(errorOf(files.ReadAtMost("d/bytes", 255))),
		"many":       []any{code(many[0].Err), code(many[1].Err)},
		"made":       made,
		"modes":      []any{must(files.Stat(script)).Mode, must(files.Stat("d/moved")).Mode},
		"listed":     names(files.ReadDir("d")),
		"walked":     names(files.Walk("d", 2)),
		"not_empty":  code(files.Remove("d")),
		"empty_path": code(files.RemoveAll("")),
		"removed":    code(files.RemoveAll("d")),
		"exists":     must(files.Exists("d")),
	}
}

func watch(sandbox *sandplug.Sandbox, _ nothing) object {
	files := sandbox.Files()
	check(files.MkdirAll("w/sub"))
	shallow, deep := must(files.Watch("w")), must(files.WatchAll("w"))
	stdout(sandbox.Shell("touch w/sub/deep w/né"))
	return object{"created": []string{firstCreated(shallow), firstCreated(deep)}}
}

func firstCreated(watcher *sandplug.Watcher) string {
	defer watcher.Close()
	for {
		must(sandplug.WaitAny(sandplug.Forever, watcher))
		for change, err := range watcher.Changes(0) {
			if must(change, err).Kind == sandplug.Created {
				return change.Path
			}
		}
	}
}

type bigInput struct {
	MiB uint16 `json:"mib"`
}

func bigFile(sandbox *sandplug.Sandbox, input bigInput) object {
	chunk := func(number uint16) []byte { return bytes.Repeat([]byte{byte(number)}, 1<<20) }
	files := sandbox.Files()
	writer := must(files.Create("big"))
	for number := range input.MiB {
		must(writer.Write(chunk(number)))
	}
	check(writer.Close())

	reader := must(files.Open("big"))
	defer reader.Close()
	must(sandplug.WaitAny(sandplug.Forever, reader))
	buffer, intact := make([]byte, 1<<20), true
	for number := range input.MiB {
		must(io.ReadFull(reader, buffer))
		// Counting allocates nothing, so only the host's results make garbage here.
		intact = intact && bytes.Count(buffer, []byte{byte(number)}) == len(buffer)
	}
	return object{"written": must(files.Stat("big")).Size, "intact": intact, "left": len(rest(reader))}
}

type wholeInput struct {
	Size int `json:"size"`
}

func wholeFile(sandbox *sandplug.Sandbox, input wholeInput) object {
	files, content := sandbox.Files(), cycle(input.Size, 251)
	check(files.WriteFile("whole", content))
	return object{
		"size":      must(files.Stat("whole")).Size,
		"intact":    bytes.Equal(must(files.ReadFile("whole")), content),
		"one_short": code(errorOf(files.ReadAtMost("whole", input.Size-1))),
	}
}

func folders(sandbox *sandplug.Sandbox, _ nothing) object {
	folder := must(sandplug.OpenFolder("data"))
	defer folder.Close()
	check(folder.WriteFile("in/new.txt", []byte(strings.ToUpper(must(folder.ReadText("in/old.txt"))))))
	sent := must(folder.CopyToSandbox("in", sandbox.Files(), "tree", "*.log"))
	fetched := must(folder.CopyFromSandbox(sandbox.Files(), "tree", "out"))
	repository := must(folder.CopyRepositoryToSandbox("in", sandbox.Files(), "r", sandplug.RepositoryOptions{}))
	return object{
		"repository": []any{repository.Files, repository.Ignored},
		"sent":       []int64{sent.Files, sent.Bytes},
		"fetched":    []int64{fetched.Files, fetched.Bytes},
		"out":        names(folder.ReadDir("out")),
	}
}
