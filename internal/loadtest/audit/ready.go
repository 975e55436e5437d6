package audit

import musterv1 "github.com/mustermm/muster/proto/muster/v1"

// checksKept is twice the most matches that a run can have under way.
const checksKept = 250_000

// acceptances counts the players who have accepted, by match. No game hears that a check has failed for everyone,
// so old counts are dropped a generation at a time.
type acceptances struct{ current, previous map[string]int }

// Accepting notes that a lobby is about to accept a match for some players, each for the first time.
func (a *Audit) Accepting(matchID string, players int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := &a.accepted
	if c.current == nil || len(c.current) >= checksKept {
		c.current, c.previous = map[string]int{}, c.current
	}
	c.current[matchID] += players
}

// checkAccepted takes a match's first roster. Backfill asks nobody.
func (a *Audit) checkAccepted(roster *musterv1.Match) {
	c := &a.accepted
	if accepted := c.current[roster.Id] + c.previous[roster.Id]; accepted < len(roster.Seats) {
		a.breach(NotAccepted, "match %s got a server with %d of %d players having accepted", roster.Id, accepted, len(roster.Seats))
	}
	delete(c.current, roster.Id)
	delete(c.previous, roster.Id)
}
