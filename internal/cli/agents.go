package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// agentFlags is what both sidecars take. A zero leaves the agent's own default.
type agentFlags struct {
	Token string `placeholder:"TOKEN" help:"The bearer token for --listen. Required off loopback."`

	ID      string `help:"This server's name, unique in the fleet (default: host name, role and port)."`
	Address string `help:"Where clients connect to this server. The game can also give it in Register."`
	Region  string `default:"default" help:"This server's region."`
	Build   string `help:"This server's build."`

	GameTimeout      time.Duration `help:"How long the game may go without polling (default: 15s)."`
	TeleportAttempts int           `help:"How often a player's teleport is tried (default: 3)."`
	TeleportTimeout  time.Duration `help:"How long all of those attempts may take (default: 30s)."`
	OrderTimeout     time.Duration `help:"How long the game has to begin one order (default: 10s)."`

	NATS        string    `name:"nats" default:"nats://${nats}" group:"NATS" help:"The NATS server, or several with commas between them."`
	Credentials natsFlags `embed:"" prefix:"nats-" group:"NATS"`
}

type agent interface {
	service
	Handler() (path string, handler http.Handler)
}

func (p *process) addAgent(name string, a agent, l *listener) {
	l.api.Handle(a.Handler())
	p.addService(name, a)
}

func (f *agentFlags) run(log *slog.Logger, role, address string, build func(nc *nats.Conn, id string) (agent, error)) error {
	if err := checkListener("--listen", address, "--token", f.Token); err != nil {
		return err
	}
	p := &process{log: log}
	defer p.close()
	l, err := p.listen(role, address, f.Token)
	if err != nil {
		return err
	}
	id := f.ID
	if id == "" {
		host, err := os.Hostname()
		if err != nil {
			return fmt.Errorf("give --id, because there is no host name: %w", err)
		}
		id = fmt.Sprintf("%s-%s-%d", host, role, l.addr.Port)
	}
	nc, err := p.connect(f.NATS, f.Credentials.options(id, log))
	if err != nil {
		return err
	}
	a, err := build(nc, id)
	if err != nil {
		return err
	}
	p.addAgent(role+"-agent", a, l)
	return p.run(context.Background(), func() { log.Info("ready", "server", id) })
}

type lobbyAgentCmd struct {
	Listen   string     `default:"${lobby}" help:"Where the game calls this sidecar."`
	Capacity int        `help:"How many players the lobby holds (default: 100)."`
	Agent    agentFlags `embed:""`
}

func (c *lobbyAgentCmd) Run(log *slog.Logger) error {
	f := &c.Agent
	return f.run(log, "lobby", c.Listen, func(nc *nats.Conn, id string) (agent, error) {
		return lobbyagent.New(nc, lobbyagent.Options{
			ID: id, Address: f.Address, Region: f.Region, Build: f.Build, Capacity: c.Capacity, Logger: log,
			GameTimeout: f.GameTimeout, TeleportAttempts: f.TeleportAttempts, TeleportTimeout: f.TeleportTimeout, OrderTimeout: f.OrderTimeout,
		})
	})
}

type transitAgentCmd struct {
	Listen string     `default:"${transit}" help:"Where the game calls this sidecar."`
	Slots  int        `help:"How many matches the server holds at once (default: 1)."`
	Modes  []string   `help:"The modes that it hosts (default: all)."`
	Agent  agentFlags `embed:""`
}

func (c *transitAgentCmd) Run(log *slog.Logger) error {
	f := &c.Agent
	return f.run(log, "transit", c.Listen, func(nc *nats.Conn, id string) (agent, error) {
		return transitagent.New(nc, transitagent.Options{
			ID: id, Address: f.Address, Region: f.Region, Build: f.Build, Slots: c.Slots, Modes: c.Modes, Logger: log,
			GameTimeout: f.GameTimeout, TeleportAttempts: f.TeleportAttempts, TeleportTimeout: f.TeleportTimeout, OrderTimeout: f.OrderTimeout,
		})
	})
}
