package game

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/loadtest/audit"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// Unhosted makes a build that no arena has.
const Unhosted = "-unhosted"

// Lobby is a public server. It queues parties and obeys teleport orders at once, unless a fault is drawn.
type Lobby struct {
	world    *World
	id       string
	api      musterv1connect.LobbyServiceClient
	enqueues pump[*musterv1.EnqueueRequest, *musterv1.Ticket]
	cancels  pump[string, *musterv1.Ticket]
	leavers  *leavers

	mu      sync.Mutex
	random  *rand.Rand
	parties map[uint64]*party // by ticket number, until the ticket ends
	// returned gives the ticket number of players who have played before, by the number in their ids.
	returned map[uint64]uint64
}

type party struct {
	req     *musterv1.EnqueueRequest
	members []member
	first   uint64 // the number in its players' ids, if they have played before
	// prompted is the last match whose ready check it has heard of.
	prompted string

	// A contested party waits while another lobby tries to queue one of its players, and then cancels.
	contested bool
	// A fickle party cancels as soon as its ticket is acknowledged.
	fickle, acknowledged, ordered, cancelled bool
}

type member struct {
	order string // the last one heard, so that none is obeyed twice
	gone  bool
	// late is the trip that this no-show makes once the seat is lost.
	late *trip
}

// Ticket is a request with the time when it should have been sent.
type Ticket struct {
	Number  uint64
	Request *musterv1.EnqueueRequest
	Due     time.Time
}

// AddLobby starts a lobby's game.
func (w *World) AddLobby(id string, api musterv1connect.LobbyServiceClient) *Lobby {
	l := &Lobby{
		world: w, id: id, api: api,
		leavers: w.reportLeavers(id, api),
		random:  w.random(id),
		parties: map[uint64]*party{}, returned: map[uint64]uint64{},
	}
	l.enqueues = pump[*musterv1.EnqueueRequest, *musterv1.Ticket]{
		world: w,
		one: func(ctx context.Context, req *musterv1.EnqueueRequest) (*musterv1.Ticket, error) {
			resp, err := api.Enqueue(ctx, req)
			return resp.GetTicket(), err
		},
		many: func(ctx context.Context, reqs []*musterv1.EnqueueRequest) ([]outcome[*musterv1.Ticket], error) {
			resp, err := api.EnqueueBatch(ctx, &musterv1.EnqueueBatchRequest{Requests: reqs})
			return convert(resp.GetResults(), ticketOutcome), err
		},
		done: l.enqueued,
	}
	l.cancels = pump[string, *musterv1.Ticket]{
		world: w,
		one: func(ctx context.Context, id string) (*musterv1.Ticket, error) {
			resp, err := api.Cancel(ctx, &musterv1.CancelRequest{TicketId: id})
			return resp.GetTicket(), err
		},
		many: func(ctx context.Context, ids []string) ([]outcome[*musterv1.Ticket], error) {
			resp, err := api.CancelBatch(ctx, &musterv1.CancelBatchRequest{TicketIds: ids})
			return convert(resp.GetResults(), ticketOutcome), err
		},
		done: l.cancelAnswered,
	}
	w.mu.Lock()
	w.lobbies = append(w.lobbies, l)
	w.mu.Unlock()
	w.Go(func() { w.check(id, "Poll", Follow(w.ctx, api, l.handle)) })
	return l
}

func ticketOutcome(result *musterv1.TicketResult) outcome[*musterv1.Ticket] {
	return outcome[*musterv1.Ticket]{result.Ticket, itemError(result.Error)}
}

// Enqueue queues tickets, and does not wait for the answers.
func (l *Lobby) Enqueue(tickets []Ticket) {
	anyReturned := false
	l.mu.Lock()
	for _, t := range tickets {
		l.world.Audit.Sent(l.id, t.Number, len(t.Request.Players), t.Due)
		p := &party{req: t.Request, members: make([]member, len(t.Request.Players)), fickle: l.chance(l.world.Faults.Cancels)}
		// A busy queue matches faster than anyone cancels. So half ask for a build that no arena has, and are in time.
		// So does a contested party, which must still be live when the other lobby asks.
		p.contested = !p.fickle && l.chance(l.world.SecondEnqueues)
		if p.contested || p.fickle && l.chance(0.5) {
			p.req.Build += Unhosted
		}
		anyReturned = l.recast(t.Number, p) || anyReturned
		l.parties[t.Number] = p
	}
	l.mu.Unlock()
	reqs := convert(tickets, func(t Ticket) *musterv1.EnqueueRequest { return t.Request })
	if !anyReturned {
		l.enqueues.push(reqs...)
		return
	}
	l.world.errand(func() {
		l.leavers.flush() // Late news of a player's last leave would cancel the new ticket.
		l.enqueues.push(reqs...)
	})
}

// Park queues tickets that are left waiting until CancelWaiting.
func (l *Lobby) Park(tickets []Ticket) {
	l.mu.Lock()
	for _, t := range tickets {
		t.Request.Build += Unhosted
		l.world.Audit.Sent(l.id, t.Number, len(t.Request.Players), time.Time{})
		l.parties[t.Number] = &party{req: t.Request, members: make([]member, len(t.Request.Players))}
	}
	l.mu.Unlock()
	l.enqueues.push(convert(tickets, func(t Ticket) *musterv1.EnqueueRequest { return t.Request })...)
}

func (l *Lobby) enqueued(req *musterv1.EnqueueRequest, _ *musterv1.Ticket, err error) {
	number := l.world.Run.ParseTicket(req.TicketId)
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.parties[number]; p != nil && err == nil {
		p.acknowledged = true
		if p.fickle {
			l.cancel(number, p)
		} else if p.contested {
			l.world.errand(func() { l.contest(number, p) })
		}
	}
	l.world.Audit.Enqueued(number, err == nil)
	l.world.check(l.id, "Enqueue", err)
}

// CancelWaiting cancels every ticket that has no teleport order.
func (l *Lobby) CancelWaiting() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for number, p := range l.parties {
		if p.acknowledged && !p.ordered && !p.cancelled && !p.contested {
			l.cancel(number, p)
		}
	}
}

func (l *Lobby) cancel(number uint64, p *party) {
	p.cancelled = true
	l.world.Audit.Cancelling(number)
	l.cancels.push(p.req.TicketId)
}

func (l *Lobby) cancelAnswered(id string, answer *musterv1.Ticket, err error) {
	l.world.Audit.CancelAnswered(l.world.Run.ParseTicket(id), answer)
	// A ticket that Muster has forgotten is for the audit to report, as lost.
	if connect.CodeOf(err) != connect.CodeNotFound {
		l.world.check(l.id, "Cancel", err)
	}
}

func (l *Lobby) chance(share float64) bool { return share > 0 && l.random.Float64() < share }

func (l *Lobby) handle(reply *musterv1.PollResponse) {
	now := time.Now()
	var trips []*trip
	l.mu.Lock()
	for _, event := range reply.Events {
		switch kind := event.Kind.(type) {
		case *musterv1.Event_Teleport:
			l.world.Audit.Ordered(l.id, kind.Teleport, now)
			trips = l.obey(kind.Teleport, trips)
		case *musterv1.Event_Withdrawal:
			l.world.withdrawn(kind.Withdrawal)
		case *musterv1.Event_ReadyCheck:
			l.prompt(kind.ReadyCheck)
		case *musterv1.Event_Ticket:
			l.world.Audit.Heard(l.id, kind.Ticket)
			trips = l.changed(kind.Ticket, trips)
		}
	}
	l.mu.Unlock()
	travel(trips)
}

// prompt answers a ready check the first time that it is heard of.
func (l *Lobby) prompt(prompt *musterv1.ReadyPrompt) {
	w := l.world
	p := l.parties[w.Run.ParseTicket(prompt.TicketId)]
	if p == nil || p.prompted == prompt.MatchId {
		return
	}
	p.prompted = prompt.MatchId
	if draw := l.random.Float64(); draw >= w.Faults.Silent {
		w.answer(w.ctx, l.id, l.api, prompt, draw >= w.Faults.Silent+w.Faults.Declines)
	}
}

// obey carries out an order, and appends the trips that begin now.
func (l *Lobby) obey(order *musterv1.Teleport, trips []*trip) []*trip {
	arena := l.world.arena(order.Address)
	for _, traveller := range order.Players {
		number, index := l.world.Run.ParsePlayer(traveller.Id)
		number = cmp.Or(l.returned[number], number)
		p := l.parties[number]
		if p == nil || index >= len(p.members) || p.members[index].order == order.OrderId {
			continue
		}
		m := &p.members[index]
		m.order, p.ordered = order.OrderId, true
		t := &trip{arena: arena, req: musterv1.AdmitRequest{PlayerId: traveller.Id, AccessCode: traveller.AccessCode}}
		t.stays = l.world.fills(p.req.Mode)
		switch {
		case arena == nil || m.gone:
			l.failTeleport(order, number, traveller.Id, musterv1.TeleportResult_TELEPORT_RESULT_NOT_FOUND)
		case l.chance(l.world.Faults.FailedTeleports):
			l.failTeleport(order, number, traveller.Id, failures[l.random.IntN(len(failures))])
		case l.chance(l.world.Faults.NoShows):
			// Half are lost on the way, and half never react to the order.
			m.late, t.late = t, true
			if l.chance(0.5) {
				l.leave(m, traveller.Id)
			}
		default:
			m.late = nil
			l.world.Audit.SetOff(traveller.Id)
			l.leave(m, traveller.Id)
			trips = append(trips, t)
		}
	}
	return trips
}

// failures is drawn from evenly. A retry can fix most of them.
var failures = []musterv1.TeleportResult{
	musterv1.TeleportResult_TELEPORT_RESULT_FAILED,
	musterv1.TeleportResult_TELEPORT_RESULT_FAILED,
	musterv1.TeleportResult_TELEPORT_RESULT_FLOODED,
	musterv1.TeleportResult_TELEPORT_RESULT_UNAUTHORIZED,
}

// failTeleport first reads the ticket's wait, which the ticket must keep if the failure sends it back to the queue.
func (l *Lobby) failTeleport(order *musterv1.Teleport, number uint64, playerID string, result musterv1.TeleportResult) {
	w := l.world
	w.errand(func() {
		w.noteWait(w.ctx, l.api, number, order.MatchId)
		w.Audit.OrderOver(order.OrderId, playerID)
		_, err := Call(w.ctx, l.api.ReportTeleport,
			&musterv1.ReportTeleportRequest{OrderId: order.OrderId, PlayerIds: []string{playerID}, Result: result})
		if connect.CodeOf(err) != connect.CodeNotFound { // The order may have been withdrawn meanwhile.
			w.check(l.id, "ReportTeleport", err)
		}
	})
}

// changed takes a ticket that ended or was queued again. Its no-shows now turn up with their old codes.
func (l *Lobby) changed(event *musterv1.Ticket, trips []*trip) []*trip {
	number := l.world.Run.ParseTicket(event.Id)
	p := l.parties[number]
	ended := audit.Final(event.State)
	if p == nil || !ended && event.State != musterv1.TicketState_TICKET_STATE_QUEUED {
		return trips
	}
	p.ordered = false
	for i := range p.members {
		m := &p.members[i]
		if m.late != nil {
			trips, m.late = append(trips, m.late), nil
		}
		if ended {
			l.leave(m, p.req.Players[i].Id)
		}
	}
	if ended {
		delete(l.parties, number)
		delete(l.returned, p.first)
		l.retire(number, p, event)
	}
	return trips
}

func (l *Lobby) leave(m *member, playerID string) {
	if !m.gone {
		m.gone = true
		l.leavers.add(playerID)
	}
}
