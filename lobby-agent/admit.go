package lobbyagent

import (
	"context"

	"github.com/mustermm/muster/internal/agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Admit checks the code of a player whom Muster sent here, and takes them to be present.
func (a *Agent) Admit(ctx context.Context, req *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error) {
	return agent.Admit(ctx, a.core, a.lobby.admit, req)
}

// AdmitBatch is Admit for many players.
func (a *Agent) AdmitBatch(ctx context.Context, req *musterv1.AdmitBatchRequest) (*musterv1.AdmitBatchResponse, error) {
	return agent.AdmitBatch(ctx, a.core, a.lobby.admit, req)
}

func (l *lobby) admit(req *musterv1.AdmitRequest, reply *agent.Reply[*musterv1.AdmitResponse]) {
	l.Welcome(req, reply, l.admitted)
}

func (l *lobby) admitted(admission *wirev1.Admission) {
	if view := admission.Ticket; view.GetTicket() != nil {
		t := l.ticket(view.Ticket.Id)
		t.trace = admission.Trace
		t.apply(view)
		t.reconcile()
	}
}
