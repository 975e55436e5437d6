package loadtest

import (
	"errors"
	"net"
	"net/http"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/httpapi"
)

// plainJSON is what a game in any language can send.
var plainJSON = connect.WithClientOptions(connect.WithProtoJSON(), connect.WithAcceptCompression("gzip", nil, nil))

// sidecars serves every agent's HTTP API on one loopback port, each under its own path.
type sidecars struct {
	url    string
	mux    *http.ServeMux
	server *http.Server
	client *http.Client
}

func serveSidecars(fail func(error)) (*sidecars, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &sidecars{
		url:    "http://" + listener.Addr().String(),
		mux:    http.NewServeMux(),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxInFlight, DisableCompression: true}},
	}
	s.server = &http.Server{Handler: httpapi.Guard(s.mux, ""), ReadHeaderTimeout: startTimeout}
	go func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(err)
		}
	}()
	return s, nil
}

func (s *sidecars) mount(id string, agent interface{ Handler() (string, http.Handler) }) (url string) {
	path, handler := agent.Handler()
	s.mux.Handle("/"+id+path, http.StripPrefix("/"+id, handler))
	return s.url + "/" + id
}

func (s *sidecars) close() {
	s.client.CloseIdleConnections()
	_ = s.server.Close() // The run is over, and nothing depends on it.
}
