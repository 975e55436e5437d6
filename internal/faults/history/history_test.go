package history

import (
	"testing"
	"testing/synctest"
	"time"
)

// move is a call of a party of two. It begins after the one before has returned, unless it overlaps.
type move struct {
	Call
	Answer
	overlaps bool
}

func on(turn uint8, kind Kind, outcome Outcome) move {
	return move{Call: Call{Ticket: Ticket{Party: 1, Turn: turn, Size: 2}, Kind: kind}, Answer: Answer{Outcome: outcome}}
}

func admit(member uint8, match string, outcome Outcome) move {
	m := on(0, Admit, outcome)
	m.Member, m.To = member, MatchOf(match)
	return m
}

func tooLate(match string) move {
	m := on(0, Cancel, TooLate)
	m.Match = MatchOf(match)
	return m
}

func meanwhile(m move) move {
	m.overlaps = true
	return m
}

func TestOnlyHistoriesThatKeepThePromisesAreLegal(t *testing.T) {
	queued, ana, ben := on(0, Enqueue, Accepted), admit(0, "a", Accepted), admit(1, "a", Accepted)
	cases := map[string]struct {
		moves []move
		legal bool
	}{
		"a party arrives and queues again":      {[]move{queued, ana, ben, on(1, Enqueue, Accepted), on(0, End, Arrived)}, true},
		"a second ticket is refused":            {[]move{queued, on(1, Enqueue, Refused), ana, ben}, true},
		"a second ticket races the arrival":     {[]move{queued, ana, on(1, Enqueue, Accepted), meanwhile(ben)}, true},
		"a lost answer took effect":             {[]move{queued, ana, admit(1, "a", Unknown), on(0, End, Arrived)}, true},
		"a lost answer took effect much later":  {[]move{queued, on(0, Cancel, Unknown), on(1, Enqueue, Refused), on(1, Enqueue, Accepted)}, true},
		"a lost answer had no effect":           {[]move{queued, on(0, Cancel, Unknown), ana, ben}, true},
		"a cancel overtakes its enqueue":        {[]move{on(0, Cancel, Cancelled), queued, on(1, Enqueue, Accepted)}, true},
		"a revoked seat is followed by another": {[]move{queued, admit(0, "b", Refused), ana, ben}, true},
		"part of a party reconnects":            {[]move{queued, ana, on(0, End, Lapsed), ana}, true},
		"a late cancel changes nothing":         {[]move{queued, tooLate("a"), ana, ben, tooLate("a")}, true},

		"two live tickets":                {[]move{queued, ana, on(1, Enqueue, Accepted), ben}, false},
		"a refusal with no live ticket":   {[]move{queued, ana, ben, on(1, Enqueue, Refused)}, false},
		"one ticket in two matches":       {[]move{queued, ana, meanwhile(admit(1, "b", Accepted))}, false},
		"admitted after a cancel":         {[]move{queued, on(0, Cancel, Cancelled), ana}, false},
		"cancelled while admitted":        {[]move{queued, ana, meanwhile(on(0, Cancel, Cancelled))}, false},
		"a late cancel is forgotten":      {[]move{queued, tooLate("b"), ana}, false},
		"arrived without being admitted":  {[]move{queued, ana, on(0, End, Arrived)}, false},
		"admitted after the ticket ended": {[]move{queued, ana, on(0, End, Lapsed), ben}, false},
		"two endings":                     {[]move{queued, on(0, Cancel, Cancelled), on(0, End, Lapsed)}, false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := New()
				// Another party's calls must not count for this one.
				h.Add(time.Now(), Call{Ticket: Ticket{Party: 2, Size: 1}}, Answer{Outcome: Accepted})
				var began time.Time
				for _, m := range c.moves {
					if time.Sleep(time.Second); !m.overlaps {
						began = time.Now()
					}
					if m.Kind == End {
						h.Heard(m.Ticket, m.Outcome)
					} else {
						h.Add(began, m.Call, m.Answer)
					}
				}
				if v := h.Check(); (v.Illegal == 0) != c.legal || v.Parties != 2 {
					t.Errorf("legal should be %v, and the verdict is %+v", c.legal, v)
				}
			})
		})
	}
}
