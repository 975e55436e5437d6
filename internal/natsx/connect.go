package natsx

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	reconnectWait = 250 * time.Millisecond
	// A silent server is given up at the third ping.
	pingInterval = 2 * time.Second
	pingsOut     = 2
)

// ConnectOptions says how to reach NATS. Every field is optional.
type ConnectOptions struct {
	// Name is shown in the server's list of connections.
	Name string
	// Token is the server's token.
	Token string
	// CredsFile holds a user's JWT and seed.
	CredsFile string
	// CAFile holds the certificates that the server's must be signed by.
	CAFile string
	// CertFile and KeyFile are this client's certificate and key.
	CertFile, KeyFile string
	// Logger hears of outages and asynchronous errors. Nil discards them.
	Logger *slog.Logger
}

// Connect opens a connection that never gives up. When no server answers it returns at once and keeps trying.
// Nothing is buffered meanwhile, so a request that failed cannot take effect after a reconnect.
// urls is one URL, or several with commas between them.
func Connect(urls string, opts ConnectOptions) (*nats.Conn, error) {
	return connect(urls, opts, nats.RetryOnFailedConnect(true))
}

func connect(urls string, opts ConnectOptions, how nats.Option) (*nats.Conn, error) {
	settings := []nats.Option{
		how,
		nats.Name(opts.Name),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectBufSize(-1),
		nats.PingInterval(pingInterval),
		nats.MaxPingsOutstanding(pingsOut),
		nats.NoCallbacksAfterClientClose(),
	}
	if opts.Token != "" {
		settings = append(settings, nats.Token(opts.Token))
	}
	if opts.CredsFile != "" {
		settings = append(settings, nats.UserCredentials(opts.CredsFile))
	}
	if opts.CAFile != "" {
		settings = append(settings, nats.RootCAs(opts.CAFile))
	}
	if opts.CertFile != "" || opts.KeyFile != "" {
		settings = append(settings, nats.ClientCert(opts.CertFile, opts.KeyFile))
	}
	nc, err := nats.Connect(urls, append(settings, logging(orDiscard(opts.Logger))...)...)
	if _, ok := errors.AsType[*url.Error](err); ok {
		// The parser's message quotes the URL, credentials included.
		return nil, errors.New("the NATS URL is malformed; it should look like nats://host:4222")
	}
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return nc, nil
}

// logging names a server by its address alone, because a URL can hold a token. A lasting fault is logged once.
func logging(log *slog.Logger) []nats.Option {
	var last atomic.Value
	warn := func(message string, err error) {
		if err != nil && last.Swap(err.Error()) != err.Error() {
			log.Warn(message, "error", err)
		}
	}
	connected := func(level slog.Level) nats.ConnHandler {
		return func(nc *nats.Conn) {
			if previous := last.Swap(""); previous != nil {
				level = slog.LevelInfo
			}
			log.Log(context.Background(), level, "connected to NATS", "server", nc.ConnectedAddr())
		}
	}
	return []nats.Option{
		nats.ConnectHandler(connected(slog.LevelDebug)),
		nats.ReconnectHandler(connected(slog.LevelInfo)),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { warn("lost the connection to NATS", err) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { warn("cannot reach NATS; still trying", err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { warn("NATS reported an error", err) }),
	}
}

// AwaitConnection returns once nc is connected, or with the context's error.
func AwaitConnection(ctx context.Context, nc *nats.Conn) error {
	changed := nc.StatusChanged(nats.CONNECTED)
	defer nc.RemoveStatusListener(changed)
	for !nc.IsConnected() {
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("no connection to NATS: %w", context.Cause(ctx))
		}
	}
	return nil
}
