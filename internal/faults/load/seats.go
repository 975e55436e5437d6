package load

import (
	"context"
	"fmt"
	"slices"
	"sync"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// unaskedShare of the pickup matches never ask for backfill, and must get none.
	unaskedShare = 0.25
	maxWrongs    = 20
)

// Seats is what became of the seats of running matches, in players.
type Seats struct {
	FilledAutomatically, FilledOnRequest int
	// A player who lost their connection came back to a seat that the game had kept or had reported as left,
	// or else found it taken or the match over.
	RejoinedKept, RejoinedOffered, Taken, Over int
	// Wrongs describes the first few answers that Muster must not give.
	Wrongs []string
}

type seatLog struct {
	mu sync.Mutex
	Seats
}

func (s *seatLog) add(counter *int, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter += n
}

func (s *seatLog) wrong(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.Wrongs) < maxWrongs {
		s.Wrongs = append(s.Wrongs, fmt.Sprintf(format, args...))
	}
}

// Seats gives the counts. Call it after Stop.
func (l *Load) Seats() Seats { return l.seats.Seats }

// sitter is a player who was admitted to a match.
type sitter struct {
	name, team string // the game's name
	// codes has those that have admitted the player, the latest last.
	codes []string
}

func (a *arena) sat(req *musterv1.AdmitRequest, admitted *musterv1.AdmitResponse) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if id := admitted.MatchId; a.open[id] || !a.heard[id] {
		a.seated[id] = append(a.seated[id], &sitter{req.PlayerId, admitted.Team, []string{req.AccessCode}})
	}
}

func (a *arena) partyLeft(id string, number uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if sitters := a.seated[id]; sitters != nil {
		a.seated[id] = slices.DeleteFunc(sitters, func(s *sitter) bool {
			party, _ := run.ParsePlayer(s.name)
			return party == number
		})
	}
}

// Backfill is what the game calls once a casual match's leavers have gone. Only some pickup matches really ask.
func (a *arena) Backfill(ctx context.Context, req *musterv1.BackfillRequest) (*musterv1.BackfillResponse, error) {
	if !req.Stop && !a.beginPlay(req.MatchId) {
		return &musterv1.BackfillResponse{}, nil
	}
	return a.TransitServiceClient.Backfill(ctx, req)
}

// beginPlay may disconnect one of a casual match's players, and reports whether the match asks for backfill.
func (a *arena) beginPlay(id string) (asks bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	m := a.casual[id]
	if m == nil || m.played {
		return m == nil || m.asked
	}
	m.played, m.asked = true, m.mode == pickup && a.random.Float64() >= unaskedShare
	if s, via := a.rejoiner(id); s != nil && m.names[a.load.cast.realName(s.name)] == s.name && a.random.Float64() < disconnectShare {
		offered := a.random.Float64() < offeredShare
		a.load.errand(func(ctx context.Context) { a.rejoin(ctx, id, s, via, offered) })
	}
	return m.asked
}

// noteFills counts the seats that a roster has gained. The caller holds mu.
func (a *arena) noteFills(m *casualMatch, roster *musterv1.Match) {
	log, gained := &a.load.seats, len(roster.Seats)-m.seats
	switch {
	case gained <= 0:
		return
	case m.mode == casual:
		log.add(&log.FilledAutomatically, gained)
	case m.asked:
		log.add(&log.FilledOnRequest, gained)
	default:
		log.wrong("backfill: match %s was filled, and its game had not asked", roster.Id)
	}
	m.seats += gained
}
