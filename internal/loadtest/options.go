// Package loadtest plays many simulated lobbies and arenas against the real agents, measures the result and
// audits the promises.
//
//	rig     the system under test: NATS, coordinators, agents
//	driver  decides when tickets are made, and when the run is over
//	host    in a rollout, starts a new server for each old one
//	game    the simulated servers
//	audit   judges what they saw
//	meter   time, CPU, memory and storage
package loadtest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/wire"
)

const (
	maxServers  = 20_000
	maxInFlight = 250_000
	maxBatch    = 500
	maxWaiting  = 1_000_000
	maxPlayers  = 200_000
)

// Options describes a run. The command line has the defaults, and errors name its flags.
type Options struct {
	Config *config.Config
	Mode   string

	Lobbies, Arenas, Slots int
	// The run ends after Tickets or Duration, whichever is first. Zero is no bound.
	Tickets  int
	Duration time.Duration
	// Rate is in tickets a second. At zero, InFlight tickets are kept live instead.
	// With a rate, InFlight is the most that may be waiting for Enqueue's answer.
	Rate     float64
	InFlight int
	Batch    int
	// Ratings are drawn evenly from a range this wide.
	RatingSpread float64
	Seed         uint64
	Faults       game.Faults
	// These two are shares of the tickets, as in game.Settings.
	Returning, SecondEnqueues float64
	// Waiting tickets are queued first, weighed, and left waiting to the end.
	Waiting int
	// Patience is how long the run may go without progress before whatever is open counts as a breach.
	Patience time.Duration

	// Rollout replaces every server while Players residents queue at Rate. The run ends when that is done.
	Rollout bool
	Players int
	// Surplus is how many new servers there are at first, as a share of the old ones.
	Surplus     float64
	NoDirectHop bool

	NoMetrics   bool
	Via         Via
	Connections int
	// Coordinators is how many to run in this process.
	Coordinators int

	// NATS is the URL of a cluster to use. When it is empty the run embeds its own, as the next fields say.
	NATS       string
	Connect    natsx.ConnectOptions
	Replicas   int
	SyncAlways bool
	DropHints  bool
	Baseline   bool

	// CPUProfile and MemProfile, if set, receive pprof profiles of the measured part of the run.
	CPUProfile, MemProfile io.Writer
	// Progress, if set, is called with each sample.
	Progress func(Sample)
	Logger   *slog.Logger
}

func (o *Options) mode() *config.Mode { return o.Config.Modes[o.Mode] }

func (o *Options) check() error {
	mode := o.mode()
	if mode == nil {
		return fmt.Errorf("--mode: the configuration has no mode %q", o.Mode)
	}
	embedded := o.NATS == ""
	switch {
	case o.Tickets == 0 && o.Duration <= 0 && o.Waiting == 0 && !o.Rollout:
		return errors.New("give --tickets or --duration")
	case o.Faults.Declines+o.Faults.Silent > 0 && mode.ReadyCheck == 0:
		return fmt.Errorf("--declines and --silent need a ready_check in mode %q", o.Mode)
	case o.Faults.Leavers > 0 && mode.Rules.Backfill == match.NoBackfill:
		return fmt.Errorf("--leavers needs backfill in mode %q", o.Mode)
	case o.SecondEnqueues > 0 && o.Lobbies < 2:
		return errors.New("--second-enqueues needs at least 2 --lobbies")
	case o.Waiting+o.InFlight > mode.MaxTickets && o.Waiting > 0:
		return fmt.Errorf("--waiting and --in-flight come to more than the max_tickets of mode %q, %d", o.Mode, mode.MaxTickets)
	case !embedded && o.Waiting > 0:
		return errors.New("--waiting weighs this process, so it cannot go with --nats")
	case o.Replicas != 1 && o.Replicas != 3:
		return fmt.Errorf("--replicas must be 1 or 3, not %d", o.Replicas)
	case !embedded && (o.SyncAlways || o.DropHints || o.Baseline):
		return errors.New("--sync-always, --drop-hints and --baseline need the embedded server, so they cannot go with --nats")
	case embedded && o.Coordinators == 0:
		return errors.New("--coordinators must be at least 1 without --nats")
	}
	return cmp.Or(
		o.checkRollout(),
		within("--lobbies", o.Lobbies, 1, maxServers),
		within("--arenas", o.Arenas, 1, maxServers),
		within("--slots", o.Slots, 1, wire.MaxSlots),
		within("--tickets", o.Tickets, 0, math.MaxInt),
		within("--duration", o.Duration, 0, 365*24*time.Hour),
		within("--rate", o.Rate, 0, 1e7),
		within("--in-flight", o.InFlight, 2*game.MatchSize(mode), maxInFlight),
		within("--batch", o.Batch, 1, maxBatch),
		within("--rating-spread", o.RatingSpread, 0, wire.MaxRating),
		within("--cancels", o.Faults.Cancels, 0, 1),
		within("--failed-teleports", o.Faults.FailedTeleports, 0, 1),
		within("--no-shows", o.Faults.NoShows, 0, 1),
		within("--declines", o.Faults.Declines, 0, 1),
		within("--silent", o.Faults.Silent, 0, 1-o.Faults.Declines),
		within("--leavers", o.Faults.Leavers, 0, 1),
		within("--returning", o.Returning, 0, 1),
		within("--second-enqueues", o.SecondEnqueues, 0, 1),
		within("--waiting", o.Waiting, 0, maxWaiting),
		within("--patience", o.Patience, time.Second, 24*time.Hour),
		within("--connections", o.Connections, 1, 1000),
		within("--coordinators", o.Coordinators, 0, 64),
	)
}

func (o *Options) checkRollout() error {
	switch {
	case !o.Rollout && o.NoDirectHop:
		return errors.New("--no-direct-hop needs --rollout")
	case !o.Rollout:
		return nil
	case o.NATS != "":
		return errors.New("--rollout drains every server of its cluster, so it cannot go with --nats")
	case o.Tickets != 0 || o.Duration != 0:
		return errors.New("--rollout ends when every server is replaced, so it takes no --tickets or --duration")
	case o.Faults != game.Faults{} || o.Returning+o.SecondEnqueues > 0 || o.Waiting > 0:
		return errors.New("the players of --rollout all behave, so it takes no --waiting and no share of tickets or players")
	}
	return cmp.Or(
		within("--players", o.Players, 1, maxPlayers),
		within("--rate", o.Rate, 0.001, 1e7),
		within("--surplus", o.Surplus, 0, 1),
	)
}

func within[T cmp.Ordered](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s must be between %v and %v, not %v", flag, least, most, value)
}
