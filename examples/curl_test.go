package examples

import (
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var (
	curlLine    = regexp.MustCompile(`(?m)^curl \$(\w+/\w+) .*$`)
	assignment  = regexp.MustCompile(`(?m)^(LOBBY|ARENA)=.*$`)
	placeholder = regexp.MustCompile(`"(\w*CODE|MATCH|ORDER|CURSOR|FENCE|TOKEN)"`)
)

func read(path string) string { return string(must(os.ReadFile(path))) }

// reader types the curl lines of a page into a shell, beside a `muster dev` of its own.
type reader struct {
	t       *testing.T
	lines   [][]string // each line, and its call: LOBBY/Poll
	prelude string
	values  map[string]string // by placeholder
}

func newReader(t *testing.T, page string, devFlags ...string) *reader {
	t.Helper()
	need(t, "curl")
	text, dev := read("../docs/"+page), startDev(t, devFlags...)
	ports := strings.NewReplacer("localhost:7451", dev["lobby"], "localhost:7452", dev["transit"])
	prelude := ports.Replace(strings.Join(assignment.FindAllString(read("../docs/api.md")+text, -1), "\n"))
	r := &reader{t, curlLine.FindAllStringSubmatch(text, -1), prelude, map[string]string{}}
	if n := strings.Count(text, "\ncurl "); n == 0 || n != len(r.lines) || strings.Contains(prelude, "localhost") {
		t.Fatalf("%s has %d curl lines, of which %d can be run, after:\n%s", page, n, len(r.lines), prelude)
	}
	return r
}

type failure struct{ Code, Message string }

type reply struct {
	failure
	Cursor, Fence string
	Ticket        struct{ State string }
	Results       []struct{ Error failure }
	Events        []struct {
		ReadyCheck struct{ MatchID string }
		Teleport   struct {
			OrderID, MatchID string
			Players          []struct{ ID, AccessCode string }
		}
	}
}

// run wants the line to succeed, or to be refused with this code. It keeps what later lines may need.
func (r *reader) run(line, code string) (got reply) {
	r.t.Helper()
	typed := placeholder.ReplaceAllStringFunc(line, func(quoted string) string {
		value := r.values[strings.Trim(quoted, `"`)]
		if value == "" {
			r.t.Fatalf("no reply gave %s for: %s", quoted, line)
		}
		return `"` + value + `"`
	})
	shell := exec.CommandContext(r.t.Context(), "sh", "-c", r.prelude+"\n"+typed)
	shell.Env = []string{"PATH=" + os.Getenv("PATH")}
	out, err := shell.Output()
	err = cmp.Or(err, json.Unmarshal(out, &got))
	for _, result := range got.Results {
		got.failure = cmp.Or(got.failure, result.Error)
	}
	if err != nil || got.Code != code {
		r.t.Fatalf("%s\nwant code %q, got: %s (%v)", line, code, out, err)
	}
	r.values["CURSOR"], r.values["FENCE"] = cmp.Or(got.Cursor, r.values["CURSOR"]), cmp.Or(got.Fence, r.values["FENCE"])
	for _, event := range got.Events {
		r.values["MATCH"] = cmp.Or(event.ReadyCheck.MatchID, r.values["MATCH"])
		order, suffix := event.Teleport, "_HOME_CODE"
		if order.MatchID != "" {
			r.values["MATCH"], r.values["ORDER"], suffix = order.MatchID, order.OrderID, "_CODE"
		}
		for _, player := range order.Players {
			r.values[strings.ToUpper(player.ID)+suffix] = player.AccessCode
		}
	}
	return got
}

// poll repeats a Poll until it has given these placeholders, since a test types faster than a person.
func (r *reader) poll(line string, names ...string) {
	r.t.Helper()
	unknown := func(name string) bool { return r.values[name] == "" }
	r.run(line, "")
	for deadline := time.Now().Add(hang); slices.ContainsFunc(names, unknown); r.run(line, "") {
		if time.Now().After(deadline) {
			r.t.Fatalf("%s never gave %q", line, names)
		}
	}
}

func TestIntegrationGuideWorksFromTopToBottom(t *testing.T) {
	t.Parallel()
	r := newReader(t, "integration.md")
	for i, line := range r.lines {
		if !strings.HasSuffix(line[1], "/Poll") {
			r.run(line[0], "")
			continue
		}
		var needed []string
		for _, later := range r.lines[i+1:] {
			if strings.HasSuffix(later[1], "/Poll") {
				break
			}
			for _, found := range placeholder.FindAllStringSubmatch(later[0], -1) {
				needed = append(needed, found[1])
			}
		}
		r.poll(line[0], needed...)
	}
	if got := r.run(`curl $LOBBY/GetTicket -d '{"ticketId":"t1"}'`, ""); got.Ticket.State != "TICKET_STATE_ARRIVED" {
		t.Errorf("ana's ticket is %s", got.Ticket.State)
	}
}

// take removes the page's next line for a call.
func (r *reader) take(call string) string {
	r.t.Helper()
	i := slices.IndexFunc(r.lines, func(line []string) bool { return line[1] == call })
	if i < 0 {
		r.t.Fatalf("the page has no line left for %s", call)
	}
	line := r.lines[i][0]
	r.lines = slices.Delete(r.lines, i, i+1)
	return line
}

func (r *reader) succeed(calls ...string) {
	r.t.Helper()
	for _, call := range calls {
		r.run(r.take(call), "")
	}
}

// The reference is sorted by topic, so this takes its lines in the order of a match's life.
func TestEveryCurlLineOfTheReferenceWorks(t *testing.T) {
	t.Parallel()
	r := newReader(t, "api.md")
	r.succeed("LOBBY/ReportPresence", "LOBBY/ReportPresence", "LOBBY/Enqueue", "LOBBY/GetQueues")
	r.succeed("ARENA/Register", "LOBBY/Register", "LOBBY/EnqueueBatch")
	r.poll(r.take("LOBBY/Poll"), "ANA_CODE", "BEN_CODE")
	r.values["CODE"], r.values["TOKEN"] = r.values["ANA_CODE"], "not-a-proof"
	r.succeed("LOBBY/GetTicket", "LOBBY/GetTicketBatch", "LOBBY/AnswerReadyCheck", "LOBBY/ReportTeleport")
	r.succeed("ARENA/Admit", "ARENA/AdmitBatch", "ARENA/GetMatch", "ARENA/StartMatch", "ARENA/StartMatchBatch")
	r.succeed("LOBBY/Cancel", "LOBBY/CancelBatch", "LOBBY/AcquireSession", "LOBBY/ReleaseSession")
	// These are understood and refused: dev has no backfill, no rejoin keys, no migration, and no close that lasts.
	for _, call := range []string{"ARENA/Backfill", "LOBBY/Rejoin", "LOBBY/Migrate", "LOBBY/Stopped"} {
		r.run(r.take(call), "failed_precondition")
	}
	r.succeed("ARENA/EndMatch", "ARENA/EndMatchBatch", "ARENA/ReleaseMatch")

	r.values = map[string]string{}
	r.run(`curl $LOBBY/EnqueueBatch -d '{"requests":[{"ticketId":"t3","mode":"duel","players":[{"id":"cho"}]},`+
		`{"ticketId":"t4","mode":"duel","players":[{"id":"dev"}]}]}'`, "")
	r.poll(`curl $LOBBY/Poll -d '{}'`, "CHO_CODE")
	r.succeed("ARENA/AbortMatch", "LOBBY/Announce", "LOBBY/Close")
	for _, line := range r.lines {
		t.Errorf("never run: %s", line[0])
	}
}

func TestReadyCheckBackfillAndRejoinLinesWork(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	key := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(public))})
	config := filepath.Join(t.TempDir(), "modes.yaml")
	check(os.WriteFile(config, fmt.Appendf(nil, `rejoin_keys: [%q]
modes:
  duel: {teams: {count: 2, size: 1}, ready_check: {timeout: 1m}, backfill: {when: requested}}`, key), 0o600))

	r := newReader(t, "ready-and-backfill.md", "--config", config)
	r.values["TOKEN"] = must(jwt.NewWithClaims(jwt.SigningMethodEdDSA,
		jwt.MapClaims{"sub": "ana", "aud": "muster", "exp": time.Now().Add(5 * time.Minute).Unix()}).SignedString(private))
	r.run(`curl $LOBBY/Enqueue -d '{"ticketId":"t1","mode":"duel","players":[{"id":"ana"}]}'`, "")
	r.run(`curl $LOBBY/Enqueue -d '{"ticketId":"t2","mode":"duel","players":[{"id":"ben"}]}'`, "")
	r.poll(`curl $LOBBY/Poll -d '{}'`, "MATCH")
	r.succeed("LOBBY/AnswerReadyCheck")
	r.run(`curl $LOBBY/AnswerReadyCheck -d '{"ticketId":"t2","matchId":"MATCH","accept":true}'`, "")
	r.poll(`curl $LOBBY/Poll -d '{}'`, "ANA_CODE", "BEN_CODE")
	r.run(`curl $ARENA/AdmitBatch -d '{"requests":[{"playerId":"ana","accessCode":"ANA_CODE"},{"playerId":"ben","accessCode":"BEN_CODE"}]}'`, "")
	r.run(`curl $ARENA/StartMatch -d '{"matchId":"MATCH"}'`, "")
	r.run(`curl $LOBBY/GetTicket -d '{"ticketId":"t1"}'`, "")
	for _, line := range r.lines {
		r.run(line[0], "")
	}
}
