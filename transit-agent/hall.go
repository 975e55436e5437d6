package transitagent

import (
	"cmp"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	defaultHallCapacity = 1000
	defaultBounceGrace  = 2 * time.Second
	// keepInterval is how often a hall says that it still has a player, or a ticket's players.
	keepInterval = 20 * time.Second
	// recheckInterval is how often it considers a passenger who has not left, and looks for strangers.
	recheckInterval = time.Second
)

// hall is the agent.Role of a transit hall. Everything here runs with the core's mutex held.
type hall struct {
	*agent.Core
	agent.NoMatches
	grace, wait time.Duration
	passengers  map[string]*passenger
	tickets     map[string]*keptTicket
	strangers   map[string]time.Time // since when each has been here without being a passenger
	newcomers   []string             // strangers who have not been in a roll call
	called      map[string]bool      // those who have been in one since the hall began to close
	recovered   bool
	rollCallAt  time.Time
	calling     int // roll calls under way
}

// passenger is a player who a coordinator has confirmed to be in transit. Nobody else is sent on.
type passenger struct {
	hall   *hall
	player string
	route  string
	party  []string
	build  string    // that the closing server asked for
	due    time.Time // the end of the grace
	ticket *keptTicket
}

func (h *hall) admit(req *musterv1.AdmitRequest, reply *agent.Reply[*musterv1.AdmitResponse]) {
	player := req.PlayerId
	h.Welcome(req, reply, func(admission *wirev1.Admission) {
		if old := h.passengers[player]; admission.Response.InTransit && (old == nil || old.route != admission.RouteId) {
			if old != nil {
				old.PlayerLeft()
			}
			h.receive(&passenger{player: player, route: admission.RouteId, party: admission.Party, build: admission.Build}, h.grace)
		}
		if view := admission.Ticket; view.GetTicket() != nil {
			h.keep(view)
		}
	})
}

func (h *hall) receive(p *passenger, grace time.Duration) {
	p.hall, p.due = h, h.Now.Add(grace)
	for _, t := range h.tickets { // The answer that brought the ticket may have overtaken this one.
		if slices.Contains(t.view.Ticket.PlayerIds, p.player) {
			p.ticket = t
		}
	}
	h.passengers[p.player] = p
	h.Presence.Hold(p.player, p, true)
	h.SweepBy(p.due)
}

// PlayerLeft implements presence.Holder.
func (p *passenger) PlayerLeft() {
	h := p.hall
	delete(h.passengers, p.player)
	h.Presence.Release(p.player, p)
	if p.ticket != nil {
		p.ticket.trustUntil = h.Now
		p.ticket.checkBy(h.Now)
	}
}

func (h *hall) Sweep() {
	if !h.Draining() {
		h.bounce()
		h.kickStrangers()
	}
	h.callRoll()
	for _, t := range h.tickets {
		t.check()
	}
}

// kickStrangers ends the wait of those whom nothing will send on.
// An outage starts their wait again, since it may be holding up their Admit.
func (h *hall) kickStrangers() {
	h.SweepBy(h.Now.Add(recheckInterval))
	known := h.strangers
	h.strangers = map[string]time.Time{}
	if h.Link.Down() {
		return
	}
	var overdue []string
	for player := range h.Presence.All() {
		switch since := cmp.Or(known[player], h.Now); {
		case h.passengers[player] != nil:
		case h.Now.Sub(since) < h.wait:
			if h.strangers[player] = since; known[player].IsZero() {
				h.newcomers = append(h.newcomers, player)
			}
		default:
			overdue = append(overdue, player)
		}
	}
	if overdue != nil {
		h.Log.Warn("kicking players: they are not known to be in transit", "players", len(overdue))
		h.Kick(overdue, musterv1.Reason_REASON_LOBBY_LOST)
	}
}

// Evacuate sends the passengers on without their grace, to another hall if no public server has room.
func (h *hall) Evacuate() {
	h.newcomers = nil
	for player := range h.Presence.All() {
		switch {
		case h.passengers[player] != nil:
		case h.called[player]:
			h.Strand(player)
		default: // They may be an earlier run's passenger.
			h.newcomers = append(h.newcomers, player)
		}
	}
	h.callRoll()
	h.bounce()
}

// bounce sends on each party whose grace is over.
func (h *hall) bounce() {
	byBuild := map[string][][]string{}
	for player, p := range h.passengers {
		due := p.due
		for _, member := range p.party {
			if other := h.passengers[member]; other != nil && other.due.After(due) {
				due = other.due
			}
		}
		if h.Now.Before(due) && !h.Draining() {
			h.SweepBy(due)
			continue
		}
		h.SweepBy(h.Now.Add(recheckInterval))
		byBuild[p.build] = append(byBuild[p.build], []string{player})
	}
	for build, players := range byBuild {
		h.Resettle(agent.Move{Parties: players, Build: build, Patience: h.wait, Tickets: h.ticketsOf})
	}
}

func (h *hall) ticketsOf(parties []*musterv1.Party) (ids []string) {
	for _, party := range parties {
		for _, player := range party.PlayerIds {
			if p := h.passengers[player]; p != nil && p.ticket != nil && !slices.Contains(ids, p.ticket.id) {
				ids = append(ids, p.ticket.id)
			}
		}
	}
	return ids
}

// Hint has nothing to say of a ticket that no Admit has brought yet.
func (h *hall) Hint(hint *wirev1.Hint) {
	for _, id := range hint.TicketIds {
		if t := h.tickets[id]; t != nil {
			t.checkBy(h.Now)
		}
	}
}

func (h *hall) Rejoined() {
	for _, t := range h.tickets {
		t.checkBy(h.Now)
	}
}

func (*hall) Outstanding() []*musterv1.Event { return nil }

func (h *hall) Live() (tickets, matches int) { return len(h.tickets), 0 }

// keptTicket is a ticket that waits in the hall with its players, out of the queue.
type keptTicket struct {
	hall   *hall
	id     string
	view   *wirev1.TicketView
	due    time.Time
	asking bool
	// Until then a player who is no passenger is taken to be one whose Admit has yet to be answered.
	trustUntil time.Time
}

func (h *hall) keep(view *wirev1.TicketView) *keptTicket {
	t := h.tickets[view.Ticket.Id]
	if t == nil {
		t = &keptTicket{hall: h, id: view.Ticket.Id, due: h.Now.Add(keepInterval), trustUntil: h.Now.Add(keepInterval)}
		h.tickets[t.id] = t
	}
	if view.Version >= t.view.GetVersion() {
		t.view = view
	}
	for _, player := range view.Ticket.PlayerIds {
		if p := h.passengers[player]; p != nil {
			p.ticket = t
		}
	}
	h.SweepBy(t.due)
	return t
}

func (t *keptTicket) checkBy(at time.Time) {
	if at.Before(t.due) {
		t.due = at
	}
	t.hall.SweepBy(t.due)
}

// check tells a coordinator whether the players are still here. That changes nothing for a ticket that is on
// its way with them, and the answer shows what has become of it.
func (t *keptTicket) check() {
	h := t.hall
	if t.asking || h.Now.Before(t.due) {
		h.SweepBy(t.due)
		return
	}
	// Someone who is here and no passenger may be waiting for a roll call.
	absent := func(player string) bool { return h.passengers[player] == nil && !h.Presence.Here(player) }
	held := h.Now.Before(t.trustUntil) || !slices.ContainsFunc(t.view.Ticket.PlayerIds, absent)
	t.asking, t.due = true, h.Now.Add(keepInterval)
	resume := &wirev1.Resume{TicketId: t.id, Attempt: t.view.Attempt, Held: held}
	h.Link.Submit(&link.Op{Policy: link.Owed, Done: func(answer link.Answer) {
		t.asking = false
		view := answer.Result.GetTicket()
		if view.GetVersion() >= t.view.Version {
			t.view = view
		}
		switch {
		case view == nil || !t.view.Returned && !t.view.Moving:
			t.forget()
		case t.view.Attempt != resume.Attempt:
			t.checkBy(h.Now)
		case t.view.Moving:
			t.checkBy(h.Now.Add(agent.LookInterval))
		default:
			t.checkBy(t.due)
		}
	}}, &wirev1.Op{Kind: &wirev1.Op_Resume{Resume: resume}})
}

func (t *keptTicket) forget() {
	delete(t.hall.tickets, t.id)
	for _, player := range t.view.Ticket.PlayerIds {
		if p := t.hall.passengers[player]; p != nil && p.ticket == t {
			p.ticket = nil
		}
	}
}
