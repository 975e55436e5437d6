package transitagent

import (
	"slices"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// How a hall's agent that restarts finds its passengers again. Its game says who is there, and a coordinator
// says which of them the hall had admitted.

// Recover takes up the tickets first, so that no passenger is sent on without theirs.
func (h *hall) Recover(_ *wirev1.ServerView, done func()) {
	h.RecoverTickets(func(id string, looked func()) {
		h.Link.Submit(&link.Op{Policy: link.Owed, Done: func(answer link.Answer) {
			if view := answer.Result.GetTicket(); view.GetReturned() || view.GetMoving() {
				h.keep(view).checkBy(h.Now) // Its time may be nearly up.
			}
			looked()
		}}, &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{TicketId: id}}})
	}, func() {
		h.recovered = true
		h.SweepBy(h.Now)
		done()
	})
}

// callRoll names new strangers at once, and everyone from time to time.
func (h *hall) callRoll() {
	if !h.recovered || h.calling > 0 {
		return
	}
	players := h.newcomers
	if h.newcomers = nil; !h.Now.Before(h.rollCallAt) {
		players, h.rollCallAt = slices.Collect(h.Presence.All()), h.Now.Add(keepInterval)
	}
	h.SweepBy(h.rollCallAt)
	var inherited []*wirev1.Passenger
	for some := range slices.Chunk(players, wire.MaxMatchPlayers) {
		h.calling++
		h.Link.Submit(&link.Op{Policy: link.Owed, Done: func(answer link.Answer) {
			inherited = append(inherited, answer.Result.GetPassengers()...)
			if h.calling--; h.calling == 0 { // A party can span two answers.
				h.adopt(inherited)
				h.noteCalled(players)
				h.SweepBy(h.rollCallAt)
			}
		}}, &wirev1.Op{Kind: &wirev1.Op_RollCall{RollCall: &wirev1.RollCall{PlayerIds: some}}})
	}
}

// noteCalled lets a closing hall give up on those whom a roll call has not made passengers.
func (h *hall) noteCalled(players []string) {
	if !h.Draining() {
		return
	}
	if h.called == nil {
		h.called = map[string]bool{}
	}
	for _, player := range players {
		h.called[player] = true
	}
	h.Unsettle()
}

// adopt takes on an earlier run's passengers. They wait until any order that it gave them has run out.
func (h *hall) adopt(inherited []*wirev1.Passenger) {
	type party struct {
		route  string
		number int32
	}
	members := map[party][]string{}
	for _, note := range inherited {
		key := party{note.RouteId, note.Party}
		members[key] = append(members[key], note.PlayerId)
	}
	for _, note := range inherited {
		if h.passengers[note.PlayerId] == nil && h.Presence.Here(note.PlayerId) {
			p := &passenger{player: note.PlayerId, route: note.RouteId, party: members[party{note.RouteId, note.Party}], build: note.Build}
			h.receive(p, max(h.grace, h.OrderLife()))
			h.Presence.Group(p.party)
		}
	}
}
