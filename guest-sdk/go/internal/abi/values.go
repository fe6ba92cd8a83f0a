package abi

// The cases of an Option and of a Result, as the component model numbers them.
const (
	OptionNone, OptionSome = 0, 1
	ResultOk, ResultErr    = 0, 1
)

// Unit is the value of a result that has none.
type Unit struct{}

// Tuple2 is WIT's tuple<A, B>.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

// Option is WIT's option<T>.
type Option[T any] struct {
	Value   T
	Present bool
}

// Some makes an option with a value.
func Some[T any](value T) Option[T] { return Option[T]{value, true} }

// None makes an option without one.
func None[T any]() Option[T] { return Option[T]{} }

// Tag tells the case.
func (o Option[T]) Tag() uint8 {
	if o.Present {
		return OptionSome
	}
	return OptionNone
}

// Some returns the value.
func (o Option[T]) Some() T { return o.Value }

// Result is WIT's result<T, E>.
type Result[T, E any] struct {
	value   T
	failure *E
}

// Ok makes a success.
func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{value: value} }

// Err makes a failure.
func Err[T, E any](failure E) Result[T, E] { return Result[T, E]{failure: &failure} }

// Tag tells the case.
func (r Result[T, E]) Tag() uint8 {
	if r.failure != nil {
		return ResultErr
	}
	return ResultOk
}

// Ok returns the value, which is zero for a failure.
func (r Result[T, E]) Ok() T { return r.value }

// Err returns the failure.
func (r Result[T, E]) Err() E { return *r.failure }
