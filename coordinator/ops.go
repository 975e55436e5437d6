package coordinator

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	lobbyOnly = wirev1.Role_ROLE_LOBBY
	arenaOnly = wirev1.Role_ROLE_ARENA
	anyRole   = wirev1.Role_ROLE_UNSPECIFIED
)

var errChanging = errors.New("the records changed while they were read")

// asker is one op of one call.
type asker struct {
	*Coordinator
	call  *call
	index int
	now   time.Time
}

// plan checks an op and makes its job. An op that was answered without the loop has none.
func (a asker) plan(op *wirev1.Op) (*job, error) {
	switch kind := op.GetKind().(type) {
	case *wirev1.Op_Enqueue:
		return a.enqueue(kind.Enqueue)
	case *wirev1.Op_Cancel:
		return a.cancel(kind.Cancel)
	case *wirev1.Op_Resume:
		return a.resume(kind.Resume)
	case *wirev1.Op_LookTicket:
		return a.lookTicket(kind.LookTicket)
	case *wirev1.Op_ListTickets:
		return a.listTickets(kind.ListTickets)
	case *wirev1.Op_GetQueues:
		return a.getQueues()
	case *wirev1.Op_Travel:
		return a.travel(kind.Travel)
	case *wirev1.Op_Admit:
		return a.admit(kind.Admit)
	case *wirev1.Op_LookMatch:
		return a.lookMatch(kind.LookMatch)
	case *wirev1.Op_StartMatch:
		return a.startMatch(kind.StartMatch)
	case *wirev1.Op_AbortMatch:
		return a.abortMatch(kind.AbortMatch)
	case *wirev1.Op_EndMatch:
		return a.endMatch(kind.EndMatch)
	case *wirev1.Op_ReleaseMatch:
		return a.releaseMatch(kind.ReleaseMatch)
	case *wirev1.Op_Move:
		return a.move(kind.Move)
	case *wirev1.Op_Register:
		return a.register(kind.Register)
	case *wirev1.Op_Leave:
		return a.leave(kind.Leave)
	case *wirev1.Op_LookServer:
		return a.lookServer()
	default:
		return nil, wire.Invalid("op", "this coordinator does not know it; upgrade the coordinators first")
	}
}

func (a asker) result() *wirev1.Result { return a.call.results[a.index] }

// job makes a job that runs only for the server's registered agent, and only in the given role.
func (a asker) job(role wirev1.Role, cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	call := a.call
	return a.loop.newJob(finishing, cost, keys, func(s *lifecycle.Step) error {
		if err := lifecycle.CheckCaller(s.Tx, call.server, call.instance, role); err != nil {
			return err
		}
		return run(s)
	})
}

// fromMemory answers without the loop if the caller is in order and every record that view reads is at hand.
func (a asker) fromMemory(role wirev1.Role, view func(record.Reader) bool) bool {
	ok := false
	return a.committer.Peek(func(r record.Reader) {
		ok = lifecycle.CheckCaller(r, a.call.server, a.call.instance, role) == nil && view(r)
	}) && ok
}

func (a asker) register(reg *wirev1.Register) (*job, error) {
	if reg.Role != lobbyOnly && reg.Role != arenaOnly {
		return nil, wire.Invalid("role", "must be a lobby or an arena")
	}
	if err := wire.CheckRegister(reg); err != nil {
		return nil, err
	}
	key := record.ServerKey(a.call.server)
	j := a.loop.newJob(finishing, costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		// An arena that only comes back as it was is let in, even if its region has since been removed.
		old := record.Get[*storev1.Server](s.Tx, key)
		changed := reg.First || old != nil && (old.Capacity == 0 || old.Region != reg.Region || !slices.Equal(old.Modes, reg.Modes))
		if reg.Role == arenaOnly && reg.Capacity > 0 && changed {
			if err := a.loop.rules.checkArena(reg); err != nil {
				return err
			}
		}
		return s.Register(a.call.server, a.call.instance, reg)
	})
	j.done = a.showServer
	return j, nil
}

func (a asker) leave(leave *wirev1.Leave) (*job, error) {
	return a.loop.newJob(finishing, costOfWrite, nil, func(s *lifecycle.Step) error {
		s.Leave(a.call.server, a.call.instance, leave.GameLost)
		return nil
	}), nil
}

func (a asker) lookServer() (*job, error) {
	if a.fromMemory(anyRole, func(r record.Reader) bool { a.showServer(r, nil); return true }) {
		return nil, nil
	}
	j := a.job(anyRole, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.done = a.showServer
	return j, nil
}

func (a asker) showServer(r record.Reader, _ error) {
	a.result().Server = lifecycle.ServerView(r, a.call.server)
}

func (a asker) move(move *wirev1.Move) (*job, error) {
	if err := cmp.Or(wire.CheckID("id", move.Id), wire.CheckID("matchId", move.MatchId), checkParties(move)); err != nil {
		return nil, err
	}
	id := lifecycle.MoveID(a.call.server, move.Id)
	keys := []record.Key{record.MatchKey(id), record.MatchKey(move.MatchId)}
	j := a.job(arenaOnly, 2*costOfWrite, keys, func(s *lifecycle.Step) error {
		return s.Move(a.call.server, move, a.fleet.Destinations(a.call.server, move))
	})
	j.done = func(r record.Reader, err error) {
		if err == nil {
			a.result().Route = lifecycle.MoveRoute(r, id, a.clock.millis())
		}
	}
	return j, nil
}

func checkParties(move *wirev1.Move) error {
	seen := map[string]bool{}
	for _, party := range move.Parties {
		if len(party.PlayerIds) == 0 {
			return wire.Invalid("parties", "a party is empty")
		}
		for _, player := range party.PlayerIds {
			if seen[player] {
				return wire.Invalid("parties", "%q is named twice", player)
			}
			seen[player] = true
		}
	}
	if len(seen) == 0 || len(seen) > wire.MaxMatchPlayers {
		return wire.Invalid("parties", "have %d players; a move takes 1 to %d", len(seen), wire.MaxMatchPlayers)
	}
	return nil
}
