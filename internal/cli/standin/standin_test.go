package standin

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/natsx/natstest"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// doorman tells who comes home.
type doorman struct {
	musterv1connect.LobbyServiceClient
	admitted chan string
}

func (d doorman) Admit(ctx context.Context, req *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error) {
	resp, err := d.LobbyServiceClient.Admit(ctx, req)
	if err == nil {
		select {
		case d.admitted <- req.PlayerId:
		case <-ctx.Done():
		}
	}
	return resp, err
}

func TestBotsAcceptPlayGoHomeAndQueueAgain(t *testing.T) {
	servers, log := natstest.Server(t), slog.New(slog.DiscardHandler)
	nc := servers.Connect(t)
	modes := []byte("modes: {trios: {teams: {count: 2, size: 3}, ready_check: {timeout: 1m}}}")
	worker := must(coordinator.New(nc, coordinator.Options{Config: modes, Logger: log}))
	lobby := must(lobbyagent.New(nc, lobbyagent.Options{ID: "lobby", Address: "lobby", Capacity: 10_000, Logger: log}))
	arena := must(transitagent.New(nc, transitagent.Options{ID: "arena", Address: "arena", Build: BotBuild, Slots: 50, Logger: log}))
	door := doorman{lobby, make(chan string)}
	bots := NewBots(BotOptions{
		Count: 60, Config: must(config.Parse(modes)), Pace: 10 * time.Millisecond, Log: log,
		Lobbies: map[string]musterv1connect.LobbyServiceClient{"lobby": door}, Arenas: map[string]game.Server{"arena": arena},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, run := range []func(context.Context) error{worker.Run, lobby.Run, arena.Run, bots.Run, (&Arena{API: arena, Slots: 50, Bots: bots, Log: log}).Run} {
		running.Go(func() {
			if err := run(t.Context()); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}

	homecomings, timeout := map[string]int{}, time.After(time.Minute)
	for solo, party := false, false; !solo || !party; {
		select {
		case id := <-door.admitted:
			if homecomings[id]++; homecomings[id] == 3 {
				alone := len(bots.party(id).players) == 1
				solo, party = solo || alone, party || !alone
			}
		case <-timeout:
			t.Fatalf("homecomings: %v", homecomings)
		}
	}
}

func TestOldestRunningMatchesEndEarlyWhenSlotsRunShort(t *testing.T) {
	a := &Arena{Slots: 4}
	due := func(now time.Time) (ids []string) {
		for _, m := range a.takeDue(now) {
			ids = append(ids, m.id)
		}
		return ids
	}
	a.placed(&musterv1.Match{Id: "gathering", State: musterv1.MatchState_MATCH_STATE_GATHERING})
	for _, id := range []string{"a", "b", "c"} {
		a.placed(&musterv1.Match{Id: id, State: musterv1.MatchState_MATCH_STATE_RUNNING})
	}
	if got := due(time.Now()); !slices.Equal(got, []string{"a"}) {
		t.Errorf("with every slot held, %q ended", got)
	}
	if got := due(time.Now().Add(personPlay)); !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("in time, %q ended", got)
	}
}
