package coordinator_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// operate makes an operator's call that must succeed.
func operate[Q, R any](t testing.TB, call func(context.Context, *Q) (*R, error), req *Q) *R {
	t.Helper()
	reply, err := call(t.Context(), req)
	if err != nil {
		t.Fatalf("%v: %v", req, err)
	}
	return reply
}

func operateInVain[Q, R any](t *testing.T, call func(context.Context, *Q) (*R, error), req *Q, code connect.Code, words string) {
	t.Helper()
	if _, err := call(t.Context(), req); connect.CodeOf(err) != code || !strings.Contains(err.Error(), words) {
		t.Errorf("%v: got %v, want %v with %q", req, err, code, words)
	}
}

// settled is how long a change takes to show in every coordinator's status.
const settled = 3 * time.Second

// fromEachCoordinator runs a test twice in a cluster of two, so that one run asks the coordinator that
// does not hold the tickets.
func fromEachCoordinator(t *testing.T, test func(t *testing.T, w world, admin coordinator.Admin)) {
	for _, asked := range []string{"one", "two"} {
		t.Run(asked, func(t *testing.T) {
			inWorld(t, coordinator.Options{ID: "one", Config: []byte(pairs)}, func(t *testing.T, w world) {
				workers := map[string]clustertest.Worker{"one": w.worker, "two": w.Coordinator(coordinator.Options{ID: "two"})}
				time.Sleep(settled)
				test(t, w, workers[asked].Admin())
			})
		})
	}
}

func statusOf(t *testing.T, admin coordinator.Admin) *musterv1.GetStatusResponse {
	t.Helper()
	time.Sleep(settled)
	return operate(t, admin.GetStatus, &musterv1.GetStatusRequest{Samples: true})
}

func reportOnPlayer(t *testing.T, admin coordinator.Admin, player string) *musterv1.TicketReport {
	t.Helper()
	found := operate(t, admin.FindTickets, &musterv1.FindTicketsRequest{PlayerId: player}).Tickets
	if len(found) != 1 {
		t.Fatalf("%s has the tickets %v", player, found)
	}
	return found[0]
}

func TestStatusShowsTheWholeClusterFromAnyCoordinator(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		time.Sleep(10 * time.Second)
		w.lobby.must(duel("gone"))
		time.Sleep(time.Second)
		w.lobby.must(cancel("gone"))
		_, ana, _ := w.pair("ana", "ben")
		w.arena.must(admit(ana))
		w.lobby.call(duel("cy"), enqueue("dee", "duel", 100, "dee"))
		time.Sleep(10 * time.Second)

		status := statusOf(t, admin)
		mode := status.Modes[0]
		if d := mode.Depth; d.Tickets != 2 || d.Players != 2 || !d.NoCapacity || d.OldestSeconds < 10 || d.OldestSeconds > 13 {
			t.Errorf("depth: %v", d)
		}
		mode.Tally.WaitSeconds = 0
		if want := (&musterv1.Tally{Queued: 5, Assigned: 2, Arrived: 1, Cancelled: 1, Matches: 1}); !mode.Tally.EqualVT(want) {
			t.Errorf("tally: %v", mode.Tally)
		}
		var sampled float64
		for _, sample := range status.Samples {
			sampled += sample.Tallies["duel"].GetQueued()
		}
		if last := status.Samples[len(status.Samples)-1]; sampled != 5 || last.Waiting["duel"] != 2 {
			t.Errorf("samples: %v", status.Samples)
		}
		held := map[string]int32{}
		for _, s := range status.Shards {
			held[s.Coordinator]++
		}
		for _, c := range status.Coordinators {
			if c.Shards == 0 || c.Shards != held[c.Id] || c.SilentSeconds != 0 {
				t.Errorf("%v holds %d shards", c, held[c.Id])
			}
		}
		if len(status.Coordinators) != 2 || len(held) != 2 || len(status.Fleet) != 2 || status.Fleet[1].Used != 1 || len(status.Streams) != 3 {
			t.Errorf("status: %v", status)
		}
		want := &musterv1.Demand{Region: "default", PlayersWaiting: 2, PlayersWithoutCapacity: 2}
		if demand := operate(t, admin.GetDemand, &musterv1.GetDemandRequest{}).Regions; len(demand) != 1 || !demand[0].EqualVT(want) {
			t.Errorf("demand: %v", demand)
		}
	})
}

func TestStatusOwnsUpToASilentCoordinatorAndAnOutage(t *testing.T) {
	inWorld(t, coordinator.Options{ID: "one"}, func(t *testing.T, w world) {
		admin := w.worker.Admin()
		w.Coordinator(coordinator.Options{ID: "two"}).Kill()
		time.Sleep(time.Second)
		if members := statusOf(t, admin).Coordinators; len(members) != 2 || members[0].SilentSeconds != 0 || members[1].SilentSeconds < 3 {
			t.Errorf("coordinators: %v", members)
		}
		w.StopNATS()
		time.Sleep(10 * time.Second)
		operateInVain(t, admin.GetStatus, &musterv1.GetStatusRequest{}, connect.CodeUnavailable, "")
		w.StartNATS()
		time.Sleep(10 * time.Second)
		if members := statusOf(t, admin).Coordinators; len(members) != 1 {
			t.Errorf("coordinators: %v", members)
		}
	})
}

func TestAnyCoordinatorSaysWhyATicketWaitsAndWhatBecameOfIt(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		w.lobby.must(enqueue("t1", "duel", 1500, "ana"))
		time.Sleep(5 * time.Second)
		report := reportOnPlayer(t, admin, "ana")
		if report.Lobby != "lobby" || report.Ticket.Id != "t1" || report.Ticket.Waiting.GetCause() != musterv1.WaitingFor_WAITING_FOR_PLAYERS {
			t.Errorf("while it waits: %v", report)
		}

		w.lobby.must(duel("ben"))
		time.Sleep(time.Second)
		route := w.lobby.is("t1", assigned).Route
		w.arena.must(admit(route.Players[0]))
		report = reportOnPlayer(t, admin, "ana")
		var story []string
		for _, moment := range report.Timeline {
			story = append(story, fmt.Sprintf("%.0f %s", moment.SecondsAgo, moment.What))
		}
		if want := []string{"6 queued for duel", "1 matched on arena", "0 ana: arrived"}; report.Ticket.State != arrived || !slices.Equal(story, want) {
			t.Errorf("%v: %q", report.Ticket, story)
		}
		found := operate(t, admin.FindMatch, &musterv1.FindMatchRequest{MatchId: route.Id})
		if found.Server != "arena" || found.Address != "arena:7777" || len(found.Match.Seats) != 2 || found.Match.State != musterv1.MatchState_MATCH_STATE_GATHERING {
			t.Errorf("the match: %v", found)
		}
	})
}

func TestAMatchWithNoServerYetCanBeFound(t *testing.T) {
	inWorld(t, newSlowAllocator().serving(pairs), func(t *testing.T, w world) {
		w.lobby.call(duel("ana"), duel("ben"))
		id := w.lobby.is("ana", claimed).Ticket.MatchId
		found := operate(t, w.worker.Admin().FindMatch, &musterv1.FindMatchRequest{MatchId: id})
		if found.Server != "" || found.Match.State != musterv1.MatchState_MATCH_STATE_CLAIMED {
			t.Errorf("got %v", found)
		}
	})
}

func TestATicketIdIsFoundInEveryLobbyAndIsNoPattern(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		w.lobby.must(enqueue("t.1", "duel", 100, "ana"))
		newLobby(t, w.Cluster, "other.*").must(enqueue("t.1", "duel", 2900, "ben"))
		for req, want := range map[*musterv1.FindTicketsRequest]string{
			{TicketId: "t.1"}:                   "lobby other.*",
			{TicketId: "t.1", Lobby: "other.*"}: "other.*",
			{TicketId: "t.1", Lobby: "*"}:       "",
			{TicketId: ">"}:                     "",
			{PlayerId: "*"}:                     "",
		} {
			var lobbies []string
			for _, report := range operate(t, admin.FindTickets, req).Tickets {
				lobbies = append(lobbies, report.Lobby)
			}
			if strings.Join(lobbies, " ") != want {
				t.Errorf("%v: found in %q", req, lobbies)
			}
		}
		operateInVain(t, admin.FindTickets, &musterv1.FindTicketsRequest{}, connect.CodeInvalidArgument, "ticketId")
		operateInVain(t, admin.FindMatch, &musterv1.FindMatchRequest{MatchId: "*"}, connect.CodeNotFound, "no match")
	})
}

func TestAnOperatorsCancelTellsTheTruth(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		request := func(id string) *musterv1.CancelTicketRequest {
			return &musterv1.CancelTicketRequest{Lobby: "lobby", TicketId: id}
		}
		w.lobby.must(duel("cy"))
		if got := operate(t, admin.CancelTicket, request("cy")).Ticket; got.State != cancelled || got.Reason != musterv1.Reason_REASON_OPERATOR {
			t.Errorf("in time: %v", got)
		}
		match, _, _ := w.pair("ana", "ben")
		w.lobby.is("cy", cancelled)
		if got := operate(t, admin.CancelTicket, request("ana")).Ticket; got.State != assigned || got.MatchId != match {
			t.Errorf("too late: %v", got)
		}
		// A typo must not bar that id from being used.
		operateInVain(t, admin.CancelTicket, request("dee"), connect.CodeNotFound, "dee")
		w.lobby.must(duel("dee"))
		w.lobby.is("dee", queued)
	})
}

func TestAPausedModeTakesTicketsAndMatchesThemOnResuming(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		operate(t, admin.PauseMode, &musterv1.PauseModeRequest{Mode: "duel"})
		time.Sleep(100 * time.Millisecond)
		w.lobby.call(duel("ana"), duel("ben"))
		if mode := statusOf(t, admin).Modes[0]; !mode.Paused || mode.Depth.Tickets != 2 {
			t.Errorf("while paused: %v", mode)
		}
		if why := reportOnPlayer(t, admin, "ana").Ticket.Waiting; why.GetCause() != musterv1.WaitingFor_WAITING_FOR_OPERATOR {
			t.Errorf("it waits for %v", why)
		}
		operate(t, admin.PauseMode, &musterv1.PauseModeRequest{Mode: "duel", Resume: true})
		time.Sleep(100 * time.Millisecond)
		w.lobby.is("ana", assigned)
		operateInVain(t, admin.PauseMode, &musterv1.PauseModeRequest{Mode: "dual"}, connect.CodeInvalidArgument, "the modes are duel")
	})
}

func TestApplyingAConfigurationKeepsWaitingTicketsAndABadOneChangesNothing(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		const more = pairs + "  trio:\n    teams: {count: 3, size: 1}\n"
		w.lobby.must(duel("ana"))
		before := operate(t, admin.GetConfig, &musterv1.GetConfigRequest{})
		operateInVain(t, admin.ApplyConfig, &musterv1.ApplyConfigRequest{Yaml: pairs + "    teems: 2\n"}, connect.CodeInvalidArgument, "teems")
		if now := operate(t, admin.GetConfig, &musterv1.GetConfigRequest{}); before.Yaml != pairs || !now.EqualVT(before) {
			t.Errorf("went from %v to %v", before, now)
		}

		applied := operate(t, admin.ApplyConfig, &musterv1.ApplyConfigRequest{Yaml: more})
		if !applied.Changed || applied.Version != before.Version+1 || applied.Behind != nil {
			t.Errorf("applied: %v", applied)
		}
		if again := operate(t, admin.ApplyConfig, &musterv1.ApplyConfigRequest{Yaml: more}); again.Changed || again.Version != applied.Version {
			t.Errorf("applied again: %v", again)
		}
		w.lobby.must(enqueue("cy", "trio", 1500, "cy"))
		w.lobby.must(duel("ben"))
		status := statusOf(t, admin)
		if w.lobby.is("ana", assigned); len(status.Modes) != 2 || status.Modes[1].Depth.Tickets != 1 {
			t.Errorf("modes: %v", status.Modes)
		}

		w.Coordinator(coordinator.Options{ID: "dead"}).Kill()
		if behind := operate(t, admin.ApplyConfig, &musterv1.ApplyConfigRequest{Yaml: pairs}).Behind; !slices.Equal(behind, []string{"dead"}) {
			t.Errorf("behind: %q", behind)
		}
	})
}

func TestServersAreListedByRoleBuildAndState(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		newPeer(t, w.Cluster, "closing", &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY, Capacity: 9, Build: "v1"})
		newPeer(t, w.Cluster, "private", &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY, Capacity: 9, Private: true})
		operate(t, admin.DrainServer, &musterv1.DrainServerRequest{Server: "closing"})
		operateInVain(t, admin.DrainServer, &musterv1.DrainServerRequest{Server: "nobody"}, connect.CodeNotFound, "nobody")
		operate(t, admin.SetTarget, &musterv1.SetTargetRequest{Build: "v2", Rollout: &musterv1.Rollout{Build: "v2", Servers: 4}})
		if status := statusOf(t, admin); status.TargetBuild != "v2" || status.Rollout.GetServers() != 4 || status.Rollout.Updated == nil {
			t.Errorf("status: %v", status)
		}
		for req, want := range map[*musterv1.ListServersRequest]string{
			{}: "arena closing! lobby private",
			{Role: musterv1.ServerRole_SERVER_ROLE_ARENA}: "arena",
			{Build: "v1"}:      "closing!",
			{Region: "mars"}:   "",
			{Public: true}:     "lobby",
			{After: "closing"}: "lobby private",
		} {
			var ids []string
			for _, s := range operate(t, admin.ListServers, req).Servers {
				ids = append(ids, s.Id+map[musterv1.ServerState]string{musterv1.ServerState_SERVER_STATE_DRAINING: "!"}[s.State])
			}
			if strings.Join(ids, " ") != want {
				t.Errorf("%v: got %q", req, ids)
			}
		}
	})
}

func TestNoReplyToAnOperatorHoldsAnAccessCode(t *testing.T) {
	fromEachCoordinator(t, func(t *testing.T, w world, admin coordinator.Admin) {
		match, ana, ben := w.pair("ana", "ben")
		w.arena.must(admit(ana))
		for _, reply := range []proto.Message{
			statusOf(t, admin), reportOnPlayer(t, admin, "ana"), reportOnPlayer(t, admin, "ben"),
			operate(t, admin.FindMatch, &musterv1.FindMatchRequest{MatchId: match}),
			operate(t, admin.CancelTicket, &musterv1.CancelTicketRequest{Lobby: "lobby", TicketId: "ben"}),
			operate(t, admin.ListServers, &musterv1.ListServersRequest{}),
			operate(t, admin.ReadHistory, &musterv1.ReadHistoryRequest{}),
		} {
			for _, code := range []string{ana.AccessCode, ben.AccessCode} {
				if text := protojson.Format(reply); strings.Contains(text, strings.TrimPrefix(code, match+".")) {
					t.Errorf("a secret is in %s", text)
				}
			}
		}
	})
}

func TestARestartReplacesTheConfigurationOnlyWithAFileThatHasChanged(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		applied, edited := pairs+"# applied\n", pairs+"# edited\n"
		for i, start := range []struct{ file, want, apply string }{
			{pairs, pairs, applied}, {pairs, applied, applied}, {edited, edited, edited}, {pairs, pairs, pairs},
		} {
			worker := c.Coordinator(coordinator.Options{Config: []byte(start.file), ReplaceConfig: true})
			if got := operate(t, worker.Admin().GetConfig, &musterv1.GetConfigRequest{}).Yaml; got != start.want {
				t.Errorf("start %d has the configuration %q", i, got)
			}
			operate(t, worker.Admin().ApplyConfig, &musterv1.ApplyConfigRequest{Yaml: start.apply})
			if err := worker.Stop(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
