package audit

// crew is who has played in a match that backfill adds to. Its methods take a nil one for a match without.
type crew struct {
	rostered, left map[string]bool
	teams          map[string]string // of those who are playing
}

func newCrew() *crew {
	return &crew{rostered: map[string]bool{}, left: map[string]bool{}, teams: map[string]string{}}
}

func (c *crew) hasLeft(player string) bool { return c != nil && c.left[player] }

// isNew is true the first time that a roster names a player.
func (c *crew) isNew(player string) bool {
	if c == nil {
		return true
	}
	known := c.rostered[player]
	c.rostered[player] = true
	return !known
}

// Joined notes the team that Admit put a player in.
func (a *Audit) Joined(matchID, team, player string) {
	a.withMatch(matchID, func(m *match, _ *arena) {
		if m.crew == nil || m.crew.left[player] {
			return
		}
		m.crew.teams[player] = team
		playing := 0
		for _, other := range m.crew.teams {
			if other == team {
				playing++
			}
		}
		if playing > a.rules.Seats[team] {
			a.breach(TeamOverfilled, "team %q of match %s has %d players in %d seats", team, matchID, playing, a.rules.Seats[team])
		}
	})
}

// OrderedBack notes an order to a match that the player had left under another id, which Ordered cannot know.
func (a *Audit) OrderedBack(matchID, player string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.orderedBack(matchID, player)
}

func (a *Audit) orderedBack(matchID, player string) {
	a.breach(SentBack, "%s was ordered back to match %s", player, matchID)
}

// Left notes that an arena is about to report that a player has left a running match.
func (a *Audit) Left(matchID, player string) {
	a.withMatch(matchID, func(m *match, _ *arena) {
		if m.crew != nil {
			delete(m.crew.teams, player)
			m.crew.left[player] = true
			a.tally.Leavers++
		}
	})
}

// SteppedOut is Left for a player who will try to come back. If they do, Joined counts them again.
func (a *Audit) SteppedOut(matchID, player string) {
	a.withMatch(matchID, func(m *match, _ *arena) {
		if m.crew != nil {
			delete(m.crew.teams, player)
		}
	})
}
