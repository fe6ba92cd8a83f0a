package sandplug

import (
	"encoding/json"

	functions "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_functions"
)

// FunctionNames returns those of the embedder's functions that the plugin may call, in order.
func FunctionNames() []string { return functions.ListFunctions() }

// Call calls one of the embedder's functions: its model, or its own tools. Input and
// result are JSON. A result that does not fit Out fails with the code "function.result".
func Call[Out any](name string, input any) (output Out, _ error) {
	encoded, err := json.Marshal(input)
	if err != nil {
		return output, Failf(Invalid, "function.input", "%v", err)
	}
	answer, err := ask(func() result[string] { return functions.CallFunction(name, string(encoded)) })
	if err != nil {
		return output, err
	}
	if err := json.Unmarshal([]byte(answer), &output); err != nil {
		return output, Failf(Failed, "function.result", "the result of %q is not as expected: %v", name, err)
	}
	return output, nil
}
