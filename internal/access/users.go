package access

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/mustermm/muster/internal/wire"
)

// A role is a tag in a user's claims. It only lets a process explain a mix-up; NATS pays it no heed.
const (
	agentRole       = "muster:agent"
	coordinatorRole = "muster:coordinator"
	systemRole      = "muster:system"
)

// Limits on one connection of an agent, which uses two subscriptions and keeps a call within wire.MaxCallBytes.
const (
	MaxSubscriptions = 8
	MaxPayload       = 1 << 20
)

// forever ends a revocation, which covers claims issued up to then. The issuer's clock may be ahead of ours.
var forever = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// signingKey is all that it takes to make an agent's credentials.
type signingKey struct {
	Account string `json:"account"`
	Key     key    `json:"signing_key"`
}

func loadSigningKey(path string) (s signingKey, err error) {
	if err := readJSON(path, &s); err != nil {
		return s, err
	}
	if s.Key.KeyPair == nil || !nkeys.IsValidPublicAccountKey(s.Account) {
		return s, notOurs(path)
	}
	return s, nil
}

// scope is what NATS grants to every user that the key signs. It is part of the account, so whoever holds
// the key cannot grant more.
func (s signingKey) scope() *jwt.UserScope {
	scope := jwt.NewUserScope()
	scope.Key, scope.Role = s.Key.public(), "agent"
	scope.Template.Pub.Allow, scope.Template.Sub.Allow = agentSubjects()
	scope.Template.Subs, scope.Template.Payload = MaxSubscriptions, MaxPayload
	scope.Template.AllowedConnectionTypes = jwt.StringList{jwt.ConnectionTypeStandard}
	return scope
}

// agentSubjects are templates, in which NATS puts the user's name. That is the agent's token.
func agentSubjects() (publish, subscribe jwt.StringList) {
	// The wire package escapes what it is given, so it gets plain words, which are swapped afterwards.
	const coordinator, server = "COORDINATOR", "SERVER"
	template := strings.NewReplacer(coordinator, "*", server, "{{name()}}").Replace
	return jwt.StringList{template(wire.CallSubject(coordinator, server)), template(wire.BeatSubject(server))},
		jwt.StringList{template(wire.HintSubject(server)), template(wire.InboxPrefix(server) + "*")}
}

// IssueAgent writes one agent's credentials, and returns the public key that revokes them.
// A lifetime of zero means no expiry.
func IssueAgent(signingKeyFile, id string, lifetime time.Duration, out string) (public string, err error) {
	if err := wire.CheckID("id", id); err != nil {
		return "", err
	}
	if lifetime != 0 && lifetime < time.Second {
		return "", fmt.Errorf("the lifetime must be at least 1s, not %s", lifetime)
	}
	signer, err := loadSigningKey(signingKeyFile)
	if err != nil {
		return "", err
	}
	user := newKey(nkeys.PrefixByteUser)
	claims := jwt.NewUserClaims(user.public())
	claims.SetScoped(true)
	claims.Name, claims.IssuerAccount = wire.Token(id), signer.Account
	claims.Tags.Add(agentRole)
	if lifetime != 0 {
		claims.Expires = time.Now().Add(lifetime).Unix()
	}
	return user.public(), createCreds(out, claims, user, signer.Key)
}

func createUnconfined(out, role string, account key) error {
	user := newKey(nkeys.PrefixByteUser)
	claims := jwt.NewUserClaims(user.public())
	claims.Name = role
	claims.Tags.Add(role)
	return createCreds(out, claims, user, account)
}

func createCreds(out string, claims *jwt.UserClaims, user, issuer key) error {
	token, err := claims.Encode(issuer)
	if err != nil {
		return err
	}
	seed, err := user.Seed()
	if err != nil {
		return err
	}
	creds, err := jwt.FormatUserConfig(token, seed)
	if err != nil {
		return err
	}
	return create(out, creds)
}

func readUser(credsFile string) (*jwt.UserClaims, error) {
	creds, err := os.ReadFile(credsFile)
	if err != nil {
		return nil, err
	}
	token, parseErr := jwt.ParseDecoratedJWT(creds)
	user, decodeErr := jwt.DecodeUserClaims(token)
	if errors.Join(parseErr, decodeErr) != nil {
		return nil, fmt.Errorf("%s is not a NATS credentials file", credsFile)
	}
	return user, nil
}

// AgentID returns the id that an agent must use with a credentials file, given the one that it was told, if
// any. NATS would drop the calls of any other id, and they would only time out. With no file, or one that
// was made some other way, the id is returned as it is.
func AgentID(credsFile, id string) (string, error) {
	if credsFile == "" {
		return id, nil
	}
	user, err := readUser(credsFile)
	if err != nil {
		return "", err
	}
	own, named := wire.ParseToken(user.Name)
	switch expiry := time.Unix(user.Expires, 0); {
	case user.Expires != 0 && time.Now().After(expiry):
		return "", fmt.Errorf("%s expired at %s", credsFile, expiry.UTC().Format(time.RFC3339))
	case user.Tags.Contains(coordinatorRole) || user.Tags.Contains(systemRole):
		return "", fmt.Errorf("%s is not for an agent, and must not be on a game server; use muster credentials agent", credsFile)
	case !user.Tags.Contains(agentRole) || !named:
		return id, nil
	case id != "" && id != own:
		return "", fmt.Errorf("--id is %q, but %s is for the server %q", id, credsFile, own)
	}
	return own, nil
}
