// Package accesstest runs a real nats-server on loopback, from the configuration that package access writes.
package accesstest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NATS is a running server. Its URL is ClientURL().
type NATS struct {
	*server.Server
	// LogFile is written at the debug level.
	LogFile string

	options func() *server.Options
}

// Start changes only what nats-server's own flags can: the address, the folder and the log.
func Start(t testing.TB, conf string) *NATS {
	t.Helper()
	dir := t.TempDir()
	n := &NATS{LogFile: filepath.Join(dir, "nats.log")}
	n.options = func() *server.Options {
		opts, err := server.ProcessConfigFile(conf)
		Must(t, err)
		opts.Host, opts.Port, opts.StoreDir, opts.NoSigs = "127.0.0.1", server.RANDOM_PORT, dir, true
		opts.LogFile, opts.Debug = n.LogFile, true
		return opts
	}
	var err error
	n.Server, err = server.NewServer(n.options())
	Must(t, err)
	n.ConfigureLogger()
	n.Start()
	t.Cleanup(func() {
		n.Shutdown()
		n.WaitForShutdown()
	})
	if !n.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	return n
}

// Reload reads the configuration again, as SIGHUP does.
func (n *NATS) Reload() error { return n.ReloadOptions(n.options()) }

// Certificate writes a certificate for 127.0.0.1 that is its own authority, for a server or a client.
func Certificate(t testing.TB) (certFile, keyFile string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	Must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	Must(t, err)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "tls.pem")
		Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", key)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
