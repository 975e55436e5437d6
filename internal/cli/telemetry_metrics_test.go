package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
)

const monitoring = "../../deploy/monitoring/"

var (
	selectorPattern = regexp.MustCompile(`(muster_\w+)(?:\{(.*?)\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"(.*?)"`)
	groupingPattern = regexp.MustCompile(`\b(?:by|on|without|ignoring) \((.*?)\)|label_values\(\w+, (\w+)\)`)
	templatePattern = regexp.MustCompile(`\{\{(\w+)\}\}|\$labels\.(\w+)`)
)

func scrapeMetrics(t *testing.T, address, token string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %v: %s", resp.Status, err, text)
	}
	return string(text)
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not installed")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %q: %v: %s", args, err, out)
	}
}

// query is an expression, and the legend or summary that names its labels.
type query struct{ Expr, LegendFormat string }

func shippedQueries(t *testing.T) (queries []query) {
	t.Helper()
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	var alerts struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	read := func(name string, unmarshal func([]byte, any) error, into any) {
		text, err := os.ReadFile(monitoring + name)
		if err == nil {
			err = unmarshal(text, into)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	read("dashboard.json", json.Unmarshal, &dashboard)
	read("alerts.yaml", yaml.Unmarshal, &alerts)
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, query{Expr: variable.Query})
		}
	}
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Expr, rule.Annotations.Summary})
		}
	}
	return queries
}

// missing lists the series, labels and label values that a query names and the scrapes lack.
func (q query) missing(scrapes string) (names []string) {
	has := func(metric, label string) bool {
		return regexp.MustCompile(`(?m)^` + metric + `\b.*` + label).MatchString(scrapes)
	}
	var labels []string
	for _, list := range slices.Concat(groupingPattern.FindAllStringSubmatch(q.Expr, -1), templatePattern.FindAllStringSubmatch(q.LegendFormat, -1)) {
		labels = append(labels, strings.Split(list[1]+list[2], ", ")...)
	}
	selectors := selectorPattern.FindAllStringSubmatch(q.Expr, -1)
	if len(selectors) == 0 {
		return []string{"any series"}
	}
	for _, label := range labels {
		// Prometheus adds instance itself.
		if label != "instance" && !slices.ContainsFunc(selectors, func(s []string) bool { return has(s[1], `[{,]`+label+`=`) }) {
			names = append(names, label)
		}
	}
	for _, selector := range selectors {
		if !has(selector[1], "") {
			names = append(names, selector[1])
		}
		for _, matcher := range matcherPattern.FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(strings.ReplaceAll(matcher[2], "$mode", "duel"), "|") {
				if pair := fmt.Sprintf("%s=%q", matcher[1], value); !has(selector[1], `[{,]`+pair) {
					names = append(names, pair)
				}
			}
		}
	}
	return names
}

func TestRealScrapesHaveAllThatTheDashboardAndAlertsName(t *testing.T) {
	t.Parallel()
	const token = "scrape-secret"
	worker, lobbyAgent, transitAgent := startRoles(t, "--token", token)
	lobby, arena := lobbyAgent.lobby(t), transitAgent.arena(t)
	lobby.token, arena.token = token, token
	arena.call("Poll", `{"waitSeconds":0}`)
	walk(t, lobby, arena)
	lobby.enqueue("duel", "lonely")

	admin := worker.address(t, "admin")
	eventually(t, "the waiting ticket and the streams", func() bool {
		text := scrapeMetrics(t, admin, token)
		return regexp.MustCompile(`muster_shard_tickets\{mode="duel".* 1\n`).MatchString(text) && strings.Contains(text, "muster_stream_bytes")
	})
	var scrapes []string
	for address, want := range map[string]string{
		admin:                              `muster_ticket_transitions_total{mode="duel",reason="none",transition="arrived"} 2`,
		lobbyAgent.address(t, "lobby"):     `muster_agent_tickets{agent="lobby-agent"} `,
		transitAgent.address(t, "transit"): `muster_agent_matches{agent="transit-agent"} 1`,
	} {
		text := scrapeMetrics(t, address, token)
		if scrapes = append(scrapes, text); !strings.Contains(text, want) || !strings.Contains(text, "\nmuster_ready 1\n") {
			t.Errorf("not ready, or no %s in:\n%s", want, text)
		}
		if got := status(t, address, "/metrics"); got != http.StatusUnauthorized {
			t.Errorf("with no token: %d", got)
		}
	}
	transitAgent.kill(t)
	var later string
	eventually(t, "the arena to fall silent", func() bool {
		later = scrapeMetrics(t, admin, token)
		return strings.Contains(later, `state="silent"`)
	})

	all := strings.Join(scrapes, "") + later
	for _, q := range shippedQueries(t) {
		if names := q.missing(all); len(names) > 0 {
			t.Errorf("%s: no scrape has %q", q.Expr, names)
		}
	}
	wrong := query{`sum by (zone) (muster_shard + muster_fleet_servers{role="inn"})`, "{{tier}}"}
	if got := wrong.missing(all); !slices.Equal(got, []string{"zone", "tier", "muster_shard", `role="inn"`}) {
		t.Errorf("of four wrong names, found %q", got)
	}
	t.Run("by Prometheus's conventions", func(t *testing.T) {
		for _, text := range scrapes {
			promtool(t, text, "check", "metrics")
		}
	})
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", "--lint-fatal", monitoring+"alerts.yaml")
	promtool(t, "", "test", "rules", monitoring+"alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, q := range shippedQueries(t) {
		if !strings.HasPrefix(q.Expr, "label_values") { // It is Grafana's, and no PromQL.
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.NewReplacer("$__rate_interval", "1m", "$mode", ".*").Replace(q.Expr))
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "check", "rules", path)
}
