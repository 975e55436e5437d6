package access

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/mustermm/muster/internal/access/accesstest"
	"github.com/mustermm/muster/internal/wire"
)

// hang is how long a test waits for what should take a moment.
const hang = time.Minute

var must = accesstest.Must

type cluster struct {
	*accesstest.NATS
	t   *testing.T
	dir string
	tls []nats.Option
}

func start(t *testing.T, server Server, tls ...nats.Option) *cluster {
	t.Helper()
	dir := t.TempDir()
	must(t, Init(dir, server))
	return &cluster{accesstest.Start(t, filepath.Join(dir, ServerFile)), t, dir, tls}
}

// withAndWithoutTLS runs a test on each form of the configuration.
func withAndWithoutTLS(t *testing.T, test func(*testing.T, *cluster)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { test(t, start(t, Server{})) })
	t.Run("TLS", func(t *testing.T) {
		cert, key := accesstest.Certificate(t)
		test(t, start(t, Server{CertFile: cert, KeyFile: key}, nats.RootCAs(cert)))
	})
}

func (c *cluster) file(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) issue(signingKey, id string, lifetime time.Duration) (creds string) {
	c.t.Helper()
	creds = filepath.Join(c.t.TempDir(), "agent.creds")
	_, err := IssueAgent(c.file(signingKey), id, lifetime, creds)
	must(c.t, err)
	return creds
}

type client struct {
	*nats.Conn
	t      *testing.T
	closed chan struct{}
}

func (c *cluster) try(creds string) (client, error) {
	closed := make(chan struct{})
	nc, err := nats.Connect(c.ClientURL(), append(c.tls,
		nats.UserCredentials(creds), nats.NoReconnect(), nats.Timeout(hang),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
		nats.ClosedHandler(func(*nats.Conn) { close(closed) }),
	)...)
	if err == nil {
		c.t.Cleanup(nc.Close)
	}
	return client{nc, c.t, closed}, err
}

func (c *cluster) connect(creds string) client {
	c.t.Helper()
	nc, err := c.try(creds)
	must(c.t, err)
	return nc
}

func (c *cluster) agent(id string) client { return c.connect(c.issue(SigningKeyFile, id, 0)) }
func (c *cluster) coordinator() client    { return c.connect(c.file(CoordinatorFile)) }

func (c *cluster) shutsOut(creds string) {
	c.t.Helper()
	if _, err := c.try(creds); !errors.Is(err, nats.ErrAuthorization) {
		c.t.Errorf("connecting gave %v, not a refusal", err)
	}
}

func (c client) listen(subject string) *nats.Subscription {
	c.t.Helper()
	sub, err := c.SubscribeSync(subject)
	must(c.t, errors.Join(err, c.Flush()))
	return sub
}

func (c client) send(msg *nats.Msg) {
	c.t.Helper()
	must(c.t, errors.Join(c.PublishMsg(msg), c.Flush()))
}

// wasDenied relies on the server's error coming before its answer to the last flush.
func (c client) wasDenied(subject string) {
	c.t.Helper()
	if err := c.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), strconv.Quote(subject)) {
		c.t.Errorf("%s was not denied; the last error is %v", subject, err)
	}
}

// heard lists the subjects that a subscription has been sent so far.
func (c client) heard(sub *nats.Subscription) (subjects []string) {
	c.t.Helper()
	must(c.t, c.Flush())
	for {
		msg, err := sub.NextMsg(0)
		if err != nil {
			return subjects
		}
		subjects = append(subjects, msg.Subject)
	}
}

func (c client) awaitClose() {
	c.t.Helper()
	select {
	case <-c.closed:
	case <-time.After(hang):
		c.t.Fatal("the server kept the connection")
	}
}

// Ids that would widen a permission if they were not escaped, or if case were lost.
var awkwardIDs = []string{"a", "B", "*", ">", "b.x", "b b", "{{name()}}", "é", strings.Repeat(".", wire.MaxIDBytes)}

func TestAgentUsesItsOwnSubjectsAndNobodyElses(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, c *cluster) {
		coordinator := c.coordinator()
		everything := coordinator.listen("muster.>")
		for _, id := range awkwardIDs {
			a := c.agent(id)
			for _, subject := range []string{
				wire.HintSubject("b"), wire.InboxPrefix("b") + "*", wire.InboxPrefix("b") + "1", wire.AllBeats,
				wire.AllCalls(wire.AnyCoordinator), wire.CallSubject("any", "b"), "muster.hint.*", "muster.inbox.*.*",
				"muster.>", "muster.peer.news.*", "muster.queue.>", "_INBOX.>", "$KV.>", "$JS.>", "$SYS.>", ">",
			} {
				a.listen(subject)
				a.wasDenied(subject)
			}
			// Joining the coordinators' queue group would take a share of everyone's calls.
			_, err := a.QueueSubscribeSync(wire.AllCalls(wire.AnyCoordinator), "coordinators")
			must(t, errors.Join(err, a.Flush()))
			a.wasDenied(wire.AllCalls(wire.AnyCoordinator))

			for _, subject := range []string{
				wire.CallSubject("any", "b"), wire.CallSubject("any", id) + ".b", wire.BeatSubject("b"), wire.HintSubject("b"),
				wire.InboxPrefix("b") + "1", "muster.peer.news.x", "muster.queue.x", "_INBOX.x",
			} {
				a.send(&nats.Msg{Subject: subject})
				a.wasDenied(subject)
			}
			if got := coordinator.heard(everything); len(got) > 0 {
				t.Errorf("%q reached %q", id, got)
			}

			hints, replies := a.listen(wire.HintSubject(id)), a.listen(wire.InboxPrefix(id)+"*")
			a.send(&nats.Msg{Subject: wire.CallSubject("c.1", id)})
			a.send(&nats.Msg{Subject: wire.BeatSubject(id)})
			if got := coordinator.heard(everything); len(got) != 2 {
				t.Errorf("of a call and a beat from %q, the coordinator heard %q", id, got)
			}
			for _, server := range []string{id, "b"} {
				coordinator.send(&nats.Msg{Subject: wire.HintSubject(server)})
				coordinator.send(&nats.Msg{Subject: wire.InboxPrefix(server) + "1"})
			}
			if got := append(a.heard(hints), a.heard(replies)...); len(got) != 2 {
				t.Errorf("of its hint and its reply, %q heard %q", id, got)
			}
			coordinator.heard(everything)
		}
	})
}

func TestAgentCannotTouchAStreamABucketOrTheServer(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, c *cluster) {
		js, err := jetstream.New(c.coordinator().Conn)
		must(t, err)
		bucket, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"})
		must(t, err)
		revision, err := bucket.PutString(t.Context(), "key", "secret")
		must(t, err)

		a := c.agent("a")
		inbox := wire.InboxPrefix("a") + "1"
		replies := a.listen(inbox)
		for _, subject := range []string{
			"$KV.b.key", "$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.PURGE.KV_b", "$JS.API.STREAM.DELETE.KV_b",
			"$JS.API.STREAM.CREATE.mine", "$JS.API.DIRECT.GET.KV_b.$KV.b.key", "$JS.API.CONSUMER.CREATE.KV_b", "$JS.ACK.KV_b.c.1.1.1.1.0",
			"$SYS.REQ.USER.INFO", "$SYS.REQ.ACCOUNT.PING.CONNZ", "$SYS.REQ.SERVER.PING", "$SYS.REQ.CLAIMS.UPDATE",
		} {
			a.send(&nats.Msg{Subject: subject, Reply: inbox, Header: nats.Header{"Nats-Rollup": {"all"}}})
			a.wasDenied(subject)
		}
		if got := a.heard(replies); len(got) > 0 {
			t.Errorf("the agent got answers: %q", got)
		}

		// Nothing listens to these calls, so the server itself answers them, and traces them if asked.
		b := c.agent("b")
		others := b.listen(wire.InboxPrefix("b") + "*")
		for _, target := range []string{"$KV.b.key", wire.InboxPrefix("b") + "1"} {
			a.send(&nats.Msg{Subject: wire.CallSubject("nobody", "a"), Reply: target})
			a.send(&nats.Msg{Subject: wire.CallSubject("nobody", "a"), Header: nats.Header{"Nats-Trace-Dest": {target}}})
			a.wasDenied(target)
		}
		if got := b.heard(others); len(got) > 0 {
			t.Errorf("an answer was bounced to %q", got)
		}
		if next, err := bucket.Update(t.Context(), "key", nil, revision); err != nil || next != revision+1 {
			t.Errorf("the bucket was written: %d, %v", next, err)
		}
	})
}

func TestAgentsConnectionIsLimited(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, c *cluster) {
		a := c.agent("a")
		for i := range MaxSubscriptions {
			a.listen(wire.InboxPrefix("a") + strconv.Itoa(i))
		}
		must(t, a.LastError())
		a.listen(wire.HintSubject("a"))
		if err := a.LastError(); !errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
			t.Errorf("one subscription too many gave %v", err)
		}
		a.send(&nats.Msg{Subject: wire.BeatSubject("a"), Data: make([]byte, wire.MaxCallBytes)})
	})
}

func TestPayloadLimitHoldsWhenTheServersIsRaised(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, Init(dir, Server{}))
	conf := filepath.Join(dir, "nats", "larger.conf")
	must(t, os.WriteFile(conf, []byte("include nats.conf\nmax_payload: 8MB\n"), 0o600))
	c := &cluster{NATS: accesstest.Start(t, conf), t: t, dir: dir}
	a := c.agent("a")
	must(t, a.Flush())
	if a.MaxPayload() != MaxPayload || c.coordinator().MaxPayload() <= MaxPayload {
		t.Errorf("the agent may send %d bytes", a.MaxPayload())
	}
}

func TestSigningKeyCannotGrantMoreThanAnAgentHas(t *testing.T) {
	t.Parallel()
	c := start(t, Server{})
	signer, err := loadSigningKey(c.file(SigningKeyFile))
	must(t, err)
	forge := func(change func(*jwt.UserClaims)) string {
		user := newKey(nkeys.PrefixByteUser)
		claims := jwt.NewUserClaims(user.public())
		claims.SetScoped(true)
		claims.Name, claims.IssuerAccount = "a", signer.Account
		change(claims)
		creds := filepath.Join(t.TempDir(), "forged.creds")
		must(t, createCreds(creds, claims, user, signer.Key))
		return creds
	}
	c.shutsOut(forge(func(u *jwt.UserClaims) { u.Pub.Allow.Add(">") }))
	c.shutsOut(forge(func(u *jwt.UserClaims) { u.SetScoped(false) }))
	c.shutsOut(forge(func(u *jwt.UserClaims) { u.IssuerAccount = c.SystemAccount().Name }))
	for _, name := range []string{">", "*", ""} {
		a := c.connect(forge(func(u *jwt.UserClaims) { u.Name = name }))
		a.send(&nats.Msg{Subject: "$JS.API.INFO"})
		a.wasDenied("$JS.API.INFO")
		a.listen("$KV.>")
		a.wasDenied("$KV.>")
	}
}

func TestStrangersAreShutOut(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, c *cluster) {
		if _, err := nats.Connect(c.ClientURL(), c.tls...); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("no credentials gave %v", err)
		}
		other := t.TempDir()
		must(t, Init(other, Server{}))
		c.shutsOut(filepath.Join(other, CoordinatorFile))
	})
}

func TestTLSIsVerifiedBothWays(t *testing.T) {
	t.Parallel()
	cert, key := accesstest.Certificate(t)
	otherCert, otherKey := accesstest.Certificate(t)
	c := start(t, Server{CertFile: cert, KeyFile: key, CAFile: cert, VerifyClients: true})
	for name, tls := range map[string][]nats.Option{
		"an unknown server": {nats.RootCAs(otherCert), nats.ClientCert(cert, key)},
		"an unknown client": {nats.RootCAs(cert), nats.ClientCert(otherCert, otherKey)},
		"no certificate":    {nats.RootCAs(cert)},
	} {
		c.tls = tls
		if _, err := c.try(c.file(CoordinatorFile)); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	c.tls = []nats.Option{nats.RootCAs(cert), nats.ClientCert(cert, key)}
	c.coordinator()
}

func TestRevokingCutsOffOneUserAndNoOther(t *testing.T) {
	t.Parallel()
	c := start(t, Server{})
	stolen, byKey := c.issue(SigningKeyFile, "a", 0), filepath.Join(t.TempDir(), "b.creds")
	public, err := IssueAgent(c.file(SigningKeyFile), "b", 0, byKey)
	must(t, err)
	thief, bystander, old := c.connect(stolen), c.agent("c"), c.coordinator()
	must(t, IssueCoordinator(c.dir, c.file("next.creds")))
	next := c.connect(c.file("next.creds"))

	must(t, errors.Join(Revoke(c.dir, stolen), Revoke(c.dir, public), Revoke(c.dir, c.file(CoordinatorFile)), c.Reload()))
	thief.awaitClose()
	old.awaitClose()
	c.shutsOut(stolen)
	c.shutsOut(byKey)
	bystander.listen("$KV.>")
	bystander.wasDenied("$KV.>")
	c.agent("a")
	js, err := jetstream.New(next.Conn)
	must(t, err)
	_, err = js.AccountInfo(t.Context())
	must(t, err)
}

func TestSigningKeyCanBeReplaced(t *testing.T) {
	t.Parallel()
	c := start(t, Server{})
	oldCreds := c.issue(SigningKeyFile, "a", 0)
	old := c.connect(oldCreds)
	must(t, errors.Join(AddSigningKey(c.dir, c.file("next.key")), c.Reload()))
	next := c.connect(c.issue("next.key", "b", 0))
	must(t, old.Flush())

	must(t, errors.Join(Revoke(c.dir, c.file(SigningKeyFile)), c.Reload()))
	old.awaitClose()
	c.shutsOut(oldCreds)
	c.shutsOut(c.issue(SigningKeyFile, "c", 0))
	next.listen(wire.HintSubject("a"))
	next.wasDenied(wire.HintSubject("a"))
}

func TestExpiryEndsTheConnection(t *testing.T) {
	t.Parallel()
	c := start(t, Server{})
	creds := c.issue(SigningKeyFile, "a", 3*time.Second)
	c.connect(creds).awaitClose()
	if _, err := AgentID(creds, ""); err == nil || !strings.Contains(err.Error(), "expired at") {
		t.Errorf("AgentID gave %v", err)
	}
	if log, err := os.ReadFile(c.LogFile); err != nil || !bytes.Contains(log, []byte("Authentication Expired")) {
		t.Errorf("NATS closed it for another reason: %v: %s", err, log)
	}
}
