// Package export_sandplug_host_tools is where the generated exports look for
// the plugin. Its name and place are the generator's choice.
package export_sandplug_host_tools

import (
	"sandplug.invalid/sandplug/internal/abi"
	failures "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_failures"
)

// Package sandplug sets these.
var (
	Describe func() string
	Call     func(tool, input string) abi.Result[string, failures.Failure]
)
