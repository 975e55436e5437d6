package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/dashboard"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/telemetry"
)

// embeddedID names the only coordinator of an embedded server, so that a restart takes its shards back at once.
const embeddedID = "embedded"

type coordinatorCmd struct {
	Config     string `type:"existingfile" placeholder:"FILE" help:"Regions and modes. With --nats, used only if the cluster has none."`
	SecretsDir string `type:"existingdir" placeholder:"DIR" help:"The folder of the keys and certificates that allocators name."`
	Listen     string `default:"${admin}" help:"The admin and health address."`
	Token      string `placeholder:"TOKEN" help:"The bearer token for --listen. Required off loopback."`

	ID               string        `help:"A name that no other running coordinator has (default: random)."`
	Replicas         int           `help:"Copies of each record (default: what the store has, or 3 on a cluster)."`
	StoreLimit       byteSize      `placeholder:"SIZE" help:"The most disk that records may take (default: what the store has, or 8GiB)."`
	HistoryRetention time.Duration `help:"How long the match history is kept (default: what the store has, or 168h)."`
	AckWait          time.Duration `default:"30s" help:"How long a dead coordinator's tickets stay invisible."`
	ServerTimeout    time.Duration `default:"15s" help:"How long a game server may be silent."`

	NATS        string    `name:"nats" placeholder:"URL" group:"NATS" help:"A cluster to use. Without it, a server is embedded."`
	Credentials natsFlags `embed:"" prefix:"nats-" group:"NATS"`

	Data       string `default:"./muster-data" group:"Embedded server" help:"The data folder."`
	NATSListen string `name:"nats-listen" default:"${nats}" group:"Embedded server" help:"Where agents connect. Off loopback it needs --nats-token."`
	SyncAlways bool   `group:"Embedded server" help:"Flush each write to disk before acknowledging it."`
}

func (c *coordinatorCmd) Run(log *slog.Logger) error {
	leaveHeapRoom()
	if err := c.check(); err != nil {
		return err
	}
	opts := coordinator.Options{
		ID: c.ID, Replicas: c.Replicas, StoreLimit: int64(c.StoreLimit), AckWait: c.AckWait, ServerTimeout: c.ServerTimeout,
		HistoryRetention: c.HistoryRetention, SecretsDir: c.SecretsDir, Logger: log,
	}
	if c.Config != "" {
		cfg, err := config.Load(c.Config)
		if err != nil {
			return err
		}
		opts.Config = cfg.Text
	}

	p := &process{log: log}
	defer p.close()
	var server *natsx.Server
	var err error
	if c.NATS == "" {
		server, err = p.embed(natsx.EmbedOptions{Dir: c.Data, Listen: c.NATSListen, Token: c.Credentials.Token, SyncAlways: c.SyncAlways})
		if err != nil {
			return err
		}
		opts.ReplaceConfig = c.Config != ""
		if opts.ID == "" {
			opts.ID = embeddedID
		}
	}
	admin, err := p.listen("admin", c.Listen, c.Token)
	if err != nil {
		return err
	}
	var nc *nats.Conn
	if server != nil {
		nc, err = p.connectInProcess(server)
	} else {
		nc, err = p.connect(c.NATS, c.Credentials.options("coordinator", log))
	}
	if err != nil {
		return err
	}
	if err := p.addCoordinator(nc, opts, admin); err != nil {
		return err
	}
	return p.run(context.Background(), func() { log.Info("ready") })
}

// addCoordinator runs a coordinator, with its admin API, metrics and live page on the listener.
func (p *process) addCoordinator(nc *nats.Conn, opts coordinator.Options, l *listener) error {
	observer := telemetry.NewObserver(p.log)
	opts.Observe = observer.Observe
	worker, err := coordinator.New(nc, opts)
	if err != nil {
		return err
	}
	p.metrics().AddCoordinator(worker, observer)
	l.api.Handle(worker.Admin().Handler())
	// The page holds no data, and has to load before it can ask for the token.
	l.open.Handle("GET /{$}", dashboard.Handler())
	l.open.Handle("GET /{file}", dashboard.Handler())
	p.addService("coordinator", worker)
	return nil
}

func (c *coordinatorCmd) check() error {
	if err := checkListener("--listen", c.Listen, "--token", c.Token); err != nil {
		return err
	}
	switch {
	case c.NATS != "" && c.SyncAlways:
		return errors.New("--sync-always is for the embedded server; with --nats, set it in the cluster")
	case c.NATS != "":
		return nil
	case cmp.Or(c.Credentials.Creds, c.Credentials.CA, c.Credentials.Cert) != "":
		return errors.New("NATS credentials and certificates are for a cluster; give --nats, or this coordinator would run alone")
	case c.Replicas > 1:
		return errors.New("--replicas above 1 needs a cluster; give --nats")
	}
	return checkListener("--nats-listen", c.NATSListen, "--nats-token", c.Credentials.Token)
}

// byteSize is a flag such as 500MB or 8GiB.
type byteSize uint64

func (b *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	*b = byteSize(size)
	return err
}
