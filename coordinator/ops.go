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

// planner makes the job for one op of one call.
type planner struct {
	*Coordinator
	call  *call
	index int
	now   time.Time
}

// plan checks an op and makes its job. An op that was answered without the loop has none.
func (p planner) plan(op *wirev1.Op) (*job, error) {
	switch kind := op.GetKind().(type) {
	case *wirev1.Op_Enqueue:
		return p.enqueue(kind.Enqueue, op.Trace)
	case *wirev1.Op_Cancel:
		return p.cancel(kind.Cancel)
	case *wirev1.Op_Resume:
		return p.resume(kind.Resume)
	case *wirev1.Op_LookTicket:
		return p.lookTicket(kind.LookTicket)
	case *wirev1.Op_ListTickets:
		return p.listTickets(kind.ListTickets)
	case *wirev1.Op_GetQueues:
		return p.getQueues()
	case *wirev1.Op_Travel:
		return p.travel(kind.Travel)
	case *wirev1.Op_Admit:
		return p.admit(kind.Admit)
	case *wirev1.Op_LookMatch:
		return p.lookMatch(kind.LookMatch)
	case *wirev1.Op_StartMatch:
		return p.startMatch(kind.StartMatch)
	case *wirev1.Op_AbortMatch:
		return p.abortMatch(kind.AbortMatch)
	case *wirev1.Op_EndMatch:
		return p.endMatch(kind.EndMatch)
	case *wirev1.Op_ReleaseMatch:
		return p.releaseMatch(kind.ReleaseMatch)
	case *wirev1.Op_Move:
		return p.move(kind.Move)
	case *wirev1.Op_Dropped:
		return p.dropped(kind.Dropped)
	case *wirev1.Op_RollCall:
		return p.rollCall(kind.RollCall)
	case *wirev1.Op_Lock:
		return p.lock(kind.Lock)
	case *wirev1.Op_Answer:
		return p.answer(kind.Answer)
	case *wirev1.Op_Vacate:
		return p.vacate(kind.Vacate)
	case *wirev1.Op_Backfill:
		return p.backfill(kind.Backfill)
	case *wirev1.Op_Rejoin:
		return p.rejoin(kind.Rejoin)
	case *wirev1.Op_Register:
		return p.register(kind.Register)
	case *wirev1.Op_Leave:
		return p.leave(kind.Leave)
	case *wirev1.Op_LookServer:
		return p.lookServer()
	default:
		return nil, wire.Invalid("op", "this coordinator does not know it; upgrade the coordinators first")
	}
}

func (p planner) result() *wirev1.Result { return p.call.results[p.index] }

// job makes a job that runs only for the server's registered agent, and only in the given roles.
func (p planner) job(roles lifecycle.Roles, cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	call := p.call
	return p.loop.newJob(finishing, cost, keys, func(s *lifecycle.Step) error {
		if err := lifecycle.CheckCaller(s.Tx, call.server, call.instance, roles); err != nil {
			return err
		}
		return run(s)
	})
}

func (p planner) register(reg *wirev1.Register) (*job, error) {
	if !lifecycle.Any.Has(reg.Role) {
		return nil, wire.Invalid("role", "must be a lobby, an arena or a hall")
	}
	if err := wire.CheckRegister(reg); err != nil {
		return nil, err
	}
	key := record.ServerKey(p.call.server)
	j := p.loop.newJob(finishing, costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		// An arena that only comes back as it was is let in, even if its region has since been removed.
		old := record.Get[*storev1.Server](s.Tx, key)
		changed := reg.First || old != nil && (old.Capacity == 0 || old.Region != reg.Region || !slices.Equal(old.Modes, reg.Modes))
		if reg.Role == wirev1.Role_ROLE_ARENA && reg.Capacity > 0 && changed {
			if err := p.loop.rules.checkArena(reg); err != nil {
				return err
			}
		}
		return s.Register(p.call.server, p.call.instance, reg)
	})
	j.done = p.showServer
	return j, nil
}

func (p planner) leave(leave *wirev1.Leave) (*job, error) {
	return p.loop.newJob(finishing, costOfWrite, nil, func(s *lifecycle.Step) error {
		s.Leave(p.call.server, p.call.instance, leave.GameLost)
		return nil
	}), nil
}

func (p planner) lookServer() (*job, error) {
	if p.inOrder(lifecycle.Any) && p.committer.Peek(func(r record.Reader) { p.showServer(r, nil) }) {
		return nil, nil
	}
	j := p.job(lifecycle.Any, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.done = p.showServer
	return j, nil
}

func (p planner) showServer(r record.Reader, _ error) {
	p.result().Server = lifecycle.ServerView(r, p.call.server, p.clock.millis())
}
