package loadtest

import (
	"errors"
	"net"
	"net/http"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/httpapi"
)

// Via is how games call their agents.
type Via string

// The ways through a sidecar. With any other, agents are called as Go values.
const (
	ViaJSON     Via = "http"
	ViaProtobuf Via = "protobuf"
)

// sidecars serves every agent's HTTP API on one loopback port, each under its own path.
type sidecars struct {
	url      string
	mux      *http.ServeMux
	server   *http.Server
	client   *connections
	encoding connect.ClientOption
}

func serveSidecars(via Via, fail func(error)) (*sidecars, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	codec := connect.WithProtoJSON()
	if via == ViaProtobuf {
		codec = connect.WithCodec(httpapi.BinaryCodec{})
	}
	s := &sidecars{
		url:      "http://" + listener.Addr().String(),
		mux:      http.NewServeMux(),
		client:   &connections{address: listener.Addr().String()},
		encoding: connect.WithClientOptions(codec, connect.WithAcceptCompression("gzip", nil, nil)),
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
	s.client.close()
	_ = s.server.Close() // The run is over, and nothing depends on it.
}
