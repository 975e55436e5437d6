package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// maxBytes limits a reply or a secret. An Agones reply repeats annotations, which may reach 256 KiB.
const maxBytes = 1 << 20

// Secrets is the folder whose files a Spec may name. They are read at each use, so they can be rotated.
type Secrets string

// Read returns a file without its outer white space. No name or link leads out of the folder.
func (s Secrets) Read(name string) ([]byte, error) {
	if s == "" {
		return nil, fmt.Errorf("cannot read %q: the coordinator was started without a secrets folder", name)
	}
	file, err := os.OpenInRoot(string(s), name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := readBounded(file, name)
	return bytes.TrimSpace(content), err
}

func readBounded(r io.Reader, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s is longer than %d bytes", what, maxBytes)
	}
	return content, err
}

// Client posts JSON to the endpoints of a Spec. It follows no redirect and uses no proxy.
type Client struct {
	secrets   Secrets
	endpoints map[string]Endpoint
	clients   map[string]*http.Client
}

// NewClient makes a Client for endpoints by region. It reads and dials nothing yet.
func NewClient(endpoints map[string]Endpoint, secrets Secrets) *Client {
	c := &Client{secrets: secrets, endpoints: endpoints, clients: map[string]*http.Client{}}
	for region, endpoint := range endpoints {
		c.clients[region] = &http.Client{
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
				DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
					config, err := c.tlsConfig(endpoint)
					if err != nil {
						return nil, err
					}
					// A dial outlives the request that began it, so it needs a limit of its own.
					dialer := tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: 10 * time.Second}}
					return dialer.DialContext(ctx, network, address)
				},
			},
		}
	}
	return c
}

func (c *Client) tlsConfig(e Endpoint) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CAFile != "" {
		roots, err := c.secrets.Read(e.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%s holds no PEM certificate", e.CAFile)
		}
	}
	if e.CertFile != "" {
		cert, certErr := c.secrets.Read(e.CertFile)
		key, keyErr := c.secrets.Read(e.KeyFile)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", e.CertFile, e.KeyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// StatusError is a reply whose status is not 2xx.
type StatusError struct {
	Code int
	// Message is the field of that name, if the reply was JSON.
	Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("status %d %.300q", e.Code, e.Message) }

// HasStatus reports whether the error is a reply with the given status.
func HasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// Post sends a body to a path under the region's URL, and decodes the answer into reply unless that is nil.
func (c *Client) Post(ctx context.Context, region, path string, header http.Header, body []byte, reply any) error {
	endpoint, ok := c.endpoints[region]
	if !ok {
		return fmt.Errorf("there is no endpoint for region %q", region)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if path != "" {
		req.URL.Path = strings.TrimSuffix(req.URL.Path, "/") + path
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	if endpoint.TokenFile != "" {
		token, err := c.secrets.Read(endpoint.TokenFile)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+string(token))
	}
	resp, err := c.clients[region].Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	content, err := readBounded(resp.Body, "the reply")
	switch {
	case err != nil:
		return err
	case resp.StatusCode/100 != 2:
		var failure struct{ Message string }
		_ = json.Unmarshal(content, &failure) // the status is enough
		return &StatusError{Code: resp.StatusCode, Message: failure.Message}
	case reply == nil:
		return nil
	}
	if err := json.Unmarshal(content, reply); err != nil {
		return fmt.Errorf("the reply is not the JSON expected: %w", err)
	}
	return nil
}

// Close drops the connections that are idle.
func (c *Client) Close() {
	for _, client := range c.clients {
		client.CloseIdleConnections()
	}
}
