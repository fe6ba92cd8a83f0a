package sandplug

import (
	"sync"
	_ "unsafe" // for go:linkname

	"sandplug.invalid/sandplug/internal/abi"
	tools "sandplug.invalid/sandplug/internal/wit/exports/export_sandplug_host_tools"
	_ "sandplug.invalid/sandplug/internal/wit/exports/wit_exports"
	failures "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_failures"
)

// Go never runs the main function of a library, so the first export does.
//
//go:linkname programMain main.main
func programMain()

func init() {
	plugin := sync.OnceValue(func() *Plugin {
		programMain()
		if exported == nil {
			panic("main returned without calling sandplug.Export")
		}
		return exported
	})
	tools.Describe = func() string { return plugin().describe() }
	tools.Call = func(tool, input string) abi.Result[string, failures.Failure] {
		output, err := plugin().call(tool, input)
		if err != nil {
			return abi.Err[string](failureForHost(err))
		}
		return abi.Ok[string, failures.Failure](output)
	}
}
