package coordinator

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// maxCallWait is how long an op may wait for its round. By then its agent has sent it again.
	maxCallWait = 2 * time.Second
	// hopelessLag is the wait after which an op is not begun, because its reply would come too late.
	hopelessLag = maxCallWait * 3 / 4
	// busyLag is the wait for a round at which new tickets are refused, so that the rest is answered in time.
	busyLag = maxCallWait / 2
	// stopPatience bounds each step of a clean stop that needs NATS.
	stopPatience = time.Second
	// Ops under way beyond which new tickets are refused, and beyond which anything is.
	busyAt, overloadedAt = 20_000, 100_000
)

var (
	errStaleCall  = errors.New("the coordinator is too busy")
	errStopping   = errors.New("the coordinator is stopping")
	errReplyFull  = errors.New("the reply is full")
	errClockApart = wire.Errorf(wirev1.Fault_FAULT_CLOCK, "the call is too old, or its agent does not know the time yet")
	errBusy       = wire.Busy(500*time.Millisecond, "the coordinator is busy")
)

// call is a batch of ops from one agent, answered by one reply.
type call struct {
	server   string
	instance uint64
	replyTo  string
	received time.Time
	results  []*wirev1.Result
	// open counts what the reply still waits for.
	open atomic.Int32
}

func (c *call) fail(index int, err error) {
	c.results[index] = &wirev1.Result{Error: wire.EncodeError(err)}
}

func (c *Coordinator) subscribe() (subscriptions []*nats.Subscription, err error) {
	for _, s := range []struct {
		subject, queue string
		handler        nats.MsgHandler
	}{
		{wire.AllCalls(wire.AnyCoordinator), "coordinators", c.onCall},
		{wire.AllCalls(c.opts.ID), "", c.onCall},
		{wire.AllBeats, "", c.onBeat},
		{newsSubject + ".*", "", c.onNews},
		{offerPrefix + wire.Token(c.opts.ID), "", c.onOffers},
		{explainPrefix + wire.Token(c.opts.ID), "", c.onExplain},
	} {
		subscription, err := c.nc.QueueSubscribe(s.subject, s.queue, s.handler)
		if err != nil {
			return nil, err
		}
		subscriptions = append(subscriptions, subscription)
	}
	// If this fails, the subscriptions are sent with the reconnect.
	_ = c.nc.FlushTimeout(time.Second)
	return subscriptions, nil
}

// unsubscribe lets in the calls that are on their way. An agent would wait out its timeout for one that was dropped.
func (c *Coordinator) unsubscribe(subscriptions []*nats.Subscription) {
	for _, subscription := range subscriptions {
		_ = subscription.Drain() // it fails only on a closed connection
	}
	handled := make(chan struct{})
	if c.nc.FlushTimeout(stopPatience) == nil && c.nc.Barrier(func() { close(handled) }) == nil {
		select {
		case <-handled:
		case <-time.After(stopPatience):
		}
	}
}

// sender is the server that a subject names. NATS permissions hold an agent to its own.
func sender(subject string) (string, bool) {
	server, ok := wire.ParseToken(subject[strings.LastIndexByte(subject, '.')+1:])
	return server, ok && wire.CheckID("", server) == nil
}

func (c *Coordinator) onBeat(msg *nats.Msg) {
	beat := new(wirev1.Beat)
	if server, ok := sender(msg.Subject); ok && beat.UnmarshalVT(msg.Data) == nil {
		c.fleet.Beat(server, beat, c.clock.millis())
	}
}

func (c *Coordinator) onCall(msg *nats.Msg) {
	server, ok := sender(msg.Subject)
	// An agent chooses its reply subject, and could otherwise have a coordinator write to a bucket for it.
	if !ok || !strings.HasPrefix(msg.Reply, wire.InboxPrefix(server)) {
		return
	}
	request := new(wirev1.Call)
	now, err := c.decodeCall(msg.Data, request)
	var crowded bool
	if err == nil {
		crowded, err = c.pending.add(server, len(request.Ops))
	}
	crowded = crowded || c.lag.Load() > int64(busyLag)
	if err != nil {
		c.publish(msg.Reply, &wirev1.Reply{Now: now.UnixMilli(), Coordinator: c.opts.ID, Error: wire.EncodeError(err)})
		return
	}

	call := &call{
		server: server, instance: request.Instance, replyTo: msg.Reply, received: time.Now(),
		results: make([]*wirev1.Result, len(request.Ops)),
	}
	call.open.Store(1)
	results := make([]wirev1.Result, len(request.Ops))
	var jobs []*job
	for i, op := range request.Ops {
		call.results[i] = &results[i]
		if crowded && op.GetEnqueue() != nil {
			call.fail(i, errBusy)
		} else if j, err := (planner{c, call, i, now}).plan(op); err != nil {
			call.fail(i, err)
		} else if j != nil {
			j.call, j.index = call, i
			jobs = append(jobs, j)
		}
	}
	if jobs != nil {
		call.open.Add(int32(len(jobs)))
		c.inbox.submit(jobs...)
	}
	c.opDone(call)
}

func (c *Coordinator) decodeCall(data []byte, request *wirev1.Call) (time.Time, error) {
	now, running := c.clock.read()
	switch err := request.UnmarshalVT(data); {
	case err != nil:
		return now, wire.Invalid("call", "%v", err)
	case len(request.Ops) > wire.MaxCallOps:
		return now, wire.Invalid("ops", "there are %d; the limit is %d", len(request.Ops), wire.MaxCallOps)
	case !running:
		return now, errOutage
	case now.Sub(time.UnixMilli(request.SentAt)).Abs() > wire.MaxCallAge:
		return now, errClockApart
	}
	return now, nil
}

// opDone sends the reply once nothing else is awaited.
func (c *Coordinator) opDone(call *call) {
	if call.open.Add(-1) > 0 {
		return
	}
	c.pending.remove(call.server, len(call.results))
	reply := &wirev1.Reply{Now: c.clock.millis(), Coordinator: c.opts.ID, Results: call.results}
	size := 0
	for i, result := range call.results {
		// Every op can be repeated, so those that do not fit are simply asked again.
		if size += result.SizeVT(); size > wire.MaxCallBytes && i > 0 {
			call.fail(i, errReplyFull)
		}
	}
	c.publish(call.replyTo, reply)
}

// pendingOps counts the ops under way, so that one agent's flood is refused before it slows the others.
type pendingOps struct {
	mu       sync.Mutex
	total    int
	byServer map[string]int
}

// add reports whether the server's new tickets must wait, or refuses the call outright.
func (p *pendingOps) add(server string, n int) (crowded bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	own := p.byServer[server]
	if p.total >= overloadedAt || own >= busyAt {
		return false, errStaleCall
	}
	share := busyAt / 2 / max(len(p.byServer), 1)
	crowded = p.total >= busyAt || p.total >= busyAt/2 && own > share
	p.total += n
	p.byServer[server] = own + n
	return crowded, nil
}

func (p *pendingOps) remove(server string, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total -= n
	if p.byServer[server] -= n; p.byServer[server] == 0 {
		delete(p.byServer, server)
	}
}
