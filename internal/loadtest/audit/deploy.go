package audit

import (
	"slices"
	"time"
)

// Moves counts what the games saw of a rollout.
type Moves struct {
	// Migrated counts landings from a closing server. ViaHall counts the stops in a transit hall on the way.
	Migrated         int `json:"migrated"`
	ViaHall          int `json:"viaHall"`
	Dropped          int `json:"dropped"`
	LandedOnOldBuild int `json:"landedOnOldBuild"`
	TicketsMoved     int `json:"ticketsMoved"`
	Saves            int `json:"saves"`
	// StaleSaves came after another server had been given the player's lock.
	StaleSaves int `json:"staleSaves"`
	// LongestCloseMs is the longest that a lobby took from its closing event to being empty.
	LongestCloseMs      float64 `json:"longestCloseMs"`
	LongestClosePlayers int     `json:"longestClosePlayers"`
}

type deploy struct {
	moves  Moves
	closed map[string]bool
	// homes holds, by party and member, the lobbies landed on that the rest of the party has yet to match.
	homes  map[uint64][][]string
	fences map[string]int64 // the latest, by player
}

// Moves gives the counts so far.
func (a *Audit) Moves() Moves {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deploy.moves
}

// Landing is a player whom a lobby or a hall has admitted.
type Landing struct {
	Player    string
	PartySize int
	// Migration is whether the player comes from a closing server, directly or not.
	Migration bool

	Server, Build        string
	Hall                 bool
	Population, Capacity int
}

// Landed notes a landing.
func (a *Audit) Landed(l Landing) {
	a.mu.Lock()
	defer a.mu.Unlock()
	moves := &a.deploy.moves
	if l.Population > l.Capacity {
		a.breach(ServerOverfilled, "%s has %d players and room for %d", l.Server, l.Population, l.Capacity)
	}
	if l.Hall {
		moves.ViaHall++
		return
	}
	if l.Migration {
		if moves.Migrated++; l.Build != a.rules.Build {
			moves.LandedOnOldBuild++
			a.breach(OldBuild, "%s was moved to %s, of build %s", l.Player, l.Server, l.Build)
		}
	}
	a.checkTogether(l)
}

// checkTogether compares the members' landings in their order, since one may be a whole trip ahead of another.
func (a *Audit) checkTogether(l Landing) {
	party, member := a.run.ParsePlayer(l.Player)
	homes := a.deploy.homes[party]
	if homes == nil {
		homes = make([][]string, l.PartySize)
		a.deploy.homes[party] = homes
	}
	homes[member] = append(homes[member], l.Server)
	if slices.ContainsFunc(homes, func(lobbies []string) bool { return len(lobbies) == 0 }) {
		return
	}
	if i := slices.IndexFunc(homes, func(lobbies []string) bool { return lobbies[0] != homes[0][0] }); i >= 0 {
		a.breach(PartySplit, "party %d landed on both %s and %s", party, homes[0][0], homes[i][0])
	}
	for i := range homes {
		homes[i] = homes[i][1:]
	}
}

// Disconnected notes a player who is in the game no more.
func (a *Audit) Disconnected(player, why string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deploy.moves.Dropped++
	a.breach(Dropped, "%s %s", player, why)
}

// Carrying notes that a player is about to go from a lobby or hall to another. Their live ticket must follow.
func (a *Audit) Carrying(playerID, to string) {
	a.withPlayer(playerID, func(t *ticket, _ *player) {
		if t.lobby == to || t.final != unspecified {
			return
		}
		if t.former == nil {
			a.deploy.moves.TicketsMoved++
		}
		t.former, t.lobby = append(t.former, t.lobby), to
	})
}

// Emptied notes how long a closing lobby took to send its players off.
func (a *Audit) Emptied(players int, took time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if moves, ms := &a.deploy.moves, float64(took.Microseconds())/1000; ms > moves.LongestCloseMs {
		moves.LongestCloseMs, moves.LongestClosePlayers = ms, players
	}
}

// Closed notes that a lobby will hear nothing more.
func (a *Audit) Closed(lobby string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deploy.closed[lobby] = true
	for _, t := range a.tickets {
		if t.lobby == lobby {
			a.trySettle(t)
		}
	}
}

// arriveUnheard ends a ticket on its arena's word, because its lobby closed as soon as the players had left.
func (a *Audit) arriveUnheard(t *ticket) {
	m := t.players[0].admitted
	if m == nil || slices.ContainsFunc(t.players, func(p player) bool { return p.admitted != m }) {
		return
	}
	t.final = arrived
	a.tally.Arrived++
	a.hooks.Progress()
}

// Acquired notes a player's new session. The server that had the last one has let it go, or must be taken to have.
func (a *Audit) Acquired(player string, fence int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.deploy.fences[player]
	if fence <= last {
		a.breach(StaleSave, "%s got fence %d, so a save under the earlier %d would be accepted", player, fence, last)
	}
	a.deploy.fences[player] = fence
}

// Saved notes the profile store's answer to a save.
func (a *Audit) Saved(player string, fence int64, accepted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deploy.moves.Saves++
	latest := a.deploy.fences[player]
	if fence == latest {
		return
	}
	if a.deploy.moves.StaleSaves++; accepted {
		a.breach(StaleSave, "a save of %s under fence %d was accepted after %d was given out", player, fence, latest)
	}
}
