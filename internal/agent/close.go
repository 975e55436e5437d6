package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// stopWait is the longest that a close waits for the game's Stopped.
	stopWait = 5 * time.Second
	// After SIGTERM, a game that is silent for silenceLimit, or an outage of outageLimit, ends the close.
	silenceLimit = 5 * time.Second
	outageLimit  = 10 * time.Second
	// The game has hearingWait to fetch the closed event. After SIGTERM it has pollGap, if it was polling.
	hearingWait = 5 * time.Second
	pollGap     = time.Second

	maxCloseDeadline = 24 * time.Hour
)

// closePhase is how far a close has come. It only moves forward.
type closePhase uint8

const (
	open closePhase = iota
	// playing: matches go on, and the players of each are moved as it ends. Left once a coordinator knows of
	// the close and no match is live, or at the last call.
	playing
	// stopping: nobody is moved or asked to be saved. Left by Stopped or its wait, or at once without locks.
	stopping
	// moving: left when everyone who can go has gone and every lock is released, or at the deadlines.
	moving
	// closed: Run sends what is owed, leaves the fleet and returns.
	closed
)

// closing is a soft shutdown.
type closing struct {
	phase  closePhase
	reason musterv1.CloseReason
	schedule

	stopBy       time.Time
	stopped      bool      // the game has said so
	terminatedAt time.Time // when Run's context ended
	gameSilent   bool

	finished, flushed, heard chan struct{}
}

// schedule is the times of a close, in their order. All are zero while it has no deadline.
type schedule struct {
	lastCall time.Time // live matches are aborted, and nobody waits for their party any longer
	cutoff   time.Time // no group starts from now on
	savesBy  time.Time
	end      time.Time
	stopWait time.Duration
}

// plan lays a close out backwards from its end: with the defaults, at 15, 25, 27 and 30 s. One that is shorter
// than the grace shrinks in proportion.
func (s Shutdown) plan(now time.Time, left time.Duration) schedule {
	margin := min(left, s.Grace) / 6
	moves := 5 * margin
	cutoff := now.Add(left - margin)
	return schedule{
		lastCall: cutoff.Add(-moves * 2 / 5), cutoff: cutoff, savesBy: cutoff.Add(margin * 2 / 5), end: now.Add(left),
		stopWait: min(stopWait, moves/5),
	}
}

func (s *closing) moderated() bool { return s.reason == musterv1.CloseReason_CLOSE_REASON_MODERATION }

func (s *closing) allowsMoves() bool {
	return s.phase != stopping && s.phase != closed && !s.moderated()
}

// Close starts a soft shutdown and returns at once. Run returns when it has finished.
func (s Server) Close(ctx context.Context, req *musterv1.CloseRequest) (*musterv1.CloseResponse, error) {
	return Acknowledge[musterv1.CloseResponse](Method[*musterv1.CloseRequest, struct{}]{
		Check: checkClose,
		Start: func(req *musterv1.CloseRequest, reply *Reply[struct{}]) {
			var left *time.Duration
			if req.DeadlineSeconds != nil {
				left = new(seconds(*req.DeadlineSeconds))
			}
			s.core.close(cmp.Or(req.Reason, musterv1.CloseReason_CLOSE_REASON_UPDATE), left, req.Build)
			reply.Set(struct{}{}, nil)
		},
	}.One(ctx, s.core, cmp.Or(req, &musterv1.CloseRequest{})))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func checkClose(req *musterv1.CloseRequest) error {
	if _, known := musterv1.CloseReason_name[int32(req.Reason)]; !known {
		return wire.Invalid("reason", "%d is not a reason to close, such as CLOSE_REASON_UPDATE", req.Reason)
	}
	if left := req.GetDeadlineSeconds(); !(left >= 0 && left <= maxCloseDeadline.Seconds()) {
		return wire.Invalid("deadlineSeconds", "must be between 0 and %.0f, not %g", maxCloseDeadline.Seconds(), left)
	}
	return checkBuild(req.Build)
}

// Stopped says that play has stopped after a closing event, so that the final saves may begin.
func (s Server) Stopped(ctx context.Context, req *musterv1.StoppedRequest) (*musterv1.StoppedResponse, error) {
	return Acknowledge[musterv1.StoppedResponse](Method[*musterv1.StoppedRequest, struct{}]{
		Check: func(*musterv1.StoppedRequest) error { return nil },
		Start: func(_ *musterv1.StoppedRequest, reply *Reply[struct{}]) {
			if s.core.closing.phase == open {
				reply.Fail(wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "the server is not closing; call Close first"))
				return
			}
			s.core.closing.stopped = true
			reply.Set(struct{}{}, nil)
		},
	}.One(ctx, s.core, req))
}

// terminate starts the close of a SIGTERM, and reports whether there is one to wait for. It needs no mutex.
func (c *Core) terminate() bool {
	c.lock()
	defer c.unlock()
	c.closing.terminatedAt = c.Now
	if !c.session.joined || c.stopErr != nil {
		return false
	}
	c.close(musterv1.CloseReason_CLOSE_REASON_UPDATE, &c.config.Shutdown.Grace, "")
	return true
}

// close starts a close, or makes one that is under way more urgent.
func (c *Core) close(reason musterv1.CloseReason, left *time.Duration, build string) {
	s := &c.closing
	if s.phase == closed {
		return
	}
	c.exodus.build = cmp.Or(build, c.exodus.build)
	news := s.phase == open
	if news {
		s.phase, s.reason = playing, reason
		c.drain()
		c.tryAgain(build)
		c.Log.Info("closing", "reason", reason, "players", c.Presence.Population())
	}
	if reason == musterv1.CloseReason_CLOSE_REASON_MODERATION {
		news, s.reason = news || !s.moderated(), reason
		c.Tracker.CutOff(c.Now, c.Now)
	}
	if left == nil && (c.config.Role != wirev1.Role_ROLE_ARENA || s.moderated()) && s.end.IsZero() {
		left = &c.config.Shutdown.Grace
	}
	if left != nil && (s.end.IsZero() || c.Now.Add(*left).Before(s.end)) {
		news = true
		c.setDeadline(*left)
	}
	if s.moderated() {
		s.lastCall = c.Now
	}
	if news {
		c.Emit(c.closingEvents()[0])
	}
}

func (c *Core) setDeadline(left time.Duration) {
	c.closing.schedule = c.config.Shutdown.plan(c.Now, left)
	c.Tracker.CutOff(c.Now, c.closing.cutoff)
	c.wakeBy(c.closing.lastCall)
}

func (c *Core) closingEvents() []*musterv1.Event {
	s := &c.closing
	if s.phase == open {
		return nil
	}
	event := &musterv1.Closing{Reason: s.reason, Players: int32(c.Presence.Population())}
	if !s.end.IsZero() {
		event.DeadlineSeconds = new(c.SecondsUntil(s.end))
		if s.phase == playing && c.role.Playing() {
			event.PlaySeconds = c.SecondsUntil(s.lastCall)
		}
	}
	return []*musterv1.Event{{Kind: &musterv1.Event_Closing{Closing: event}}}
}

// SecondsUntil is how a time is told to the game.
func (c *Core) SecondsUntil(at time.Time) float64 {
	return max(0, at.Sub(c.Now)).Truncate(time.Millisecond).Seconds()
}

// stepClose takes a close one phase further if it can, and reports whether it did.
func (c *Core) stepClose() bool {
	s := &c.closing
	was := s.phase
	switch {
	case was == open:
		return false
	case was == closed:
		if c.Link.Pending() == 0 || c.Link.Down() {
			closeOnce(s.flushed)
		}
		return false
	case c.config.Shutdown.Disabled:
		c.finishClose(0)
	case c.session.gameLost || c.afterSigterm(c.session.polls == 0, c.session.signAt, silenceLimit):
		s.gameSilent = true
		c.Log.Warn("closing early: the game is not polling")
		c.finishClose(musterv1.Reason_REASON_LOBBY_LOST)
	case was == playing:
		c.stepPlaying()
	case was == stopping:
		c.stepStopping()
	default:
		c.stepMoving()
	}
	return s.phase != was
}

// afterSigterm reports whether a condition that began at since has lasted for limit after Run's context ended.
func (c *Core) afterSigterm(holds bool, since time.Time, limit time.Duration) bool {
	at := c.closing.terminatedAt
	return holds && !at.IsZero() && c.reached(at.Add(limit)) && c.reached(since.Add(limit))
}

func (c *Core) stepPlaying() {
	s := &c.closing
	// Until a coordinator knows of the close, it may place another match here.
	known := c.session.drained || c.Link.Down() && !s.end.IsZero()
	if over := known && (!c.role.Playing() || c.reached(s.lastCall)); !over && !c.reached(s.cutoff) {
		return
	}
	c.role.StopPlay()
	s.phase = stopping
	if s.end.IsZero() {
		if c.setDeadline(c.config.Shutdown.Grace); c.Presence.Population()+c.locks.held > 0 {
			c.Emit(c.closingEvents()[0])
		}
	}
	s.stopBy = c.Now.Add(s.stopWait)
}

func (c *Core) stepStopping() {
	s := &c.closing
	if !s.stopped && c.locks.held > 0 {
		if !c.reached(s.stopBy) && !c.reached(s.cutoff) {
			return
		}
		c.Log.Warn("the game did not call Stopped in time; asking for its final saves all the same")
	}
	s.phase = moving
	c.Unsettle()
	for _, player := range slices.Sorted(maps.Keys(c.locks.byPlayer)) {
		c.wantLock(player)
	}
}

func (c *Core) stepMoving() {
	s := &c.closing
	switch gone := c.reached(s.cutoff) || c.emptied(); {
	case gone && (c.locks.held == 0 || c.reached(s.savesBy)):
		c.finishClose(musterv1.Reason_REASON_SERVER_CLOSED)
	case c.afterSigterm(c.Link.Down(), c.session.downSince, outageLimit) && !c.anyoneSent():
		c.Log.Warn("closing early: no coordinator is answering")
		c.finishClose(musterv1.Reason_REASON_DESTINATION_LOST)
	}
}

// emptied reports whether everyone who can be moved has left, and nobody is on the way here.
func (c *Core) emptied() bool {
	if c.closing.moderated() {
		return true
	}
	population := c.Presence.Population()
	if population > len(c.exodus.stranded) || c.expectsPlayers() && !c.Link.Down() {
		return false
	}
	for player := range c.Presence.All() {
		if _, stranded := c.exodus.stranded[player]; !stranded {
			return false
		}
	}
	return true
}

func (c *Core) anyoneSent() bool {
	for player := range c.Presence.All() {
		if c.Tracker.Sent(player) {
			return true
		}
	}
	return false
}

// dropWarnings has one warning for each way in which a close can fail a player. A close that ends early has
// said why already.
var dropWarnings = map[musterv1.Reason]string{
	musterv1.Reason_REASON_NO_CAPACITY:     "dropping players: no server or transit hall had room",
	musterv1.Reason_REASON_TELEPORT_FAILED: "dropping players: their teleport failed for good",
	musterv1.Reason_REASON_SERVER_CLOSED:   "dropping players: they were still here at the end of the close",
}

// finishClose drops whoever is still here, for their own reason or else for this one. With none, it drops nobody.
func (c *Core) finishClose(reason musterv1.Reason) {
	s := &c.closing
	s.phase = closed
	c.Tracker.WindUp(c.Now)
	c.stepTracker()
	dropped := map[musterv1.Reason][]string{}
	for player := range c.Presence.All() {
		if why := cmp.Or(c.exodus.stranded[player], reason); s.moderated() {
			dropped[reason] = append(dropped[reason], player)
		} else if reason != 0 {
			dropped[why] = append(dropped[why], player)
		}
	}
	for why, players := range dropped {
		c.exodus.dropped += uint64(len(players))
		if s.moderated() { // It is meant to drop them, and must not stop a rollout.
			continue
		}
		if warning := dropWarnings[why]; warning != "" {
			c.Log.Warn(warning, "players", len(players))
		}
		c.reportDropped(players, why)
	}
	if c.locks.held > 0 && reason != 0 {
		c.Log.Warn("session locks were not released in time; their last saves may be lost", "locks", c.locks.held)
	}
	event := &musterv1.Closed{Migrated: int32(c.Tracker.Counts.Migrated), Dropped: int32(c.exodus.dropped)}
	c.Log.Info("closed", "migrated", event.Migrated, "dropped", event.Dropped)
	c.Emit(&musterv1.Event{Kind: &musterv1.Event_Closed{Closed: event}})
	c.Tracker.CutOff(c.Now, c.Now)
	close(s.finished)
}

// delivered notes the events that a Poll is about to return.
func (c *Core) delivered(events []*musterv1.Event) {
	if c.closing.phase == closed && slices.ContainsFunc(events, func(e *musterv1.Event) bool { return e.GetClosed() != nil }) {
		closeOnce(c.closing.heard)
	}
}

// closeOnce closes a channel that may be closed already.
func closeOnce(ch chan struct{}) {
	select {
	case <-ch:
	default:
		close(ch)
	}
}

// depart is the end of Run. It needs no mutex.
func (c *Core) depart() error {
	s := &c.closing
	c.lock()
	failure, finished := c.stopErr, s.phase == closed
	polling := c.session.polls > 0 || c.Now.Sub(c.session.polledAt) < silenceLimit
	silent, terminated := s.gameSilent, !s.terminatedAt.IsZero()
	c.unlock()
	if failure != nil {
		return fmt.Errorf("server %q: %w", c.config.ID, failure)
	}
	if finished {
		c.await(s.flushed, nil, leaveTimeout)
	}
	c.leave()
	switch {
	case !finished || silent:
	case !terminated:
		c.await(s.heard, nil, hearingWait)
	case polling:
		c.await(s.heard, nil, pollGap)
	}
	c.lock()
	defer c.unlock()
	c.stop(errStopped)
	return nil
}
