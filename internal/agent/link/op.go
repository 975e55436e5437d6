package link

import (
	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Policy says for how long an op is sent again when it gets no answer.
type Policy uint8

const (
	// ForCaller ops are dropped once their Caller has given up.
	ForCaller Policy = iota
	// OwedOnceSent ops outlive their Caller if they may have been carried out, so that the outcome is learned.
	OwedOnceSent
	// UntilAnswered ops are never dropped.
	UntilAnswered
	// Owed ops are never dropped, and do not take FAULT_BUSY for an answer.
	Owed
	// Session ops are sent once, even while the link is held, and get every fault as their answer.
	Session
)

// Caller is a game's call that waits for ops.
type Caller struct{ GaveUp bool }

// Answer is the outcome of an op. Result is nil if Err is set.
type Answer struct {
	Result      *wirev1.Result
	Err         error
	Coordinator string // who answered, if anyone did
	Repeated    bool   // an earlier attempt may have been carried out
}

// Op is one request to a coordinator.
type Op struct {
	Policy Policy
	Caller *Caller
	// Target is the coordinator to try first. Empty means any.
	Target string
	// Done is called at most once, and never from within Submit.
	Done func(Answer)

	encoded []byte // a Call of just this op; protobuf merges such Calls when they are joined
	class   class
	unknown bool // an attempt may have been carried out
}

func (op *Op) abandoned() bool {
	expendable := op.Policy == ForCaller || op.Policy == OwedOnceSent && !op.unknown
	return expendable && op.Caller != nil && op.Caller.GaveUp
}

// class keeps apart ops that must not wait for each other.
type class uint8

const (
	ordinary class = iota
	hinted         // answered from memory, if its call holds nothing else
	session
)

func classOf(op *Op, request *wirev1.Op) class {
	switch {
	case op.Policy == Session:
		return session
	case request.GetLookTicket().GetFreshness() == wirev1.Freshness_FRESHNESS_HINTED,
		request.GetLookMatch().GetFreshness() == wirev1.Freshness_FRESHNESS_HINTED:
		return hinted
	default:
		return ordinary
	}
}

// ErrUnavailable is the answer to an op that no coordinator has answered.
var ErrUnavailable = wire.Errorf(wirev1.Fault_FAULT_UNAVAILABLE,
	"no coordinator answered in time; the call may or may not have taken effect, and is safe to repeat")
