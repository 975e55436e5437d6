package agent

import (
	"cmp"
	"context"
	"slices"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// maxCodeBytes is well above the length of any access code.
const maxCodeBytes = 256

// StartAdmit is what an agent does with a checked code, as in Method.
type StartAdmit = func(*musterv1.AdmitRequest, *Reply[*musterv1.AdmitResponse])

type admitMethod = Method[*musterv1.AdmitRequest, *musterv1.AdmitResponse]

// Admit is the call of either agent. It needs no mutex.
func Admit(ctx context.Context, c *Core, start StartAdmit, req *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error) {
	return admitMethod{Check: checkAdmit, Start: start}.One(ctx, c, req)
}

// checkAdmit denies a code that cannot be right, since a client and not the game chose it.
func checkAdmit(req *musterv1.AdmitRequest) error {
	if err := wire.CheckID("playerId", req.GetPlayerId()); err != nil {
		return err
	}
	if req.AccessCode == "" {
		return wire.Invalid("accessCode", "must not be empty")
	}
	if wire.CheckText("accessCode", req.AccessCode, maxCodeBytes) != nil {
		return wire.Errorf(wirev1.Fault_FAULT_DENIED, "accessCode: is not an access code")
	}
	return nil
}

// AdmitBatch is Admit for many players.
func AdmitBatch(ctx context.Context, c *Core, start StartAdmit, req *musterv1.AdmitBatchRequest) (*musterv1.AdmitBatchResponse, error) {
	results, err := Batch(ctx, c, admitMethod{Check: checkAdmit, Start: start}, "requests", req.GetRequests(),
		func(admitted *musterv1.AdmitResponse, err *musterv1.Error) *musterv1.AdmitResult {
			return &musterv1.AdmitResult{Admitted: admitted, Error: err}
		})
	if err != nil {
		return nil, err
	}
	return &musterv1.AdmitBatchResponse{Results: results}, nil
}

// AskAdmit has a coordinator check a code. It calls admitted only with an admission, and fails the reply otherwise.
func (c *Core) AskAdmit(
	req *musterv1.AdmitRequest, reply *Reply[*musterv1.AdmitResponse], coordinator string, admitted func(link.Answer),
) {
	player, asked := req.PlayerId, c.Now
	c.Link.Submit(&link.Op{Caller: reply.Caller(), Target: coordinator, Done: func(answer link.Answer) {
		admission := answer.Result.GetAdmission()
		if admission.GetResponse() == nil {
			reply.Fail(cmp.Or(answer.Err, link.ErrUnavailable))
			return
		}
		c.traceAdmit(admission, player, asked)
		admitted(answer)
	}}, &wirev1.Op{Kind: &wirev1.Op_Admit{Admit: req}})
}

// Welcome is the Admit of a lobby or a hall. It makes the player present, and then calls welcomed.
func (c *Core) Welcome(req *musterv1.AdmitRequest, reply *Reply[*musterv1.AdmitResponse], welcomed func(*wirev1.Admission)) {
	player := req.PlayerId
	if c.Draining() {
		c.holdBack(player, Patience)
	}
	c.AskAdmit(req, reply, "", func(answer link.Answer) {
		if reply.Caller().GaveUp { // A game that was told "unavailable" has not let the player in.
			return
		}
		admission := answer.Result.Admission
		route := admission.RouteId
		if !c.Admissions.Has(route, player) {
			c.Tracker.Returned(player)
			c.ForgetMigrant(player)
		}
		c.Admissions.Add(c.Now, route, player)
		c.Presence.Join(player)
		if len(admission.Party) > 1 {
			c.Presence.Group(admission.Party)
		}
		if slices.ContainsFunc(admission.Party, func(member string) bool { return !c.Admissions.Has(route, member) }) {
			c.holdBack(player, partyWait)
		} else {
			c.letGo(admission.Party)
		}
		welcomed(admission)
		reply.Set(admission.Response, nil)
	})
}
