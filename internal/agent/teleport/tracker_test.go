package teleport

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	succeeded    = musterv1.TeleportResult_TELEPORT_RESULT_SUCCEEDED
	failed       = musterv1.TeleportResult_TELEPORT_RESULT_FAILED
	flooded      = musterv1.TeleportResult_TELEPORT_RESULT_FLOODED
	full         = musterv1.TeleportResult_TELEPORT_RESULT_FULL
	over         = musterv1.TeleportResult_TELEPORT_RESULT_ENDED
	unauthorized = musterv1.TeleportResult_TELEPORT_RESULT_UNAUTHORIZED
	notFound     = musterv1.TeleportResult_TELEPORT_RESULT_NOT_FOUND
	unknown      = musterv1.TeleportResult_TELEPORT_RESULT_UNKNOWN
)

var (
	epoch      = time.Unix(1_000_000, 0)
	testConfig = Config{Attempts: 3, Timeout: 30 * time.Second, OrderTimeout: 10 * time.Second, OrderPrefix: "o"}
)

// scene drives a tracker and writes down what it asks for, each line with the time since the start.
type scene struct {
	*Tracker
	t      *testing.T
	now    time.Time
	deaf   bool // the game does not fetch orders
	lines  []string
	search *Search
}

func newScene(t *testing.T) *scene { return &scene{Tracker: New(testConfig), t: t, now: epoch} }

func routeTo(id string, players ...string) *wirev1.Route {
	route := &wirev1.Route{Id: id, Server: "server-" + id, Address: id + ":7777", RemainingMs: 45_000}
	for _, player := range players {
		route.Players = append(route.Players, &musterv1.Traveller{Id: player, AccessCode: id + "." + player})
	}
	return route
}

func (s *scene) send(route *wirev1.Route) *Trip {
	trip := &Trip{ToMatch: true}
	s.Send(s.now, trip, route, route.Players)
	return trip
}

func (s *scene) report(order string, result musterv1.TeleportResult, players ...string) {
	s.Report(s.now, order, players, result)
}

func (s *scene) step() {
	names := map[Kind]string{
		Withdrawn: "withdrawn", Loading: "loading", Unseated: "unseated", Failed: "failed", Departed: "departed", Finished: "finished",
	}
	for _, e := range s.Step(s.now) {
		words := append([]string{names[e.Kind], e.OrderID, e.RouteID}, e.Players...)
		if e.Reason != 0 {
			words = append(words, strings.TrimPrefix(e.Reason.String(), "REASON_"))
		}
		if e.Kind == Searching {
			s.search, words = e.Search, []string{"search"}
			for _, party := range e.Search.Parties() {
				words = append(words, strings.Join(party.PlayerIds, "+"))
			}
			words = append(words, e.Search.Avoid()...)
		}
		if e.Kind == Ordered && !s.deaf {
			order := s.Give(s.now, e.OrderID)
			words = append(words, order.Address, fmt.Sprint("#", order.Attempt))
			for _, player := range order.Players {
				words = append(words, player.Id)
			}
		}
		s.lines = append(s.lines, s.now.Sub(epoch).String()+" "+strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
}

// after lets time pass, waking the tracker only when it asks, and checks what it did.
func (s *scene) after(d time.Duration, want ...string) {
	s.t.Helper()
	until := s.now.Add(d)
	for s.step(); !s.Next().IsZero() && !s.Next().After(until); s.step() {
		s.now = s.Next()
	}
	s.now = until
	if !slices.Equal(s.lines, want) {
		s.t.Fatalf("got  %q\nwant %q", s.lines, want)
	}
	s.lines = nil
}

func TestPlayersOfOneRouteShareOrdersOfAtMostFifty(t *testing.T) {
	s := newScene(t)
	for i := range 120 {
		s.send(routeTo("m", fmt.Sprint("p", i)))
	}
	s.send(routeTo("other", "zoe"))
	var sizes []int
	for _, e := range s.Step(s.now) {
		order := s.Give(s.now, e.OrderID)
		sizes = append(sizes, len(order.Players))
		for _, player := range order.Players {
			if player.AccessCode != order.MatchId+"."+player.Id {
				t.Errorf("%s was given the code %q", player.Id, player.AccessCode)
			}
		}
	}
	if !slices.Equal(sizes, []int{50, 50, 20, 1}) {
		t.Fatalf("order sizes: %v", sizes)
	}
}

func TestEachPlayerIsRetriedAloneUntilTheAttemptsRunOut(t *testing.T) {
	s := newScene(t)
	s.send(routeTo("m", "ana", "ben"))
	s.after(0, "0s o1 m:7777 #1 ana ben")
	s.Left(s.now, "ben")
	s.report("o1", failed)
	s.after(time.Second, "500ms o2 m:7777 #2 ana")
	s.report("o1", failed) // repeated, and about an order that ana is past
	s.report("o2", flooded)
	s.after(5*time.Second, "2s loading m ben", "6s o3 m:7777 #3 ana")
	s.report("o3", failed)
	s.after(time.Minute, "6s unseated m ana TELEPORT_FAILED", "6s failed ana TELEPORT_FAILED", "6s finished")
}

func TestHopelessResultsAreNeverRetried(t *testing.T) {
	for _, result := range []musterv1.TeleportResult{unauthorized, notFound, full, over} {
		s := newScene(t)
		s.send(routeTo("m", "ana"))
		s.after(0, "0s o1 m:7777 #1 ana")
		s.report("o1", result)
		s.after(time.Minute, "0s unseated m ana TELEPORT_FAILED", "0s failed ana TELEPORT_FAILED", "0s finished")
	}
}

func TestAFailureReportedAfterSuccessIsRetried(t *testing.T) {
	s := newScene(t)
	s.send(routeTo("m", "ana"))
	s.after(0, "0s o1 m:7777 #1 ana")
	s.report("o1", succeeded)
	s.after(12*time.Second, "2s loading m ana")
	s.report("o1", failed)
	s.after(time.Second, "12.5s o2 m:7777 #2 ana")
	s.report("o2", succeeded)
	s.after(time.Minute, "15s loading m ana", "30s departed ana", "30s finished")
}

func TestAnUnknownOutcomeIsNeitherRetriedNorFailed(t *testing.T) {
	s := newScene(t)
	s.send(routeTo("m", "silent", "unsure"))
	s.after(0, "0s o1 m:7777 #1 silent unsure")
	s.report("o1", unknown, "unsure")
	s.after(time.Minute, "30s finished")
}

func TestAnOrderThatWasNeverFetchedIsReplacedWhenOverdue(t *testing.T) {
	s := newScene(t)
	s.deaf = true
	s.send(routeTo("m", "ana"))
	s.after(11*time.Second, "0s o1", "10s o2")
	if order := s.Give(s.now, "o1"); order != nil {
		t.Fatalf("an overdue order was given: %v", order)
	}
	if order := s.Give(s.now, "o2"); order.GetDeadlineSeconds() != 9 {
		t.Fatalf("want 9 s left, got %v", order)
	}
}

func TestTheBudgetEndsRetriesThatHaveAttemptsLeft(t *testing.T) {
	s := newScene(t)
	s.send(routeTo("m", "ana"))
	s.after(26*time.Second, "0s o1 m:7777 #1 ana")
	s.report("o1", flooded)
	s.after(time.Minute, "26s unseated m ana TELEPORT_FAILED", "26s failed ana TELEPORT_FAILED", "26s finished")
}

func TestAPromptArrivalCostsNoLoadingReport(t *testing.T) {
	s := newScene(t)
	trip := s.send(routeTo("m", "ana"))
	s.after(0, "0s o1 m:7777 #1 ana")
	s.Left(s.now, "ana")
	s.after(time.Second)
	s.Arrived(trip, nil)
	s.after(time.Minute, "1s finished")
}

func TestLoadingIsReportedBeforeAShortSeatLapses(t *testing.T) {
	s := newScene(t)
	route := routeTo("m", "ana")
	route.RemainingMs = 1000
	s.send(route)
	s.after(0, "0s o1 m:7777 #1 ana")
	s.Left(s.now, "ana")
	s.after(time.Minute, "250ms loading m ana", "250ms finished")
}

func TestLeavingBeforeTheOrderIsFetchedGivesUpTheSeat(t *testing.T) {
	s := newScene(t)
	s.deaf = true
	s.send(routeTo("m", "ana"))
	s.after(0, "0s o1")
	s.Left(s.now, "ana")
	s.after(0, "0s unseated m ana PLAYER_LEFT", "0s finished")
	if order := s.Give(s.now, "o1"); order != nil {
		t.Fatalf("an absent player was ordered: %v", order)
	}
}

func TestAWithdrawnOrderHoldsBackTheNextUntilItCannotBeCarriedOut(t *testing.T) {
	s := newScene(t)
	first := s.send(routeTo("m", "ana", "ben"))
	s.after(time.Second, "0s o1 m:7777 #1 ana ben")
	s.Withdraw(s.now, first, musterv1.Reason_REASON_MATCH_ABORTED)
	s.send(routeTo("next", "ana", "ben"))
	s.after(time.Second, "1s withdrawn o1 ana ben MATCH_ABORTED")
	s.report("o1", failed, "ana")
	s.after(9*time.Second, "2s o2 next:7777 #1 ana", "10s finished", "10s o3 next:7777 #1 ben")
}

func TestAFullLobbyIsExchangedForAnother(t *testing.T) {
	s := newScene(t)
	s.Place(s.now, &Trip{}, [][]string{{"ana", "ben"}, {"cho"}})
	s.after(0, "0s search cho ana+ben")
	s.Found(s.now, s.search, routeTo("a", "ana", "ben"))
	s.after(0, "0s o1 a:7777 #1 ana ben", "0s search cho")
	s.Refused(s.search)
	s.report("o1", full)
	s.after(0, "0s failed cho NO_CAPACITY", "0s unseated a ana ben TELEPORT_FAILED", "0s search ana+ben server-a")
	s.Left(s.now, "ben")
	s.Found(s.now, s.search, routeTo("b", "ana", "ben"))
	s.after(0, "0s unseated b ben PLAYER_LEFT", "0s o2 b:7777 #2 ana")
}

func TestWaitingForRoomSpendsTheBudgetButWaitingForAnAnswerDoesNot(t *testing.T) {
	s := newScene(t)
	s.Place(s.now, &Trip{}, [][]string{{"ana"}})
	s.after(time.Minute, "0s search ana")
	s.NoRoom(s.now, s.search, 20*time.Second)
	s.after(20*time.Second, "1m20s search ana")
	s.NoRoom(s.now, s.search, 20*time.Second)
	s.after(0, "1m20s failed ana NO_CAPACITY", "1m20s finished")
}

func TestAnOutageCostsNeitherAttemptsNorTime(t *testing.T) {
	s := newScene(t)
	s.send(routeTo("m", "ana"))
	s.after(time.Second, "0s o1 m:7777 #1 ana")
	s.SetOutage(s.now, true)
	s.after(time.Minute)
	s.report("o1", failed)
	s.after(time.Minute)
	s.SetOutage(s.now, false)
	s.after(0, "2m1s o2 m:7777 #1 ana")
}

func TestNoGroupStartsAfterTheCutoff(t *testing.T) {
	s := newScene(t)
	route := routeTo("hall", "ana")
	s.Send(s.now, &Trip{Cutoff: s.now.Add(3 * time.Second)}, route, route.Players)
	s.after(time.Second, "0s o1 hall:7777 #1 ana")
	if order := s.Give(s.now, "o1"); order.DeadlineSeconds != 2 || order.MatchId != "" {
		t.Fatalf("want 2 s left and no match, got %v", order)
	}
	s.SetOutage(s.now, true)
	s.report("o1", failed)
	s.after(time.Minute, "3s unseated hall ana TELEPORT_FAILED", "3s failed ana TELEPORT_FAILED", "3s finished")
}
