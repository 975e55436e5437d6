package httpapi

import (
	"errors"
	"math"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

var codes = map[wirev1.Fault]connect.Code{
	wirev1.Fault_FAULT_INVALID:     connect.CodeInvalidArgument,
	wirev1.Fault_FAULT_NOT_FOUND:   connect.CodeNotFound,
	wirev1.Fault_FAULT_TAKEN:       connect.CodeAlreadyExists,
	wirev1.Fault_FAULT_DENIED:      connect.CodePermissionDenied,
	wirev1.Fault_FAULT_WRONG_STATE: connect.CodeFailedPrecondition,
	wirev1.Fault_FAULT_SUPERSEDED:  connect.CodeFailedPrecondition,
	wirev1.Fault_FAULT_BUSY:        connect.CodeResourceExhausted,
}

// classify takes anything that is not a refusal for an outage, which is never a denial.
func classify(err error) (code connect.Code, retryAfter time.Duration) {
	refusal, ok := errors.AsType[*wire.Error](err)
	if !ok || codes[refusal.Fault] == 0 {
		return connect.CodeUnavailable, 0
	}
	if code = codes[refusal.Fault]; code == connect.CodeResourceExhausted {
		if retryAfter = refusal.RetryAfter; retryAfter <= 0 {
			retryAfter = time.Second
		}
	}
	return code, retryAfter
}

// Error turns err into a *connect.Error, or returns nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	code, retryAfter := classify(err)
	converted := connect.NewError(code, err)
	if retryAfter > 0 {
		converted.Meta().Set("Retry-After", strconv.Itoa(int(math.Ceil(retryAfter.Seconds()))))
	}
	return converted
}

// ItemError turns err into the failure of one item of a batch, or returns nil.
func ItemError(err error) *musterv1.Error {
	if err == nil {
		return nil
	}
	code, retryAfter := classify(err)
	return &musterv1.Error{Code: code.String(), Message: err.Error(), RetryAfterSeconds: retryAfter.Seconds()}
}
