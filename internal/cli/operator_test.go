package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"google.golang.org/protobuf/encoding/protojson"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// operator runs commands against one admin address.
type operator struct {
	t    *testing.T
	flag string
}

func operatorOf(t *testing.T, r *running) operator {
	return operator{t, "MUSTER_ADMIN=" + r.address(t, "admin")}
}

func (o operator) run(args ...string) string {
	o.t.Helper()
	var stderr bytes.Buffer
	cmd := command(o.t, append(args, o.flag)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		o.t.Fatalf("%q: %v: %s", args, err, &stderr)
	}
	return string(out)
}

// says runs a command until its output matches every pattern, in which a space stands for any padding.
func (o operator) says(args string, patterns ...string) {
	o.t.Helper()
	var out string
	defer func() {
		if o.t.Failed() {
			o.t.Log(out)
		}
	}()
	eventually(o.t, fmt.Sprintf("%s to say %q", args, patterns), func() bool {
		out = o.run(strings.Fields(args)...)
		return !slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile(strings.ReplaceAll(p, " ", " +")).MatchString(out) })
	})
}

func (o operator) refuses(args string, want ...string) {
	o.t.Helper()
	refused(o.t, append(strings.Fields(args), o.flag), want...)
}

func (o operator) history(args ...string) (events []*musterv1.HistoryEvent) {
	o.t.Helper()
	for line := range strings.Lines(o.run(append([]string{"history"}, args...)...)) {
		event := new(musterv1.HistoryEvent)
		if err := protojson.Unmarshal([]byte(line), event); err != nil {
			o.t.Fatalf("%s: %v", line, err)
		}
		events = append(events, event)
	}
	return events
}

func scratchFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const onlyDuels = "modes:\n  duel:\n    teams: {count: 2, size: 1}\n"

func TestAnOperatorFindsPausesAndCancels(t *testing.T) {
	t.Parallel()
	dev, lobby, arena := startDev(t, t.TempDir())
	o := operatorOf(t, dev)
	o.says("pause duel", "duel is paused")
	lobby.enqueue("duel", "ana", "ben", "cy", "dee")
	o.says("status --shards", `duel 4 4 \S+ paused`, `duel default 1500 to 1800 embedded \S+ 4`, `arena default - open 1`, "embedded 1 12")
	o.says("player ana", "Lobby dev-lobby", "State queued", "Waiting for operator", "queued for duel")
	o.says("cancel cy", "cy of lobby dev-lobby is cancelled")
	o.says("cancel --player dee --json", `^\{"ticket":\{"id":"dee","state":"TICKET_STATE_CANCELLED".*\}\n$`)
	lobby.awaitState("CANCELLED", "cy", "dee")

	o.says("resume duel", "duel is matching")
	ana := lobby.orders("ana", "ben")["ana"]
	arena.admit("ana", ana)
	o.refuses("cancel ben", "too late", ana.match)
	o.says("ticket ana", "State arrived", "Match "+ana.match, "matched on dev-arena")
	o.says("match "+ana.match, "State gathering", `ana 1500 - ana dev-lobby \S+ arrived`, `ben .* expected`)
	o.says("servers --role arena", `^SERVER.*\ndev-arena arena open default - \d 1/1000 dev-arena -\n$`)
	o.says("status", `LAST \d+s QUEUED`, `duel 4 2 1 0 2 0 0 \S+s 0\n`)
	o.says("status --json", `^\{"coordinator":"embedded",.*\}\n$`)

	o.refuses("player nobody", `"nobody" has no ticket`)
	o.refuses("ticket ana --lobby other", `no ticket "ana"`)
	o.refuses("match nothing", `no match "nothing"`)
	o.refuses("pause dual", "the modes are")
	o.refuses("cancel", "--player")
	o.refuses("servers --role pub", "lobby, arena, hall")
	o.refuses("history --kind won", "match-ended")
	o.refuses("history --since yesterday", "90m")
	o.refuses("history --after 999-0", "beyond the end")
}

func TestApplyChecksTheFileAndConfigPrintsItBack(t *testing.T) {
	t.Parallel()
	dev, _, _ := startDev(t, t.TempDir())
	o, file := operatorOf(t, dev), scratchFile(t, "modes.yaml", onlyDuels)
	o.says("apply "+file, "Applied as version 2")
	typo := scratchFile(t, "typo.yaml", onlyDuels+"    teems: 2\n")
	if out, err := command(t, "apply", typo, o.flag).CombinedOutput(); err == nil || !bytes.Contains(out, []byte(typo+": line 4")) {
		t.Errorf("a file with a typo: %v: %s", err, out)
	}
	if got := o.run("config"); got != onlyDuels {
		t.Errorf("config printed %q", got)
	}
	o.says("apply "+file, "already, as version 2")
	o.says("config --json", `"version":2`)
}

func TestEachOperatorCommandSaysInOneLineThatNoClusterAnswers(t *testing.T) {
	t.Parallel()
	vacated, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	vacated.Close()
	for _, args := range []string{
		"status", "servers", "ticket t", "player p", "match m", "cancel t", "pause duel", "resume duel",
		"history", "history --follow", "config", "apply " + scratchFile(t, "modes.yaml", onlyDuels),
	} {
		operator{t, "--admin=" + vacated.Addr().String()}.refuses(args, "no coordinator answers at "+vacated.Addr().String())
	}
}

func TestOperatorCommandsShowControlCharactersAsText(t *testing.T) {
	t.Parallel()
	const id, shown = "Zoë\x1b[2J\u009b\u202e\t\n\x7f\U000e0041", `Zoë\u001b[2J\u009b\u202e`
	dev, lobby, _ := startDev(t, t.TempDir(), "--config", scratchFile(t, "modes.yaml", "# Zoë\u009b\u202e\n"+onlyDuels))
	o := operatorOf(t, dev)
	quoted, _ := json.Marshal(id)
	lobby.call("Enqueue", `{"ticketId":%s,"mode":"duel","players":[{"id":%[1]s,"rating":1500}]}`, quoted)
	lobby.enqueue("duel", "ben")
	match := lobby.orders("ben")["ben"].match
	o.says("history", "MATCH_MADE")
	for _, args := range [][]string{
		{"player", id}, {"ticket", id}, {"ticket", id, "--json"}, {"match", match}, {"history"}, {"history", "--trace"}, {"config"},
	} {
		out := o.run(args...)
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || args[0] != "config" && !strings.Contains(out, shown) {
			t.Errorf("%q printed %q", args, out)
		}
	}
	if got := o.history()[0].TicketId; got != id {
		t.Errorf("in JSON the id became %q", got)
	}
}

func TestRealArrivalsCanBeSimulated(t *testing.T) {
	t.Parallel()
	config := scratchFile(t, "modes.yaml", onlyDuels+"    rules:\n      - same: map\n")
	dev, lobby, _ := startDev(t, t.TempDir(), "--config", config)
	o := operatorOf(t, dev)
	for i, name := range []string{"dust", "snow", "snow", "dust"} {
		lobby.call("Enqueue", `{"ticketId":"t%d","mode":"duel","players":[{"id":"p%[1]d","rating":1500}],"attributes":{"map":%q}}`, i, name)
	}
	o.says("history --kind match-made", `^(.*MATCH_MADE.*\n){2}$`)
	queued := o.history("--kind", "ticket-queued")

	matches := filepath.Join(t.TempDir(), "matches.jsonl")
	trace := scratchFile(t, "tickets.jsonl", o.run("history", "--trace", "--since", "1h", "--mode", "duel"))
	if out, err := command(t, "simulate", "--config", config, "--tickets", trace, "--matches", matches).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	made, _ := os.ReadFile(matches)
	for _, pair := range [][2]int{{1, 2}, {0, 3}} {
		if !slices.ContainsFunc(strings.Split(string(made), "\n"), func(line string) bool {
			return strings.Contains(line, `"`+queued[pair[0]].Id+`"`) && strings.Contains(line, `"`+queued[pair[1]].Id+`"`)
		}) {
			t.Errorf("tickets %v did not meet in:\n%s", pair, made)
		}
	}

	second := queued[1].Time.AsTime().Format(time.RFC3339Nano)
	for args, want := range map[string]int{"--after=" + queued[0].Id: 3, "--since=" + second: 3, "--until=" + second: 1, "--mode=other": 0, "--since=0s": 0} {
		if got := o.history("--kind=ticket-queued", args); len(got) != want {
			t.Errorf("%s gave %v", args, got)
		}
	}
}

func TestAFollowerMissesNothingWhenNATSIsKilledAfterEachChange(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	dev, lobby, _ := startDev(t, data)
	admin := dev.address(t, "admin")
	follower := command(t, "history", "--follow", "--kind=ticket-queued", "--admin", admin)
	stdout, _ := follower.StdoutPipe()
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = follower.Wait() }) // the end of the test kills it
	defer time.AfterFunc(3*hang, func() { _ = follower.Cancel() }).Stop()
	lines := bufio.NewScanner(stdout)
	hears := func(id string) {
		if lines.Scan(); !strings.Contains(lines.Text(), `"ticketId":"`+id+`"`) {
			t.Fatalf("got %q, want ticket %s", lines.Text(), id)
		}
	}
	lobby.enqueue("arena", "first")
	hears("first")

	ids := []string{"a", "b", "c"}
	for _, id := range ids {
		lobby.enqueue("arena", id)
		dev.kill(t)
		dev, lobby, _ = startDev(t, data, "--admin-listen", admin)
	}
	lobby.enqueue("arena", "last")
	for _, id := range append(ids, "last") {
		hears(id)
	}
}
