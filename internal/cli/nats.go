package cli

import (
	"context"
	"errors"
	"log/slog"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/natsx"
)

const defaultNATS = "127.0.0.1:4222"

// natsFlags are the credentials for a NATS cluster.
type natsFlags struct {
	Token string `placeholder:"TOKEN" help:"The token of the NATS server, embedded or not."`
	Creds string `type:"existingfile" placeholder:"FILE" help:"A NATS credentials file."`
	CA    string `type:"existingfile" placeholder:"FILE" help:"Certificates that the NATS server's must be signed by."`
	Cert  string `type:"existingfile" placeholder:"FILE" and:"nats-tls" help:"A client certificate for NATS."`
	Key   string `type:"existingfile" placeholder:"FILE" and:"nats-tls" help:"The client certificate's key."`
}

func (f natsFlags) options(name string, log *slog.Logger) natsx.ConnectOptions {
	return natsx.ConnectOptions{
		Name: "muster " + name, Token: f.Token, CredsFile: f.Creds, CAFile: f.CA, CertFile: f.Cert, KeyFile: f.Key, Logger: log,
	}
}

// connect opens a connection. Parts that are added later wait for it to come up.
func (p *process) connect(url string, opts natsx.ConnectOptions) (*nats.Conn, error) {
	nc, err := natsx.Connect(url, opts)
	if err != nil {
		return nil, err
	}
	p.use(nc)
	return nc, nil
}

func (p *process) connectInProcess(server *natsx.Server) (*nats.Conn, error) {
	nc, err := server.Connect()
	if err != nil {
		return nil, err
	}
	p.use(nc)
	return nc, nil
}

func (p *process) use(nc *nats.Conn) {
	p.closers = append(p.closers, nc.Close)
	p.checks = append(p.checks, func() error {
		if !nc.IsConnected() {
			return errors.New("not connected to NATS")
		}
		return nil
	})
	up, closed := make(chan struct{}), nc.StatusChanged(nats.CLOSED)
	p.add("the connection to NATS", func(ctx context.Context) error {
		if err := natsx.AwaitConnection(ctx, nc); err != nil {
			return err
		}
		close(up)
		select {
		case <-closed:
			return nc.LastError()
		case <-ctx.Done():
			return nil
		}
	}, up)
}

// embed starts a server, which stops after everything else.
func (p *process) embed(opts natsx.EmbedOptions) (*natsx.Server, error) {
	opts.Logger = p.log
	server, err := natsx.Embed(opts)
	if err != nil {
		return nil, err
	}
	p.closers = append(p.closers, server.Close)
	p.log.Info("listening", "listener", "nats", "address", server.URL())
	return server, nil
}
