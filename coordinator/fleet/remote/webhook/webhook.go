// Package webhook gets servers from any host that answers signed HTTP requests. docs/servers.md has the contract.
package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
)

const (
	timestampHeader = "Muster-Timestamp"
	signatureHeader = "Muster-Signature"
	minSecretBytes  = 32
	maxClockSkew    = 5 * time.Minute
)

// Call is the body of a request.
type Call struct {
	// Action is "allocate" or "release".
	Action string `json:"action"`
	Match  string `json:"matchId"`
	// Role is "arena" or "hall".
	Role   string `json:"role"`
	Region string `json:"region"`
	Mode   string `json:"mode,omitempty"`
	Build  string `json:"build,omitempty"`
	// Server is set in a release, if a reply named one.
	Server string `json:"serverId,omitempty"`
}

// Provider is a remote.Provider.
type Provider struct {
	spec    remote.WebhookSpec
	client  *remote.Client
	secrets remote.Secrets
}

// New makes a Provider from a checked spec.
func New(spec remote.WebhookSpec, client *remote.Client, secrets remote.Secrets) *Provider {
	return &Provider{spec: spec, client: client, secrets: secrets}
}

// Allocate implements remote.Provider.
func (p *Provider) Allocate(ctx context.Context, req remote.Request) (string, error) {
	var reply struct{ ServerID string }
	err := p.send(ctx, "allocate", req, "", &reply)
	if remote.HasStatus(err, http.StatusTooManyRequests) {
		return "", fleet.ErrNoServer
	}
	return reply.ServerID, err
}

// Release implements remote.Provider.
func (p *Provider) Release(ctx context.Context, req remote.Request, server string) error {
	return p.send(ctx, "release", req, server, nil)
}

func (p *Provider) send(ctx context.Context, action string, req remote.Request, server string, reply any) error {
	secret, err := p.secrets.Read(p.spec.SecretFile)
	if err != nil {
		return err
	}
	if len(secret) < minSecretBytes {
		return fmt.Errorf("%s must hold at least %d bytes", p.spec.SecretFile, minSecretBytes)
	}
	call := Call{Action: action, Match: req.Match, Role: "arena", Region: req.Region, Mode: req.Mode, Build: req.Build, Server: server}
	if req.Hall() {
		call.Role = "hall"
	}
	body, err := json.Marshal(call)
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	header := http.Header{
		timestampHeader: {timestamp}, signatureHeader: {sign(secret, timestamp, body)},
		"Idempotency-Key": {action + "-" + req.Match},
	}
	return p.client.Post(ctx, req.Region, "", header, body, reply)
}

func sign(secret []byte, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	return fmt.Sprintf("v1=%x", mac.Sum(nil))
}

// Verify is for a webhook written in Go. It checks that a request was signed with the secret, within five minutes of now.
func Verify(secret []byte, header http.Header, body []byte, now time.Time) error {
	timestamp := header.Get(timestampHeader)
	if !hmac.Equal([]byte(header.Get(signatureHeader)), []byte(sign(secret, timestamp, body))) {
		return errors.New("the signature is wrong")
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > maxClockSkew {
		return fmt.Errorf("the timestamp is not within %s of now", maxClockSkew)
	}
	return nil
}
