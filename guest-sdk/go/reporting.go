package sandplug

import (
	"fmt"

	"sandplug.invalid/sandplug/internal/abi"
	reporting "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_reporting"
)

// A Level says how much a log message matters.
type Level uint8

// The levels.
const (
	LevelDebug = Level(reporting.Level_Debug)
	LevelInfo  = Level(reporting.Level_Info)
	LevelWarn  = Level(reporting.Level_Warn)
	LevelError = Level(reporting.Level_Error)
)

// Logf logs one message. Logs, progress and what the plugin prints share one
// allowance per call, limits.log.
func Logf(level Level, format string, args ...any) {
	reporting.Log(uint8(min(level, LevelError)), asText(fmt.Sprintf(format, args...)))
}

// Progress reports what the tool is doing.
func Progress(message string) {
	reporting.Progress(asText(message), abi.None[float64](), abi.None[float64]())
}

// ProgressOf also reports how much is done. A total of 0 means that it is unknown.
func ProgressOf(message string, done, total float64) {
	reporting.Progress(asText(message), abi.Some(done), unlessZero(total))
}
