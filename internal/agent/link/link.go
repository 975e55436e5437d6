// Package link is an agent's side of the conversation with the coordinators. It groups ops into calls,
// matches replies to them, and sends again what got no answer. It does no I/O: packets go out through
// Flush and come in through Receive. It is not safe for concurrent use.
package link

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// CallTimeout is how long a call waits for its reply.
	CallTimeout = 2 * time.Second
	// maxInFlight bounds the calls of one lane. Ops that find it full travel together in the next.
	maxInFlight = 2

	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second
)

// Packet is a message to publish.
type Packet struct {
	Subject, Reply string
	Data           []byte
}

// lane is the ops of one class that are bound for one coordinator.
type lane struct {
	target   string
	class    class
	subject  string
	queue    []*Op
	inFlight int
}

type call struct {
	id      uint64
	lane    *lane
	ops     []*Op
	expires time.Time
}

// Link serves one run of one agent.
type Link struct {
	// Held keeps back all but Session ops.
	Held bool
	// Fenced is called with each FAULT_UNREGISTERED or FAULT_SUPERSEDED that an ordinary op meets.
	Fenced func(error)

	server   string
	inbox    string
	instance uint64
	lastCall uint64

	lanes   []*lane
	calls   []*call // in flight, oldest first
	pending int

	retries []*Op
	retryAt time.Time
	backoff time.Duration

	down       bool
	answeredAt time.Time
	clockAt    time.Time // when cluster time was clockMs
	clockMs    int64
}

// New makes a link for a server. Instance is random, and tells this run from others.
func New(now time.Time, server string, instance uint64) *Link {
	return &Link{
		server: server, inbox: wire.InboxPrefix(server), instance: instance,
		lastCall: instance, // so that a reply to an earlier run matches no call of this one
		clockAt:  now, clockMs: now.UnixMilli(),
	}
}

// Inbox matches the subject of every reply.
func (l *Link) Inbox() string { return l.inbox + "*" }

// Pending counts the ops that have no answer yet.
func (l *Link) Pending() int { return l.pending }

// Down reports whether the latest call that could tell found no coordinator able to work.
func (l *Link) Down() bool { return l.down }

// AnsweredAt is when a coordinator last carried out or refused an op.
func (l *Link) AnsweredAt() time.Time { return l.answeredAt }

// Recent reports whether a reply that was made at a cluster time would still be taken.
func (l *Link) Recent(now time.Time, madeAt int64) bool {
	return l.clusterTime(now)-madeAt < CallTimeout.Milliseconds()
}

func (l *Link) clusterTime(now time.Time) int64 { return l.clockMs + now.Sub(l.clockAt).Milliseconds() }

// Submit queues an op. The request is encoded at once, so the caller may change it afterwards.
func (l *Link) Submit(op *Op, request *wirev1.Op) {
	alone := wirev1.Call{Ops: []*wirev1.Op{request}}
	op.encoded, _ = alone.MarshalVT() // The generated encoder has no way to fail on these messages.
	op.class = classOf(op, request)
	l.pending++
	l.queue(op)
}

func (l *Link) queue(op *Op) {
	target := cmp.Or(op.Target, wire.AnyCoordinator)
	for _, lane := range l.lanes {
		if lane.class == op.class && lane.target == target {
			lane.queue = append(lane.queue, op)
			return
		}
	}
	l.lanes = append(l.lanes, &lane{
		target: target, class: op.class, subject: wire.CallSubject(target, l.server), queue: []*Op{op},
	})
}

// Flush appends to out the calls that can be sent now.
func (l *Link) Flush(now time.Time, out []Packet) []Packet {
	for _, lane := range l.lanes {
		for len(lane.queue) > 0 && lane.inFlight < maxInFlight && (!l.Held || lane.class == session) {
			if ops, size := l.take(now, lane); len(ops) > 0 {
				out = append(out, l.send(now, lane, ops, size))
			}
		}
	}
	return out
}

// take removes as many ops from the lane as fit one call.
func (l *Link) take(now time.Time, lane *lane) (ops []*Op, size int) {
	taken := 0
	for _, op := range lane.queue {
		if taken == wire.MaxCallOps || taken > 0 && size+len(op.encoded) > wire.MaxCallBytes-headerBytes {
			break
		}
		taken++
		size += len(op.encoded)
	}
	ops, lane.queue = lane.queue[:taken:taken], lane.queue[taken:]
	if len(lane.queue) == 0 {
		lane.queue = nil // It shares an array with ops, and would keep them alive.
	}
	return slices.DeleteFunc(ops, func(op *Op) bool {
		if op.abandoned() {
			l.retryLater(now, op) // Tick drops it. Here its Done could not safely submit.
		}
		return op.abandoned()
	}), size
}

// headerBytes is room for a Call's fields other than its ops.
const headerBytes = 32

func (l *Link) send(now time.Time, lane *lane, ops []*Op, size int) Packet {
	header := wirev1.Call{SentAt: l.clusterTime(now), Instance: l.instance}
	data := make([]byte, header.SizeVT(), headerBytes+size)
	_, _ = header.MarshalToSizedBufferVT(data) // As in Submit.
	for _, op := range ops {
		data = append(data, op.encoded...)
	}
	l.lastCall++
	lane.inFlight++
	l.calls = append(l.calls, &call{id: l.lastCall, lane: lane, ops: ops, expires: now.Add(CallTimeout)})
	return Packet{Subject: lane.subject, Reply: l.inbox + strconv.FormatUint(l.lastCall, 36), Data: data}
}

// land removes and returns the call that a reply subject names, if it is still in flight.
func (l *Link) land(subject string) *call {
	id, err := strconv.ParseUint(strings.TrimPrefix(subject, l.inbox), 36, 64)
	i := slices.IndexFunc(l.calls, func(c *call) bool { return c.id == id })
	if err != nil || i < 0 {
		return nil
	}
	return l.landAt(i)
}

func (l *Link) landAt(i int) *call {
	c := l.calls[i]
	l.calls = slices.Delete(l.calls, i, i+1)
	c.lane.inFlight--
	return c
}

// Undelivered says that the call with this reply subject reached no coordinator.
func (l *Link) Undelivered(now time.Time, subject string) {
	if c := l.land(subject); c != nil {
		l.lost(now, c)
	}
}

// lost turns from a coordinator that does not answer to any other, at once. If none answers, it backs off.
func (l *Link) lost(now time.Time, c *call) {
	if c.lane.target == wire.AnyCoordinator {
		l.down = true
		for _, op := range c.ops {
			l.settle(now, op, Answer{Err: ErrUnavailable})
		}
		return
	}
	ops := slices.Concat(c.ops, c.lane.queue)
	c.lane.queue = nil
	for _, op := range ops {
		op.Target = ""
		l.queue(op)
	}
}

// Receive takes the reply that came on a subject.
func (l *Link) Receive(now time.Time, subject string, reply *wirev1.Reply) {
	c := l.land(subject)
	if c == nil {
		return
	}
	if reply.Now != 0 {
		l.clockAt, l.clockMs = now, reply.Now
	}
	callErr := wire.DecodeError(reply.Error)
	if callErr == nil && len(reply.Results) != len(c.ops) {
		callErr = ErrUnavailable
	}
	worked := false
	for i, op := range c.ops {
		answer := Answer{Err: callErr, Coordinator: reply.Coordinator}
		if callErr == nil {
			if answer.Err = wire.DecodeError(reply.Results[i].Error); answer.Err == nil {
				answer.Result = reply.Results[i]
			}
		}
		if wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_UNAVAILABLE {
			op.unknown = true
		} else {
			worked = true
		}
		l.settle(now, op, answer)
	}
	if worked {
		l.down, l.answeredAt = false, now
	} else if c.lane.target == wire.AnyCoordinator {
		l.down = true
	}
}

// settle gives an op its answer, or sets it aside to be sent again.
func (l *Link) settle(now time.Time, op *Op, answer Answer) {
	if answer.Err != nil && op.Policy != Session {
		fault := wire.FaultOf(answer.Err)
		if fault == wirev1.Fault_FAULT_UNREGISTERED || fault == wirev1.Fault_FAULT_SUPERSEDED {
			l.Fenced(answer.Err)
		}
		if Transient(answer.Err) || fault == wirev1.Fault_FAULT_BUSY && op.Policy == Owed {
			op.Target = ""
			l.retryLater(now, op)
			return
		}
	}
	l.pending--
	answer.Repeated = op.unknown
	op.Done(answer)
}

// Transient reports whether an error says nothing about the op, so that it should be sent again.
func Transient(err error) bool {
	fault := wire.FaultOf(err)
	return fault == wirev1.Fault_FAULT_UNAVAILABLE || fault == wirev1.Fault_FAULT_CLOCK ||
		fault == wirev1.Fault_FAULT_UNREGISTERED
}

// Backoff returns the pause that follows last, and a wait near it that keeps a fleet from retrying in step.
func Backoff(last time.Duration) (next, wait time.Duration) {
	next = min(max(2*last, minBackoff), maxBackoff)
	return next, next/2 + rand.N(next/2)
}

func (l *Link) retryLater(now time.Time, op *Op) {
	if len(l.retries) == 0 {
		if now.Sub(l.retryAt) > CallTimeout+maxBackoff {
			l.backoff = 0 // The last round of retries went through.
		}
		var wait time.Duration
		l.backoff, wait = Backoff(l.backoff)
		l.retryAt = now.Add(wait)
	}
	l.retries = append(l.retries, op)
}

// Next is when Tick has work to do, or zero.
func (l *Link) Next() (next time.Time) {
	if len(l.calls) > 0 {
		next = l.calls[0].expires
	}
	if len(l.retries) > 0 && (next.IsZero() || l.retryAt.Before(next)) {
		next = l.retryAt
	}
	return next
}

// Tick times calls out, queues the retries that are due, and drops the ops that nobody waits for.
func (l *Link) Tick(now time.Time) {
	for len(l.calls) > 0 && !now.Before(l.calls[0].expires) {
		c := l.landAt(0)
		for _, op := range c.ops {
			op.unknown = true
		}
		l.lost(now, c)
	}
	if !now.Before(l.retryAt) {
		for _, op := range l.retries {
			l.queue(op)
		}
		l.retries = nil
	}
	var dropped []*Op
	l.lanes = slices.DeleteFunc(l.lanes, func(lane *lane) bool {
		lane.queue = slices.DeleteFunc(lane.queue, func(op *Op) bool {
			if op.abandoned() {
				dropped = append(dropped, op)
			}
			return op.abandoned()
		})
		return len(lane.queue) == 0 && lane.inFlight == 0
	})
	for _, op := range dropped {
		l.pending--
		op.Done(Answer{Err: ErrUnavailable})
	}
}
