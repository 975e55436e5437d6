package wire

import (
	"errors"
	"fmt"
	"time"

	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Error is a refusal that keeps its kind across the wire.
type Error struct {
	Fault      wirev1.Fault
	Message    string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(fault wirev1.Fault, format string, args ...any) error {
	return &Error{Fault: fault, Message: fmt.Sprintf(format, args...)}
}

// Invalid refuses a request because of one field, named as in JSON.
func Invalid(field, format string, args ...any) error {
	return Errorf(wirev1.Fault_FAULT_INVALID, "%s: %s", field, fmt.Sprintf(format, args...))
}

// Busy refuses work for now.
func Busy(retryAfter time.Duration, format string, args ...any) error {
	return &Error{Fault: wirev1.Fault_FAULT_BUSY, Message: fmt.Sprintf(format, args...), RetryAfter: retryAfter}
}

// FaultOf classifies an error. One that is not a refusal leaves the outcome unknown, which is UNAVAILABLE.
func FaultOf(err error) wirev1.Fault {
	if err == nil {
		return wirev1.Fault_FAULT_UNSPECIFIED
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Fault
	}
	return wirev1.Fault_FAULT_UNAVAILABLE
}

// EncodeError is the wire form of err, or nil.
func EncodeError(err error) *wirev1.Error {
	if err == nil {
		return nil
	}
	encoded := &wirev1.Error{Fault: FaultOf(err), Message: err.Error()}
	if e, ok := errors.AsType[*Error](err); ok {
		encoded.RetryAfterMs = int32(e.RetryAfter.Milliseconds())
	}
	return encoded
}

// DecodeError reverses EncodeError.
func DecodeError(e *wirev1.Error) error {
	if e == nil {
		return nil
	}
	return &Error{Fault: e.Fault, Message: e.Message, RetryAfter: time.Duration(e.RetryAfterMs) * time.Millisecond}
}
