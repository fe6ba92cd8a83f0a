package sandplug

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sandplug.invalid/sandplug/internal/abi"
	failures "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_failures"
)

// A Kind says what a caller can do about a [Failure]. It is an error too, for
// errors.Is(err, sandplug.Denied).
type Kind string

// The kinds. This list never grows; the codes do.
const (
	Invalid         Kind = "invalid"         // an argument is wrong
	Denied          Kind = "denied"          // not granted, or not requested
	NotFound        Kind = "not-found"       // no such file, process or sandbox
	Conflict        Kind = "conflict"        // it clashes with the current state
	Unsupported     Kind = "unsupported"     // the provider cannot do this
	Limit           Kind = "limit"           // a size, count, quota or rate was exceeded
	Timeout         Kind = "timeout"         // no answer came in time
	Cancelled       Kind = "cancelled"       // the tool call is over; return promptly
	Gone            Kind = "gone"            // destroyed, expired or closed
	Unavailable     Kind = "unavailable"     // out of reach, perhaps only for now
	Unauthenticated Kind = "unauthenticated" // credentials are missing or were refused
	Failed          Kind = "failed"          // anything else
)

// kinds is in the host's order.
var kinds = []Kind{
	Invalid, Denied, NotFound, Conflict, Unsupported, Limit,
	Timeout, Cancelled, Gone, Unavailable, Unauthenticated, Failed,
}

func (k Kind) Error() string { return string(k) }

// A Failure says why a host call failed, or why a tool does. Its kind and code
// reach the embedder through any wrapping with %w.
type Failure struct {
	Kind Kind
	// Code is the exact cause, from an open set: "policy.files.write", "sandbox.gone".
	Code string
	// Message says what happened and what to do next.
	Message string
}

// Failf returns a [*Failure] with a dotted code, such as "edit.ambiguous".
func Failf(kind Kind, code, format string, args ...any) error {
	return &Failure{kind, code, fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string { return f.Message }

// Is matches the failure's [Kind], and the standard error that means the same,
// such as [fs.ErrNotExist].
func (f *Failure) Is(target error) bool {
	switch target {
	case fs.ErrInvalid:
		return f.Kind == Invalid
	case fs.ErrPermission:
		return f.Kind == Denied
	case fs.ErrNotExist:
		return f.Kind == NotFound
	case fs.ErrClosed:
		return f.Code == codeClosed
	case errors.ErrUnsupported:
		return f.Kind == Unsupported
	case os.ErrDeadlineExceeded:
		return f.Kind == Timeout
	case context.Canceled:
		return f.Kind == Cancelled
	}
	return target == f.Kind
}

const codeClosed = "handle.closed"

// flatten takes the kind and code of the first failure in err, and the whole message.
func flatten(err error) *Failure {
	cause := &Failure{Kind: Failed, Code: "tool.failed"}
	if !errors.As(err, &cause) {
		errors.As(err, &cause.Kind)
	}
	return &Failure{cause.Kind, cause.Code, err.Error()}
}

func failureForHost(err error) failures.Failure {
	failure := flatten(err)
	kind := failures.FailureKind_Failed
	if index := slices.Index(kinds, failure.Kind); index >= 0 {
		kind = uint8(index)
	}
	return failures.Failure{Kind: kind, Code: asText(failure.Code), Message: asText(failure.Message)}
}

// asText is for words that people read, where a damaged character beats a failure.
func asText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

type (
	result[T any] = abi.Result[T, failures.Failure]
	done          = result[abi.Unit]
)

func unwrap[T any](r result[T]) (T, error) {
	if r.Tag() == abi.ResultOk {
		return r.Ok(), nil
	}
	failure := r.Err()
	return r.Ok(), &Failure{kinds[failure.Kind], failure.Code, failure.Message}
}

// ask makes host calls. The bindings can only panic at an argument that the
// host would trap on, so that becomes an error here.
func ask[T any](calls func() result[T]) (_ T, err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case abi.ErrClosed:
			err = Failf(Gone, codeClosed, "%v", cause)
		case abi.ErrNotText:
			err = Failf(Invalid, "argument.not-text", "%v", cause)
		default:
			panic(cause)
		}
	}()
	return unwrap(calls())
}

func errorOf[T any](_ T, err error) error { return err }
