package agent

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// Patience is how long a game's call waits for a coordinator.
	Patience = 5 * time.Second
	// MaxBatch is the most items in one of a game's calls.
	MaxBatch = 1000
	// maxPending is the most unanswered ops with which a game's call is still taken.
	maxPending = 50_000
)

// Reply is the outcome of one item of a game's call.
type Reply[T any] struct {
	value T
	err   error
	isSet bool
	call  *call
	span  trace.Span // nil unless it is sampled
}

type call struct {
	link.Caller
	open int
	done chan struct{}
}

// Caller lets the link drop an op that nobody waits for.
func (r *Reply[T]) Caller() *link.Caller { return &r.call.Caller }

// Set answers the item, unless it has an answer or its caller has given up.
func (r *Reply[T]) Set(value T, err error) {
	if r.isSet || r.call.GaveUp {
		return
	}
	r.value, r.err, r.isSet = value, err, true
	if r.call.open--; r.call.open == 0 {
		close(r.call.done)
	}
}

// Fail answers the item with an error.
func (r *Reply[T]) Fail(err error) {
	var none T
	r.Set(none, err)
}

// Method is one kind of call from the game, for a single item or a batch. Its methods need no mutex.
type Method[Request, Response any] struct {
	// Check validates a request, without the mutex.
	Check func(Request) error
	// Start begins the work, with the mutex. It sets the reply, now or from a callback.
	Start func(Request, *Reply[Response])
	// ReadOnly calls are no sign of life, because anyone who inspects the server may make them.
	ReadOnly bool
	// Span, if set, names the span that each item gets.
	Span string

	patience time.Duration // if it is not the usual
}

// One makes a call. Its error is a *connect.Error.
func (m Method[Request, Response]) One(ctx context.Context, c *Core, request Request) (Response, error) {
	reply := &m.do(ctx, c, []Request{request})[0]
	return reply.value, httpapi.Error(reply.err)
}

// Acknowledge turns the outcome of a call that returns nothing into an empty response.
func Acknowledge[Response any](_ struct{}, err error) (*Response, error) {
	if err != nil {
		return nil, err
	}
	return new(Response), nil
}

// Batch makes a call for each request, and shapes the outcomes with result. Field names the list of requests.
func Batch[Request, Response, Result any](
	ctx context.Context, c *Core, m Method[Request, Response], field string, requests []Request,
	result func(Response, *musterv1.Error) Result,
) ([]Result, error) {
	if len(requests) > MaxBatch {
		return nil, httpapi.Error(wire.Invalid(field, "has %d items; the limit is %d", len(requests), MaxBatch))
	}
	replies := m.do(ctx, c, requests)
	results := make([]Result, len(replies))
	for i := range replies {
		results[i] = result(replies[i].value, httpapi.ItemError(replies[i].err))
	}
	return results, nil
}

func (m Method[Request, Response]) do(ctx context.Context, c *Core, requests []Request) []Reply[Response] {
	if len(requests) == 0 {
		return nil
	}
	call := &call{open: len(requests), done: make(chan struct{})}
	replies := make([]Reply[Response], len(requests))
	defer endSpans(replies)
	for i, request := range requests {
		if replies[i].call = call; m.Span != "" {
			replies[i].span = c.startSpan(ctx, m.Span)
		}
		if err := m.Check(request); err != nil {
			replies[i].Fail(err)
		}
	}

	c.lock()
	if !m.ReadOnly {
		c.gameAlive()
	}
	refusal := c.refusal(ctx)
	for i, request := range requests {
		if refusal != nil {
			replies[i].Fail(refusal)
		} else if !replies[i].isSet {
			m.Start(request, &replies[i])
		}
	}
	c.unlock()

	patience := time.NewTimer(cmp.Or(m.patience, Patience))
	defer patience.Stop()
	select {
	case <-call.done:
		return replies
	case <-patience.C:
	case <-ctx.Done():
	case <-c.stopped:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range replies {
		if c.stopErr != nil {
			replies[i].Fail(c.stopErr)
		}
		replies[i].Fail(link.ErrUnavailable)
	}
	call.GaveUp = true
	return replies
}

// refusal says why no new work is taken, if none is.
func (c *Core) refusal(ctx context.Context) error {
	switch full := c.Link.Pending()+len(c.session.proposals) >= maxPending; {
	case c.stopErr != nil:
		return c.stopErr
	case ctx.Err() != nil:
		return ctx.Err()
	case c.session.gameLost:
		return errGameLost
	case full && c.Link.Down():
		return link.ErrUnavailable
	case full:
		return wire.Busy(time.Second, "this agent already has %d requests under way", maxPending)
	default:
		return nil
	}
}
