package history

import (
	"hash/crc32"

	"github.com/anishathalye/porcupine"
)

// MaxTurns is how many tickets a party may have in all.
const MaxTurns = 4

// Kind says what was called.
type Kind uint8

// The calls. End is the lobby hearing that a ticket has ended.
const (
	Enqueue Kind = iota
	Cancel
	Admit
	End
)

// Outcome is what a call answered.
type Outcome uint8

// The outcomes.
const (
	Unknown  Outcome = iota
	Accepted         // Enqueue gave the ticket, or Admit the seat.
	Refused          // A player has a live ticket, or the code is denied.
	TooLate          // Cancel found the ticket in a match.
	Arrived          // The ticket's end, as are the next two. Cancel gives those as well.
	Cancelled
	Lapsed // It expired or failed.
)

var (
	kindNames    = []string{"enqueue", "cancel", "admit", "end"}
	outcomeNames = []string{"unknown", "accepted", "refused", "too late", "arrived", "cancelled", "lapsed"}
)

// Match stands for a match's id, in few bytes. It is never zero.
type Match uint32

// MatchOf shortens an id.
func MatchOf(id string) Match { return Match(crc32.ChecksumIEEE([]byte(id)) | 1) }

// Call is a request.
type Call struct {
	Ticket
	Kind Kind
	// Admit presents this member of the party, with a code for this match.
	Member uint8
	To     Match
}

// Answer is a call's result.
type Answer struct {
	Outcome Outcome
	// Match goes with TooLate.
	Match Match
}

// party is the model's state. Matching, revoking and queueing again happen unseen, so it holds only what
// they cannot undo.
type party [MaxTurns]ticket

type ticket struct {
	exists bool
	end    Outcome // Unknown while it is live
	// match is set once the ticket can have no other: someone was admitted, or a cancel came too late.
	match  Match
	seated uint8 // a bit for each member
}

var model = porcupine.Model{
	Init: func() any { return party{} },
	Step: func(state, call, answer any) (bool, any) {
		p := state.(party)
		legal := p.step(call.(Call), answer.(Answer))
		return legal, p
	},
}

// step carries out a call, and reports whether it could have given this answer.
func (p *party) step(call Call, got Answer) bool {
	t := &p[call.Turn]
	switch call.Kind {
	case Enqueue:
		t.exists = t.exists || !p.queued()
		return got.Outcome == Unknown || t.exists == (got.Outcome == Accepted)
	case Admit:
		// A seat may have been revoked unseen, so a refusal is always possible.
		return got.Outcome == Refused || t.admit(call) || got.Outcome == Unknown
	case Cancel:
		if got.Outcome == TooLate {
			return t.pin(got.Match) && (t.live() || t.end == Arrived)
		}
		if got.Outcome != Lapsed {
			t.exists = true // An unknown id is recorded as cancelled.
			return t.finish(Cancelled) || got.Outcome == Unknown
		}
	}
	return t.finish(got.Outcome)
}

func (p *party) queued() bool {
	for _, t := range p {
		if t.live() {
			return true
		}
	}
	return false
}

func (t *ticket) live() bool { return t.exists && t.end == Unknown }

// pin reports whether the ticket can be in this match, and if so rules out any other.
func (t *ticket) pin(match Match) bool {
	if t.match == 0 && t.live() {
		t.match = match
	}
	return t.match == match
}

// admit seats a member. One who is seated may come again, even after the ticket has ended.
func (t *ticket) admit(call Call) bool {
	if !t.pin(call.To) {
		return false
	}
	if t.live() {
		if t.seated |= 1 << call.Member; t.seated == 1<<call.Size-1 {
			t.end = Arrived
		}
	}
	return t.seated&(1<<call.Member) != 0
}

// finish ends a live ticket this way if that is possible, and reports whether it has so ended.
// Only admissions make it arrive.
func (t *ticket) finish(end Outcome) bool {
	if t.live() && (end == Lapsed || end == Cancelled && t.match == 0) {
		t.end = end
	}
	return t.end == end
}
