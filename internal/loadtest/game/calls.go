// Package game simulates the game servers of a load test. They use only the API that a studio's game has,
// and tell an audit what they see.
package game

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
)

// Server is the calls that both agents have. An agent and its HTTP client both fit.
type Server interface {
	Poll(context.Context, *musterv1.PollRequest) (*musterv1.PollResponse, error)
	Admit(context.Context, *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error)
	ReportPresence(context.Context, *musterv1.ReportPresenceRequest) (*musterv1.ReportPresenceResponse, error)
	ReportTeleport(context.Context, *musterv1.ReportTeleportRequest) (*musterv1.ReportTeleportResponse, error)
}

// Follow polls a server and hands over each reply, until ctx ends or Poll fails for good.
func Follow(ctx context.Context, server Server, handle func(*musterv1.PollResponse)) error {
	for cursor := ""; ; {
		reply, err := Call(ctx, server.Poll, &musterv1.PollRequest{Cursor: cursor})
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Being stopped is how it ends.
		}
		if err != nil {
			return err
		}
		cursor = reply.Cursor
		handle(reply)
	}
}

// Call repeats a call for as long as the answer is "unavailable" or "busy", or until ctx ends.
func Call[Req, Resp any](ctx context.Context, call func(context.Context, Req) (Resp, error), req Req) (Resp, error) {
	for attempt := 0; ; attempt++ {
		resp, err := call(ctx, req)
		if !retryable(err) || !pause(ctx, attempt) {
			return resp, err
		}
	}
}

func retryable(err error) bool {
	if err == nil {
		return false
	}
	code := connect.CodeOf(err)
	return code == connect.CodeUnavailable || code == connect.CodeResourceExhausted
}

// pause backs off, with jitter so that servers do not all return at once. It is false if ctx ended.
func pause(ctx context.Context, attempt int) bool {
	longest := min(firstPause<<min(attempt, 8), longestPause)
	return ctxtime.Sleep(ctx, longest/2+rand.N(longest/2))
}

// itemError gives the failure of one item of a batch the form that a failed call has.
func itemError(e *musterv1.Error) error {
	if e == nil {
		return nil
	}
	var code connect.Code
	if err := code.UnmarshalText([]byte(e.Code)); err != nil {
		return err
	}
	return connect.NewError(code, errors.New(e.Message))
}
