package examples

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// notTyped says why this test leaves a command alone. The first pattern that matches counts.
var notTyped = []struct{ pattern, why string }{
	{`^(LOBBY|ARENA)=|^curl \$(LOBBY|ARENA)/`, "curl_test.go runs it"},
	{`^go run ./examples/gogame| godot3-server `, "games_test.go plays the game"},
	{`^go (test|install) |^\.ci/`, "it runs the tests or benchmarks, or builds what TestMain does"},
	{`^(\w+=\w+ )?docker |^cd deploy/compose|^export OWNER=`, "it needs Docker; the tests in deploy/ run the services as processes"},
	{`^(kubectl|helm install) `, "it needs Kubernetes; the tests in deploy/ check the files"},
	{`^(mkdir -p gen/|protoc )`, "it needs gRPC's plugins"},
	{`^(export OTEL_|MUSTER_\w+=\S+$)`, "it is a setting"},
}

// edits scale a command down, or give it values that exist here.
var edits = []struct{ pattern, with string }{
	{`^go run \. `, "muster "},
	{`^muster loadtest.*--rollout.*`, "$0 --players 50 --lobbies 1 --arenas 1 --rate 20"},
	{`^muster loadtest.*`, "$0 --quiet"},
	{`--(tickets|waiting) \d+`, "--$1 100"},
	{`(loadtest.*--duration) \w+`, "$1 1s"},
	{`--lobbies \d{3,}`, "--lobbies 100"},
	{`"after": "1774"`, `"after": "1"`},
}

const (
	enqueueAna = `curl localhost:7451/muster.v1.LobbyService/Enqueue -d '{"ticketId":"ana","mode":"duel","players":[{"id":"ana","rating":1500}]}'`
	makeAMatch = `curl localhost:7451/muster.v1.LobbyService/EnqueueBatch -d '{"requests":[
		{"ticketId":"1","mode":"ranked","players":[{"id":"cho"}]}, {"ticketId":"2","mode":"ranked","players":[{"id":"dee"}]}]}'`
)

// given is what a page takes for granted before a command, by the page and the command's start.
var given = map[string][]string{
	"deploys.md muster transit-agent":    {"muster coordinator"},
	"flexmatch.md muster import":         {"cp internal/flexmatch/testdata/heist.json ."},
	"history.md muster history --since":  {"muster dev --config modes.yaml", makeAMatch},
	"loadtest.md muster loadtest --nats": {"muster coordinator"},
	"operating.md muster player":         {"muster dev", "muster pause duel", enqueueAna},
	"rollout.md muster rollout --to 42": {
		"muster coordinator", "muster lobby-agent --id lobby-1 --address a --build 41", "muster lobby-agent --id lobby-2 --address b --build 42",
	},
	"rollout.md muster rollout --to 41": {"muster lobby-agent --id lobby-7 --address c --build 41"},
	"rules.md muster check":             {`sed -n '/^regions: /,/^    rules:/{s/spread/sprad/;p}' docs/rules.md | head -5 > modes.yaml`},
	"servers.md muster transit-agent":   {"muster coordinator"},
}

// files are those that the pages expect their reader to have.
var files = map[string]string{
	"modes.yaml":     "modes:\n  ranked: &mode {teams: {count: 2, size: 1}}\n  duel: *mode\n  arena: *mode\n",
	"new-rules.yaml": "modes:\n  ranked: {teams: {count: 2, size: 1}, spread: 100}\n",
	"trace.jsonl":    `{"at":0,"id":"t1","mode":"heist","latency":{"eu":20},"players":[{"id":"p1","attributes":{"language":"en"}}]}`,
}

func TestEveryCommandOfTheDocsWorks(t *testing.T) {
	t.Parallel()
	for _, page := range pages() {
		name := filepath.Base(page)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			for _, c := range commandsOf(page) {
				if why := excuse(t, name, c.line); why != "" {
					t.Logf("left out, since %s: %s", why, c.line)
					continue
				}
				for start, lines := range given {
					if strings.HasPrefix(name+" "+c.line, start) {
						for _, line := range lines {
							sh.enter(command{line: line})
						}
					}
				}
				for _, edit := range edits {
					c.line = regexp.MustCompile(edit.pattern).ReplaceAllString(c.line, edit.with)
				}
				sh.enter(c)
			}
			sh.wait()
		})
	}
}

var (
	curlPages    = []string{"api.md", "integration.md", "ready-and-backfill.md"}
	checkoutPath = regexp.MustCompile(`(?:^| )(?:\./)?((?:\.ci|coordinator|deploy|examples|internal)/[\w./-]*\w)`)
)

// excuse still wants the files that a command names to exist.
func excuse(t *testing.T, page, line string) string {
	for _, rule := range notTyped {
		if !regexp.MustCompile(rule.pattern).MatchString(line) || curlLine.MatchString(line) && !slices.Contains(curlPages, page) {
			continue
		}
		for _, path := range checkoutPath.FindAllStringSubmatch(line, -1) {
			if must(filepath.Glob("../"+path[1])) == nil {
				t.Errorf("there is no %s for: %s", path[1], line)
			}
		}
		return rule.why
	}
	return ""
}

func TestTheDocsNameOnlyFlagsAndVariablesThatExist(t *testing.T) {
	t.Parallel()
	help := func(args ...string) string {
		return string(must(exec.CommandContext(t.Context(), muster, append(args, "--help")...).Output()))
	}
	usage := help()
	for _, listed := range regexp.MustCompile(`(?m)^  ([a-z][a-z-]*(?: [a-z][a-z-]*)?)`).FindAllStringSubmatch(usage, -1) {
		usage += help(strings.Fields(listed[1])...)
	}
	name := regexp.MustCompile(`--[a-z][\w-]*|\bMUSTER_[A-Z_]+`)
	others := []string{"--server_name", "--grpc_out", "--plugin", "--container", "MUSTER_HISTORY", "MUSTER_QUEUE"}
	known := append(name.FindAllString(usage, -1), others...)
	for _, page := range pages() {
		for _, found := range name.FindAllString(fencedBlock.ReplaceAllString(read(page), ""), -1) {
			if !slices.Contains(known, found) {
				t.Errorf("%s names %s, which no command has", page, found)
			}
		}
	}
}
