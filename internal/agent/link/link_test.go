package link

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// rig holds a link, the calls that it last sent, and the answers that its ops got.
type rig struct {
	*Link
	t       *testing.T
	now     time.Time
	packets []Packet
	calls   []*wirev1.Call
	answers []Answer
}

func newRig(t *testing.T) *rig {
	now := time.Unix(1_000_000, 0)
	return &rig{Link: New(now, "lobby", 7), t: t, now: now}
}

func (r *rig) look(op Op, id string, freshness wirev1.Freshness) {
	op.Done = func(answer Answer) { r.answers = append(r.answers, answer) }
	r.Submit(&op, &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{TicketId: id, Freshness: freshness}}})
}

// after lets time pass, and checks how many ops each call that then goes out holds.
func (r *rig) after(d time.Duration, want ...int) {
	r.t.Helper()
	r.now = r.now.Add(d)
	r.Tick(r.now)
	r.packets, r.calls = r.Flush(r.now, nil), nil
	var got []int
	for _, packet := range r.packets {
		call := &wirev1.Call{}
		if err := call.UnmarshalVT(packet.Data); err != nil || len(packet.Data) > wire.MaxCallBytes {
			r.t.Fatalf("a call of %d bytes: %v", len(packet.Data), err)
		}
		r.calls, got = append(r.calls, call), append(got, len(call.Ops))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("sent calls of %v ops, want %v", got, want)
	}
}

func (r *rig) answer(faults ...wirev1.Fault) {
	reply := &wirev1.Reply{}
	for i := range r.calls[0].Ops {
		reply.Results = append(reply.Results, &wirev1.Result{})
		if i < len(faults) && faults[i] != 0 {
			reply.Results[i].Error = &wirev1.Error{Fault: faults[i]}
		}
	}
	r.Receive(r.now, r.packets[0].Reply, reply)
}

func TestOpsThatWaitTravelTogetherWithinTheLimits(t *testing.T) {
	r := newRig(t)
	for range 2*wire.MaxCallOps + 5 {
		r.look(Op{}, "t", 0)
	}
	r.look(Op{}, "t", wirev1.Freshness_FRESHNESS_HINTED)
	r.after(0, wire.MaxCallOps, wire.MaxCallOps, 1)
	for range 3 {
		r.look(Op{}, strings.Repeat("x", wire.MaxCallBytes/3), 0)
	}
	r.answer()
	r.after(0, 7)
}

func TestASilentCoordinatorIsSwappedForAnyAndItsLateReplyIgnored(t *testing.T) {
	r := newRig(t)
	r.look(Op{Target: "c1"}, "t", 0)
	r.after(0, 1)
	first := r.packets[0]
	r.after(CallTimeout, 1)
	if first.Subject != wire.CallSubject("c1", "lobby") || r.packets[0].Subject != wire.CallSubject(wire.AnyCoordinator, "lobby") {
		t.Fatal(first.Subject, r.packets[0].Subject)
	}
	r.Receive(r.now, first.Reply, &wirev1.Reply{Results: []*wirev1.Result{{}}})
	r.answer()
	if len(r.answers) != 1 || r.Pending() != 0 || r.Down() {
		t.Fatalf("%d answers, %d pending, down %v", len(r.answers), r.Pending(), r.Down())
	}
}

func TestAClockFaultIsRetriedWithTheClustersTime(t *testing.T) {
	r := newRig(t)
	r.look(Op{}, "t", 0)
	r.after(0, 1)
	r.Receive(r.now, r.packets[0].Reply, &wirev1.Reply{Now: 5000, Error: &wirev1.Error{Fault: wirev1.Fault_FAULT_CLOCK}})
	if r.after(time.Second, 1); r.calls[0].SentAt != 6000 {
		t.Fatal(r.calls[0])
	}
}

func TestOnlyWorkThatIsOwedOutlivesItsCaller(t *testing.T) {
	for _, test := range []struct {
		name    string
		policy  Policy
		reached bool
		want    []int
	}{
		{"a question", ForCaller, true, nil},
		{"a change that reached nobody", OwedOnceSent, false, nil},
		{"a change that may have happened", OwedOnceSent, true, []int{1}},
		{"the agent's own work", Owed, false, []int{1}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r, caller := newRig(t), &Caller{}
			r.look(Op{Policy: test.policy, Caller: caller}, "t", 0)
			if r.after(0, 1); !test.reached {
				r.Undelivered(r.now, r.packets[0].Reply)
			}
			caller.GaveUp = true
			r.Tick(r.now.Add(CallTimeout))
			if r.after(CallTimeout+maxBackoff, test.want...); r.Pending() != len(test.want) || !r.Down() {
				t.Fatalf("%d pending, down %v", r.Pending(), r.Down())
			}
		})
	}
}

func TestOnlyTheOpsWithoutAnAnswerAreSentAgain(t *testing.T) {
	r := newRig(t)
	for _, policy := range []Policy{ForCaller, ForCaller, ForCaller, Owed} {
		r.look(Op{Policy: policy}, "t", 0)
	}
	r.after(0, 4)
	r.answer(0, wirev1.Fault_FAULT_UNAVAILABLE, wirev1.Fault_FAULT_BUSY, wirev1.Fault_FAULT_BUSY)
	r.after(0)
	if r.after(maxBackoff, 2); len(r.answers) != 2 || wire.FaultOf(r.answers[1].Err) != wirev1.Fault_FAULT_BUSY {
		t.Fatal(r.answers)
	}
}
