package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/access"
	"github.com/mustermm/muster/internal/agones"
	"github.com/mustermm/muster/internal/telemetry"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// agentFlags is what both sidecars take. A zero leaves the agent's own default.
type agentFlags struct {
	Token string `placeholder:"TOKEN" help:"The bearer token for --listen. Required off loopback."`

	ID      string `help:"This server's name, unique in the fleet (default: the one in --nats-creds, else host name, role and port)."`
	Address string `help:"Where clients connect to this server. The game can also give it in Register."`
	Region  string `default:"default" help:"This server's region."`
	Build   string `help:"This server's build."`

	GameTimeout      time.Duration `help:"How long the game may go without polling (default: 15s)."`
	TeleportAttempts int           `help:"How often a player's teleport is tried (default: 3)."`
	TeleportTimeout  time.Duration `help:"How long all of those attempts may take (default: 30s)."`
	OrderTimeout     time.Duration `help:"How long the game has to begin one order (default: 10s)."`

	Shutdown shutdownFlags `embed:"" group:"Soft shutdown"`

	NATS        string    `name:"nats" default:"nats://${nats}" group:"NATS" help:"The NATS server, or several with commas between them."`
	Credentials natsFlags `embed:"" prefix:"nats-" group:"NATS"`
}

// shutdownFlags converts to the agents' Shutdown.
type shutdownFlags struct {
	Disabled    bool          `name:"no-migration" help:"Move nobody and exit at once on a close, for local development."`
	NoDirectHop bool          `help:"Send players through a transit hall even when a public server has room."`
	NextBuild   string        `help:"The build that players must land on (default: the cluster's target, else any)."`
	Grace       time.Duration `help:"How long the server has left after SIGTERM (default: 30s)."`
	LeadTime    time.Duration `help:"Migrate this long before an announced restart (default: leave it to the game)."`
}

type agent interface {
	service
	telemetry.Agent
	Stop()
	Handler() (path string, handler http.Handler)
}

func (p *process) addAgent(name string, a agent, l *listener) {
	l.api.Handle(a.Handler())
	p.addService(name, a)
}

// sidecar is an agent that has a process to itself.
type sidecar struct {
	agent
	exit func()
}

// Run ends the process when the server has closed. A second signal does not wait for that.
func (s sidecar) Run(ctx context.Context) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, stopSignals...)
	defer close(signals)
	defer signal.Stop(signals)
	go func() {
		<-signals
		<-signals
		s.Stop()
	}()
	err := s.agent.Run(ctx)
	if err == nil {
		s.exit()
	}
	return err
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
	id, err := access.AgentID(f.Credentials.Creds, f.ID)
	if err != nil {
		return err
	}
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
	ctx, exit := context.WithCancel(context.Background())
	defer exit()
	p.addAgent(role+"-agent", sidecar{a, exit}, l)
	return p.run(ctx, func() { log.Info("ready", "server", id) })
}

type lobbyAgentCmd struct {
	Listen   string     `default:"${lobby}" help:"Where the game calls this sidecar."`
	Capacity int        `help:"How many players the lobby holds (default: 100)."`
	Private  bool       `help:"The lobby belongs to its players, so send nobody to it."`
	Agent    agentFlags `embed:""`
}

func (c *lobbyAgentCmd) Run(log *slog.Logger) error {
	f := &c.Agent
	return f.run(log, "lobby", c.Listen, func(nc *nats.Conn, id string) (agent, error) {
		return lobbyagent.New(nc, lobbyagent.Options{
			ID: id, Address: f.Address, Region: f.Region, Build: f.Build, Capacity: c.Capacity, Logger: log,
			Private: c.Private, Shutdown: lobbyagent.Shutdown(f.Shutdown),
			GameTimeout: f.GameTimeout, TeleportAttempts: f.TeleportAttempts, TeleportTimeout: f.TeleportTimeout, OrderTimeout: f.OrderTimeout,
		})
	})
}

type transitAgentCmd struct {
	Listen   string   `default:"${transit}" help:"Where the game calls this sidecar."`
	Slots    int      `help:"How many matches the server holds at once (default: 1)."`
	Modes    []string `help:"The modes that it hosts (default: all)."`
	OnDemand bool     `help:"Use this arena only once an external allocator has named it."`

	Hall        bool          `group:"Transit hall" help:"Be a transit hall, which holds players between a closing server and a new one."`
	Capacity    int           `group:"Transit hall" help:"How many players the hall holds (default: 1000)."`
	BounceGrace time.Duration `group:"Transit hall" help:"How long a player stays before being sent on (default: 2s)."`
	TransitWait time.Duration `group:"Transit hall" help:"How long a player waits for room before a kick (default: 5m)."`

	AgonesSDK    string        `name:"agones-sdk" placeholder:"URL" group:"Agones" help:"The pod's SDK server, such as http://localhost:9358 (default: with --on-demand, the one in AGONES_SDK_HTTP_PORT). Give the pod's name as --id."`
	AgonesIdle   time.Duration `group:"Agones" help:"How long an allocated server may stay unused (default: 2m)."`
	AgonesHealth bool          `group:"Agones" help:"Call Ready and Health for the game, while it polls."`

	Agent agentFlags `embed:""`
}

func (c *transitAgentCmd) Run(log *slog.Logger) error {
	// Only the sidecar can shut down a GameServer that was allocated in vain.
	if port := os.Getenv("AGONES_SDK_HTTP_PORT"); port != "" && c.OnDemand {
		c.AgonesSDK = cmp.Or(c.AgonesSDK, "http://localhost:"+port)
	}
	f := &c.Agent
	return f.run(log, "transit", c.Listen, func(nc *nats.Conn, id string) (agent, error) {
		a, err := transitagent.New(nc, transitagent.Options{
			ID: id, Address: f.Address, Region: f.Region, Build: f.Build, Slots: c.Slots, Modes: c.Modes, Logger: log,
			OnDemand: c.OnDemand, Shutdown: transitagent.Shutdown(f.Shutdown),
			Hall: c.Hall, Capacity: c.Capacity, BounceGrace: c.BounceGrace, TransitWait: c.TransitWait,
			GameTimeout: f.GameTimeout, TeleportAttempts: f.TeleportAttempts, TeleportTimeout: f.TeleportTimeout, OrderTimeout: f.OrderTimeout,
		})
		if err != nil || c.AgonesSDK == "" {
			return a, err
		}
		return c.onAgones(a, log)
	})
}

// agonesAgent keeps its GameServer in step for as long as it runs, which includes its close.
type agonesAgent struct {
	agent
	gameServer *agones.Sidecar
}

func (c *transitAgentCmd) onAgones(a agent, log *slog.Logger) (agent, error) {
	opts := agones.Options{URL: c.AgonesSDK, Idle: c.AgonesIdle, Logger: log, Busy: func() bool {
		stats := a.Stats()
		return stats.Matches+stats.Population > 0
	}}
	if c.AgonesHealth { // Not Check: an outage of Muster must not get a running match's pod killed.
		opts.Healthy = func() bool { return a.Stats().Polling }
	}
	gameServer, err := agones.New(opts)
	return agonesAgent{a, gameServer}, err
}

func (a agonesAgent) Run(ctx context.Context) error { return a.gameServer.Beside(ctx, a.agent.Run) }
