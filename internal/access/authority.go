// Package access makes NATS credentials that confine each agent to its own subjects, and the nats-server
// configuration that enforces them. The server trusts a signature, not a list of users, so it need not
// hear of a new agent.
package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// The files that Init makes.
const (
	AuthorityFile   = "authority.key"
	SigningKeyFile  = "agents.key"
	CoordinatorFile = "coordinator.creds"
	SystemFile      = "system.creds"
	ServerFile      = "nats/nats.conf"
	AccountsFile    = "nats/accounts.conf"
)

// authority is the root of trust, which no running process needs.
type authority struct {
	Operator key `json:"operator"`
	Account  key `json:"account"`
	System   key `json:"system"`
}

// accounts is the part of nats-server's configuration that says whom to trust. The server reads JSON too.
type accounts struct {
	Operator string            `json:"operator"`
	System   string            `json:"system_account"`
	Resolver string            `json:"resolver"`
	Claims   map[string]string `json:"resolver_preload"`
}

// Init fills a folder, which must be new or empty, with everything that a cluster needs.
func Init(dir string, server Server) error {
	conf, err := server.render()
	if err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and credentials are never overwritten", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	a := authority{newKey(nkeys.PrefixByteOperator), newKey(nkeys.PrefixByteAccount), newKey(nkeys.PrefixByteAccount)}
	signer := a.newSigningKey()
	trust, err := a.accounts(signer)
	if err != nil {
		return err
	}
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := os.MkdirAll(filepath.Dir(at(ServerFile)), 0o700); err != nil {
		return err
	}
	return errors.Join(
		createJSON(at(AuthorityFile), a),
		createJSON(at(SigningKeyFile), signer),
		createJSON(at(AccountsFile), trust),
		create(at(ServerFile), conf),
		createUnconfined(at(CoordinatorFile), coordinatorRole, a.Account),
		createUnconfined(at(SystemFile), systemRole, a.System),
	)
}

func (a authority) newSigningKey() signingKey {
	return signingKey{Account: a.Account.public(), Key: newKey(nkeys.PrefixByteAccount)}
}

func (a authority) accounts(signer signingKey) (accounts, error) {
	operator := jwt.NewOperatorClaims(a.Operator.public())
	operator.Name, operator.SystemAccount = "muster", a.System.public()

	system := jwt.NewAccountClaims(a.System.public())
	system.Name = "SYS"

	account := jwt.NewAccountClaims(a.Account.public())
	account.Name = "muster"
	account.Limits.DisallowBearer = true
	account.Limits.JetStreamLimits = jwt.JetStreamLimits{
		MemoryStorage: jwt.NoLimit, DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit,
	}
	account.SigningKeys.AddScopedSigner(signer.scope())

	operatorJWT, operatorErr := operator.Encode(a.Operator)
	systemJWT, systemErr := system.Encode(a.Operator)
	accountJWT, accountErr := account.Encode(a.Operator)
	return accounts{
		Operator: operatorJWT, System: system.Subject, Resolver: "MEMORY",
		Claims: map[string]string{system.Subject: systemJWT, account.Subject: accountJWT},
	}, errors.Join(operatorErr, systemErr, accountErr)
}

func loadAuthority(dir string) (a authority, err error) {
	path := filepath.Join(dir, AuthorityFile)
	if err := readJSON(path, &a); err != nil {
		return a, err
	}
	if a.Operator.KeyPair == nil || a.Account.KeyPair == nil {
		return a, notOurs(path)
	}
	return a, nil
}

// IssueCoordinator makes another credentials file that can use the whole account, JetStream included.
func IssueCoordinator(dir, out string) error {
	a, err := loadAuthority(dir)
	if err != nil {
		return err
	}
	return createUnconfined(out, coordinatorRole, a.Account)
}

// AddSigningKey makes another key for agents' credentials. It works once NATS has reloaded AccountsFile.
func AddSigningKey(dir, out string) error {
	return amend(dir, func(a authority, account *jwt.AccountClaims) error {
		signer := a.newSigningKey()
		account.SigningKeys.AddScopedSigner(signer.scope())
		return createJSON(out, signer)
	})
}

// Revoke shuts out a user, or every agent that a signing key made, once NATS has reloaded AccountsFile.
// what is a public key, a credentials file or a signing key's file.
func Revoke(dir, what string) error {
	return amend(dir, func(a authority, account *jwt.AccountClaims) error {
		public, err := publicKeyOf(what, account.Subject)
		switch {
		case err != nil:
			return err
		case nkeys.IsValidPublicUserKey(public):
			account.RevokeAt(public, forever)
		case account.SigningKeys.Contains(public):
			account.SigningKeys.Remove(public)
		default:
			return fmt.Errorf("%s is not a signing key of the account %s", public, a.Account.public())
		}
		return nil
	})
}

func publicKeyOf(what, account string) (string, error) {
	if nkeys.IsValidPublicKey(what) {
		return what, nil
	}
	if signer, err := loadSigningKey(what); err == nil {
		return signer.Key.public(), nil
	}
	user, err := readUser(what)
	if err != nil {
		// The cause would quote the argument, which may be a seed that was pasted by mistake.
		return "", errors.New("give a public key, a credentials file or a signing key's file")
	}
	if user.Issuer != account && user.IssuerAccount != account {
		return "", fmt.Errorf("%s does not belong to the account %s", what, account)
	}
	return user.Subject, nil
}

// amend signs a changed account and replaces AccountsFile in one step.
func amend(dir string, change func(authority, *jwt.AccountClaims) error) (err error) {
	a, err := loadAuthority(dir)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, AccountsFile)
	// The draft is also a lock: two changes at once would lose one.
	draft, err := createExclusive(path + ".new")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_, _ = draft.Close(), os.Remove(draft.Name()) // The first error is the one to report.
		}
	}()

	var trust accounts
	if err := readJSON(path, &trust); err != nil {
		return err
	}
	account, err := jwt.DecodeAccountClaims(trust.Claims[a.Account.public()])
	if err != nil {
		return fmt.Errorf("%s lacks the account of %s: %w", path, AuthorityFile, err)
	}
	if err := change(a, account); err != nil {
		return err
	}
	if trust.Claims[account.Subject], err = account.Encode(a.Operator); err != nil {
		return err
	}
	if err := fill(draft, marshal(trust)); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
