// Package loadtest plays many simulated lobbies and arenas against the real agents, measures the result and
// audits the promises.
//
//	rig     the system under test: NATS, coordinators, agents
//	driver  decides when tickets are made, and when the run is over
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

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/wire"
)

const (
	maxServers  = 20_000
	maxInFlight = 250_000
	maxBatch    = 500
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
	// Patience is how long the run may go without progress before whatever is open counts as a breach.
	Patience time.Duration

	ViaHTTP     bool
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

func (o *Options) check() error {
	mode := o.Config.Modes[o.Mode]
	if mode == nil {
		return fmt.Errorf("--mode: the configuration has no mode %q", o.Mode)
	}
	embedded := o.NATS == ""
	switch {
	case o.Tickets == 0 && o.Duration <= 0:
		return errors.New("give --tickets or --duration")
	case o.Replicas != 1 && o.Replicas != 3:
		return fmt.Errorf("--replicas must be 1 or 3, not %d", o.Replicas)
	case !embedded && (o.SyncAlways || o.DropHints || o.Baseline):
		return errors.New("--sync-always, --drop-hints and --baseline need the embedded server, so they cannot go with --nats")
	case embedded && o.Coordinators == 0:
		return errors.New("--coordinators must be at least 1 without --nats")
	}
	return cmp.Or(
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
		within("--patience", o.Patience, time.Second, 24*time.Hour),
		within("--connections", o.Connections, 1, 1000),
		within("--coordinators", o.Coordinators, 0, 64),
	)
}

func within[T cmp.Ordered](flag string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s must be between %v and %v, not %v", flag, least, most, value)
}
