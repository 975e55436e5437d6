package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func TestThePageFollowsAClusterFromEmptyToARollout(t *testing.T) {
	c := startCluster(t, "")
	p := open(t, c.url)
	p.shows("#link", "Live")
	p.shows("#fleet", "No game server is registered")
	p.shows("#figures", "nobody is waiting")
	p.shows("#rollout", "There has been no rollout")
	p.holds(`document.querySelectorAll('.shard').length === 4`)

	lobby := c.lobby("lobby", "v1")
	c.enqueue(lobby, "t1", "ana")
	c.enqueue(lobby, "t2", "ben")
	p.shows("#notices", "No server has room for 2 players: duel in default")
	p.search("ana")
	p.shows("#found", "Ticket t1", "Waiting for a server", "queued for duel")

	c.arena("arena", "v1")
	p.shows("#found", "matched on arena")
	p.do(chromedp.Evaluate[chromedp.Void](`document.querySelector('.timeline a').click()`))
	p.shows("#found", "Match", "gathering", "ana", "ben", "expected")
	p.shows("#funnel", "Queued\n2", "Assigned a server\n2", "Arrived\n0")
	p.holds(`['flow', 'waits', 'quality'].every((id) => document.querySelector('#' + id + ' path')?.getAttribute('d').startsWith('M'))`)

	must(t, c.admin.DrainServer, &musterv1.DrainServerRequest{Server: "arena"})
	must(t, c.admin.PauseMode, &musterv1.PauseModeRequest{Mode: "duel"})
	must(t, c.admin.SetTarget, &musterv1.SetTargetRequest{Build: "v2", Rollout: &musterv1.Rollout{
		Build: "v2", State: musterv1.RolloutState_ROLLOUT_STATE_RUNNING, Servers: 4, ServersDone: 1, Migrated: 30, Detail: "draining arena",
	}})
	p.shows("#rollout", "To build v2", "running", "1 of 4 servers", "30 players migrated", "draining arena")
	p.shows("#fleet", "v1", "draining")
	p.shows("#notices", "Paused by an operator: duel")
	p.search("nobody")
	p.shows("#found", "No player, ticket or match has the id")

	p.do(chromedp.EmulateViewport(360, 700))
	p.holds(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
	const background = `getComputedStyle(document.body).backgroundColor`
	p.do(chromedp.Evaluate[chromedp.Void](`void (window.before = `+background+`)`), chromedp.Click(chromedp.CSS("#theme")))
	p.holds(background + ` !== window.before`)
}

func TestThePageShowsWhatGamesSendAsText(t *testing.T) {
	const player, ticket, build = `<script>window.ran = 1</script>`, "t\x1b[31m\u202e&find=#", `<img src=x onerror="window.ran = 1">`
	c := startCluster(t, "")
	c.enqueue(c.lobby("<b>lobby</b>", build), ticket, player)
	p := open(t, c.url)
	p.shows("#fleet", build)
	p.search(player)
	p.shows("#found", player, `t\u001b[31m\u202e&find=#`, "<b>lobby</b>")
	p.holds(`!window.ran && !document.querySelector('main script, main img')`)
	// The policy would stop a mistake too.
	p.holds(`(() => { try { document.createElement('p').innerHTML = '<b>'; return false } catch { return true } })()`)
}

func TestThePageAsksForTheTokenAndKeepsItForTheTab(t *testing.T) {
	p := open(t, startCluster(t, "sesame").url)
	p.shows("#link", "Locked")
	p.holds(`document.querySelector('#cluster').hidden && document.querySelector('#refused').hidden`)
	p.do(chromedp.SendKeys(chromedp.CSS("#token"), "wrong\r"))
	p.shows("#login", "refused that token")
	p.do(chromedp.SendKeys(chromedp.CSS("#token"), "sesame\r"))
	p.shows("#link", "Live")
	p.do(chromedp.Reload())
	p.shows("#modes", "duel")
	p.holds(`Object.values(sessionStorage).includes('sesame') && localStorage.length === 0 && !location.href.includes('sesame')`)
}

func TestThePageSaysWhenItsFiguresAreOld(t *testing.T) {
	c := startCluster(t, "")
	p := open(t, c.url)
	p.shows("#link", "Live")
	c.breakLink(func(*http.Request) {})
	p.shows("#link", "Disconnected")
	p.shows("#outage", "does not answer", "These figures are from")
	p.holds(`getComputedStyle(document.querySelector('#cluster')).opacity < 1`)
	c.breakLink(nil)
	p.shows("#link", "Live")
	p.holds(`document.querySelector('#outage').hidden`)

	c.breakLink(func(r *http.Request) { <-r.Context().Done() })
	p.shows("#link", "Stale")
	c.breakLink(nil)
	c.stopCoordinator()
	p.shows("#link", "Unavailable")
	p.shows("#outage", "cannot answer: not running")
}

func TestThePageMayLoadNothingFromElsewhere(t *testing.T) {
	response, err := http.Get(startCluster(t, "sesame").url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	policy := response.Header.Get("Content-Security-Policy")
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(policy, "default-src 'none'") || strings.ContainsAny(policy, "*:") || strings.Contains(policy, "unsafe") {
		t.Errorf("%s, with the policy %q", response.Status, policy)
	}
}
