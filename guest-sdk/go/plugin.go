package sandplug

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"sandplug.invalid/sandplug/internal/schema"
)

// A Plugin is a set of tools, and what they need.
type Plugin struct {
	Name        string
	Version     string
	Description string
	// Capabilities are requests. A plugin gets those that the policy also grants.
	Capabilities []Capability
	Tools        []Tool
	// Settings is a struct, tagged like a tool's input, whose fields are what an embedder can set.
	// Only its type counts. See [ReadSettings].
	Settings any
}

var exported *Plugin

// Export makes plugin what this program offers. Call it once, from main.
// It returns at once, and the tools are called after main has returned.
func Export(plugin Plugin) {
	if exported != nil {
		panic("sandplug.Export was called twice")
	}
	exported = &plugin
}

// A Capability is something that a plugin requests.
type Capability string

// The capabilities.
const (
	Sandboxes    Capability = "sandboxes"     // creating sandboxes
	Processes    Capability = "processes"     // running commands in them
	Terminals    Capability = "terminals"     // running commands on a terminal
	Snapshots    Capability = "snapshots"     // saving sandboxes, and starting from what was saved
	Volumes      Capability = "volumes"       // folders that outlive sandboxes
	Ports        Capability = "ports"         // reaching the servers in a sandbox
	Sharing      Capability = "sharing"       // URLs and tokens that let others into a sandbox
	Kept         Capability = "kept"          // sandboxes, snapshots and volumes that outlive the instance
	State        Capability = "state"         // the key-value store
	Templates    Capability = "templates"     // building templates
	Platform     Capability = "platform"      // the account's secrets, identities and proxies in its sandboxes
	Account      Capability = "account"       // acting on the whole account
	HTTP         Capability = "http"          // requests of its own, through the package wasihttp
	Secrets      Capability = "secrets"       // using any granted secret
	Functions    Capability = "functions"     // calling any granted function of the embedder
	FilesRead    Capability = "files.read"    // reading a sandbox's files
	FilesWrite   Capability = "files.write"   // writing a sandbox's files
	FoldersRead  Capability = "folders.read"  // reading any granted host folder
	FoldersWrite Capability = "folders.write" // writing any granted host folder
)

// FolderRead requests to read the host folder of this name.
func FolderRead(name string) Capability { return FoldersRead + Capability(":"+name) }

// FolderWrite requests to write the host folder of this name.
func FolderWrite(name string) Capability { return FoldersWrite + Capability(":"+name) }

// Secret requests to use the secret of this name.
func Secret(name string) Capability { return Secrets + Capability(":"+name) }

// Function requests to call the embedder's function of this name.
func Function(name string) Capability { return Functions + Capability(":"+name) }

// A Tool is a function that the embedder can call. [NewTool] makes one.
type Tool struct {
	name, description string
	input, output     reflect.Type
	run               func(input string) (any, error)
	hints             map[Hint]bool
	needs             []Capability
}

// A Hint tells MCP clients of a tool's effects.
type Hint string

// The hints.
const (
	ReadOnly    Hint = "readOnlyHint"    // it changes nothing
	Destructive Hint = "destructiveHint" // it may overwrite or remove something
	Idempotent  Hint = "idempotentHint"  // a second call changes nothing more
	OpenWorld   Hint = "openWorldHint"   // it may reach beyond its sandboxes and folders
)

// WithHint returns the tool with a hint.
func (t Tool) WithHint(hint Hint, value bool) Tool {
	t.hints = maps.Clone(t.hints)
	t.hints[hint] = value
	return t
}

// WithNeeds returns the tool with the capabilities that it cannot work without.
func (t Tool) WithNeeds(capabilities ...Capability) Tool {
	t.needs = slices.Concat(t.needs, capabilities)
	return t
}

// NewTool makes a tool of a function. In is a struct, and Out is anything that
// encoding/json can write. Their JSON Schemas follow from these tags:
//
//	type Search struct {
//		Text  string `json:"text" description:"What to look for."`
//		Order string `json:"order,omitempty" enum:"newest,oldest"`
//		Limit *int   `json:"limit"`
//	}
//
// An input field is required unless it is a pointer, omitempty or omitzero.
// Unknown fields are refused.
//
// An error that wraps a [Failure] keeps its kind and code. Any other, and a
// panic, has the code "tool.failed".
func NewTool[In, Out any](name, description string, function func(In) (Out, error)) Tool {
	run := func(text string) (any, error) {
		var input In
		// No copy: the text can be tens of MiB, and Unmarshal only reads it.
		if err := json.Unmarshal(unsafe.Slice(unsafe.StringData(text), len(text)), &input); err != nil {
			return nil, Failf(Invalid, "tool.input", "bad input for `%s`: %v", name, err)
		}
		output, err := function(input)
		// By address, so that marshalers with pointer receivers apply, as in the schema.
		return &output, err
	}
	return Tool{name, description, reflect.TypeFor[In](), reflect.TypeFor[Out](), run, map[Hint]bool{}, nil}
}

func (p *Plugin) describe() string {
	tools := []any{}
	for _, tool := range p.Tools {
		input, err := schema.Input(tool.input)
		if err != nil {
			panic(fmt.Sprintf("the input of tool `%s`: %v", tool.name, err))
		}
		output, err := schema.Output(tool.output)
		if err != nil {
			panic(fmt.Sprintf("the result of tool `%s`: %v", tool.name, err))
		}
		tools = append(tools, map[string]any{
			"name":          tool.name,
			"description":   tool.description,
			"input_schema":  input,
			"output_schema": output,
			"annotations":   tool.hints,
			"needs":         append([]Capability{}, tool.needs...),
		})
	}
	manifest, err := json.Marshal(map[string]any{
		"name":            p.Name,
		"version":         p.Version,
		"description":     p.Description,
		"capabilities":    append([]Capability{}, p.Capabilities...),
		"tools":           tools,
		"settings_schema": p.settingsSchema(),
	})
	if err != nil {
		panic(err)
	}
	return string(manifest)
}

func (p *Plugin) call(name, input string) (_ string, err error) {
	index := slices.IndexFunc(p.Tools, func(tool Tool) bool { return tool.name == name })
	if index < 0 {
		return "", Failf(NotFound, "tool.unknown", "there is no tool `%s`", name)
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("panic: %w%s", cause, panicStack())
		default:
			err = fmt.Errorf("panic: %v%s", cause, panicStack())
		}
	}()
	output, err := p.Tools[index].run(input)
	if err != nil {
		// Here, where an Error method that panics is recovered too.
		return "", flatten(err)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(output); err != nil {
		return "", fmt.Errorf("the tool's result has no JSON form: %w", err)
	}
	return asText(text.String()), nil
}

// panicStack lists the calls that led to a panic, without the runtime's and ours.
func panicStack() string {
	var callers [64]uintptr
	var stack strings.Builder
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		ours := strings.HasPrefix(frame.File, "sandplug.invalid/") || frame.File == "<autogenerated>"
		if !ours && !strings.HasPrefix(frame.Function, "runtime.") {
			fmt.Fprintf(&stack, "\n%s\n\t%s:%d", frame.Function, frame.File, frame.Line)
		}
	}
	return stack.String()
}
