package load

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// callTimeout is how long a game waits for a sidecar, which by itself gives up after 5 s.
	callTimeout = 8 * time.Second
	// pollWait bounds how long news in a mailbox waits for a Poll to carry it.
	pollWait = time.Second
)

// outlivingTheSidecar makes a call that the sidecar did not answer "unavailable", which the games repeat.
var outlivingTheSidecar = connect.WithClientOptions(
	connect.WithAcceptCompression("gzip", nil, nil),
	connect.WithInterceptors(connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			resp, err := next(ctx, req)
			// A sidecar that is stopping cancels the calls under way.
			if code := connect.CodeOf(err); err != nil &&
				(!connect.IsWireError(err) || code == connect.CodeDeadlineExceeded || code == connect.CodeCanceled) {
				return nil, connect.NewError(connect.CodeUnavailable, err)
			}
			return resp, err
		}
	})),
)

// mailbox holds what a game found out by asking, to be handled like any event.
type mailbox struct {
	mu     sync.Mutex
	events []*musterv1.Event
}

func (m *mailbox) put(event *musterv1.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, event)
}

func (m *mailbox) take() []*musterv1.Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	events := m.events
	m.events = nil
	return events
}

func briefly(req *musterv1.PollRequest) *musterv1.PollRequest {
	return &musterv1.PollRequest{Cursor: req.Cursor, WaitSeconds: new(pollWait.Seconds())}
}

// itemCode is the error code of one item of a batch call, or empty if it succeeded.
func itemCode[Result interface{ GetError() *musterv1.Error }](results []Result, i int, err error) string {
	if err != nil {
		return codeOf(err)
	}
	return results[i].GetError().GetCode()
}

func codeOf(err error) string {
	if err == nil {
		return ""
	}
	return connect.CodeOf(err).String()
}
