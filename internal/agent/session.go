package agent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// healthyFor is how recent a coordinator's last answer must be for Check. It spans two routine looks.
	healthyFor = 10 * time.Second
	// probeInterval is how often a link that is down is tried.
	probeInterval = time.Second
	leaveTimeout  = time.Second
)

var errGameLost = errors.New("the game has stopped polling, so the server is out of the fleet until it polls again")

// session keeps the server registered for as long as its game is alive. It has one op in flight at most,
// so a Leave and a Register cannot overtake each other.
type session struct {
	accepted  *wirev1.Register // the options, and every change that a coordinator has taken
	proposals []proposal

	joined     bool // registered at least once
	recovered  bool
	registered bool // as accepted says, as far as is known
	left       bool // a coordinator knows that the game is lost
	drained    bool // a coordinator knows that the server is draining
	leaving    bool
	busy       bool
	backoff    time.Duration
	retryAt    time.Time

	polled   bool      // at least once
	polls    int       // in progress
	signAt   time.Time // the game's last sign of life
	polledAt time.Time // when the last Poll was answered; zero if the game hung up on it
	gameLost bool

	beatAt, lookedAt time.Time
	looking          bool
	hintedBy         string // the coordinator whose hint came during the look
	version          uint64 // of the newest view of the server
	downSince        time.Time
}

// proposal is a game's Register that waits for its turn.
type proposal struct {
	change *musterv1.RegisterRequest
	reply  *Reply[struct{}]
}

// gameAlive records a sign of life.
func (c *Core) gameAlive() {
	s := &c.session
	s.signAt = c.Now
	if s.gameLost {
		c.Log.Info("the game is back")
		s.gameLost, s.left, s.retryAt = false, false, time.Time{}
	}
}

// syncSession sends the Register or Leave that is due.
func (c *Core) syncSession() {
	s := &c.session
	c.Link.Held = !s.registered && !s.gameLost
	if down := c.Link.Down(); down == s.downSince.IsZero() {
		if s.downSince = (time.Time{}); down {
			s.downSince = c.Now
			c.Log.Warn("no coordinator is answering; still trying")
			c.wakeBy(c.Now.Add(probeInterval))
		} else {
			c.Log.Info("a coordinator is answering again")
		}
	}
	s.proposals = slices.DeleteFunc(s.proposals, func(p proposal) bool { return p.reply.Caller().GaveUp })
	switch {
	case s.busy || s.leaving:
	case c.Now.Before(s.retryAt):
		c.wakeBy(s.retryAt)
	case s.gameLost && !s.left:
		c.sendSession(leaveOp(true), func(link.Answer) { s.left = s.gameLost })
	case !s.gameLost && (!s.registered || len(s.proposals) > 0 || c.Draining() && !s.drained):
		c.register()
	}
}

func leaveOp(gameLost bool) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_Leave{Leave: &wirev1.Leave{GameLost: gameLost}}}
}

// sendSession calls done with a definite answer. After any other, syncSession decides afresh.
func (c *Core) sendSession(request *wirev1.Op, done func(link.Answer)) {
	s := &c.session
	s.busy = true
	c.Link.Submit(&link.Op{Policy: link.Session, Done: func(answer link.Answer) {
		s.busy = false
		switch fault := wire.FaultOf(answer.Err); {
		case fault == wirev1.Fault_FAULT_SUPERSEDED:
			c.stop(answer.Err)
		case fault == wirev1.Fault_FAULT_UNREGISTERED && request.GetLeave() != nil:
			done(answer)
		case link.Transient(answer.Err) || fault == wirev1.Fault_FAULT_BUSY:
			var wait time.Duration
			s.backoff, wait = link.Backoff(s.backoff)
			s.registered, s.retryAt = false, c.Now.Add(wait)
		default:
			s.backoff = 0
			done(answer)
		}
	}}, request)
}

func (c *Core) register() {
	s := &c.session
	wanted := s.accepted
	var asker *Reply[struct{}]
	if len(s.proposals) > 0 {
		wanted, asker = changed(wanted, s.proposals[0].change), s.proposals[0].reply
	}
	sent := wanted.CloneVT()
	sent.First, sent.Running, sent.Draining = !s.joined, c.role.Running(), c.Draining()
	if sent.Address == "" {
		sent.Capacity = 0 // Nobody could be sent here.
	}
	c.sendSession(&wirev1.Op{Kind: &wirev1.Op_Register{Register: sent}}, func(answer link.Answer) {
		if asker != nil {
			s.proposals = slices.DeleteFunc(s.proposals, func(p proposal) bool { return p.reply == asker })
			asker.Set(struct{}{}, answer.Err)
		}
		switch {
		case answer.Err == nil:
			s.accepted, s.drained = wanted, sent.Draining
			c.registered(answer)
		case asker == nil:
			c.stop(fmt.Errorf("the registration was refused: %w", answer.Err))
		}
	})
}

// changed applies a game's Register.
func changed(old *wirev1.Register, change *musterv1.RegisterRequest) *wirev1.Register {
	reg := old.CloneVT()
	set(&reg.Address, change.Address)
	set(&reg.Region, change.Region)
	set(&reg.Build, change.Build)
	set(&reg.Capacity, cmp.Or(change.Capacity, change.Slots))
	reg.Region = cmp.Or(reg.Region, defaultRegion)
	if len(change.Modes) > 0 {
		reg.Modes = change.Modes
	}
	return reg
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func (c *Core) registered(answer link.Answer) {
	s, server := &c.session, answer.Result.GetServer()
	first, rejoined := !s.joined, !s.registered
	s.joined, s.registered, s.lookedAt = true, !s.gameLost, c.Now
	s.beatAt = c.Now
	c.wakeBy(c.Now)
	switch {
	case first:
		c.role.Recover(server, func() {
			s.recovered = true
			close(c.ready)
		})
	case rejoined:
		s.version = 0 // The server's record may have been forgotten meanwhile.
		c.role.Rejoined()
		c.renewLocks()
	}
	c.sawServer(answer)
}

// fenced handles a coordinator's word that this run does not hold the server's registration.
func (c *Core) fenced(err error) {
	if wire.FaultOf(err) == wirev1.Fault_FAULT_SUPERSEDED {
		c.stop(err)
	}
	c.session.registered = false
}

// tickSession watches the game, beats, and checks in with a coordinator.
func (c *Core) tickSession() {
	s := &c.session
	if s.gameLost {
		return
	}
	if s.polls > 0 {
		s.signAt = c.Now
	}
	if lostAt := s.signAt.Add(c.config.GameTimeout); c.Now.Before(lostAt) {
		c.wakeBy(lostAt)
	} else if s.recovered {
		c.Log.Warn("the game has stopped polling; leaving the fleet until it is back", "timeout", c.config.GameTimeout)
		s.gameLost, s.registered = true, false
		c.role.GameLost()
		return
	}
	if !s.joined {
		return
	}
	if !c.Now.Before(s.beatAt) {
		s.beatAt = c.Now.Add(wire.BeatInterval)
		beat := wirev1.Beat{
			Instance: c.instance, Population: int32(c.Presence.Population()), Admitted: c.Admissions.Counts(c.Now),
		}
		data, _ := beat.MarshalVT() // The generated encoder has no way to fail on this message.
		c.outbox = append(c.outbox, link.Packet{Subject: wire.BeatSubject(c.config.ID), Data: data})
	}
	c.wakeBy(s.beatAt)
	c.tickLook()
}

// lookSlack lets a look share the wake-up of a beat that is due at nearly the same time.
const lookSlack = 100 * time.Millisecond

func (c *Core) tickLook() {
	s := &c.session
	interval := c.role.ServerInterval()
	if c.Link.Down() || c.closing.phase != open && c.expectsPlayers() {
		interval = probeInterval
	}
	if !c.Now.Before(s.lookedAt.Add(interval - lookSlack)) {
		s.lookedAt = c.Now
		c.lookAtServer("")
	}
	c.wakeBy(s.lookedAt.Add(interval))
}

// lookAtServer asks the coordinator that sent a hint, or any.
func (c *Core) lookAtServer(hintedBy string) {
	s := &c.session
	if s.looking {
		s.hintedBy = cmp.Or(hintedBy, s.hintedBy)
		return
	}
	s.looking, s.hintedBy = true, ""
	c.Link.Submit(&link.Op{Policy: link.UntilAnswered, Target: hintedBy, Done: func(answer link.Answer) {
		if s.looking = false; answer.Err == nil {
			c.sawServer(answer)
		}
		if s.hintedBy != "" {
			c.lookAtServer(s.hintedBy)
		}
	}}, &wirev1.Op{Kind: &wirev1.Op_LookServer{LookServer: &wirev1.LookServer{}}})
}

// sawServer acts on a view of the server, unless a newer one has overtaken it.
func (c *Core) sawServer(answer link.Answer) {
	server := answer.Result.GetServer()
	if server == nil || server.Version < c.session.version {
		return
	}
	c.session.version = server.Version
	c.role.Server(server, answer.Coordinator)
	c.exodus.arriving = server.Arriving
	if server.Drain {
		c.close(musterv1.CloseReason_CLOSE_REASON_DRAIN, nil, "")
	}
	c.sawAnnouncement(server)
	for _, player := range server.LocksWanted {
		c.wantLock(player)
	}
}

// leave tells a coordinator, if one answers soon. It needs no mutex.
func (c *Core) leave() {
	answered := make(chan struct{})
	c.lock()
	c.session.leaving = true
	gameLost := c.session.gameLost || c.closing.gameSilent
	c.Link.Submit(&link.Op{Policy: link.Session, Done: func(link.Answer) { close(answered) }}, leaveOp(gameLost))
	c.unlock()
	select {
	case <-answered:
	case <-time.After(leaveTimeout):
	}
}

// check needs no mutex.
func (c *Core) check() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s, silence := &c.session, time.Since(c.Link.AnsweredAt()); {
	case c.stopErr != nil:
		return c.stopErr
	case s.gameLost:
		return errGameLost
	case !s.registered || !s.recovered || s.leaving:
		return errors.New("the server is not registered with a coordinator")
	case silence > healthyFor:
		return fmt.Errorf("no coordinator has answered for %v", silence.Round(time.Second))
	default:
		return nil
	}
}

// OrderLife is how long an order that was not answered may still move its player.
func (c *Core) OrderLife() time.Duration { return max(c.config.OrderTimeout, c.config.TeleportTimeout) }

// Capacity is the room that the server has registered.
func (c *Core) Capacity() int { return int(c.session.accepted.Capacity) }
