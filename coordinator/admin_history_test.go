package coordinator_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/natsx/natstest"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// readAll pages to the end of the history.
func readAll(t testing.TB, admin coordinator.Admin, req *musterv1.ReadHistoryRequest) (events []*musterv1.HistoryEvent, cursor string, pages int) {
	t.Helper()
	for req = req.CloneVT(); ; {
		page := operate(t, admin.ReadHistory, req)
		if events, req.After, pages = append(events, page.Events...), page.Cursor, pages+1; page.Gap {
			t.Fatalf("a gap before %v", page)
		}
		if !page.More {
			return events, page.Cursor, pages
		}
	}
}

func wholeHistory(t *testing.T, admin coordinator.Admin) []*musterv1.HistoryEvent {
	t.Helper()
	time.Sleep(time.Second)
	events, _, _ := readAll(t, admin, &musterv1.ReadHistoryRequest{})
	return events
}

// tell puts events in a few words each.
func tell(events []*musterv1.HistoryEvent) string {
	var lines []string
	for _, e := range events {
		line := strings.TrimPrefix(e.Kind.String(), "HISTORY_KIND_") + " "
		if e.PlayerId != "" {
			line += e.PlayerId
		} else {
			line += e.TicketId
		}
		if e.Reason != 0 {
			line += " " + e.Reason.String()
		}
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(lines, ", ")
}

func wantStory(t *testing.T, events []*musterv1.HistoryEvent, want string) {
	t.Helper()
	if got := tell(events); got != want {
		t.Fatalf("the history is\n%s\nwant\n%s", got, want)
	}
}

const wholeTrip = "TICKET_QUEUED ana, TICKET_QUEUED ben, MATCH_MADE, PLAYER_ADMITTED ana, PLAYER_ADMITTED ben, MATCH_STARTED, MATCH_ENDED"

func TestTheHistoryHasAWholeTripOnceWithTheGamesResult(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		match, ana, ben := w.pair("ana", "ben")
		finish := end(match)
		finish.GetEndMatch().Result, _ = structpb.NewStruct(map[string]any{"winner": "ana"})
		for _, op := range []*wirev1.Op{admit(ana), admit(ben), start(match), finish} {
			w.arena.must(op)
			w.lobby.call(duel("ana"))
			w.arena.must(op)
		}
		events := wholeHistory(t, admin)
		wantStory(t, events, wholeTrip)
		if e := events[0]; !e.Request.EqualVT(duel("ana").GetEnqueue()) || e.Lobby != "lobby" {
			t.Errorf("queued: %v", e)
		}
		if e := events[2]; e.MatchId != match || e.Server != "arena" || len(e.Match.Seats) != 2 || e.Match.Seats[0].Team == e.Match.Seats[1].Team {
			t.Errorf("made: %v", e)
		}
		if e := events[6]; e.MatchId != match || e.Mode != "duel" || e.Result.AsMap()["winner"] != "ana" {
			t.Errorf("ended: %v", e)
		}

		// Long after the records have gone.
		time.Sleep(20 * time.Minute)
		if later := wholeHistory(t, w.worker.Admin()); !slices.EqualFunc(events, later, (*musterv1.HistoryEvent).EqualVT) {
			t.Errorf("it became %v", later)
		}
		for i, event := range events {
			rest, _, _ := readAll(t, admin, &musterv1.ReadHistoryRequest{After: event.Id})
			wantStory(t, rest, tell(events[i+1:]))
		}
	})
}

func TestTheHistoryHasWhatWentWrong(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte(pairs)}, func(t *testing.T, w world) {
		match, ana, _ := w.pair("ana", "ben")
		w.arena.must(admit(ana))
		time.Sleep(50 * time.Second)
		// Too late, as his lobby has yet to queue him again, so the ticket ends with the reason of its trip.
		w.lobby.must(cancel("ben"))
		w.arena.must(&wirev1.Op{Kind: &wirev1.Op_AbortMatch{AbortMatch: &musterv1.AbortMatchRequest{MatchId: match}}})
		wantStory(t, wholeHistory(t, w.worker.Admin())[4:], "PLAYER_MISSED ben REASON_NO_SHOW, TICKET_RETURNED ben REASON_NO_SHOW, "+
			"TICKET_ENDED ben REASON_NO_SHOW, MATCH_ABORTED REASON_MATCH_ABORTED")
	})
}

func TestTheHistoryHasWhoLeftAMatchAndWhoFilledTheSeat(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte(pairs + "    backfill: {}\n")}, func(t *testing.T, w world) {
		match, ana, ben := w.pair("ana", "ben")
		w.arena.call(admit(ana), admit(ben))
		w.arena.must(start(match))
		w.arena.must(&wirev1.Op{Kind: &wirev1.Op_Vacate{Vacate: &wirev1.Vacate{MatchId: match, PlayerIds: []string{"ben"}}}})
		w.lobby.must(duel("cy"))
		time.Sleep(10 * time.Second)
		events := wholeHistory(t, w.worker.Admin())[5:]
		wantStory(t, events, "MATCH_STARTED, PLAYER_LEFT ben, TICKET_QUEUED cy, MATCH_FILLED")
		if seats := events[3].Match.Seats; len(seats) != 1 || seats[0].Player.Id != "cy" {
			t.Errorf("filled with %v", seats)
		}
	})
}

func TestTheHistoryAndTheStatusFollowAMigration(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		hall := newPeer(t, w.Cluster, "hall", &wirev1.Register{Role: wirev1.Role_ROLE_HALL, Capacity: 9})
		closing := newLobby(t, w.Cluster, "closing")
		time.Sleep(settled)
		move := func(from, to *peer) {
			to.must(admit(from.must(&wirev1.Op{Kind: &wirev1.Op_Move{Move: &wirev1.Move{
				Id: "m", Parties: []*musterv1.Party{{PlayerIds: []string{"ana"}}}, Migration: true, Hall: to == hall, Prefer: to.id,
			}}}).Route.Players[0]))
		}
		move(closing, hall)
		move(hall, w.lobby)
		closing.must(&wirev1.Op{Kind: &wirev1.Op_Dropped{Dropped: &wirev1.Dropped{PlayerIds: []string{"ben"}, Reason: musterv1.Reason_REASON_TELEPORT_FAILED}}})
		wantStory(t, wholeHistory(t, w.worker.Admin()), "PLAYER_IN_TRANSIT ana, PLAYER_MIGRATED ana, PLAYER_DROPPED ben REASON_TELEPORT_FAILED")
		if got := statusOf(t, w.worker.Admin()).Migration; !got.EqualVT(&musterv1.MigrationTally{InTransit: 1, Migrated: 1, Dropped: 1}) {
			t.Errorf("counted %v", got)
		}
	})
}

func TestTheHistoryIsPagedFilteredAndReadFromATime(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		const calls, each = 16, 500 // with these ids, more than a page
		admin, began := w.worker.Admin(), time.Now()
		for call := range calls {
			ops := make([]*wirev1.Op, each)
			for i := range ops {
				ops[i] = cancel(fmt.Sprintf("%0128d", call*each+i))
			}
			w.lobby.call(ops...)
			time.Sleep(time.Second)
		}
		events, seen := wholeHistory(t, admin), map[string]bool{}
		for _, event := range events {
			seen[event.TicketId] = true
		}
		none, cursor, pages := readAll(t, admin, &musterv1.ReadHistoryRequest{Kinds: []musterv1.HistoryKind{musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED}})
		if len(events) != calls*each || len(seen) != calls*each || len(none) != 0 || pages != 2 {
			t.Fatalf("%d events, and %d of another kind in %d pages", len(events), len(none), pages)
		}
		third := events[2*each].Time.AsTime()
		for since, want := range map[time.Time]int{
			began.AddDate(-500, 0, 0): calls * each, third: (calls - 2) * each, third.Add(time.Second / 2): (calls - 3) * each, began.AddDate(500, 0, 0): 0,
		} {
			if got, _, _ := readAll(t, admin, &musterv1.ReadHistoryRequest{Since: timestamppb.New(since)}); len(got) != want {
				t.Errorf("since %v: %d events, want %d", since, len(got), want)
			}
		}

		time.AfterFunc(20*time.Second, func() { w.lobby.must(duel("ana")) })
		if page := operate(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{After: cursor, WaitSeconds: 10}); len(page.Events) != 0 || page.Cursor != cursor {
			t.Errorf("with nothing new: %v", page)
		}
		asked := time.Now()
		wantStory(t, operate(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{After: cursor, WaitSeconds: 60}).Events, "TICKET_QUEUED ana")
		if waited := time.Since(asked); waited > 11*time.Second {
			t.Errorf("an event after 10 s was given after %v", waited)
		}

		for _, after := range []string{"x", "0", "1-", "1--1", "-1", "01-1", "1-1-1", "999999-0"} {
			operateInVain(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{After: after}, connect.CodeInvalidArgument, "after")
		}
		operateInVain(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{WaitSeconds: 61}, connect.CodeInvalidArgument, "waitSeconds")
	})
}

func TestAReaderHearsOnceOfEventsLostToRetention(t *testing.T) {
	// These records outlive the history, which must not copy their events a second time.
	opts := coordinator.Options{HistoryRetention: 10 * time.Minute, MinTravelTimeout: 20 * time.Minute}
	inWorld(t, opts, func(t *testing.T, w world) {
		admin := w.worker.Admin()
		if page := operate(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{}); page.SizeVT() != 0 {
			t.Errorf("an empty history: %v", page)
		}
		w.lobby.call(cancel("a"), cancel("b"))
		halfway := wholeHistory(t, admin)[0].Id
		_, finished, _ := readAll(t, admin, &musterv1.ReadHistoryRequest{})
		time.Sleep(11 * time.Minute)
		w.StopNATS()
		w.StartNATS()
		time.Sleep(20 * time.Second)

		wantStory(t, wholeHistory(t, admin), "")
		lost := operate(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{After: halfway})
		if !lost.Gap || lost.More {
			t.Errorf("after a part of what has gone: %v", lost)
		}
		w.lobby.must(duel("ana"))
		time.Sleep(time.Second)
		for _, cursor := range []string{finished, lost.Cursor} {
			events, _, _ := readAll(t, admin, &musterv1.ReadHistoryRequest{After: cursor})
			wantStory(t, events, "TICKET_QUEUED ana")
		}
	})
}

func TestNoEventIsLostOrDoubledWhenEverythingStopsAfterEachChange(t *testing.T) {
	for name, stopsNATS := range map[string]bool{"the coordinator": false, "and NATS": true} {
		t.Run(name, func(t *testing.T) {
			opts := coordinator.Options{ID: "one"}
			inWorld(t, opts, func(t *testing.T, w world) {
				do := func(p *peer, op *wirev1.Op) {
					p.must(op)
					if w.worker.Kill(); stopsNATS {
						w.StopNATS()
						w.StartNATS()
					}
					w.worker = w.Coordinator(opts)
					time.Sleep(settled)
				}
				do(w.lobby, duel("ana"))
				do(w.lobby, duel("ben"))
				route := w.lobby.is("ana", assigned).Route
				do(w.arena, admit(route.Players[0]))
				do(w.arena, admit(w.lobby.is("ben", assigned).Route.Players[0]))
				do(w.arena, start(route.Id))
				do(w.arena, end(route.Id))
				time.Sleep(10 * time.Minute)
				wantStory(t, wholeHistory(t, w.worker.Admin()), wholeTrip)
			})
		})
	}
}

func TestNoEventIsLostOrDoubledWithTheLeaderOfThreeReplicas(t *testing.T) {
	for _, led := range []string{"KV_muster", "MUSTER_HISTORY"} {
		t.Run(led, func(t *testing.T) {
			t.Parallel()
			servers := natstest.Cluster(t)
			nc, err := natsx.Connect(servers.URL(), natsx.ConnectOptions{})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(nc.Close)
			admin := runInRealTime(t, nc, coordinator.Options{Replicas: 3, ServerTimeout: time.Hour}).Admin()
			lobby := &peer{t: t, nc: nc, id: "lobby", target: wire.AnyCoordinator}
			lobby.must(&wirev1.Op{Kind: &wirev1.Op_Register{Register: &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY, Region: "default", Capacity: 9, First: true}}})
			js, _ := jetstream.New(nc)
			stream, err := js.Stream(t.Context(), led)
			if err != nil {
				t.Fatal(err)
			}
			leader := servers.Servers[slices.Index([]string{"node-1", "node-2", "node-3"}, stream.CachedInfo().Cluster.Leader)]

			var want []string
			for i := range 20 {
				lobby.must(cancel(fmt.Sprint(i)))
				if want = append(want, fmt.Sprintf("TICKET_ENDED %d REASON_CANCELLED", i)); i == 9 {
					leader.Close()
				}
			}
			ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
			defer stop()
			var events []*musterv1.HistoryEvent
			for req := (&musterv1.ReadHistoryRequest{WaitSeconds: 1}); !strings.HasSuffix(tell(events), want[19]) && ctx.Err() == nil; {
				if page, err := admin.ReadHistory(ctx, req); err == nil {
					events, req.After = append(events, page.Events...), page.Cursor
				} else {
					time.Sleep(100 * time.Millisecond) // an election gives no signal
				}
			}
			wantStory(t, events, strings.Join(want, ", "))
		})
	}
}

func runInRealTime(t testing.TB, nc *nats.Conn, opts coordinator.Options) *coordinator.Coordinator {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	worker, err := coordinator.New(nc, opts)
	if err != nil {
		t.Fatal(err)
	}
	keepRunning(t, worker)
	return worker
}

func keepRunning(t testing.TB, service clustertest.Service) {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- service.Run(t.Context()) }()
	select {
	case <-service.Ready():
		t.Cleanup(func() {
			if err := <-ended; err != nil {
				t.Error(err)
			}
		})
	case err := <-ended:
		t.Fatal(err)
	}
}

func TestATicketReturnedToALobbyThatDiesEndsWithoutBeingRead(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, _, ben := w.pair("ana", "ben")
		w.arena.must(admit(ben))
		w.lobby.must(&wirev1.Op{Kind: &wirev1.Op_Travel{Travel: &wirev1.Travel{
			RouteId: match, TicketId: "ana", PlayerIds: []string{"ana"}, Failure: musterv1.Reason_REASON_TELEPORT_FAILED,
		}}})
		w.lobby.die()
		_ = w.worker.Stop() // No coordinator remembers the ticket.
		admin := w.Coordinator(coordinator.Options{}).Admin()
		time.Sleep(time.Minute)
		ended, _, _ := readAll(t, admin, &musterv1.ReadHistoryRequest{Kinds: []musterv1.HistoryKind{musterv1.HistoryKind_HISTORY_KIND_TICKET_ENDED}})
		wantStory(t, ended, "TICKET_ENDED ana REASON_LOBBY_LOST")
	})
}
