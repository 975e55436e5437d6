package cli

import (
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

type loadtestCmd struct {
	Mode         string        `default:"duel" help:"The mode to play. Parties are sized to fill its teams."`
	Config       string        `type:"existingfile" placeholder:"FILE" help:"Regions and modes (default: the built-in ones)."`
	Tickets      int           `help:"How many tickets to play (default: 100000, or no limit with --duration)."`
	Duration     time.Duration `help:"Stop making tickets after this long."`
	Rate         float64       `help:"Tickets a second, evenly spaced (default: as fast as they finish)."`
	InFlight     int           `default:"4000" help:"How many tickets are live at once; with --rate, how many may await Enqueue's answer."`
	RatingSpread float64       `help:"The width of the range that ratings are drawn from."`
	Seed         uint64        `default:"1" help:"Seeds parties, ratings and faults."`

	Lobbies     int    `default:"100" group:"Games" help:"Simulated lobbies."`
	Arenas      int    `default:"16" group:"Games" help:"Simulated match servers."`
	Slots       int    `default:"250" group:"Games" help:"Matches that each holds at once."`
	Via         string `default:"package" enum:"package,http" group:"Games" help:"How games call their agents: package or http."`
	Batch       int    `default:"200" group:"Games" help:"The most items in one call. 1 uses no batch calls."`
	Connections int    `default:"2" group:"Games" help:"NATS connections that the agents share."`

	Cancels         float64 `placeholder:"SHARE" group:"Faults" help:"The share of tickets that are cancelled, from 0 to 1."`
	FailedTeleports float64 `placeholder:"SHARE" group:"Faults" help:"The share of teleports that fail."`
	NoShows         float64 `placeholder:"SHARE" group:"Faults" help:"The share of players who do not arrive in time."`
	DropHints       bool    `group:"Faults" help:"Lose every notification from coordinators to agents."`

	NATS         string    `name:"nats" placeholder:"URL" group:"NATS" help:"A cluster to test. Without it, the run embeds its own."`
	Credentials  natsFlags `embed:"" prefix:"nats-" group:"NATS"`
	Coordinators *int      `placeholder:"N" group:"NATS" help:"Coordinators to run in this process (default: 1, or 0 with --nats)."`
	Replicas     int       `default:"1" group:"NATS" help:"Embedded servers, and copies of each record: 1 or 3."`
	SyncAlways   bool      `group:"NATS" help:"Make the embedded servers flush each write to disk."`

	JSON       bool          `name:"json" group:"Report" help:"Print one JSON object."`
	Samples    bool          `group:"Report" help:"Add throughput, heap and storage over time."`
	Quiet      bool          `group:"Report" help:"Show no live progress."`
	Baseline   bool          `group:"Report" help:"Also measure the CPU of one pipelined KV write."`
	Patience   time.Duration `default:"3m" group:"Report" help:"Give up after this long without progress."`
	CPUProfile string        `name:"cpu-profile" placeholder:"FILE" group:"Report" help:"Write a CPU profile."`
	MemProfile string        `placeholder:"FILE" group:"Report" help:"Write a heap profile."`
}

func (c *loadtestCmd) Run(out io.Writer, progress console, log *slog.Logger) (err error) {
	opts := c.options(log)
	if opts.Config, err = loadConfig(c.Config); err != nil {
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
		Mode: c.Mode, Lobbies: c.Lobbies, Arenas: c.Arenas, Slots: c.Slots,
		Tickets: c.Tickets, Duration: c.Duration, Rate: c.Rate, InFlight: c.InFlight, Batch: c.Batch,
		RatingSpread: c.RatingSpread, Seed: c.Seed, Patience: c.Patience,
		Faults:  game.Faults{Cancels: c.Cancels, FailedTeleports: c.FailedTeleports, NoShows: c.NoShows},
		ViaHTTP: c.Via == "http", Connections: c.Connections,
		NATS: c.NATS, Connect: c.Credentials.options("loadtest", log),
		Replicas: c.Replicas, SyncAlways: c.SyncAlways, DropHints: c.DropHints, Baseline: c.Baseline,
		Logger: log,
	}
	if c.Tickets == 0 && c.Duration == 0 {
		opts.Tickets = defaultTickets
	}
	if c.Coordinators != nil {
		opts.Coordinators = *c.Coordinators
	} else if c.NATS == "" {
		opts.Coordinators = 1
	}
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
