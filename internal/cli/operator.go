package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/mustermm/muster/internal/config"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

type operatorCommands struct {
	Status  statusCmd  `cmd:"" group:"Operating" help:"Show the queues, coordinators and fleet."`
	Servers serversCmd `cmd:"" group:"Operating" help:"List the game servers."`
	Ticket  ticketCmd  `cmd:"" group:"Operating" help:"Show a ticket's timeline, and why it waits."`
	Player  playerCmd  `cmd:"" group:"Operating" help:"Show a player's latest ticket."`
	Match   matchCmd   `cmd:"" group:"Operating" help:"Show a match and its roster."`
	Cancel  cancelCmd  `cmd:"" group:"Operating" help:"Cancel a ticket, by its id or a player's."`
	Pause   pauseCmd   `cmd:"" group:"Operating" help:"Stop making matches in a mode. It still takes tickets."`
	Resume  resumeCmd  `cmd:"" group:"Operating" help:"Make matches in a paused mode again."`
	History historyCmd `cmd:"" group:"Operating" help:"Export or follow the match history, as JSON Lines."`
	Apply   applyCmd   `cmd:"" group:"Operating" help:"Replace the cluster's configuration."`
	Config  configCmd  `cmd:"" group:"Operating" help:"Print the cluster's configuration."`
}

type pauseCmd struct {
	reportFlags
	Mode string `arg:"" help:"The mode's name."`
}

func (c *pauseCmd) Run(out io.Writer) error { return c.set(out, false, "is paused") }

type resumeCmd struct{ pauseCmd }

func (c *resumeCmd) Run(out io.Writer) error { return c.set(out, true, "is matching") }

func (c *pauseCmd) set(out io.Writer, resume bool, state string) error {
	reply, err := c.client().PauseMode(context.Background(), &musterv1.PauseModeRequest{Mode: c.Mode, Resume: resume})
	if err != nil {
		return err
	}
	return c.show(out, reply, func(s *sheet) { s.line("Mode %s %s.", c.Mode, state) })
}

type applyCmd struct {
	reportFlags
	File string `arg:"" help:"Regions and modes."`
}

func (c *applyCmd) Run(out io.Writer) error {
	cfg, err := config.Load(c.File)
	if err != nil {
		return err
	}
	reply, err := c.client().ApplyConfig(context.Background(), &musterv1.ApplyConfigRequest{Yaml: string(cfg.Text)})
	if err != nil {
		return err
	}
	err = c.show(out, reply, func(s *sheet) {
		if reply.Changed {
			s.line("Applied as version %d.", reply.Version)
		} else {
			s.line("The cluster has this configuration already, as version %d.", reply.Version)
		}
	})
	if len(reply.Behind) > 0 {
		return fmt.Errorf("the coordinators %q have not taken up version %d yet; see muster status", reply.Behind, reply.Version)
	}
	return err
}

type configCmd struct{ reportFlags }

func (c *configCmd) Run(out io.Writer) error {
	reply, err := c.client().GetConfig(context.Background(), &musterv1.GetConfigRequest{})
	if err != nil {
		return err
	}
	if c.JSON {
		return writeMessage(out, reply)
	}
	// Escaped, these two would no longer be YAML.
	text := strings.ReplaceAll(strings.TrimPrefix(reply.Yaml, "\ufeff"), "\r\n", "\n")
	_, err = io.WriteString(out, printable(text, "\n\t"))
	return err
}
