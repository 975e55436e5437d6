// Package remotetest runs stand-ins for Agones and for a webhook on loopback. The Agones ones follow
// the .proto, docs and source of Agones 1.57, and spell every name themselves.
package remotetest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/fleet/remote"
)

// Webhook is the kind of Host that is not Agones.
const Webhook = "webhook"

// Kinds are the ways in which a Host can be asked.
var Kinds = []string{remote.KubernetesAPI, remote.AllocatorService, Webhook}

// Fault is what goes wrong with a request.
type Fault int

// The faults.
const (
	None Fault = iota
	// LoseReply carries the request out, and then cuts the connection.
	LoseReply
	Hang
	Fail
	// Contend is Agones' answer to too many requests at once.
	Contend
)

// Host is one region's servers.
type Host struct {
	// Spec reaches the Host in region "default".
	Spec remote.Spec

	kind, secret string

	mu       sync.Mutex
	servers  []*server
	fault    Fault
	faults   int
	requests int
}

type server struct {
	name      string
	allocated bool
	labels    map[string]string
}

// New starts a Host without servers, and writes the files that its Spec names into dir.
func New(t testing.TB, kind, dir string) *Host {
	t.Helper()
	h := &Host{kind: kind, secret: rand.Text() + rand.Text()}
	write := func(content []byte) string {
		name := rand.Text()
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	listener := httptest.NewUnstartedServer(h)
	listener.Config.ErrorLog = log.New(io.Discard, "", 0)
	var endpoint remote.Endpoint
	switch kind {
	case remote.KubernetesAPI:
		endpoint.TokenFile = write([]byte(h.secret + "\n"))
	case remote.AllocatorService:
		cert, key := clientCertificate(t)
		endpoint.CertFile, endpoint.KeyFile = write(cert), write(key)
		listener.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
		listener.TLS.ClientCAs.AppendCertsFromPEM(cert)
	case Webhook:
		h.Spec.Webhook = &remote.WebhookSpec{SecretFile: write([]byte(h.secret + "\n"))}
	}
	if kind != Webhook {
		h.Spec.Agones = &remote.AgonesSpec{API: kind, Namespace: "games", Selectors: []map[string]string{{"agones.dev/fleet": "arena"}}}
	}
	listener.StartTLS()
	t.Cleanup(func() { listener.CloseClientConnections(); listener.Close() })
	endpoint.URL, endpoint.CAFile = listener.URL, write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw}))
	h.Spec.Regions = map[string]remote.Endpoint{"default": endpoint}
	return h
}

func clientCertificate(t testing.TB) (cert, key []byte) {
	t.Helper()
	must := func(der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	public, private, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
}

// Add makes a free server in the fleet "arena". The labels, which may be nil, can say otherwise.
func (h *Host) Add(name string, labels map[string]string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &server{name: name, labels: map[string]string{"agones.dev/fleet": "arena"}}
	maps.Copy(s.labels, labels)
	h.servers = append(h.servers, s)
}

// ShareSecret makes the Host accept another's secret, as the regions of one webhook do.
func (h *Host) ShareSecret(other *Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.secret = other.secret
}

// Break makes the next requests go wrong.
func (h *Host) Break(fault Fault, requests int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault, h.faults = fault, requests
}

// Requests counts those that have come.
func (h *Host) Requests() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.requests
}

// Held names the servers that are allocated and not released.
func (h *Host) Held() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.servers {
		if s.allocated && s.labels[matchLabel] != released {
			names = append(names, s.name)
		}
	}
	return names
}

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short body is refused as bad JSON
	status, reply, fault := h.serve(r, body)
	switch fault {
	case Hang:
		<-r.Context().Done()
	case LoseReply:
		panic(http.ErrAbortHandler)
	default:
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	}
}

func (h *Host) serve(r *http.Request, body []byte) (status int, reply string, fault Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.requests++; h.faults > 0 {
		h.faults--
		fault = h.fault
	}
	switch {
	case fault == Hang || fault == Fail:
		status, reply = http.StatusInternalServerError, `{"message":"broken"}`
	case r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json":
		status = http.StatusBadRequest
	case h.kind == remote.KubernetesAPI:
		status, reply = h.kubernetes(r, body, fault == Contend)
	case h.kind == remote.AllocatorService:
		status, reply = h.service(r, body, fault == Contend)
	default:
		status, reply = h.webhook(r, body)
	}
	return status, reply, fault
}
