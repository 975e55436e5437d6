package coordinator

import (
	"slices"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// What can be answered from memory, without the loop. A view is nil unless every record behind it is at hand.

func (p planner) inOrder(roles lifecycle.Roles) bool {
	var err error
	return p.committer.Peek(func(r record.Reader) { err = lifecycle.CheckCaller(r, p.call.server, p.call.instance, roles) }) && err == nil
}

func (c *Coordinator) peekTicket(key record.Key, now int64) (view *wirev1.TicketView) {
	if !c.committer.Peek(func(r record.Reader) { view = lifecycle.TicketView(r, key, now) }) {
		return nil
	}
	return view
}

func (c *Coordinator) peekMatch(server, id string, roster bool) (view *wirev1.MatchView) {
	whole := c.committer.Peek(func(r record.Reader) {
		if record.Get[*storev1.Match](r, record.MatchKey(id)).GetServer() == server {
			view = lifecycle.MatchView(r, server, id, roster)
		}
	})
	if !whole || view.GetState() == musterv1.MatchState_MATCH_STATE_ENDED { // which needs confirming
		return nil
	}
	return view
}

// addViews replaces a hint's ids with what they name, where that is at hand and fits. It spares the agent a call.
func (c *Coordinator) addViews(id string, hint *wirev1.Hint) {
	var server *storev1.Server
	c.committer.Peek(func(r record.Reader) { server = record.Get[*storev1.Server](r, record.ServerKey(id)) })
	if server == nil || server.GoneAt != 0 {
		return
	}
	hint.Instance, hint.Now = server.Instance, c.clock.millis()
	room := wire.MaxCallBytes - hint.SizeVT()
	fits := func(size int) bool { room -= size; return room >= 0 }
	hint.TicketIds = slices.DeleteFunc(hint.TicketIds, func(ticket string) bool {
		if server.Role != wirev1.Role_ROLE_LOBBY {
			return false
		}
		view := c.peekTicket(record.TicketKey(id, ticket), hint.Now)
		if view == nil || !fits(view.SizeVT()) {
			return false
		}
		hint.Tickets = append(hint.Tickets, view)
		return true
	})
	hint.MatchIds = slices.DeleteFunc(hint.MatchIds, func(match string) bool {
		view := c.peekMatch(id, match, true)
		if view == nil || !fits(view.SizeVT()) {
			return false
		}
		hint.Matches = append(hint.Matches, view)
		return true
	})
}
