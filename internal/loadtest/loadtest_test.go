package loadtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/natsx/natstest"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

func parse(t *testing.T, text []byte) *config.Config {
	t.Helper()
	cfg, err := config.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func small(t *testing.T) Options {
	t.Helper()
	return Options{
		Config: parse(t, config.Builtin), Mode: "duel", Lobbies: 5, Arenas: 2, Slots: 100, Tickets: 200, InFlight: 100, Batch: 20,
		Patience: time.Minute, Connections: 2, Coordinators: 1, Replicas: 1,
	}
}

// tampered plays a run in which something stands between the games and their agents.
func tampered(t *testing.T, opts Options, tamper func(*rig)) *Report {
	t.Helper()
	r := newRig(t.Context(), &opts)
	defer r.close()
	if err := r.start(); err != nil {
		t.Fatal(err)
	}
	tamper(r)
	report, err := play(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func passes(t *testing.T, opts Options) *Report {
	t.Helper()
	report, err := Run(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	if report.Failure != "" {
		t.Fatalf("%s: %q", report.Failure, report.Examples)
	}
	return report
}

func TestEveryTicketArrives(t *testing.T) {
	for name, change := range map[string]func(*Options){
		"through the package":        func(*Options) {},
		"over HTTP":                  func(o *Options) { o.Via = ViaJSON },
		"protobuf, one call each":    func(o *Options) { o.Via, o.Batch = ViaProtobuf, 1 },
		"at a set rate":              func(o *Options) { o.Tickets, o.Rate, o.Duration = 200, 1000, time.Minute },
		"with few slots":             func(o *Options) { o.Slots = 3 },
		"on a thousand lobbies":      func(o *Options) { o.Lobbies, o.Tickets, o.Batch = 1000, 2000, 1 },
		"three coordinators, copies": func(o *Options) { o.Coordinators, o.Replicas = 3, 3 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := small(t)
			change(&opts)
			report := passes(t, opts)
			if report.Arrived != opts.Tickets || report.Matches != opts.Tickets/2 {
				t.Errorf("%+v", report.Tally)
			}
			if report.TicketsPerSecond <= 0 || report.CPUMicrosPerTicket <= 0 || report.AssignP99Ms < report.AssignP50Ms ||
				report.AssignP50Ms <= 0 || report.WritesPerTicket < 1 || report.PeakRecordBytes == 0 ||
				report.PeakStoreBytes <= report.PeakRecordBytes || report.PeakHeapBytes == 0 {
				t.Errorf("a figure is missing: %+v", report)
			}
		})
	}
}

func TestPromisesHoldWithEveryHintDropped(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.DropHints, opts.Tickets, opts.Rate = true, 40, 100
	if report := passes(t, opts); report.HintsDropped == 0 || report.Arrived != 40 {
		t.Errorf("%d hints dropped; %+v", report.HintsDropped, report.Tally)
	}
}

func TestOddTicketOutIsCancelled(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.Tickets = 11
	if report := passes(t, opts); report.Arrived != 10 || report.Cancelled != 1 {
		t.Errorf("%+v", report.Tally)
	}
}

func TestPromisesHoldWhenPlayersMisbehave(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.Config = parse(t, []byte("modes: {duel: {teams: {count: 2, size: 2}, arrival_timeout: 2s, load_timeout: 2s}}"))
	opts.Tickets, opts.InFlight, opts.Faults = 300, 300, game.Faults{Cancels: 0.2, FailedTeleports: 0.15, NoShows: 0.05}
	report := passes(t, opts)
	if report.Arrived == 0 || report.Cancelled == 0 || report.Failed == 0 || report.Requeues == 0 || report.LateArrivals == 0 {
		t.Errorf("some fault never struck: %+v", report.Tally)
	}
}

func ownConfig(t *testing.T, opts *Options) {
	t.Helper()
	var err error
	if opts.Config, err = OwnConfig(opts); err != nil {
		t.Fatal(err)
	}
}

func TestPromisesHoldWhenPlayersDeclineAndComeBack(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.Tickets, opts.Faults, opts.Returning, opts.SecondEnqueues = 400, game.Faults{Declines: 0.1, Silent: 0.03}, 0.5, 0.1
	ownConfig(t, &opts)
	report := passes(t, opts)
	if report.Arrived == 0 || report.Returning == 0 || report.SecondEnqueues == 0 ||
		report.Reasons["REASON_DECLINED"] == 0 || report.Reasons["REASON_NOT_ACCEPTED"] == 0 {
		t.Errorf("something never happened: %+v %v", report.Tally, report.Reasons)
	}
}

func TestLeaversAreReplaced(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.Mode, opts.Tickets, opts.Rate, opts.Faults = "arena", 400, 200, game.Faults{Leavers: 0.2}
	ownConfig(t, &opts)
	if report := passes(t, opts); report.Leavers == 0 || report.Backfilled == 0 || report.Returning == 0 {
		t.Errorf("something never happened: %+v", report.Tally)
	}
}

func TestWaitingTicketsAreWeighedAndDoNotHoldOthersUp(t *testing.T) {
	opts := small(t)
	opts.Waiting = 3000
	report := passes(t, opts)
	if w := report.Waiting; report.Arrived != opts.Tickets || report.Cancelled != opts.Waiting ||
		w.Coordinator <= 0 || w.Agents <= 0 || w.Games <= 0 || w.Heap < w.Coordinator+w.Agents {
		t.Errorf("%+v %+v", report.Tally, w)
	}
}

func TestRunsShareACluster(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.NATS = natstest.Server(t).URL()
	tampered(t, opts, func(*rig) {
		guest := opts
		guest.Coordinators = 0
		if report := passes(t, guest); report.Arrived != opts.Tickets {
			t.Errorf("%+v", report.Tally)
		}
	})
}

func TestPartiesFillTeams(t *testing.T) {
	t.Parallel()
	opts := small(t)
	opts.Mode = "arena"
	report := passes(t, opts)
	if players := 10 * report.Matches; report.Arrived < opts.Tickets*8/10 || players <= report.Arrived {
		t.Errorf("%+v", report.Tally)
	}
}

// faultyLobby changes what a lobby hears, and refuses every third batch as an outage would.
type faultyLobby struct {
	musterv1connect.LobbyServiceClient
	edit    func([]*musterv1.Event) []*musterv1.Event
	batches atomic.Int32
}

func (l *faultyLobby) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	reply, err := l.LobbyServiceClient.Poll(ctx, req)
	if err != nil {
		return nil, err
	}
	reply = reply.CloneVT()
	reply.Events = l.edit(reply.Events)
	return reply, nil
}

func (l *faultyLobby) EnqueueBatch(ctx context.Context, req *musterv1.EnqueueBatchRequest) (*musterv1.EnqueueBatchResponse, error) {
	reply, err := l.LobbyServiceClient.EnqueueBatch(ctx, req)
	if l.batches.Add(1)%3 == 1 {
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("the reply was lost"))
	}
	return reply, err
}

func TestAuditCatchesAFaultPlantedInARealRun(t *testing.T) {
	for want, edit := range map[audit.Kind]func(audit.Run, []*musterv1.Event) []*musterv1.Event{
		"": func(_ audit.Run, events []*musterv1.Event) []*musterv1.Event { return events },
		audit.Lost: func(run audit.Run, events []*musterv1.Event) []*musterv1.Event {
			return slices.DeleteFunc(events, func(e *musterv1.Event) bool { return run.ParseTicket(e.GetTicket().GetId()) == 1 })
		},
		audit.DoubleMatched: func(run audit.Run, events []*musterv1.Event) []*musterv1.Event {
			for _, e := range events {
				if run.ParseTicket(e.GetTicket().GetId()) == 1 {
					second := &musterv1.Teleport{OrderId: "o", MatchId: "m", Players: []*musterv1.Traveller{{Id: run.Player(1, 0)}}}
					return append(events, &musterv1.Event{Kind: &musterv1.Event_Teleport{Teleport: second}})
				}
			}
			return events
		},
	} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			opts := small(t)
			if want == audit.Lost {
				opts.Patience = 5 * time.Second
			}
			report := tampered(t, opts, func(r *rig) {
				r.lobbies[0].api = &faultyLobby{
					LobbyServiceClient: r.lobbies[0].api,
					edit:               func(events []*musterv1.Event) []*musterv1.Event { return edit(r.run, events) },
				}
			})
			if want == "" && report.Failure != "" ||
				want != "" && (report.Breaches[want] == 0 || report.Lost+report.DoubleMatched != report.Breaches[want] || report.Failure == "") {
				t.Errorf("%q: %q", report.Failure, report.Examples)
			}
		})
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, change := range map[string]func(*Options){
		"--mode":       func(o *Options) { o.Mode = "chess" },
		"--lobbies":    func(o *Options) { o.Lobbies = 0 },
		"--in-flight":  func(o *Options) { o.InFlight = 1 },
		"--no-shows":   func(o *Options) { o.Faults.NoShows = 5 },
		"--declines":   func(o *Options) { o.Faults.Declines = 0.1 },
		"--leavers":    func(o *Options) { o.Faults.Leavers = 0.1 },
		"--nats":       func(o *Options) { o.Rollout, o.NATS = true, "unused" },
		"--tickets":    func(o *Options) { o.Rollout = true },
		"--replicas":   func(o *Options) { o.Replicas = 2 },
		"--drop-hints": func(o *Options) { o.NATS, o.DropHints = "unused", true },
	} {
		opts := small(t)
		change(&opts)
		if err := opts.check(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: %v", flag, err)
		}
	}
}
