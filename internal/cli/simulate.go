package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/simulate"
)

type simulateCmd struct {
	Config  string `placeholder:"FILE" help:"Regions and modes. The default is the built-in configuration."`
	Tickets string `placeholder:"FILE" help:"Play this trace (JSON Lines) instead of a generated population."`
	Matches string `placeholder:"FILE" help:"Write the matches here (JSON Lines)."`
	Report  string `placeholder:"FILE" help:"Write an HTML report here, with the curve of quality against target wait."`
	Mode    string `placeholder:"NAME" help:"Play only this mode."`

	Rate      float64       `group:"Generated population" default:"5" help:"Tickets a second, in each mode."`
	Duration  time.Duration `group:"Generated population" default:"30m" help:"How long tickets keep coming."`
	Rating    []float64     `group:"Generated population" default:"1500" help:"Mean rating. Give several for several peaks."`
	Deviation float64       `group:"Generated population" default:"300" help:"Standard deviation of ratings around a peak."`
	Parties   []float64     `group:"Generated population" default:"70,20,10" help:"Weights of parties of 1, 2, 3 and so on."`
	Seed      uint64        `group:"Generated population" default:"1" help:"The same seed gives the same population."`
}

func (c *simulateCmd) Run(out io.Writer) error {
	if err := c.checkOutputs(); err != nil {
		return err
	}
	cfg, err := config.Parse(config.Builtin)
	if c.Config != "" {
		cfg, err = config.Load(c.Config)
	}
	if err != nil {
		return err
	}
	arrivals, err := c.arrivals(cfg)
	if err != nil {
		return err
	}
	runs, err := simulate.PlayAll(cfg, arrivals)
	if err != nil {
		return err
	}
	if len(runs) == 0 {
		return errors.New("there are no tickets to play; check --mode, or raise --rate or --duration")
	}
	return errors.Join(
		simulate.WriteSummary(out, runs),
		saveRuns(c.Matches, runs, simulate.WriteMatches),
		saveRuns(c.Report, runs, simulate.WriteReport),
	)
}

// checkOutputs keeps a slip of the hand from overwriting an input.
func (c *simulateCmd) checkOutputs() error {
	for _, output := range []string{c.Matches, c.Report} {
		for _, input := range []string{c.Config, c.Tickets} {
			a, errA := os.Stat(output)
			b, errB := os.Stat(input)
			if errA == nil && errB == nil && a.Mode().IsRegular() && os.SameFile(a, b) {
				return fmt.Errorf("%s is an input, and would be overwritten", output)
			}
		}
	}
	if c.Matches != "" && c.Matches == c.Report {
		return errors.New("--matches and --report name the same file")
	}
	return nil
}

func (c *simulateCmd) arrivals(cfg *config.Config) ([]simulate.Arrival, error) {
	modes := cfg.ModeNames()
	if c.Mode != "" {
		if modes = []string{c.Mode}; cfg.Modes[c.Mode] == nil {
			return nil, simulate.UnknownMode(cfg, c.Mode)
		}
	}
	if c.Tickets != "" {
		file, err := os.Open(c.Tickets)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		arrivals, err := simulate.ReadTrace(file, cfg)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Tickets, err)
		}
		return slices.DeleteFunc(arrivals, func(a simulate.Arrival) bool { return !slices.Contains(modes, a.Request.Mode) }), nil
	}
	population := simulate.Population{Rate: c.Rate, Duration: c.Duration, Peaks: c.Rating, Deviation: c.Deviation, Parties: c.Parties, Seed: c.Seed}
	if err := population.Check(len(modes)); err != nil {
		return nil, err
	}
	var arrivals []simulate.Arrival
	for _, name := range modes {
		arrivals = append(arrivals, population.Generate(cfg.Modes[name])...)
	}
	return arrivals, nil
}

// saveRuns writes a file, if a path is given.
func saveRuns(path string, runs []*simulate.Run, write func(io.Writer, []*simulate.Run) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return errors.Join(write(buffered, runs), buffered.Flush(), file.Close())
}
