package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// disconnectShare of the casual matches lose a player, who asks for the way back. The arena reports
	// offeredShare of those as having left, so that they race backfill for the seat.
	disconnectShare, offeredShare = 0.3, 0.6
	// rejoinEvery is the pause between two rejoins of a marathon's player. Proofs count time in whole seconds.
	rejoinEvery = time.Second
	// orderWait is how long a player waits for an order, which a sidecar that dies takes with it.
	orderWait = 3 * time.Second
)

// rejoiner picks a match's player who will not queue again, and a lobby that they have not been in. The caller holds mu.
func (a *arena) rejoiner(id string) (*sitter, *lobby) {
	for _, s := range a.seated[id] {
		number, _ := run.ParsePlayer(s.name)
		switch via, fate := a.load.next(a.load.cast.part(number).lobby, number); {
		case via == nil:
			return s, a.load.lobbies[number%Lobbies]
		case fate >= twinShare+returnShare:
			return s, via
		}
	}
	return nil, nil
}

// keepRejoining has a player of the marathon lose their connection again and again, until ctx ends.
func (a *arena) keepRejoining(ctx context.Context) {
	for ctxtime.Sleep(ctx, rejoinEvery) {
		a.mu.Lock()
		id, running := a.marathon, a.running
		s, via := a.rejoiner(id)
		a.mu.Unlock()
		if running && s != nil {
			a.rejoin(ctx, id, s, via, false)
		}
	}
}

// rejoin plays one lost connection, and judges how it ends.
func (a *arena) rejoin(ctx context.Context, id string, s *sitter, via *lobby, offered bool) {
	log := &a.load.seats
	err := a.comeBack(ctx, id, s, via, offered)
	refused := connect.CodeOf(err) == connect.CodeNotFound || connect.CodeOf(err) == connect.CodePermissionDenied
	switch {
	case err == nil && offered:
		log.add(&log.RejoinedOffered, 1)
	case err == nil:
		log.add(&log.RejoinedKept, 1)
	case refused && offered && strings.Contains(err.Error(), "another has the seat"):
		log.add(&log.Taken, 1)
	case refused && a.isOver(ctx, id):
		log.add(&log.Over, 1)
	case ctx.Err() == nil:
		log.wrong("rejoin: %s, of match %s on %s: %v", s.name, id, a.name, err)
	}
}

func (a *arena) isOver(ctx context.Context, id string) bool {
	resp, err := game.Call(ctx, a.GetMatch, &musterv1.GetMatchRequest{MatchId: id})
	return resp.GetMatch().GetState() > musterv1.MatchState_MATCH_STATE_RUNNING || connect.CodeOf(err) == connect.CodeNotFound
}

func (a *arena) comeBack(ctx context.Context, id string, s *sitter, via *lobby, offered bool) error {
	player := a.load.cast.realName(s.name)
	if offered {
		a.load.audit.SteppedOut(id, s.name)
		if _, err := game.Call(ctx, a.ReportPresence, &musterv1.ReportPresenceRequest{Left: []string{s.name}}); err != nil {
			return err
		}
	}
	_, err := game.Call(ctx, via.Rejoin, &musterv1.RejoinRequest{PlayerId: player, Proof: NewLogin().proof(player)})
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		return fmt.Errorf("a proof from another key got the answer %q", codeOf(err))
	}
	order, err := via.wayBack(ctx, player, s.codes)
	if err != nil {
		return err
	}
	if order.MatchId != id || order.Address != a.name {
		return fmt.Errorf("was sent to match %s on %s", order.MatchId, order.Address)
	}
	admit := func(code string) (*musterv1.AdmitResponse, error) {
		return game.Call(ctx, a.Admit, &musterv1.AdmitRequest{PlayerId: player, AccessCode: code})
	}
	if _, err := admit(s.codes[len(s.codes)-1]); err == nil {
		return errors.New("the old code still works")
	}
	code := codeIn(order, player)
	s.codes = append(s.codes, code)
	admitted, err := admit(code)
	if err != nil {
		return err
	}
	if admitted.MatchId != id || admitted.Team != s.team || !admitted.Reconnected {
		return fmt.Errorf("had a seat in team %s, and was admitted with %v", s.team, admitted)
	}
	a.load.audit.Joined(id, admitted.Team, s.name)
	return nil
}

// wayBack asks until the player has an order with a code that they have not had, and reports that they left under it.
func (l *lobby) wayBack(ctx context.Context, player string, spent []string) (*musterv1.Teleport, error) {
	orders := make(chan *musterv1.Teleport, 1)
	l.mu.Lock()
	l.waysBack[player] = orders
	l.mu.Unlock()
	req := &musterv1.RejoinRequest{PlayerId: player, Proof: l.load.opts.Login.proof(player)}
	for {
		if _, err := game.Call(ctx, l.Rejoin, req); err != nil {
			return nil, err
		}
		var order *musterv1.Teleport
		select {
		case order = <-orders:
		case <-time.After(orderWait):
		case <-ctx.Done():
		}
		_, err := game.Call(ctx, l.LobbyServiceClient.ReportPresence, &musterv1.ReportPresenceRequest{Left: []string{player}})
		if err != nil || order != nil && !slices.Contains(spent, codeIn(order, player)) {
			return order, err
		}
	}
}

func codeIn(order *musterv1.Teleport, player string) string {
	i := slices.IndexFunc(order.Players, func(p *musterv1.Traveller) bool { return p.Id == player })
	return order.Players[i].AccessCode
}

// divert takes the players who rejoin out of an order, which the game would not expect for them, and reports
// whether nobody is left in it. The caller holds mu.
func (l *lobby) divert(event *musterv1.Event) bool {
	order := event.GetTeleport()
	if order == nil {
		return false
	}
	whole := order.CloneVT()
	order.Players = slices.DeleteFunc(order.Players, func(p *musterv1.Traveller) bool {
		select {
		case l.waysBack[p.Id] <- whole:
		default:
		}
		return l.waysBack[p.Id] != nil
	})
	return len(order.Players) == 0
}
