package agent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/teleport"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// RoomWait is how long a migrating player waits for room by default.
	RoomWait = 5 * time.Minute
	// partyWait is how long a player who has come with a party waits for the rest before being moved on.
	partyWait = 30 * time.Second
	// admitWait gives a game that reports a join before it calls Admit the time to do so, since Admit
	// brings the player's party and ticket.
	admitWait = time.Second
	// maxTrips bounds how often a player is tried afresh after an order of which nothing came.
	maxTrips = 3

	kickMessage = "This server has restarted. Please rejoin."
)

// exodus is the moving of a server's players to other servers: for a close, for a migration, or all the
// time in a hall. The role says who goes with whom, and the tracker takes them there.
type exodus struct {
	draining  bool
	unsettled bool   // someone may have become free to go
	build     string // named by the game
	trial     *trial

	trips    map[string]int             // by player
	stranded map[string]musterv1.Reason // players who cannot be moved
	awaited  map[string]time.Time       // players who are held back, and until when
	arriving map[string]int32           // seats reserved here, by route

	dropped, kicked uint64
}

// trial is a game's Migrate that has no seats yet, and so can still be called off.
type trial struct {
	replies []*Reply[int32]
	moves   []*move
	players int32
}

// Draining reports whether the server has stopped taking new matches and players.
func (c *Core) Draining() bool { return c.exodus.draining }

// Unsettle says that a player may have become free to go.
func (c *Core) Unsettle() { c.exodus.unsettled = true }

// drain moves out everyone who is here, and everyone who still comes.
func (c *Core) drain() {
	e := &c.exodus
	e.draining, e.unsettled = true, true
	if e.trial != nil {
		for _, reply := range e.trial.replies {
			reply.Set(e.trial.players, nil)
		}
		e.trial = nil
	}
}

// evacuate reports whether it gave the role a turn.
func (c *Core) evacuate() bool {
	e := &c.exodus
	if !e.draining || !e.unsettled || !c.session.drained || !c.closing.allowsMoves() {
		return false
	}
	e.unsettled = false
	c.failExhausted()
	c.role.Evacuate()
	return true
}

// failExhausted gives up on those who are still here after their last trip. A hall does not, since there it
// would mean a kick for an unknown outcome.
func (c *Core) failExhausted() {
	if c.config.Role == wirev1.Role_ROLE_HALL {
		return
	}
	var players []string
	for player, trips := range c.exodus.trips {
		if trips >= maxTrips && c.idle(player) {
			players = append(players, player)
		}
	}
	if players != nil {
		c.migrationFailed(players, musterv1.Reason_REASON_TELEPORT_FAILED)
	}
}

// Movable reports whether a player is here and free to be resettled.
func (c *Core) Movable(player string) bool {
	return c.idle(player) && c.exodus.trips[player] < maxTrips
}

func (c *Core) idle(player string) bool {
	e := &c.exodus
	_, stranded := e.stranded[player]
	_, awaited := e.awaited[player]
	return c.Presence.Here(player) && !c.Tracker.Moving(player) && !stranded && !awaited
}

// Resettle migrates those of a move's players who are Movable, with declared parties whole.
func (c *Core) Resettle(m Move) {
	e := &c.exodus
	parties := m.Parties
	m.Parties = nil
	size := 0
	start := func() {
		wait := max(RoomWait, c.config.Shutdown.LeadTime, c.closing.cutoff.Sub(c.Now))
		started := c.startMove(m, teleport.Trip{Migration: true, Patience: cmp.Or(m.Patience, wait)})
		if e.trial != nil {
			e.trial.moves, e.trial.players = append(e.trial.moves, started), e.trial.players+int32(size)
		}
		m.Parties, size = nil, 0
	}
	for _, whole := range c.Presence.Merge(parties) {
		if slices.ContainsFunc(whole, func(player string) bool { return !e.awaited[player].IsZero() }) {
			continue
		}
		whole = slices.DeleteFunc(whole, func(player string) bool { return !c.Movable(player) })
		for party := range slices.Chunk(whole, wire.MaxMatchPlayers) {
			if size+len(party) > wire.MaxMatchPlayers {
				start()
			}
			m.Parties, size = append(m.Parties, party), size+len(party)
			for _, player := range party {
				e.trips[player]++
			}
		}
	}
	if size > 0 {
		start()
	}
}

// buildFor is the version fence of a migration. Empty leaves it to the cluster's target.
func (c *Core) buildFor(m *move) string {
	return cmp.Or(c.exodus.build, m.Build, c.config.Shutdown.NextBuild)
}

// Strand says that a player cannot be moved, so that a close does not wait for them.
func (c *Core) Strand(player string) {
	if c.Draining() && c.Movable(player) {
		c.exodus.stranded[player] = musterv1.Reason_REASON_SERVER_CLOSED
	}
}

// ForgetMigrant gives a player who has left or come anew a clean slate.
func (c *Core) ForgetMigrant(player string) {
	e := &c.exodus
	delete(e.trips, player)
	delete(e.stranded, player)
	delete(e.awaited, player)
	e.unsettled = true
}

func (c *Core) migrationFailed(players []string, reason musterv1.Reason) {
	for _, player := range players {
		c.exodus.stranded[player] = reason
	}
	if c.config.Role != wirev1.Role_ROLE_HALL {
		c.TellMoveFailed(players, reason)
		return
	}
	if reason == musterv1.Reason_REASON_NO_CAPACITY {
		c.Log.Warn("kicking players: no public server had room in time", "players", len(players))
	} else {
		c.Log.Warn("kicking players: their teleport failed for good", "players", len(players))
	}
	c.Kick(players, reason)
}

// Kick tells a hall's game to disconnect players, and takes them to have left.
func (c *Core) Kick(players []string, reason musterv1.Reason) {
	c.exodus.kicked += uint64(len(players))
	c.reportDropped(players, reason)
	c.Emit(&musterv1.Event{Kind: &musterv1.Event_Kick{Kick: &musterv1.Kick{PlayerIds: players, Message: kickMessage, Reason: reason}}})
	c.playersLeft(players)
}

func (c *Core) reportDropped(players []string, reason musterv1.Reason) {
	for some := range slices.Chunk(players, wire.MaxMatchPlayers) {
		c.Link.Submit(&link.Op{Policy: link.Owed, Done: func(link.Answer) {}},
			&wirev1.Op{Kind: &wirev1.Op_Dropped{Dropped: &wirev1.Dropped{PlayerIds: some, Reason: reason}}})
	}
}

// holdBack keeps a player, and so their party, from being moved on for a while.
func (c *Core) holdBack(player string, wait time.Duration) {
	c.exodus.awaited[player] = c.Now.Add(wait)
	c.wakeBy(c.Now.Add(wait))
}

func (c *Core) letGo(players []string) {
	for _, player := range players {
		delete(c.exodus.awaited, player)
	}
	c.Unsettle()
}

func (c *Core) playersJoining(players []string) {
	if !c.Draining() {
		return
	}
	c.Unsettle()
	for _, player := range players {
		if !c.Presence.Here(player) && (c.config.Role != wirev1.Role_ROLE_LOBBY || c.expectsPlayers()) {
			c.holdBack(player, admitWait)
		}
	}
}

// expectsPlayers reports whether seats are reserved here for players who have not been admitted.
func (c *Core) expectsPlayers() bool {
	for route, seats := range c.exodus.arriving {
		if c.Admissions.Count(route) < int(seats) {
			return true
		}
	}
	return false
}

func (c *Core) tickExodus() {
	for player, until := range c.exodus.awaited {
		if c.reached(until) || c.reached(c.closing.lastCall) {
			c.letGo([]string{player})
		}
	}
}

// Migrate moves the players to other servers, and returns once the first seats are reserved. From then on
// the server takes no new match or player.
func (s Server) Migrate(ctx context.Context, req *musterv1.MigrateRequest) (*musterv1.MigrateResponse, error) {
	players, err := Method[string, int32]{Check: checkBuild, Start: s.core.migrate}.One(ctx, s.core, req.GetBuild())
	if err != nil {
		return nil, err
	}
	return &musterv1.MigrateResponse{Players: players}, nil
}

func checkBuild(build string) error { return wire.CheckText("build", build, wire.MaxIDBytes) }

func (c *Core) migrate(build string, reply *Reply[int32]) {
	refuse := func(why string) { reply.Fail(wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "%s", why)) }
	switch e := &c.exodus; {
	case c.config.Shutdown.Disabled:
		refuse("disabled: this agent was started with migration turned off")
	case c.config.Role == wirev1.Role_ROLE_HALL:
		refuse("disabled: a transit hall sends its players on by itself; call Close to empty it")
	case c.closing.moderated():
		refuse("disabled: the server is closing for moderation")
	case c.Presence.Population() == 0:
		refuse("no players: the server is empty")
	case e.trial != nil:
		e.trial.replies = slices.DeleteFunc(e.trial.replies, func(r *Reply[int32]) bool { return r.Caller().GaveUp })
		e.trial.replies = append(e.trial.replies, reply)
	case e.draining:
		c.tryAgain(build)
		reply.Set(int32(c.Presence.Population()), nil)
	default:
		e.build, e.trial = build, &trial{replies: []*Reply[int32]{reply}}
		c.role.Evacuate()
		c.endIdleTrial()
	}
}

// tryAgain gives those who could not be moved another chance.
func (c *Core) tryAgain(build string) {
	e := &c.exodus
	e.build, e.unsettled = cmp.Or(build, e.build), true
	clear(e.stranded)
	clear(e.trips)
}

// reserved takes the outcome of a move's search. The first decides a trial.
func (c *Core) reserved(m *move, refusal error) {
	e := &c.exodus
	switch {
	case e.trial == nil || !slices.Contains(e.trial.moves, m):
	case refusal == nil:
		c.Log.Info("migrating", "players", e.trial.players, "build", c.buildFor(m))
		c.drain()
	default:
		c.callOffTrial(wire.Busy(time.Second, "reserve failed: %v", refusal))
	}
}

// endIdleTrial calls off a trial that no search will decide, as when a match has taken all of its players.
func (c *Core) endIdleTrial() {
	if t := c.exodus.trial; t != nil && !slices.ContainsFunc(t.moves, func(m *move) bool { return !m.trip.Done() }) {
		c.callOffTrial(wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "no players: everyone is in a live match or on the way somewhere"))
	}
}

// callOffTrial leaves the server as it was before the Migrate.
func (c *Core) callOffTrial(why error) {
	e := &c.exodus
	for _, m := range e.trial.moves {
		c.Tracker.Withdraw(c.Now, &m.trip, musterv1.Reason_REASON_NO_CAPACITY)
	}
	for _, reply := range e.trial.replies {
		reply.Fail(why)
	}
	e.build, e.trial = "", nil
	clear(e.trips)
	clear(e.stranded)
}
