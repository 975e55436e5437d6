package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest"
	"github.com/mustermm/muster/internal/loadtest/game"
)

const defaultTickets = 100_000

// playersPerTicket sets the pace of a rollout: one ticket a second for this many players.
const playersPerTicket = 200

type loadtestCmd struct {
	Mode         string        `help:"The mode to play (default: duel, or arena with --rollout). Parties are sized to fill its teams."`
	Config       string        `type:"existingfile" placeholder:"FILE" help:"Regions and modes (default: the built-in ones)."`
	Tickets      int           `help:"How many tickets to play (default: 100000, or no limit with --duration)."`
	Duration     time.Duration `help:"Stop making tickets after this long."`
	Rate         float64       `help:"Tickets a second, evenly spaced (default: as fast as they finish; with --rollout, one for every 200 players)."`
	InFlight     int           `default:"8000" help:"How many tickets are live at once; with --rate, how many may await Enqueue's answer."`
	RatingSpread float64       `help:"The width of the range that ratings are drawn from."`
	Waiting      int           `placeholder:"N" help:"First queue N tickets that cannot match, and report the memory that each takes."`
	Seed         uint64        `default:"1" help:"Seeds parties, ratings and faults."`

	Rollout     bool    `group:"Rollout" help:"Replace every server while resident players queue, play and go home."`
	Players     int     `default:"10000" group:"Rollout" help:"Resident players."`
	Surplus     float64 `default:"0.15" placeholder:"SHARE" group:"Rollout" help:"New servers at the start, as a share of the old ones (default: 0.15)."`
	NoDirectHop bool    `group:"Rollout" help:"Send everyone through a transit hall."`

	Lobbies     *int   `placeholder:"N" group:"Games" help:"Simulated lobbies (default: 100, or 200 with --rollout)."`
	Arenas      *int   `placeholder:"N" group:"Games" help:"Simulated match servers (default: 64, or 16 with --rollout)."`
	Slots       *int   `placeholder:"N" group:"Games" help:"Matches that each holds at once (default: 250, or 10 with --rollout)."`
	Via         string `default:"package" enum:"package,http,protobuf" group:"Games" help:"How games call their agents: package, http (JSON) or protobuf (also over HTTP)."`
	Batch       int    `default:"200" group:"Games" help:"The most tickets or players in one call. 1 uses the single calls."`
	Connections int    `default:"2" group:"Games" help:"NATS connections that the agents share."`

	Cancels         float64 `placeholder:"SHARE" group:"Faults" help:"The share of tickets that are cancelled, from 0 to 1."`
	FailedTeleports float64 `placeholder:"SHARE" group:"Faults" help:"The share of teleports that fail."`
	NoShows         float64 `placeholder:"SHARE" group:"Faults" help:"The share of players who do not arrive in time."`
	Declines        float64 `placeholder:"SHARE" group:"Faults" help:"The share of ready checks that a party declines."`
	Silent          float64 `placeholder:"SHARE" group:"Faults" help:"The share of ready checks that a party does not answer."`
	Leavers         float64 `placeholder:"SHARE" group:"Faults" help:"The share of parties that leave their running match and queue again."`
	Returning       float64 `placeholder:"SHARE" group:"Faults" help:"The share of tickets for players whose last ticket has ended."`
	SecondEnqueues  float64 `placeholder:"SHARE" group:"Faults" help:"The share of tickets with a player whom a second lobby tries to queue."`
	DropHints       bool    `group:"Faults" help:"Lose every notification from coordinators to agents."`

	NATS         string    `name:"nats" env:"-" placeholder:"URL" group:"NATS" help:"A cluster to test. Without it, the run embeds its own."`
	Credentials  natsFlags `embed:"" prefix:"nats-" group:"NATS"`
	Coordinators *int      `placeholder:"N" group:"NATS" help:"Coordinators to run in this process (default: 1, or 0 with --nats)."`
	Replicas     int       `default:"1" group:"NATS" help:"Embedded servers, and copies of each record: 1 or 3."`
	SyncAlways   bool      `group:"NATS" help:"Make the embedded servers flush each write to disk."`

	JSON       bool          `name:"json" group:"Report" help:"Print one JSON object."`
	Samples    bool          `group:"Report" help:"Add throughput, heap and storage over time."`
	Quiet      bool          `group:"Report" help:"Show no live progress."`
	Baseline   bool          `group:"Report" help:"Also measure the CPU of one pipelined KV write."`
	NoMetrics  bool          `group:"Report" help:"Keep no metrics in the coordinators, to measure what they cost."`
	Patience   time.Duration `default:"3m" group:"Report" help:"Give up after this long without progress."`
	CPUProfile string        `name:"cpu-profile" placeholder:"FILE" group:"Report" help:"Write a CPU profile."`
	MemProfile string        `placeholder:"FILE" group:"Report" help:"Write a heap profile."`
}

func (c *loadtestCmd) Run(out io.Writer, progress console, log *slog.Logger) (err error) {
	leaveHeapRoom()
	opts := c.options(log)
	if c.Config == "" && c.NATS == "" {
		opts.Config, err = loadtest.OwnConfig(&opts)
	} else {
		opts.Config, err = loadConfig(c.Config)
	}
	if err != nil {
		return err
	}
	if !c.Quiet {
		opts.Progress = func(s loadtest.Sample) { fmt.Fprintln(progress, s) }
	}
	for sink, path := range map[*io.Writer]string{&opts.CPUProfile: c.CPUProfile, &opts.MemProfile: c.MemProfile} {
		if path == "" {
			continue
		}
		file, failure := os.Create(path)
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		*sink = file
	}

	// The first signal ends the run in good order, and a second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()
	context.AfterFunc(ctx, stop)
	report, err := loadtest.Run(ctx, opts)
	if err != nil {
		return err
	}
	return c.print(out, report)
}

func (c *loadtestCmd) options(log *slog.Logger) loadtest.Options {
	opts := loadtest.Options{
		Mode: "duel", Lobbies: 100, Arenas: 64, Slots: 250,
		Tickets: c.Tickets, Duration: c.Duration, Rate: c.Rate, InFlight: c.InFlight, Batch: c.Batch,
		RatingSpread: c.RatingSpread, Seed: c.Seed, Patience: c.Patience,
		Faults: game.Faults{
			Cancels: c.Cancels, FailedTeleports: c.FailedTeleports, NoShows: c.NoShows, Declines: c.Declines, Silent: c.Silent, Leavers: c.Leavers,
		},
		Returning: c.Returning, SecondEnqueues: c.SecondEnqueues, Waiting: c.Waiting,
		Rollout: c.Rollout, Players: c.Players, Surplus: c.Surplus, NoDirectHop: c.NoDirectHop,
		Via: loadtest.Via(c.Via), Connections: c.Connections,
		NATS: c.NATS, Connect: c.Credentials.options("loadtest", log),
		Replicas: c.Replicas, SyncAlways: c.SyncAlways, DropHints: c.DropHints, Baseline: c.Baseline,
		NoMetrics: c.NoMetrics, Logger: log,
	}
	if c.Rollout {
		opts.Mode, opts.Lobbies, opts.Arenas, opts.Slots = "arena", 200, 16, 10
		opts.Rate = cmp.Or(c.Rate, float64(c.Players)/playersPerTicket)
	} else if c.Tickets == 0 && c.Duration == 0 && c.Waiting == 0 {
		opts.Tickets = defaultTickets
	}
	if c.NATS == "" {
		opts.Coordinators = 1
	}
	opts.Mode, opts.Lobbies, opts.Slots = cmp.Or(c.Mode, opts.Mode), *cmp.Or(c.Lobbies, &opts.Lobbies), *cmp.Or(c.Slots, &opts.Slots)
	opts.Arenas, opts.Coordinators = *cmp.Or(c.Arenas, &opts.Arenas), *cmp.Or(c.Coordinators, &opts.Coordinators)
	return opts
}

// print writes the report, and turns a failed run into an error.
func (c *loadtestCmd) print(out io.Writer, report *loadtest.Report) (err error) {
	if !c.Samples {
		report.Samples = nil
	}
	if c.JSON {
		err = json.NewEncoder(out).Encode(report)
	} else {
		err = report.Print(out)
	}
	if err == nil && report.Failure != "" {
		return errors.New(report.Failure)
	}
	return err
}

// loadConfig reads a file, or with no path the built-in configuration.
func loadConfig(path string) (*config.Config, error) {
	if path == "" {
		return config.Parse(config.Builtin)
	}
	return config.Load(path)
}
