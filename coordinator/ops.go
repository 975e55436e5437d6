package coordinator

import (
	"errors"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// ticketOwners are the servers that can hold a ticket: a hall does while its players pass through.
const ticketOwners = lifecycle.Lobby | lifecycle.Hall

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
		return a.enqueue(kind.Enqueue, op.Trace)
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
	case *wirev1.Op_Dropped:
		return a.dropped(kind.Dropped)
	case *wirev1.Op_RollCall:
		return a.rollCall(kind.RollCall)
	case *wirev1.Op_Lock:
		return a.lock(kind.Lock)
	case *wirev1.Op_Answer:
		return a.answer(kind.Answer)
	case *wirev1.Op_Vacate:
		return a.vacate(kind.Vacate)
	case *wirev1.Op_Backfill:
		return a.backfill(kind.Backfill)
	case *wirev1.Op_Rejoin:
		return a.rejoin(kind.Rejoin)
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

// job makes a job that runs only for the server's registered agent, and only in the given roles.
func (a asker) job(roles lifecycle.Roles, cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	call := a.call
	return a.loop.newJob(finishing, cost, keys, func(s *lifecycle.Step) error {
		if err := lifecycle.CheckCaller(s.Tx, call.server, call.instance, roles); err != nil {
			return err
		}
		return run(s)
	})
}

func (a asker) register(reg *wirev1.Register) (*job, error) {
	if !lifecycle.Any.Has(reg.Role) {
		return nil, wire.Invalid("role", "must be a lobby, an arena or a hall")
	}
	if err := wire.CheckRegister(reg); err != nil {
		return nil, err
	}
	key := record.ServerKey(a.call.server)
	j := a.loop.newJob(finishing, costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		// An arena that only comes back as it was is let in, even if its region has since been removed.
		old := record.Get[*storev1.Server](s.Tx, key)
		changed := reg.First || old != nil && (old.Capacity == 0 || old.Region != reg.Region || !slices.Equal(old.Modes, reg.Modes))
		if reg.Role == wirev1.Role_ROLE_ARENA && reg.Capacity > 0 && changed {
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
	if a.inOrder(lifecycle.Any) && a.committer.Peek(func(r record.Reader) { a.showServer(r, nil) }) {
		return nil, nil
	}
	j := a.job(lifecycle.Any, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.done = a.showServer
	return j, nil
}

func (a asker) showServer(r record.Reader, _ error) {
	a.result().Server = lifecycle.ServerView(r, a.call.server, a.clock.millis())
}
