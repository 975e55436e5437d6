// Package natsx connects to NATS, and embeds its server, with the settings that Muster's promises rest on.
package natsx

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	// DefaultMaxStore is what JetStream may promise to streams. It is a ceiling, and takes no disk by itself.
	DefaultMaxStore = 1 << 40

	// maxBatch is above the default of 1,000 messages, so that more writes share the fsyncs of a batch.
	maxBatch       = 4000
	maxMemoryStore = 1 << 30
	startTimeout   = 30 * time.Second
)

// ErrListen marks a failure to bind the server's address.
var ErrListen = errors.New("NATS cannot listen")

// EmbedOptions configures an embedded server.
type EmbedOptions struct {
	// Dir holds the data. It is made if it is missing, and locked against a second process.
	Dir string
	// Listen is the host:port for clients; port 0 picks a free one. Empty means in-process clients only.
	Listen string
	// Token is what clients must present. It is required when Listen is not on loopback.
	Token string
	// SyncAlways flushes every write to disk before it is acknowledged.
	SyncAlways bool
	// MaxStore is in bytes. The default is DefaultMaxStore.
	MaxStore int64
	// Logger receives the server's warnings and errors. Nil discards them.
	Logger *slog.Logger
}

// Server is a nats-server with JetStream on file storage, running in this process.
type Server struct {
	server *server.Server
	lock   *flock.Flock
	opts   EmbedOptions
}

// Embed starts a server and returns once it takes clients.
func Embed(opts EmbedOptions) (*Server, error) {
	return embed(opts, nil, func(*server.Options) {})
}

func embed(opts EmbedOptions, hushed *atomic.Bool, adjust func(*server.Options)) (*Server, error) {
	opts.Logger = orDiscard(opts.Logger)
	settings, err := serverOptions(opts)
	if err != nil {
		return nil, err
	}
	adjust(settings)
	lock, err := lockDir(opts.Dir)
	if err != nil {
		return nil, err
	}
	ns, err := server.NewServer(settings)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("embedded NATS: %w", err), lock.Unlock())
	}
	s := &Server{server: ns, lock: lock, opts: opts}
	if err := s.start(hushed); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func serverOptions(opts EmbedOptions) (*server.Options, error) {
	if opts.Dir == "" {
		return nil, errors.New("embedded NATS needs a data folder")
	}
	settings := &server.Options{
		JetStream:          true,
		StoreDir:           opts.Dir,
		JetStreamMaxStore:  cmp.Or(opts.MaxStore, DefaultMaxStore),
		JetStreamMaxMemory: maxMemoryStore,
		JetStreamLimits:    server.JSLimitOpts{MaxBatchSize: maxBatch},
		NoSublistCache:     true, // Nearly every subject is used once.
		SyncAlways:         opts.SyncAlways,
		Authorization:      opts.Token,
		NoSigs:             true,
		Host:               "127.0.0.1",
		DontListen:         opts.Listen == "",
	}
	if settings.DontListen {
		return settings, nil
	}
	addr, err := ResolveListener(opts.Listen, opts.Token)
	if err != nil {
		return nil, fmt.Errorf("NATS listener: %w", err)
	}
	settings.Host, settings.Port = "0.0.0.0", cmp.Or(addr.Port, server.RANDOM_PORT)
	if addr.IP != nil {
		settings.Host = addr.IP.String()
	}
	return settings, nil
}

// ResolveListener resolves the address of any listener, and refuses one that other machines could reach
// without a token. Bind the result, so that a name is not looked up a second time.
func ResolveListener(address, token string) (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if token == "" && !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not on loopback, so it needs a token", strconv.Quote(address))
	}
	return addr, nil
}

// lockDir keeps a second process out. NATS takes no lock, and two servers on one folder lose acknowledged writes.
func lockDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "muster.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another process", dir)
	}
	return lock, nil
}

func (s *Server) start(hushed *atomic.Bool) error {
	log := &serverLog{log: s.opts.Logger.With("part", "nats-server"), hushed: hushed}
	s.server.SetLogger(log, false, false)
	s.server.Start()
	if err := log.started(); err != nil {
		if _, ok := errors.AsType[*net.OpError](err); ok {
			return fmt.Errorf("%w: %w", ErrListen, err)
		}
		return fmt.Errorf("embedded NATS: %w", err)
	}
	if !s.server.ReadyForConnections(startTimeout) {
		return fmt.Errorf("embedded NATS did not start within %s", startTimeout)
	}
	return nil
}

// Connect opens an in-process connection.
func (s *Server) Connect() (*nats.Conn, error) {
	return connect("", ConnectOptions{Token: s.opts.Token, Logger: s.opts.Logger}, nats.InProcessServer(s.server))
}

// URL is where other processes connect, or empty when the server does not listen.
func (s *Server) URL() string {
	if s.opts.Listen == "" {
		return ""
	}
	return "nats://" + s.server.Addr().String()
}

// Divert sends what is published to one subject pattern to another instead. It is how tests lose messages.
func (s *Server) Divert(from, to string) error {
	return s.server.GlobalAccount().AddMapping(from, to)
}

// Close stops the server and frees its folder. It may be called again.
func (s *Server) Close() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	if err := s.lock.Unlock(); err != nil {
		s.opts.Logger.Warn("could not unlock the data folder", "error", err)
	}
}

func orDiscard(log *slog.Logger) *slog.Logger {
	return cmp.Or(log, slog.New(slog.DiscardHandler))
}
