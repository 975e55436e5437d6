package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// adminFlags say how an operator's command reaches a coordinator.
type adminFlags struct {
	Admin string `default:"${admin}" placeholder:"ADDRESS" help:"Any coordinator's admin address, or its URL."`
	Token string `placeholder:"TOKEN" help:"That coordinator's bearer token."`
}

// client's errors are single lines that a person can act on. They still carry their Connect code.
func (f adminFlags) client() musterv1connect.AdminServiceClient {
	url := f.Admin
	if !strings.Contains(url, "://") {
		url = "http://" + url
	}
	return musterv1connect.NewAdminServiceClient(http.DefaultClient, url, connect.WithInterceptors(connect.UnaryInterceptorFunc(f.intercept)))
}

func (f adminFlags) intercept(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if f.Token != "" {
			req.Header().Set("Authorization", "Bearer "+f.Token)
		}
		response, err := next(ctx, req)
		failure, failed := errors.AsType[*connect.Error](err)
		if !failed {
			return response, err
		}
		message := failure.Message()
		if cause, ok := errors.AsType[*net.OpError](err); ok {
			message = fmt.Sprintf("no coordinator answers at %s (%v); start one, or give --admin", f.Admin, cause.Err)
		} else if failure.Code() == connect.CodeUnauthenticated {
			message = fmt.Sprintf("the coordinator at %s needs its token; give --token", f.Admin)
		}
		return nil, adminError{message, failure}
	}
}

type adminError struct {
	message string
	cause   error
}

func (e adminError) Error() string { return e.message }
func (e adminError) Unwrap() error { return e.cause }
