package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/cli/standin"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/wire"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
	transitagent "github.com/mustermm/muster/transit-agent"
)

const (
	// typingTime is what a person with curl gets for each step of a trip.
	typingTime = 10 * time.Minute
	// never is the game timeout of a lobby whose "game" is that person.
	never = 100 * 365 * 24 * time.Hour

	// Server ids are fixed, so that a restart finds the same tickets and matches. Each is also its address.
	devLobby = "dev-lobby"
	devArena = "dev-arena"

	// maxBots leaves half of the stand-in's slots free even if every bot is in a duel.
	maxBots    = wire.MaxSlots
	botLobbies = 3
	botPace    = 5 * time.Second
)

type devCmd struct {
	// Not a coordinator's default, whose configuration this command would replace.
	Data       string `default:"./muster-dev-data" help:"The data folder. Delete it to start afresh."`
	Config     string `type:"existingfile" placeholder:"FILE" help:"Regions and modes (default: the built-in ones)."`
	SecretsDir string `type:"existingdir" placeholder:"DIR" help:"The folder of the keys and certificates that allocators name."`
	Bots       int    `placeholder:"N" help:"Simulated players, at most 1000."`

	AdminListen   string `default:"${admin}" group:"Listeners" help:"The coordinator's admin address."`
	LobbyListen   string `default:"${lobby}" group:"Listeners" help:"The lobby-agent's address."`
	TransitListen string `default:"${transit}" group:"Listeners" help:"The transit-agent's address."`
	Token         string `placeholder:"TOKEN" group:"Listeners" help:"The bearer token for those three. Required off loopback."`
	NATSListen    string `name:"nats-listen" placeholder:"ADDRESS" group:"Listeners" help:"The embedded server's address (default: ${nats}, or a free port if that is taken)."`
	NATSToken     string `name:"nats-token" placeholder:"TOKEN" group:"Listeners" help:"The embedded server's token. Required off loopback."`
}

func (c *devCmd) Run(out io.Writer, log *slog.Logger) error {
	if err := c.check(); err != nil {
		return err
	}
	cfg, err := loadConfig(c.Config)
	if err != nil {
		return err
	}
	p := &process{log: log}
	defer p.close()
	server, err := c.embed(p, defaultNATS)
	if err != nil {
		return err
	}
	admin, adminErr := p.listen("admin", c.AdminListen, c.Token)
	lobby, lobbyErr := p.listen("lobby", c.LobbyListen, c.Token)
	transit, transitErr := p.listen("transit", c.TransitListen, c.Token)
	if err := cmp.Or(adminErr, lobbyErr, transitErr); err != nil {
		return err
	}

	nc, err := p.connectInProcess(server)
	if err != nil {
		return err
	}
	// The configuration is always replaced, so that what runs is what this command line says.
	if err := p.addCoordinator(nc, coordinator.Options{
		ID: embeddedID, Config: cfg.Text, ReplaceConfig: true, MinTravelTimeout: typingTime, SecretsDir: c.SecretsDir, Logger: log,
	}, admin); err != nil {
		return err
	}

	if nc, err = p.connectInProcess(server); err != nil {
		return err
	}
	if err := c.addServers(p, nc, cfg, lobby, transit); err != nil {
		return err
	}
	return p.run(context.Background(), func() {
		log.Info("ready")
		c.welcome(out, cfg, server.URL(), admin, lobby, transit)
	})
}

func (c *devCmd) check() error {
	if c.Bots < 0 || c.Bots > maxBots {
		return fmt.Errorf("--bots must be between 0 and %d, not %d; muster loadtest plays larger crowds", maxBots, c.Bots)
	}
	return cmp.Or(
		checkListener("--admin-listen", c.AdminListen, "--token", c.Token),
		checkListener("--lobby-listen", c.LobbyListen, "--token", c.Token),
		checkListener("--transit-listen", c.TransitListen, "--token", c.Token),
		checkListener("--nats-listen", cmp.Or(c.NATSListen, defaultNATS), "--nats-token", c.NATSToken),
	)
}

// embed gives way to whatever has the usual address, unless the user asked for an address.
func (c *devCmd) embed(p *process, usual string) (*natsx.Server, error) {
	opts := natsx.EmbedOptions{Dir: c.Data, Listen: cmp.Or(c.NATSListen, usual), Token: c.NATSToken}
	server, err := p.embed(opts)
	if c.NATSListen == "" && errors.Is(err, natsx.ErrListen) {
		opts.Listen = "127.0.0.1:0"
		return p.embed(opts)
	}
	return server, err
}

// devRegion is where every server of dev stands.
func devRegion(cfg *config.Config) string { return cfg.Regions[0] }

func (c *devCmd) addServers(p *process, nc *nats.Conn, cfg *config.Config, lobby, transit *listener) error {
	// Bots play on the stand-in too. Were there a second arena, a ticket with no build could land on it.
	arena, err := transitagent.New(nc, transitagent.Options{
		ID: devArena, Address: devArena, Region: devRegion(cfg), Build: c.arenaBuild(), Slots: wire.MaxSlots,
		Shutdown:     transitagent.Shutdown{Disabled: true},
		OrderTimeout: typingTime, TeleportTimeout: typingTime, Logger: p.log,
	})
	if err != nil {
		return err
	}
	p.addAgent("transit-agent", arena, transit)

	home, err := lobbyagent.New(nc, lobbyagent.Options{
		ID: devLobby, Address: devLobby, Region: devRegion(cfg),
		Shutdown:    lobbyagent.Shutdown{Disabled: true},
		GameTimeout: never, OrderTimeout: typingTime, TeleportTimeout: typingTime, Logger: p.log,
	})
	if err != nil {
		return err
	}
	p.addAgent("lobby-agent", home, lobby)

	standIn := &standin.Arena{API: arena, Slots: wire.MaxSlots, Log: p.log}
	p.add("the stand-in arena", standIn.Run, nil)
	if c.Bots == 0 {
		return nil
	}
	lobbies := map[string]musterv1connect.LobbyServiceClient{}
	for i := range botLobbies {
		id := fmt.Sprintf("bot-lobby-%d", i+1)
		a, err := lobbyagent.New(nc, lobbyagent.Options{
			ID: id, Address: id, Region: devRegion(cfg), Build: standin.BotBuild, Capacity: wire.MaxCapacity,
			Shutdown: lobbyagent.Shutdown{Disabled: true}, Logger: p.log,
		})
		if err != nil {
			return err
		}
		lobbies[id] = a
		p.addService(id, a)
	}
	standIn.Bots = standin.NewBots(standin.BotOptions{
		Count: c.Bots, Config: cfg, Region: devRegion(cfg), Pace: botPace, Log: p.log,
		Lobbies: lobbies, Arenas: map[string]game.Server{devArena: arena},
	})
	p.add("the bots", standIn.Bots.Run, nil)
	return nil
}

func (c *devCmd) arenaBuild() string {
	if c.Bots > 0 {
		return standin.BotBuild
	}
	return ""
}
