package teleport

import "time"

// What a server that is being emptied asks of the tracker.

// Moving reports whether a player is on a trip, or may still act on an order of one.
func (t *Tracker) Moving(id string) bool {
	p := t.active[id]
	return p != nil && p.phase != gone || t.withdrawn[id] != nil
}

// Sent reports whether the game has an order for a player that may still be carried out.
func (t *Tracker) Sent(id string) bool {
	p := t.active[id]
	return p != nil && p.order != nil && p.order.given
}

// CutOff gives every trip, now and to come, a Cutoff no later than at.
func (t *Tracker) CutOff(now, at time.Time) {
	t.cutoff = earlier(t.cutoff, at)
	for _, o := range t.orders {
		if !o.given {
			o.deadline = earlier(o.deadline, at)
		}
	}
	for _, p := range t.active {
		p.trip.Cutoff = earlier(p.trip.Cutoff, at)
		t.timers.set(p, now)
	}
}

// Landed says that the destination of a migration has admitted a player, whatever the game has reported.
func (t *Tracker) Landed(id string) {
	if p := t.active[id]; p != nil && p.trip.Migration {
		if p.phase != gone {
			t.countDeparture(p)
		}
		t.drop(p)
	}
}

// WindUp is for an agent that is about to stop. It asks now for the loading time of everyone who has set
// off, and takes a reported success for a departure.
func (t *Tracker) WindUp(now time.Time) {
	for _, p := range t.active {
		if !p.loadingAt.IsZero() {
			p.loadingAt = now
			t.follow(now, p)
		}
		if p.succeeded && p.phase != done {
			t.finish(p)
		}
	}
}

func (t *Tracker) countDeparture(p *traveller) {
	if p.trip.Migration {
		t.Counts.Migrated++
	}
}
