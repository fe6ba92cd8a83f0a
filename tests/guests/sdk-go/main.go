// The SDK scenario in Go: the tools and results of sdk-rust, and a few for what is particular to Go.
package main

import (
	"errors"

	"sandplug.invalid/sandplug"
)

func main() {
	sandplug.Export(sandplug.Plugin{
		Name:    "sdk-go",
		Version: "0.2.0",
		Capabilities: []sandplug.Capability{
			sandplug.Sandboxes, sandplug.Processes, sandplug.Terminals,
			sandplug.FilesRead, sandplug.FilesWrite,
			sandplug.FolderRead("data"), sandplug.FolderWrite("data"),
			sandplug.Snapshots, sandplug.Volumes, sandplug.Ports, sandplug.Sharing,
			sandplug.Kept, sandplug.State, sandplug.HTTP, sandplug.Secret("token"), sandplug.Functions,
			sandplug.Templates, sandplug.Platform, sandplug.Account,
		},
		Settings: settings{},
		Tools: []sandplug.Tool{
			configured,
			inSandbox("commands", "Runs commands to their end, with every setting.", commands),
			inSandbox("streaming", "Talks to a process line by line, across a detach.", streaming),
			inSandbox("live", "Shows a script's output live, and keeps the end of it.", live),
			inSandbox("signals", "Signals one process, and kills another.", signals),
			inSandbox("terminal", "Resizes a terminal, and uses a raw one.", terminal),
			inSandbox("parallel", "Reports which of three processes WaitAny saw end.", parallel),
			inSandbox("timeout", "Lets a command run into its timeout.", timeout),
			inSandbox("files", "Uses every file operation.", files),
			inSandbox("watch", "Watches a folder at one level and at any depth.", watch),
			inSandbox("big_file", "Streams a file in and out, a MiB at a time.", bigFile),
			inSandbox("whole_file", "Writes and reads a file whole.", wholeFile),
			inSandbox("folders", "Copies a host folder through a sandbox.", folders),
			inSandbox("denial", "Catches a denial, and looks whether anything happened.", denial),
			inSandbox("fail", "Fails.", fail),
			inSandbox("panic", "Crashes while it has a sandbox.", crash),
			sandplug.NewTool("sandboxes", "Takes a sandbox through its life.", sandboxes),
			sandplug.NewTool("rest", "Pauses, stops and resumes a sandbox.", resting),
			sandplug.NewTool("amend", "Changes a sandbox's settings, and reads its telemetry.", amend),
			inSandbox("copy", "Forks a sandbox, and restores its snapshot.", copies),
			sandplug.NewTool("volume", "Shares a volume with a sandbox.", volume),
			sandplug.NewTool("serve", "Leaves a web server running, and narrows its network.", serve),
			inSandbox("session", "Runs commands in a session, and replays one.", session),
			inSandbox("find", "Finds text and names, and replaces text.", find),
			sandplug.NewTool("share", "Leaves a sandbox running, and gives out the ways into it.", share),
			sandplug.NewTool("place", "Asks for each placement, and reads a template's logs.", place),
			sandplug.NewTool("workspace", "Works in the sandbox that is kept under a key.", workspace),
			sandplug.NewTool("forget", "Frees a key.", forget),
			sandplug.NewTool("borrow", "Reads from a lent sandbox, and fails to destroy it.", borrow),
			sandplug.NewTool("remember", "Uses every operation on the state.", remember),
			inSandbox("git", "Uses every git operation.", git),
			inSandbox("cells", "Runs cells in the shared context, in none, and in one of its own.", cells),
			inSandbox("outside", "Makes requests, and calls the embedder.", outside),
			inSandbox("template", "Builds a template, and starts from it.", template),
			inSandbox("desktop", "Opens a window, types into it, and returns the screenshot.", desktop),
			inSandbox("complete", "Asks a language server about a file.", complete),
			inSandbox("account", "Asks for what the policy leaves out, and for the account's secrets.", account),
			inSandbox("vendor", "Calls each function of the account and of the services.", vendor),
			inSandbox("remainder", "Calls the rest, with a desktop that was never started.", remainder),
			sandplug.NewTool("random", "Returns a random number, as text.", random),
			sandplug.NewTool("leak", "Leaks handles, and their sandbox.", leak),
			sandplug.NewTool("report", "Prints, logs and reports progress.", report),
			sandplug.NewTool("echo", "Repeats a text.\n\nIts schema shows what the SDK makes of types and tags.", echo),

			inSandbox("misuse", "Passes what the host would trap on.", misuse),
			inSandbox("unclosed", "Opens files and never closes them.", unclosed),
			inSandbox("crowd", "Calls the host from goroutines that keep the collector busy.", crowd),
			sandplug.NewTool("closing", "Closes a kept sandbox through every kind of handle.", closing),
			sandplug.NewTool("bad_setup", "Gets or creates with a setup that fails or panics.", badSetup),
			inSandbox("zeros", "Passes and gets zero values that mean something.", zeros),
			sandplug.NewTool("measure", "Returns the length of a text.", measure),
			sandplug.NewTool("index", "Panics if it is out of range.", index),
		},
	})
}

type (
	object  = map[string]any
	nothing = struct{}
)

func inSandbox[In any](name, description string, job func(*sandplug.Sandbox, In) object) sandplug.Tool {
	return sandplug.NewTool(name, description, func(input In) (_ object, err error) {
		sandbox := must(sandplug.CreateSandbox())
		defer func() {
			cause := recover()
			if stopped, ok := cause.(stop); ok {
				err, cause = stopped.error, nil
			}
			err = errors.Join(err, sandbox.Close())
			if cause != nil {
				panic(cause)
			}
		}()
		return job(sandbox, input), nil
	})
}

// A stop carries an error up to inSandbox, so that the steps of a test read straight through.
type stop struct{ error }

func (s stop) Unwrap() error { return s.error }

func check(err error) {
	if err != nil {
		panic(stop{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func failure(err error) (found *sandplug.Failure) {
	errors.As(err, &found)
	return found
}

func code(err error) any {
	if err == nil {
		return nil
	}
	return failure(err).Code
}

// numbers keeps bytes from becoming base64.
func numbers(bytes []byte) (all []int) {
	for _, b := range bytes {
		all = append(all, int(b))
	}
	return all
}
