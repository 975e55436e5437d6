package cli

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Tests that set OTEL_* variables are not parallel, so only their own processes inherit them.

// startRoles runs the three roles as three processes.
func startRoles(t *testing.T, more ...string) (worker, lobbyAgent, transitAgent *running) {
	t.Helper()
	start := func(args ...string) *running {
		return launch(t, slices.Concat(args, []string{"--listen", anyPort}, more)...).awaitReady(t)
	}
	worker = start("coordinator", "--data", t.TempDir(), "--nats-listen", anyPort)
	url := worker.address(t, "nats")
	return worker, start("lobby-agent", "--nats", url), start("transit-agent", "--nats", url, "--address", "arena.test:7777", "--build", "v1")
}

// collector is an OTLP receiver.
type collector struct {
	mu sync.Mutex
	// exports holds every request body. Joined, they are one valid message.
	exports []byte
}

func startCollector(t *testing.T) *collector {
	c := &collector{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("X-Team") != "ops" {
			t.Errorf("%s with %v: %v", r.URL, r.Header, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.exports = append(c.exports, body...)
	}))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=ops")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	return c
}

// traces holds the spans so far by trace id, and then by "service span".
func (c *collector) traces(t *testing.T) map[string]map[string]*tracev1.Span {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var data tracev1.TracesData
	if err := proto.Unmarshal(c.exports, &data); err != nil {
		t.Fatal(err)
	}
	traces := map[string]map[string]*tracev1.Span{}
	for _, process := range data.ResourceSpans {
		var service string
		for _, attribute := range process.Resource.Attributes {
			if attribute.Key == "service.name" {
				service = attribute.Value.GetStringValue()
			}
		}
		for _, scope := range process.ScopeSpans {
			for _, span := range scope.Spans {
				id := hex.EncodeToString(span.TraceId)
				if traces[id] == nil {
					traces[id] = map[string]*tracev1.Span{}
				}
				traces[id][service+" "+span.Name] = span
			}
		}
	}
	return traces
}

func linksTo(from, to *tracev1.Span) bool {
	return to != nil && slices.ContainsFunc(from.GetLinks(), func(link *tracev1.Span_Link) bool {
		return bytes.Equal(link.TraceId, to.TraceId) && bytes.Equal(link.SpanId, to.SpanId)
	})
}

func (a api) enqueueTraced(player, header, traceID string) {
	a.t.Helper()
	body := fmt.Sprintf(`{"ticketId":%q,"mode":"duel","players":[{"id":%[1]q,"rating":1500}]}`, player)
	req, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, a.url+"Enqueue", strings.NewReader(body))
	if err != nil {
		a.t.Fatal(err)
	}
	req.Header[header] = []string{"00-" + traceID + "-b7ad6b7169203331-01"} // Unlike Set, this keeps the name's case.
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		a.t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		a.t.Fatal(resp.Status)
	}
}

func TestOneTraceFollowsATicketAcrossThreeProcesses(t *testing.T) {
	c := startCollector(t)
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
	worker, lobbyAgent, transitAgent := startRoles(t, "--log-level=debug")
	lobby, arena := lobbyAgent.lobby(t), transitAgent.arena(t)
	arena.call("Poll", `{"waitSeconds":0}`)

	ids := map[string]string{"ana": strings.Repeat("a", 32), "ben": strings.Repeat("b", 32)}
	lobby.enqueueTraced("ana", "traceparent", ids["ana"])
	lobby.enqueueTraced("ben", "Traceparent", ids["ben"])
	orders := lobby.orders("ana", "ben")
	for player := range ids {
		arena.admit(player, orders[player])
	}
	lobby.enqueue("duel", "unsampled")

	const enqueue, assigned = "muster-lobby-agent muster.enqueue", "muster-coordinator muster.ticket_assigned"
	steps := []string{
		"muster-coordinator muster.ticket_queued", "muster-coordinator muster.queue_wait", assigned,
		"muster-coordinator muster.player_admitted", "muster-transit-agent muster.admit",
	}
	eventually(t, "the spans", func() bool {
		traces := c.traces(t)
		return len(traces[ids["ana"]]) > len(steps) && len(traces[ids["ben"]]) > len(steps)
	})
	worker.stop(t)
	traces := c.traces(t)
	if len(traces) != 3 {
		t.Errorf("want the traces of two tickets and a match, got %v", traces)
	}
	for player, id := range ids {
		spans := traces[id]
		for _, step := range steps {
			if spans[step] == nil || !bytes.Equal(spans[step].ParentSpanId, spans[enqueue].GetSpanId()) {
				t.Fatalf("%s: %s does not follow from the Enqueue: %v", player, step, spans)
			}
		}
		var match *tracev1.Span
		for _, link := range spans[assigned].Links {
			match = traces[hex.EncodeToString(link.TraceId)]["muster-coordinator muster.match_made"]
		}
		if !linksTo(spans[assigned], match) || !linksTo(match, spans[assigned]) || !strings.Contains(match.String(), orders[player].match) {
			t.Errorf("%s: %v is not linked with %v", player, spans[assigned], match)
		}

		log, code := worker.log.String(), orders[player].code
		if !slices.ContainsFunc(strings.Split(log, "\n"), func(line string) bool {
			return strings.Contains(line, `"ticket":"`+player) && strings.Contains(line, orders[player].match) && strings.Contains(line, id)
		}) {
			t.Errorf("%s: no log line has the ticket, match and trace", player)
		}
		if strings.Contains(fmt.Sprint(traces), code) || strings.Contains(log, code) {
			t.Errorf("%s: the access code is in a span or the log", player)
		}
	}
}

func TestAStuckCollectorHoldsUpNeitherTicketsNorExit(t *testing.T) {
	stuck, release := make(chan struct{}), make(chan struct{})
	reached := sync.OnceFunc(func() { close(stuck) })
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		reached()
		<-release
	}))
	defer server.Close()
	defer close(release)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	// The first span blocks the exporter for longer than the test, and the next two fill the queue.
	for name, value := range map[string]string{
		"EXPORTER_OTLP_TIMEOUT": "3600000", "BSP_EXPORT_TIMEOUT": "3600000", "BSP_MAX_EXPORT_BATCH_SIZE": "1", "BSP_MAX_QUEUE_SIZE": "2",
	} {
		t.Setenv("OTEL_"+name, value)
	}
	dev, lobby, arena := startDev(t, t.TempDir())
	defer time.AfterFunc(hang, func() { _ = dev.cmd.Cancel() }).Stop()
	lobby.enqueue("duel", "first", "second")
	select {
	case <-stuck:
	case <-time.After(hang):
		t.Fatal("nothing was exported")
	}
	walk(t, lobby, arena)
	dev.stop(t)
	if !strings.Contains(dev.log.String(), "the last spans were not exported") {
		t.Error("the loss was not logged")
	}
}

func TestLoadtestHonoursTheVariablesAndFlushesAtExit(t *testing.T) {
	c := startCollector(t)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
	t.Setenv("OTEL_SERVICE_NAME", "rehearsal")
	if out, err := command(t, "loadtest", "--lobbies=2", "--arenas=1", "--tickets=10").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	whole := 0
	for _, spans := range c.traces(t) {
		if spans["rehearsal muster.enqueue"] != nil && spans["rehearsal muster.admit"] != nil {
			whole++
		}
	}
	if whole != 10 {
		t.Errorf("%d whole traces", whole)
	}
}

func TestOnlyACommandThatTracesRefusesAProtocol(t *testing.T) {
	startCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	refused(t, devArgs(t.TempDir()), "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
	if out, err := command(t, "version").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
