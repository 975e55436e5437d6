package main

import (
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/types/known/structpb"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

const playTime = time.Second

// arena hosts duels, which luck decides.
type arena struct {
	*server
	muster *transitagent.Agent
}

func newArena(nc *nats.Conn, opts transitagent.Options) (*server, error) {
	s, err := listen(opts.ID)
	if err != nil {
		return nil, err
	}
	opts.Address = s.address()
	muster, err := transitagent.New(nc, opts)
	s.agent, s.rules = muster, &arena{s, muster}
	return s, err
}

func (a *arena) command(p *player, _ string) { p.send("refused unknown_command") }

func (a *arena) event(e *musterv1.Event) {
	switch kind := e.Kind.(type) {
	case *musterv1.Event_Match:
		// A real arena loads its map here. After a restart it also hears of the matches that it had.
		switch kind.Match.State {
		case musterv1.MatchState_MATCH_STATE_RUNNING:
			a.finish(kind.Match.Id)
		case musterv1.MatchState_MATCH_STATE_ENDED, musterv1.MatchState_MATCH_STATE_ABORTED:
			a.release(kind.Match.Id)
		}
	case *musterv1.Event_Assembled:
		if id := kind.Assembled.MatchId; len(kind.Assembled.Missing) > 0 {
			a.abort(id, "a duel needs both players")
		} else {
			a.start(id)
		}
	case *musterv1.Event_MatchOver:
		if kind.MatchOver.SlotHeld {
			a.release(kind.MatchOver.MatchId)
		}
	}
}

func (a *arena) start(match string) {
	if !tell(a.server, a.muster.StartMatch, &musterv1.StartMatchRequest{MatchId: match}) {
		return
	}
	for _, p := range a.seated(match) {
		p.send("started")
	}
	time.AfterFunc(playTime, func() { a.later(func() { a.finish(match) }) })
}

func (a *arena) finish(match string) {
	players := a.seated(match)
	if len(players) == 0 {
		a.abort(match, "everyone has left")
		return
	}
	winner := players[rand.N(len(players))].id
	for _, p := range players {
		p.send("winner", winner)
	}
	tell(a.server, a.muster.EndMatch, &musterv1.EndMatchRequest{
		MatchId: match, SendHome: true, Release: true,
		Result: &structpb.Struct{Fields: map[string]*structpb.Value{"winner": structpb.NewStringValue(winner)}},
	})
}

func (a *arena) abort(match, why string) {
	tell(a.server, a.muster.AbortMatch, &musterv1.AbortMatchRequest{MatchId: match, Detail: why, Release: true})
}

func (a *arena) release(match string) {
	tell(a.server, a.muster.ReleaseMatch, &musterv1.ReleaseMatchRequest{MatchId: match})
}

func (a *arena) seated(match string) (players []*player) {
	for _, p := range a.players {
		if p.match == match {
			players = append(players, p)
		}
	}
	return players
}
