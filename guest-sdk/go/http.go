package sandplug

import (
	"sandplug.invalid/sandplug/internal/abi"
	failures "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_failures"
	http "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_http"
)

// HTTPFailure says why a request over wasi:http last failed, which WASI's own codes
// hardly do. The package wasihttp calls it, and so can any other client.
func HTTPFailure() error {
	if failure := http.TakeFailure(); failure.Present {
		return errorOf(unwrap(abi.Err[abi.Unit, failures.Failure](failure.Value)))
	}
	return Failf(Failed, "http.failed", "the request failed")
}
