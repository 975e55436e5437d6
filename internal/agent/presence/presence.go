// Package presence knows who is on a server. It does no I/O and is not safe for concurrent use.
//
// A player is present because the game listed them, or because a ticket or a match holds them. One who was
// never listed is forgotten with their last holder, so a game that reports nothing leaks nothing.
package presence

import (
	"iter"
	"slices"
)

// Holder is a ticket or a match that implies a player's presence.
type Holder interface {
	// PlayerLeft is called when the game says that one of its players has left.
	PlayerLeft()
}

// Stamp orders joins, so that old news of a departure cannot remove a player who has come back.
type Stamp uint64

type player struct {
	here    bool
	listed  bool
	joined  Stamp
	party   Stamp    // shared by a declared party; 0 for none
	match   string   // the last that seated them
	holders []Holder // the latest last
	first   [1]Holder
}

// Roster is ready to use as it is.
type Roster struct {
	players    map[string]*player
	population int
	clock      Stamp
	complete   bool
}

// Population counts those who are here.
func (r *Roster) Population() int { return r.population }

// Now is later than every join so far.
func (r *Roster) Now() Stamp { return r.clock }

// Here reports whether a player is present.
func (r *Roster) Here(id string) bool {
	p := r.players[id]
	return p != nil && p.here
}

// All yields those who are here.
func (r *Roster) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for id, p := range r.players {
			if p.here && !yield(id) {
				return
			}
		}
	}
}

// Seat notes the match that has admitted a player whom it holds.
func (r *Roster) Seat(id, match string) { r.players[id].match = match }

// Match is the last match that admitted a player who is here, or empty.
func (r *Roster) Match(id string) string { return r.players[id].match }

// MayBeHere is true of everyone, until the game has sent its whole roster or said that the player left.
func (r *Roster) MayBeHere(id string) bool {
	if p := r.players[id]; p != nil {
		return p.here
	}
	return !r.complete
}

func (r *Roster) entry(id string) *player {
	p := r.players[id]
	if p == nil {
		if r.players == nil {
			r.players = map[string]*player{}
		}
		p = &player{}
		p.holders = p.first[:0]
		r.players[id] = p
	}
	return p
}

// place records where p is, and forgets a player of whom there is nothing to remember.
func (r *Roster) place(id string, p *player, here bool) {
	switch {
	case here && !p.here:
		r.population++
	case !here && p.here:
		r.population--
		p.listed, p.party = false, 0
	}
	p.here = here
	if !here && len(p.holders) == 0 {
		delete(r.players, id)
	}
}

// Join lists a player who has just come.
func (r *Roster) Join(id string) {
	p := r.entry(id)
	r.clock++
	p.listed, p.joined = true, r.clock
	r.place(id, p, true)
}

// Leave removes a player and tells their holders.
func (r *Roster) Leave(id string) {
	if p := r.players[id]; p != nil && p.here {
		r.place(id, p, false)
		for _, holder := range slices.Clone(p.holders) {
			holder.PlayerLeft()
		}
	}
}

// Replace lists the whole roster, and returns those who are present but not in it, for the caller to remove.
func (r *Roster) Replace(ids []string) (missing []string) {
	r.complete = true
	listed := make(map[string]bool, len(ids))
	for _, id := range ids {
		listed[id] = true
		if r.Here(id) {
			r.players[id].listed = true
		} else {
			r.Join(id)
		}
	}
	for id, p := range r.players {
		if p.here && !listed[id] {
			missing = append(missing, id)
		}
	}
	return missing
}

// Hold makes holder the player's latest holder. If here is true, that implies presence.
func (r *Roster) Hold(id string, holder Holder, here bool) {
	p := r.entry(id)
	p.holders = append(without(p.holders, holder), holder)
	r.place(id, p, p.here || here)
}

// Release undoes Hold.
func (r *Roster) Release(id string, holder Holder) {
	if p := r.players[id]; p != nil {
		p.holders = without(p.holders, holder)
		r.place(id, p, p.here && (p.listed || len(p.holders) > 0))
	}
}

func without(holders []Holder, holder Holder) []Holder {
	if i := slices.Index(holders, holder); i >= 0 {
		return slices.Delete(holders, i, i+1)
	}
	return holders
}

// HeldLastBy reports whether a player is here, and no later holder has them.
func (r *Roster) HeldLastBy(id string, holder Holder) bool {
	p := r.players[id]
	return p != nil && p.here && len(p.holders) > 0 && p.holders[len(p.holders)-1] == holder
}

// Departed infers that a player of holder's left some time after since, though the game did not say so.
// A later join or a later holder shows that they are back.
func (r *Roster) Departed(id string, holder Holder, since Stamp) {
	if p := r.players[id]; p != nil && p.joined <= since {
		p.listed = false
		if r.HeldLastBy(id, holder) {
			r.place(id, p, false)
		}
	}
}

// Group declares that those of these players who are here stay together when they are moved.
func (r *Roster) Group(ids []string) {
	r.clock++
	for _, id := range ids {
		if r.Here(id) {
			r.players[id].party = r.clock
		}
	}
}

// Merge joins the parties that a declared party spans.
func (r *Roster) Merge(parties [][]string) [][]string {
	spans := map[Stamp][]int{}
	for i, party := range parties {
		for _, id := range party {
			if declared := r.party(id); declared != 0 {
				spans[declared] = append(spans[declared], i)
			}
		}
	}
	var merged [][]string
	taken := make([]bool, len(parties))
	for first := range parties {
		var joined []string
		for linked := []int{first}; len(linked) > 0; linked = linked[1:] {
			if i := linked[0]; !taken[i] {
				taken[i], joined = true, append(joined, parties[i]...)
				for _, id := range parties[i] {
					linked = append(linked, spans[r.party(id)]...)
					delete(spans, r.party(id))
				}
			}
		}
		if joined != nil {
			merged = append(merged, joined)
		}
	}
	return merged
}

func (r *Roster) party(id string) Stamp {
	if p := r.players[id]; p != nil {
		return p.party
	}
	return 0
}
