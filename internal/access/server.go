package access

import (
	"bytes"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"text/template"
)

// Server is what varies in nats-server's configuration. Its paths are those on the NATS machines.
type Server struct {
	// Routes is the host:port at which each node of a cluster meets the others. Empty means one server.
	Routes []string
	// CertFile and KeyFile turn TLS on, for clients and between nodes.
	CertFile, KeyFile string
	// CAFile signs the nodes' certificates, and the clients' if VerifyClients is set.
	CAFile        string
	VerifyClients bool
}

//go:embed nats.conf.tmpl
var serverText string

var serverTemplate = template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(serverText))

func (s Server) render() ([]byte, error) {
	switch {
	case (s.CertFile == "") != (s.KeyFile == ""):
		return nil, errors.New("a TLS certificate and its key go together")
	case s.CertFile == "" && (s.CAFile != "" || s.VerifyClients):
		return nil, errors.New("verifying certificates needs a TLS certificate and its key")
	case s.CertFile != "" && s.CAFile == "" && (s.VerifyClients || len(s.Routes) > 0):
		return nil, errors.New("TLS needs a CA file to verify clients or other nodes")
	case len(s.Routes) == 1 || len(s.Routes) == 2:
		return nil, errors.New("routes: a cluster needs at least 3 nodes to survive the loss of one")
	}
	view := struct {
		Server
		RoutePort, RoutePassword string
		RouteURLs                []string
	}{Server: s, RoutePassword: "r" + rand.Text()}
	for _, route := range s.Routes {
		host, port, _ := net.SplitHostPort(route)
		if u, err := url.Parse("nats://" + route); err != nil || u.Host != route || host == "" || port == "" {
			return nil, fmt.Errorf("routes: %q must look like nats-1:6222", route)
		}
		if view.RoutePort != "" && port != view.RoutePort {
			return nil, errors.New("routes: every node must use the same port, because they share one file")
		}
		view.RoutePort = port
		view.RouteURLs = append(view.RouteURLs, "nats://route:"+view.RoutePassword+"@"+route)
	}
	var conf bytes.Buffer
	err := serverTemplate.Execute(&conf, view)
	return conf.Bytes(), err
}
