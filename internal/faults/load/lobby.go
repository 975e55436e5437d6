package load

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// lobby stands between a simulated lobby and its sidecar. It records the history, renames the players who
// return, and does what a game owes a sidecar that has restarted.
type lobby struct {
	musterv1connect.LobbyServiceClient
	load *Load
	game *game.Lobby
	mail mailbox

	mu      sync.Mutex
	held    map[uint64]*heldTicket // by number, until it ends
	guests  map[uint64]uint64      // the ticket of each party that returned here, which it does once at most
	asked   map[uint64]bool        // tickets whose end came from GetTicket
	resumes int
	// waysBack takes the orders of each player who has asked here to rejoin, by Muster's name.
	waysBack map[string]chan *musterv1.Teleport
}

type heldTicket struct {
	id           string
	acknowledged bool
	members      []member
	wait         float64 // the longest that it was shown to have waited
}

// clockGap is how far two coordinators' times can differ: a renewal over a slow link may take this long.
const clockGap = 2 * time.Second

// steady hides from the audit, which expects a healthy cluster, a fall in the wait that the clocks explain.
// The caller holds mu.
func (l *lobby) steady(shown *musterv1.Ticket) {
	if t := l.held[run.ParseTicket(shown.GetId())]; t != nil && shown.WaitSeconds > t.wait-clockGap.Seconds() {
		t.wait = max(t.wait, shown.WaitSeconds)
		shown.WaitSeconds = t.wait
	}
}

func (l *lobby) GetTicket(ctx context.Context, req *musterv1.GetTicketRequest) (*musterv1.GetTicketResponse, error) {
	resp, err := l.LobbyServiceClient.GetTicket(ctx, req)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steady(resp.GetTicket())
	return resp, err
}

type member struct {
	left bool
	// order is the latest, for this match, and was heard after this many resumed polls.
	order, match string
	resumes      int
}

func (l *lobby) holding() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held)
}

// enqueue has the game queue the tickets.
func (l *lobby) enqueue(tickets []game.Ticket) {
	l.mu.Lock()
	for _, t := range tickets {
		l.held[t.Number] = &heldTicket{id: t.Request.TicketId, members: make([]member, len(t.Request.Players))}
		if party := l.load.cast.ticket(t.Number).Party; party != t.Number {
			l.guests[party] = t.Number
		}
	}
	l.mu.Unlock()
	l.game.Enqueue(tickets)
}

func (l *lobby) EnqueueBatch(ctx context.Context, batch *musterv1.EnqueueBatchRequest) (*musterv1.EnqueueBatchResponse, error) {
	renamed := &musterv1.EnqueueBatchRequest{Requests: slices.Clone(batch.Requests)}
	for i, req := range renamed.Requests {
		if l.load.cast.ticket(run.ParseTicket(req.TicketId)).Turn > 0 {
			renamed.Requests[i] = req.CloneVT()
			for _, player := range renamed.Requests[i].Players {
				player.Id = l.load.cast.realName(player.Id)
			}
		}
	}
	began := time.Now()
	resp, err := l.LobbyServiceClient.EnqueueBatch(ctx, renamed)
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, req := range renamed.Requests {
		number, code := run.ParseTicket(req.TicketId), itemCode(resp.GetResults(), i, err)
		l.load.recordEnqueue(began, l.load.cast.ticket(number), code)
		switch code {
		case "":
			if t := l.held[number]; t != nil {
				t.acknowledged = true
			}
			l.load.acknowledged(l, number, req)
		case connect.CodeAlreadyExists.String():
			// The history judges a refusal. The game would end the run, so it is told to try again.
			if err == nil {
				resp.Results[i].Error.Code = connect.CodeUnavailable.String()
			}
		}
	}
	return resp, err
}

func (l *lobby) CancelBatch(ctx context.Context, batch *musterv1.CancelBatchRequest) (*musterv1.CancelBatchResponse, error) {
	began := time.Now()
	resp, err := l.LobbyServiceClient.CancelBatch(ctx, batch)
	for i, id := range batch.TicketIds {
		var answer *musterv1.Ticket
		if err == nil {
			answer = resp.Results[i].Ticket
		}
		l.load.recordCancel(began, l.load.cast.ticket(run.ParseTicket(id)), answer)
	}
	return resp, err
}

func (l *lobby) ReportPresence(ctx context.Context, req *musterv1.ReportPresenceRequest) (*musterv1.ReportPresenceResponse, error) {
	l.mu.Lock()
	for _, player := range req.Left {
		if number, index := run.ParsePlayer(player); l.held[number] != nil {
			l.held[number].members[index].left = true
		}
	}
	l.mu.Unlock()
	return l.LobbyServiceClient.ReportPresence(ctx, &musterv1.ReportPresenceRequest{Left: l.load.cast.realNames(req.Left)})
}

func (l *lobby) ReportTeleport(ctx context.Context, req *musterv1.ReportTeleportRequest) (*musterv1.ReportTeleportResponse, error) {
	renamed := req.CloneVT()
	renamed.PlayerIds = l.load.cast.realNames(req.PlayerIds)
	return l.LobbyServiceClient.ReportTeleport(ctx, renamed)
}

func (l *lobby) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	reply, err := l.LobbyServiceClient.Poll(ctx, briefly(req))
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if reply.Resumed {
		// After a failure the game polls with its old cursor, and is resumed again.
		if err := l.resume(ctx); err != nil {
			return nil, err
		}
	}
	// The feed may still hold older news of a ticket whose end the game found out by asking.
	reply.Events = slices.DeleteFunc(reply.Events, func(event *musterv1.Event) bool {
		t := event.GetTicket()
		return l.divert(event) || t != nil && !audit.Final(t.State) && l.asked[run.ParseTicket(t.Id)]
	})
	for _, event := range l.mail.take() {
		l.asked[run.ParseTicket(event.GetTicket().Id)] = true
		reply.Events = append(reply.Events, event)
	}
	for _, event := range reply.Events {
		l.note(event)
	}
	return reply, nil
}

// resume sends the whole roster, and asks after every ticket that is still held. The caller holds mu, so
// nobody joins or leaves meanwhile.
func (l *lobby) resume(ctx context.Context) error {
	l.resumes++
	roster := &musterv1.ReportPresenceRequest{Complete: true}
	var ids []string
	for _, number := range slices.Sorted(maps.Keys(l.held)) {
		t := l.held[number]
		for i, m := range t.members {
			if !m.left {
				roster.Joined = append(roster.Joined, l.load.cast.realName(run.Player(number, i)))
			}
		}
		if t.acknowledged {
			ids = append(ids, t.id)
		}
	}
	if _, err := l.LobbyServiceClient.ReportPresence(ctx, roster); err != nil {
		return err
	}
	// Polling is the heartbeat, so it cannot wait for a coordinator.
	for batch := range slices.Chunk(ids, batchSize) {
		l.load.errand(func(ctx context.Context) { l.askAfter(ctx, batch) })
	}
	return nil
}

// askAfter leaves a ticket that Muster no longer knows for the audit to report as lost.
func (l *lobby) askAfter(ctx context.Context, ids []string) {
	for ; len(ids) > 0 && ctx.Err() == nil; ctxtime.Sleep(ctx, pollWait/4) {
		resp, _ := game.Call(ctx, l.GetTicketBatch, &musterv1.GetTicketBatchRequest{TicketIds: ids})
		var again []string
		for i, result := range resp.GetResults() {
			if audit.Final(result.Ticket.GetState()) {
				l.mail.put(&musterv1.Event{Kind: &musterv1.Event_Ticket{Ticket: result.Ticket}})
			} else if result.Error != nil && result.Error.Code != connect.CodeNotFound.String() {
				again = append(again, ids[i])
			}
		}
		ids = again
	}
}

// note follows an event, and puts it in the game's names.
func (l *lobby) note(event *musterv1.Event) {
	switch kind := event.Kind.(type) {
	case *musterv1.Event_Teleport:
		for _, traveller := range kind.Teleport.Players {
			traveller.Id = l.gameName(traveller.Id)
			l.ordered(kind.Teleport, traveller.Id)
		}
	case *musterv1.Event_Withdrawal:
		for i, player := range kind.Withdrawal.PlayerIds {
			kind.Withdrawal.PlayerIds[i] = l.gameName(player)
		}
	case *musterv1.Event_Ticket:
		l.steady(kind.Ticket)
		if number := run.ParseTicket(kind.Ticket.Id); l.held[number] != nil && audit.Final(kind.Ticket.State) {
			delete(l.held, number)
			l.load.history.Heard(l.load.cast.ticket(number), endings[kind.Ticket.State])
			l.load.ended(number, kind.Ticket)
		}
	}
}

func (l *lobby) ordered(order *musterv1.Teleport, player string) {
	number, index := run.ParsePlayer(player)
	t := l.held[number]
	if t == nil {
		return
	}
	if slices.Contains(l.load.cast.part(number).left, order.MatchId) {
		l.load.audit.OrderedBack(order.MatchId, player)
	}
	// A restarted sidecar cannot know what its last run ordered. The same trip under a new id is not a second one.
	m := &t.members[index]
	if m.resumes < l.resumes && m.match == order.MatchId && m.order != order.OrderId {
		l.load.audit.OrderOver(m.order, player)
	}
	m.order, m.match, m.resumes = order.OrderId, order.MatchId, l.resumes
	l.load.probes.report(number, true)
}

func (l *lobby) gameName(player string) string {
	if party, index := run.ParsePlayer(player); l.guests[party] != 0 {
		return run.Player(l.guests[party], index)
	}
	return player
}
