package audit

import (
	"slices"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

type match struct {
	id, address string
	tickets     int // unsettled ones that were ordered here
	// open is set from the roster until the slot is known to be free; releasing from when the arena asks for that.
	open, releasing bool
	over, aborted   bool
	reached         bool // someone was admitted
	listed          bool // by its agent, after the run
	// suspects were admitted here and then elsewhere, which is right only if this match was aborted.
	suspects []string
	crew     *crew // nil without backfill
}

type arena struct {
	slots, held int
	// excess counts matches that came with no slot free. News of a slot that Muster freed may follow, and excuses one.
	excess int
}

// Opened notes an arena's room.
func (a *Audit) Opened(address string, slots int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.arenas[address] = &arena{slots: slots}
}

// Rostered notes that an arena heard of a match. A roster may be heard again while the match holds its slot.
func (a *Audit) Rostered(address string, roster *musterv1.Match) {
	a.mu.Lock()
	defer a.mu.Unlock()
	m := a.match(roster.Id, address)
	if m.over || m.address != address {
		return
	}
	if m.open {
		if m.crew != nil {
			a.tally.Backfilled += a.seatAll(m, roster)
		}
		return
	}
	ruled := func(modes []string) bool { return modes == nil || slices.Contains(modes, roster.Mode) }
	if ruled(a.rules.ReadyModes) && a.rules.ReadyCheck {
		a.checkAccepted(roster)
	}
	if ruled(a.rules.SeatsModes) && a.rules.Seats != nil {
		m.crew = newCrew()
	}
	m.open = true
	a.tally.Matches++
	arena := a.arenas[address]
	if arena.held++; arena.held > arena.slots {
		arena.excess++
	}
	a.seatAll(m, roster)
}

// seatAll counts the tickets that are new to a match.
func (a *Audit) seatAll(m *match, roster *musterv1.Match) (tickets int) {
	for _, seat := range roster.Seats {
		// A party is counted once, by its first member.
		number, member := a.run.ParsePlayer(seat.Player.GetId())
		if seat.TicketId != "" {
			number = a.run.ParseTicket(seat.TicketId)
		}
		if member == 0 && m.crew.isNew(seat.Player.GetId()) {
			a.seat(number, m)
			tickets++
		}
	}
	return tickets
}

func (a *Audit) seat(number uint64, m *match) {
	if t := a.tickets[number]; t != nil {
		t.rosters++
	} else if e := a.ending(number); e != nil && e.spare > 0 {
		e.spare--
	} else if e != nil {
		a.breach(DoubleMatched, "match %s seats ticket %d, which has had all its seats", m.id, number)
	}
}

// Aborted notes that an arena heard that Muster gave up on a match.
func (a *Audit) Aborted(event *musterv1.MatchOver) {
	a.withMatch(event.MatchId, func(m *match, arena *arena) {
		if !m.aborted {
			a.tally.MatchesAborted++
		}
		m.aborted, m.suspects = true, nil
		if !event.SlotHeld {
			arena.excess = max(0, arena.excess-1)
			a.free(m, arena)
		}
	})
}

// Releasing notes that an arena is about to free a slot, which may be given away before the call returns.
func (a *Audit) Releasing(matchID string) {
	a.withMatch(matchID, func(m *match, arena *arena) { m.vacate(arena) })
}

// Released notes that an arena's call to free a slot succeeded.
func (a *Audit) Released(matchID string) { a.withMatch(matchID, a.free) }

// LeftOver notes a match that an arena's agent still listed after the run.
func (a *Audit) LeftOver(address, matchID string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	m := a.match(matchID, address)
	m.open, m.listed = true, true
}

func (a *Audit) withMatch(id string, change func(*match, *arena)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if m := a.matches[id]; m != nil && m.open {
		change(m, a.arenas[m.address])
	}
}

func (m *match) vacate(arena *arena) {
	if !m.releasing {
		m.releasing = true
		arena.held--
	}
}

func (a *Audit) free(m *match, arena *arena) {
	m.vacate(arena)
	m.open, m.over = false, true
	a.tally.MatchesOver++
	a.convict(m)
	a.forgetIfDone(m)
	a.hooks.Progress()
}

// match finds or starts a match's notes, and checks its one destination.
func (a *Audit) match(id, address string) *match {
	m := a.matches[id]
	if m == nil {
		m = &match{id: id, address: address}
		a.matches[id] = m
	} else if m.address != address {
		a.breach(TwoDestinations, "match %s is on both %s and %s", id, m.address, address)
	}
	return m
}

func (a *Audit) forgetIfDone(m *match) {
	// Where someone was admitted, the arena has yet to hear of the match if it is not over.
	if m.tickets == 0 && !m.open && (m.over || !m.reached) {
		delete(a.matches, m.id)
	}
}

func (a *Audit) suspect(first *match, playerID string) {
	if first.aborted {
		return
	}
	first.suspects = append(first.suspects, playerID)
	if first.over {
		a.convict(first)
	}
}

func (a *Audit) convict(m *match) {
	for _, id := range m.suspects {
		a.breach(DoubleMatched, "%s was admitted to match %s and to another", id, m.id)
	}
	m.suspects = nil
}
