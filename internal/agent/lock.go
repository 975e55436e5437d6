package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// lockWait is how long a joining server waits for the holder to save and release.
	lockWait = 15 * time.Second
	// lockRetry is how often it asks meanwhile, in case the hint of the release is lost.
	lockRetry = time.Second
	// lockRenewal keeps a lock's record in the store.
	lockRenewal = time.Minute
)

// locks is the session locks that this server holds, is waiting for, or is giving up.
type locks struct {
	byPlayer map[string]*lock
	held     int
	sweepAt  time.Time
}

// lock has one op in flight at most, so that taking and releasing cannot overtake each other.
type lock struct {
	core   *Core
	player string
	fence  int64 // zero unless the game holds the lock
	wanted bool  // the game has been asked to release it

	takers    []taker
	giving    int64 // the fence to release
	releasers []*Reply[struct{}]

	busy bool
	due  time.Time // of the next try or renewal
}

type taker struct {
	reply *Reply[int64]
	until time.Time
}

func checkPlayerID(id string) error { return wire.CheckID("playerId", id) }

// AcquireSession takes the lock on a player's saved data. If another server holds it, that server is asked to
// save and release, and the call waits up to 15 s. After any error, do not load the player's data.
func (s Server) AcquireSession(ctx context.Context, req *musterv1.AcquireSessionRequest) (*musterv1.AcquireSessionResponse, error) {
	fence, err := Method[string, int64]{
		Check: checkPlayerID, Start: s.core.acquire, patience: lockWait + lockRetry,
	}.One(ctx, s.core, req.GetPlayerId())
	if err != nil {
		return nil, err
	}
	return &musterv1.AcquireSessionResponse{Fence: fence}, nil
}

// ReleaseSession gives a lock up, after the last save.
func (s Server) ReleaseSession(ctx context.Context, req *musterv1.ReleaseSessionRequest) (*musterv1.ReleaseSessionResponse, error) {
	return Acknowledge[musterv1.ReleaseSessionResponse](Method[*musterv1.ReleaseSessionRequest, struct{}]{
		Check: func(req *musterv1.ReleaseSessionRequest) error {
			if req.GetFence() <= 0 {
				return cmp.Or(checkPlayerID(req.GetPlayerId()), wire.Invalid("fence", "must be the number that AcquireSession returned"))
			}
			return checkPlayerID(req.PlayerId)
		},
		Start: s.core.release,
	}.One(ctx, s.core, req))
}

func (c *Core) acquire(player string, reply *Reply[int64]) {
	l := c.locks.byPlayer[player]
	if l == nil {
		if len(c.locks.byPlayer) >= wire.MaxCapacity {
			reply.Fail(wire.Busy(time.Second, "this server already holds %d session locks", wire.MaxCapacity))
			return
		}
		l = &lock{core: c, player: player}
		c.locks.byPlayer[player] = l
	}
	l.takers, l.due = append(l.takers, taker{reply, c.Now.Add(lockWait)}), c.Now
	l.step()
}

func (c *Core) release(req *musterv1.ReleaseSessionRequest, reply *Reply[struct{}]) {
	l := c.locks.byPlayer[req.PlayerId]
	if l == nil || l.fence != req.Fence && l.giving != req.Fence {
		reply.Set(struct{}{}, nil)
		return
	}
	l.setFence(0)
	l.giving, l.releasers = req.Fence, append(l.releasers, reply)
	l.step()
}

func (l *lock) setFence(fence int64) {
	if l.fence != 0 {
		l.core.locks.held--
	}
	if l.fence, l.wanted = fence, false; fence != 0 {
		l.core.locks.held++
	}
}

// step sends the op that is due, or forgets a lock that needs nothing more. It is harmless to repeat.
func (l *lock) step() {
	c := l.core
	l.takers = slices.DeleteFunc(l.takers, func(t taker) bool { return t.reply.Caller().GaveUp })
	switch {
	case l.busy:
	case l.giving != 0:
		l.send(&wirev1.Lock{Fence: l.giving, Release: true}, l.released)
	case l.fence == 0 && len(l.takers) == 0:
		delete(c.locks.byPlayer, l.player)
	case c.Now.Before(l.due):
		if c.locks.sweepAt.IsZero() || l.due.Before(c.locks.sweepAt) {
			c.locks.sweepAt = c.Now.Add(max(l.due.Sub(c.Now), sweepSpacing))
			c.wakeBy(c.locks.sweepAt)
		}
	case len(l.takers) > 0:
		l.due = c.Now.Add(lockRetry)
		l.send(&wirev1.Lock{}, l.taken)
	default:
		l.due = c.Now.Add(lockRenewal)
		l.send(&wirev1.Lock{Fence: l.fence}, l.renewed)
	}
}

func (l *lock) send(request *wirev1.Lock, then func(link.Answer)) {
	l.busy, request.PlayerId = true, l.player
	l.core.Link.Submit(&link.Op{Policy: link.Owed, Done: func(answer link.Answer) {
		l.busy = false
		then(answer)
		l.step()
	}}, &wirev1.Op{Kind: &wirev1.Op_Lock{Lock: request}})
}

func (l *lock) released(answer link.Answer) {
	for _, reply := range l.releasers {
		reply.Set(struct{}{}, answer.Err)
	}
	l.giving, l.releasers, l.due = 0, nil, l.core.Now
}

func (l *lock) renewed(answer link.Answer) {
	if l.fence != 0 && answer.Err == nil && answer.Result.GetLock().GetFence() != l.fence {
		l.core.Log.Warn("a session lock was lost to another server", "player", l.player)
		l.core.Emit(&musterv1.Event{Kind: &musterv1.Event_SessionLost{SessionLost: l.session()}})
		l.setFence(0)
	}
}

func (l *lock) taken(answer link.Answer) {
	c, fence := l.core, answer.Result.GetLock().GetFence()
	if l.giving != 0 { // The game released it meanwhile. That goes first, and then the takers ask again.
		l.giving = cmp.Or(fence, l.giving)
		return
	}
	l.renewed(answer)
	told := false
	l.takers = slices.DeleteFunc(l.takers, func(t taker) bool {
		switch {
		case fence != 0 || answer.Err != nil:
			told = told || !t.reply.Caller().GaveUp
			t.reply.Set(fence, answer.Err)
		case c.Now.Before(t.until):
			if t.until.Before(l.due) {
				l.due = t.until
			}
			return false
		default:
			c.Log.Warn("refusing a session: another server did not release its lock in time", "player", l.player)
			t.reply.Fail(wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE,
				"playerId: another server holds the session of %q, and did not release it within %v", l.player, lockWait))
		}
		return true
	})
	switch {
	case fence == 0:
	case told || l.fence != 0:
		if l.due = c.Now.Add(lockRenewal); l.fence == 0 {
			l.setFence(fence)
		}
		if c.closing.phase == moving {
			c.wantLock(l.player)
		}
	default: // The game does not know that it has the lock, and would never release it.
		l.giving = fence
	}
}

func (l *lock) session() *musterv1.Session {
	return &musterv1.Session{PlayerId: l.player, Fence: l.fence}
}

func (l *lock) wantedEvent() *musterv1.Event {
	return &musterv1.Event{Kind: &musterv1.Event_SessionWanted{SessionWanted: l.session()}}
}

// wantLock asks the game, once, to save and release. While a close waits for Stopped, that would come too soon.
func (c *Core) wantLock(player string) {
	if l := c.locks.byPlayer[player]; l != nil && l.fence != 0 && !l.wanted && c.closing.phase != stopping {
		l.wanted = true
		c.Emit(l.wantedEvent())
	}
}

func (c *Core) lockEvents() (events []*musterv1.Event) {
	for _, l := range c.locks.byPlayer {
		if l.wanted {
			events = append(events, l.wantedEvent())
		}
	}
	return events
}

// retryLocks asks again for every lock that the game is waiting for.
func (c *Core) retryLocks() {
	for _, l := range c.locks.byPlayer {
		if len(l.takers) > 0 {
			l.due = c.Now
			l.step()
		}
	}
}

// renewLocks finds out which locks were taken while the server was out of the fleet.
func (c *Core) renewLocks() {
	for _, l := range c.locks.byPlayer {
		l.due = c.Now
		l.step()
	}
}

func (c *Core) tickLocks() {
	if c.reached(c.locks.sweepAt) {
		c.locks.sweepAt = time.Time{}
		for _, l := range c.locks.byPlayer {
			l.step()
		}
	}
}
