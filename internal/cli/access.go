package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/mustermm/muster/internal/access"
)

type accessCommands struct {
	Credentials struct {
		Init        credentialsInitCmd        `cmd:"" help:"Make a cluster's keys, the coordinators' credentials and the NATS configuration."`
		Agent       credentialsAgentCmd       `cmd:"" help:"Make one agent's credentials. NATS needs no restart or reload."`
		Coordinator credentialsCoordinatorCmd `cmd:"" help:"Make more credentials for coordinators."`
		SigningKey  credentialsSigningKeyCmd  `cmd:"" help:"Make another key that signs agents' credentials."`
		Revoke      credentialsRevokeCmd      `cmd:"" help:"Shut out one user, or every agent of a signing key."`
	} `cmd:"" help:"Make and revoke NATS credentials."`
	Close closeCmd `cmd:"" help:"Start the soft shutdown of a local agent, without waiting for it."`
}

type credentialsInitCmd struct {
	Dir       string   `arg:"" help:"A new or empty folder."`
	Routes    []string `placeholder:"HOST:PORT" help:"Where each NATS node meets the others (default: a single server)."`
	TLSCert   string   `name:"tls-cert" placeholder:"PATH" help:"Turns TLS on: the certificate's path on the NATS machines."`
	TLSKey    string   `name:"tls-key" placeholder:"PATH" help:"Its key's path there."`
	TLSCA     string   `name:"tls-ca" placeholder:"PATH" help:"The path there of the certificates that sign the nodes' and the clients'."`
	TLSVerify bool     `name:"tls-verify" help:"Require a certificate from each client too."`
}

func (c *credentialsInitCmd) Run(out io.Writer) error {
	server := access.Server{Routes: c.Routes, CertFile: c.TLSCert, KeyFile: c.TLSKey, CAFile: c.TLSCA, VerifyClients: c.TLSVerify}
	if err := access.Init(c.Dir, server); err != nil {
		return err
	}
	fmt.Fprintf(out, "Made in %s:\n", c.Dir)
	for _, file := range [][2]string{
		{filepath.Dir(access.ServerFile) + "/", "for each NATS server"},
		{access.CoordinatorFile, "for the coordinators' --nats-creds"},
		{access.SigningKeyFile, "for muster credentials agent; keep it from the games"},
		{access.SystemFile, "for NATS' own monitoring tools"},
		{access.AuthorityFile, "needed only to revoke or add keys; keep it offline"},
	} {
		fmt.Fprintf(out, "  %-18s %s\n", file[0], file[1])
	}
	return nil
}

type credentialsAgentCmd struct {
	SigningKey string        `required:"" type:"existingfile" placeholder:"FILE" help:"A signing key, such as agents.key."`
	ID         string        `required:"" help:"The server that the credentials are for."`
	Out        string        `required:"" placeholder:"FILE" help:"A new file, for the agent's --nats-creds."`
	Expires    time.Duration `help:"How long they work (default: until revoked)."`
}

func (c *credentialsAgentCmd) Run(out io.Writer) error {
	public, err := access.IssueAgent(c.SigningKey, c.ID, c.Expires, c.Out)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Made credentials for %q. The public key that revokes them is %s\n", c.ID, public)
	return err
}

type authorityArg struct {
	Dir string `arg:"" type:"existingdir" help:"The folder that init made."`
}

func (a authorityArg) askForReload(out io.Writer) error {
	_, err := fmt.Fprintf(out, "To take effect, copy %s to every NATS server and send each SIGHUP.\n", filepath.Join(a.Dir, access.AccountsFile))
	return err
}

type credentialsCoordinatorCmd struct {
	Authority authorityArg `embed:""`
	Out       string       `required:"" placeholder:"FILE" help:"A new file, for the coordinators' --nats-creds."`
}

func (c *credentialsCoordinatorCmd) Run() error {
	return access.IssueCoordinator(c.Authority.Dir, c.Out)
}

type credentialsSigningKeyCmd struct {
	Authority authorityArg `embed:""`
	Out       string       `required:"" placeholder:"FILE" help:"A new file for the key."`
}

func (c *credentialsSigningKeyCmd) Run(out io.Writer) error {
	if err := access.AddSigningKey(c.Authority.Dir, c.Out); err != nil {
		return err
	}
	return c.Authority.askForReload(out)
}

type credentialsRevokeCmd struct {
	Authority authorityArg `embed:""`
	What      string       `arg:"" help:"A public key, a credentials file or a signing key's file."`
}

func (c *credentialsRevokeCmd) Run(out io.Writer) error {
	if err := access.Revoke(c.Authority.Dir, c.What); err != nil {
		return err
	}
	return c.Authority.askForReload(out)
}
