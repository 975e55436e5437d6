package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/natsx"
)

const (
	headerTimeout = 10 * time.Second
	// callTimeout leaves room for the longest Poll, of 60 s.
	callTimeout    = 90 * time.Second
	idleTimeout    = 2 * time.Minute
	closeTimeout   = 5 * time.Second
	maxHeaderBytes = 64 << 10
)

// listener is an HTTP port. Its health endpoints need no token, so that any prober can use them.
type listener struct {
	addr *net.TCPAddr
	// api holds what the token guards, and open what it does not.
	api, open *http.ServeMux
}

// checkListener refuses an address before anything is opened.
func checkListener(flag, address, tokenFlag, token string) error {
	if _, err := natsx.ResolveListener(address, token); err != nil {
		return fmt.Errorf("%s: %w (%s)", flag, err, tokenFlag)
	}
	return nil
}

// listen binds now. Add listeners before other parts, so that health is served while those start and stop.
func (p *process) listen(name, address, token string) (*listener, error) {
	addr, err := natsx.ResolveListener(address, token)
	if err != nil {
		return nil, fmt.Errorf("%s listener: %w", name, err)
	}
	socket, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%s listener: %w", name, err)
	}
	p.closers = append(p.closers, func() { socket.Close() })
	l := &listener{addr: socket.Addr().(*net.TCPAddr), api: http.NewServeMux(), open: http.NewServeMux()}

	mux := l.open
	mux.Handle("/", httpapi.Guard(l.api, token))
	// It is named here and not in api, where a wider pattern of the open mux would hide it.
	mux.Handle("GET /metrics", httpapi.Guard(p.metrics(), token))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	p.add(name+" listener", func(ctx context.Context) error {
		p.log.Info("listening", "listener", name, "address", l.addr.String())
		return serveHTTP(ctx, socket, mux, p.log)
	}, nil)
	return l, nil
}

func serveHTTP(ctx context.Context, socket net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       callTimeout,
		WriteTimeout:      callTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		// Stopping ends the long polls, which would otherwise hold up the exit.
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(socket) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return server.Close()
	}
	return nil
}
