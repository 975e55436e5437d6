package cli

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/internal/access"
	"github.com/mustermm/muster/internal/access/accesstest"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const securedToken = "the-admin-token-7f3a"

// secured is a coordinator, a lobby and an arena as docs/security.md sets them up, with TLS, logging all they can.
// ana and ben have been told to go to the arena, and cat is waiting.
type secured struct {
	t                        *testing.T
	nats                     *accesstest.NATS
	dir, ca                  string
	worker, lobbyAt, arenaAt *running
	lobby, arena             api
	orders                   map[string]order
	// printed is the output of every command that has ended.
	printed bytes.Buffer
}

func startSecured(t *testing.T) *secured {
	t.Helper()
	cert, key := accesstest.Certificate(t)
	s := &secured{t: t, dir: t.TempDir(), ca: cert}
	s.run("credentials", "init", s.dir, "--tls-cert", cert, "--tls-key", key)
	s.nats = accesstest.Start(t, filepath.Join(s.dir, access.ServerFile))
	s.worker = launch(t, s.role("coordinator", filepath.Join(s.dir, access.CoordinatorFile), "--token", securedToken)...).awaitReady(t)
	s.lobbyAt = launch(t, s.role("lobby-agent", s.issue("eu.lobby-1"))...).awaitReady(t)
	s.arenaAt = launch(t, s.role("transit-agent", s.issue("arena-1"), "--id=arena-1", "--address=arena.test:7777")...).awaitReady(t)
	s.lobby, s.arena = s.lobbyAt.lobby(t), s.arenaAt.arena(t)
	s.arena.call("Poll", `{"waitSeconds":0}`)
	s.lobby.enqueue("duel", "ana", "ben")
	s.orders = s.lobby.orders("ana", "ben")
	s.lobby.enqueue("duel", "cat")
	return s
}

func (s *secured) run(args ...string) {
	s.t.Helper()
	out, err := command(s.t, args...).CombinedOutput()
	if s.printed.Write(out); err != nil {
		s.t.Fatalf("%q: %v: %s", args, err, out)
	}
}

func (s *secured) issue(id string) (creds string) {
	creds = filepath.Join(s.dir, id+".creds")
	s.run("credentials", "agent", "--signing-key", filepath.Join(s.dir, access.SigningKeyFile), "--id", id, "--out", creds, "--expires=1h")
	return creds
}

func (s *secured) role(name, creds string, more ...string) []string {
	return append([]string{
		name, "--listen", anyPort, "--log-level=debug", "--nats", s.nats.ClientURL(), "--nats-ca", s.ca, "--nats-creds", creds,
	}, more...)
}

func (s *secured) connect(creds string) *nats.Conn {
	nc, err := nats.Connect(s.nats.ClientURL(), nats.UserCredentials(creds), nats.RootCAs(s.ca), nats.Timeout(hang))
	accesstest.Must(s.t, err)
	s.t.Cleanup(nc.Close)
	return nc
}

// rawAgent speaks the wire protocol itself, with none of an agent's own checks.
type rawAgent struct {
	t       *testing.T
	id      string
	nc      *nats.Conn
	replies *nats.Subscription
}

func (s *secured) rawAgent(id string) rawAgent {
	nc := s.connect(s.issue(id))
	replies, err := nc.SubscribeSync(wire.InboxPrefix(id) + "1")
	accesstest.Must(s.t, err)
	return rawAgent{s.t, id, nc, replies}
}

func (r rawAgent) send(replyTo string, op *wirev1.Op) {
	data, err := (&wirev1.Call{SentAt: time.Now().UnixMilli(), Instance: 1, Ops: []*wirev1.Op{op}}).MarshalVT()
	accesstest.Must(r.t, err)
	accesstest.Must(r.t, r.nc.PublishRequest(wire.CallSubject(wire.AnyCoordinator, r.id), replyTo, data))
}

func (r rawAgent) ask(op *wirev1.Op) (*wirev1.Result, []byte) {
	r.t.Helper()
	r.send(r.replies.Subject, op)
	msg, err := r.replies.NextMsg(hang)
	accesstest.Must(r.t, err)
	var reply wirev1.Reply
	if err := reply.UnmarshalVT(msg.Data); err != nil || len(reply.Results) != 1 {
		r.t.Fatalf("%v: %v, %v", op, &reply, err)
	}
	return reply.Results[0], msg.Data
}

// secretOf is the part of an access code that is not the match's id.
func secretOf(o order) string { return strings.TrimPrefix(o.code, o.match)[1:] }

func TestServerCannotActOnAnothersTicketsOrMatch(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	match := s.orders["ana"].match
	ops := []*wirev1.Op{
		{Kind: &wirev1.Op_Admit{Admit: &musterv1.AdmitRequest{PlayerId: "ana", AccessCode: s.orders["ana"].code}}},
		{Kind: &wirev1.Op_LookMatch{LookMatch: &wirev1.LookMatch{MatchId: match, Roster: true}}},
		{Kind: &wirev1.Op_StartMatch{StartMatch: &musterv1.StartMatchRequest{MatchId: match}}},
		{Kind: &wirev1.Op_AbortMatch{AbortMatch: &musterv1.AbortMatchRequest{MatchId: match}}},
		{Kind: &wirev1.Op_EndMatch{EndMatch: &musterv1.EndMatchRequest{MatchId: match}}},
		{Kind: &wirev1.Op_ReleaseMatch{ReleaseMatch: &musterv1.ReleaseMatchRequest{MatchId: match}}},
		{Kind: &wirev1.Op_Vacate{Vacate: &wirev1.Vacate{MatchId: match, PlayerIds: []string{"ana"}}}},
		{Kind: &wirev1.Op_Rejoin{Rejoin: &wirev1.Rejoin{PlayerId: "ana"}}},
		{Kind: &wirev1.Op_ListTickets{ListTickets: &wirev1.ListTickets{}}},
	}
	for _, id := range []string{"ana", "cat"} {
		ops = append(ops,
			&wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{TicketId: id}}},
			&wirev1.Op{Kind: &wirev1.Op_Resume{Resume: &wirev1.Resume{TicketId: id}}},
			&wirev1.Op{Kind: &wirev1.Op_Answer{Answer: &wirev1.Answer{TicketId: id, MatchId: match}}},
			&wirev1.Op{Kind: &wirev1.Op_Travel{Travel: &wirev1.Travel{
				RouteId: match, TicketId: id, PlayerIds: []string{id}, Failure: musterv1.Reason_REASON_PLAYER_LEFT,
			}}},
			&wirev1.Op{Kind: &wirev1.Op_Enqueue{Enqueue: &musterv1.EnqueueRequest{TicketId: id, Mode: "duel", Players: []*musterv1.Player{{Id: id}}}}},
			&wirev1.Op{Kind: &wirev1.Op_Cancel{Cancel: &wirev1.Cancel{TicketId: id, Reason: musterv1.Reason_REASON_CANCELLED}}},
		)
	}
	for _, role := range []wirev1.Role{wirev1.Role_ROLE_LOBBY, wirev1.Role_ROLE_ARENA, wirev1.Role_ROLE_HALL} {
		other := s.rawAgent(role.String())
		register := &wirev1.Register{Role: role, Address: "other.test:1", Region: "default", Capacity: 1, First: true}
		if result, _ := other.ask(&wirev1.Op{Kind: &wirev1.Op_Register{Register: register}}); result.Error != nil {
			t.Fatalf("%s could not register: %v", role, result.Error)
		}
		for _, op := range ops {
			result, raw := other.ask(op)
			if link.Transient(wire.DecodeError(result.Error)) {
				t.Errorf("%s: %v was not judged: %v", role, op, result.Error)
			}
			if result.Admission != nil || result.Match.GetRoster() != nil || result.Route != nil || len(result.TicketIds) > 0 ||
				bytes.Contains(raw, []byte(secretOf(s.orders["ana"]))) || bytes.Contains(raw, []byte(secretOf(s.orders["ben"]))) {
				t.Errorf("%s: %v was answered with %v", role, op, result)
			}
		}
	}

	if state := s.lobby.call("GetTicket", `{"ticketId":"cat"}`).Ticket.State; state != "TICKET_STATE_QUEUED" {
		t.Errorf("the waiting ticket is %s", state)
	}
	if state := s.lobby.call("GetTicket", `{"ticketId":"ana"}`).Ticket.State; state == "TICKET_STATE_ARRIVED" {
		t.Error("another server admitted ana")
	}
	for player, o := range s.orders {
		if got := s.arena.admit(player, o).MatchID; got != match {
			t.Errorf("%s joined %q, not %q", player, got, match)
		}
	}
	s.lobby.awaitState("ARRIVED", "ana", "ben")
}

func TestCoordinatorRepliesOnlyIntoTheCallersInbox(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	admin, other := s.connect(filepath.Join(s.dir, access.CoordinatorFile)), s.rawAgent("other")
	// A status header makes nats.go treat a message specially, and must not upset the coordinator either.
	odd := &nats.Msg{Subject: wire.CallSubject(wire.AnyCoordinator, "other"), Header: nats.Header{"Status": {"503"}}}
	accesstest.Must(t, other.nc.PublishMsg(odd))
	look := &wirev1.Op{Kind: &wirev1.Op_LookServer{LookServer: &wirev1.LookServer{}}}

	for _, target := range []string{"$KV.muster.x", wire.InboxPrefix("arena-1") + "x", wire.InboxPrefix("other2") + "x", "muster.peer.news.x"} {
		watch, err := admin.SubscribeSync(target)
		accesstest.Must(t, err)
		accesstest.Must(t, admin.Flush())
		other.send(target, look)
		other.ask(look)
		accesstest.Must(t, admin.Flush())
		if n, _, _ := watch.Pending(); n > 0 {
			t.Errorf("the coordinator replied to %s", target)
		}
	}
	js, err := jetstream.New(admin)
	accesstest.Must(t, err)
	bucket, err := js.KeyValue(t.Context(), "muster")
	accesstest.Must(t, err)
	if entry, err := bucket.Get(t.Context(), "x"); err == nil {
		t.Errorf("the bucket holds %q", entry.Value())
	}
}

// fetch sends a body with POST, or none with GET. Headers come as names and values in turn.
func fetch(t *testing.T, url, body string, headers ...string) (status int, text string, header http.Header) {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	accesstest.Must(t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	accesstest.Must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	accesstest.Must(t, err)
	return resp.StatusCode, string(data), resp.Header
}

func TestNoSecretIsLoggedListedOrMeasured(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	ana, ben := s.orders["ana"], s.orders["ben"]
	shown := map[string]string{}
	list := func(when string) {
		admin := "http://" + s.worker.address(t, "admin")
		for method, body := range map[string]string{
			"GetConfig": `{}`, "GetStatus": `{"samples":true}`, "GetDemand": `{}`, "ListServers": `{}`, "ReadHistory": `{}`,
			"FindTickets": `{"playerId":"ana"}`, "FindMatch": `{"matchId":"` + ana.match + `"}`,
		} {
			url := admin + "/muster.v1.AdminService/" + method
			if status, _, _ := fetch(t, url, body, "Authorization", "Bearer "+securedToken+"x"); status != http.StatusUnauthorized {
				t.Errorf("%s with a wrong token: %d", method, status)
			}
			status, text, _ := fetch(t, url, body, "Authorization", "Bearer "+securedToken)
			if shown[method+" "+when] = text; status != http.StatusOK {
				t.Errorf("%s: %s", method, text)
			}
		}
		for _, address := range []string{s.worker.address(t, "admin"), s.lobbyAt.address(t, "lobby"), s.arenaAt.address(t, "transit")} {
			status, text, _ := fetch(t, "http://"+address+"/metrics", "", "Authorization", "Bearer "+securedToken)
			if shown["metrics of "+address+" "+when] = text; status != http.StatusOK {
				t.Errorf("metrics of %s: %d", address, status)
			}
		}
		_, shown["GetMatch "+when], _ = fetch(t, s.arena.url+"GetMatch", `{"matchId":"`+ana.match+`"}`)
		_, shown["GetTicket "+when], _ = fetch(t, s.lobby.url+"GetTicket", `{"ticketId":"ana"}`)
		_, shown["the arena's events "+when], _ = fetch(t, s.arena.url+"Poll", `{"waitSeconds":0}`)
	}
	list("on the way")

	s.lobby.call("ReportTeleport", `{"orderId":%q,"playerIds":["ana"],"result":"TELEPORT_RESULT_FAILED"}`, ana.id)
	for _, body := range []string{`{"playerId":"ben","accessCode":%q}`, `{"playerId":"ana","accessCode":%q,}`, `{"playerId":"ana","code":%q}`} {
		for _, server := range []api{s.arena, s.lobby} {
			r := server.try("Admit", body, ana.code)
			if shown["refusals"] += r.Message; r.Code == "" {
				t.Errorf("%s was admitted", body)
			}
		}
	}
	s.arena.admit("ana", ana)
	s.arena.admit("ben", ben)
	s.lobby.awaitState("ARRIVED", "ana", "ben")
	s.arena.call("StartMatch", `{"matchId":%q}`, ana.match)
	s.arena.call("EndMatch", `{"matchId":%q,"release":true}`, ana.match)
	s.lobby.call("Cancel", `{"ticketId":"cat"}`)
	eventually(t, "the history", func() bool {
		list("afterwards")
		return strings.Contains(shown["ReadHistory afterwards"], ana.match)
	})

	s.run("credentials", "revoke", s.dir, filepath.Join(s.dir, "arena-1.creds"))
	accesstest.Must(t, s.nats.Reload())
	eventually(t, "the revoked arena to be turned away", func() bool {
		log, err := os.ReadFile(s.nats.LogFile)
		shown["the log of NATS"] = string(log)
		return err == nil && bytes.Contains(log, []byte("authentication error"))
	})
	for name, process := range map[string]*running{"arena": s.arenaAt, "lobby": s.lobbyAt, "coordinator": s.worker} {
		process.kill(t)
		shown["the log of the "+name] = process.log.String() + process.stdout.String()
	}
	shown["the commands' output"] = s.printed.String()
	if log := shown["the log of the lobby"]; !strings.Contains(log, `"DEBUG"`) || !strings.Contains(log, "eu.lobby-1") {
		t.Errorf("the lobby did not log at the debug level, or did not take its id from its credentials: %s", log)
	}

	secrets := []string{securedToken, secretOf(ana), secretOf(ben)}
	seedOrJWT := regexp.MustCompile(`\bS[OAU][A-Z2-7]{56}\b|eyJ[\w-]+\.[\w-]+\.[\w-]+`)
	if creds, err := os.ReadFile(filepath.Join(s.dir, "arena-1.creds")); err != nil || len(seedOrJWT.FindAll(creds, -1)) != 2 {
		t.Fatalf("the pattern would miss a credential: %v", err)
	}
	for where, text := range shown {
		if seedOrJWT.MatchString(text) || slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
			t.Errorf("%s shows a secret: %s", where, text)
		}
	}
}

func TestPageOfAnotherOriginCannotDriveALoopbackAPI(t *testing.T) {
	t.Parallel()
	dev, lobby, arena := startDev(t, t.TempDir())
	lobby.enqueue("duel", "ana")
	admin := "http://" + dev.address(t, "admin") + "/muster.v1.AdminService/"
	for url, body := range map[string]string{
		lobby.url + "Cancel": `{"ticketId":"ana"}`, admin + "CancelTicket": `{"ticketId":"ana"}`, arena.url + "Poll": `{"waitSeconds":0}`,
	} {
		for name, headers := range map[string][]string{
			"a form":           {"Content-Type", "application/x-www-form-urlencoded", "Origin", "https://page.test", "Sec-Fetch-Site", "cross-site"},
			"an older browser": {"Origin", "https://page.test"},
			"another port":     {"Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"},
			"a sandboxed page": {"Origin", "null"},
			"a rebound name":   {"Host", "page.test", "Origin", "http://page.test", "Sec-Fetch-Site", "same-origin"},
		} {
			if status, text, header := fetch(t, url, body, headers...); status != http.StatusForbidden || header.Get("Access-Control-Allow-Origin") != "" {
				t.Errorf("%s from %s: %d %s", url, name, status, text)
			}
		}
	}
	// A GET needs no permission from the browser, so it must do nothing.
	if status, _, _ := fetch(t, lobby.url+`Cancel?encoding=json&message={"ticketId":"ana"}`, ""); status != http.StatusMethodNotAllowed {
		t.Errorf("a GET was answered with %d", status)
	}
	if state := lobby.call("GetTicket", `{"ticketId":"ana"}`).Ticket.State; state != "TICKET_STATE_QUEUED" {
		t.Errorf("the ticket is %s", state)
	}
}

func TestAgentRefusesCredentialsThatAreNotItsOwn(t *testing.T) {
	t.Parallel()
	s := &secured{t: t, dir: t.TempDir()}
	s.run("credentials", "init", s.dir)
	agent := []string{"lobby-agent", "--listen", anyPort, "--nats", accesstest.Start(t, filepath.Join(s.dir, access.ServerFile)).ClientURL()}
	refused(t, append(agent, "--id=b", "--nats-creds", s.issue("a")), `--id is "b"`, `the server "a"`)
	refused(t, append(agent, "--nats-creds", filepath.Join(s.dir, access.CoordinatorFile)), "not for an agent")
	refused(t, []string{"credentials", "init", s.dir}, "never overwritten")
}

func TestCloseStartsAnAgentsSoftShutdown(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	for role, agent := range map[string]*running{"lobby": s.lobbyAt, "transit": s.arenaAt} {
		s.run("close", role, "--agent", agent.address(t, role), "--deadline=10m")
	}
	for _, server := range []api{s.lobby, s.arena} {
		if _, events, _ := fetch(t, server.url+"Poll", `{"waitSeconds":0}`); !regexp.MustCompile(`"closing":.*"deadlineSeconds": ?(59|600)`).MatchString(events) {
			t.Errorf("the game was not told: %s", events)
		}
	}
	refused(t, []string{"close", "transit", "--agent", s.lobbyAt.address(t, "lobby")}, "close the agent at")
}
