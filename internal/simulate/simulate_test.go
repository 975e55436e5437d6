package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/config"
)

func example(t *testing.T, name string) *config.Config {
	t.Helper()
	c, err := config.Load("../../examples/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// crowd is about n tickets that all ping one region.
func crowd(mode *config.Mode, rate float64, n int, peaks ...float64) []Arrival {
	p := Population{
		Rate: rate, Duration: time.Duration(float64(n) / rate * float64(time.Second)), Seed: 7,
		Peaks: peaks, Deviation: 300 / float64(len(peaks)), Parties: []float64{6, 3, 1},
	}
	arrivals := p.Generate(mode)
	for _, a := range arrivals {
		a.Request.Latency = map[string]float64{"eu": 20}
	}
	return arrivals
}

func TestTheMeanWaitKeepsToItsTarget(t *testing.T) {
	c := example(t, "quality.yaml")
	for name, rate := range map[string]float64{"duel": 3, "arena": 8} {
		mode := c.Modes[name]
		quiet := crowd(mode, rate, 6000, 1500)
		rush := crowd(mode, 10*rate, 6000, 1500)
		calm := slices.Clone(quiet)
		for i := range calm {
			calm[i].At += rush[len(rush)-1].At
		}
		for label, arrivals := range map[string][]Arrival{
			"quiet": quiet, "ten times as busy": rush, "two peaks": crowd(mode, rate, 6000, 1000, 2100), "a rush and then calm": slices.Concat(rush, calm),
		} {
			got, target := Play(mode, arrivals).Overall().WaitMean, mode.Rules.TargetWait.Seconds()
			if got > target || got < target/2 {
				t.Errorf("%s, %s: a mean wait of %.2f s for a target of %v s", name, label, got, target)
			}
		}
	}
}

func TestALongerTargetBuysCloserMatches(t *testing.T) {
	mode := example(t, "quality.yaml").Modes["arena"]
	curve := Play(mode, crowd(mode, 8, 2500, 1500)).Curve()
	if !slices.IsSortedFunc(curve, func(a, b Point) int { return cmp.Compare(b.Spread, a.Spread) }) {
		t.Errorf("the spread does not fall steadily: %v", mappedSpreads(curve))
	}
	if eager, own := curve[0], curve[3]; own.Spread > 0.7*eager.Spread || own.TeamGap > 0.5*eager.TeamGap {
		t.Errorf("the target takes spread from %.0f to %.0f and team gap from %.0f to %.0f", eager.Spread, own.Spread, eager.TeamGap, own.TeamGap)
	}
}

func mappedSpreads(curve []Point) (spreads []float64) {
	for _, p := range curve {
		spreads = append(spreads, p.Spread)
	}
	return spreads
}

func TestGeneratedPlayersSuitEveryExampleMode(t *testing.T) {
	for name, mode := range example(t, "modes.yaml").Modes {
		p := Population{Rate: 10, Duration: 2 * time.Minute, Peaks: []float64{1500}, Deviation: 200, Parties: []float64{7, 2, 1}, Seed: 1}
		run := Play(mode, p.Generate(mode))
		if all := run.Overall(); run.Refused > 0 || all.Expired > all.Tickets/10 {
			t.Errorf("%s: %d of %d tickets expired; %q", name, all.Expired, all.Tickets, run.notes())
		}
	}
}

func line(at float64, id string, rating int) string {
	return fmt.Sprintf(`{"at": %v, "id": %q, "mode": "duel", "players": [{"id": %[2]q, "rating": %d}], "latency": {"eu": 20}}`+"\n", at, id, rating)
}

func play(t *testing.T, trace string) (string, error) {
	t.Helper()
	c := example(t, "quality.yaml")
	arrivals, err := ReadTrace(strings.NewReader(trace), c)
	if err != nil {
		return "", err
	}
	runs, err := PlayAll(c, arrivals)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = cmp.Or(WriteMatches(&out, runs), WriteSummary(&out, runs))
	return strings.Join(strings.Fields(out.String()), " "), err
}

func TestATraceGivesItsMatchesAndFigures(t *testing.T) {
	far := strings.Replace(line(4, "far", 1500), `"eu": 20`, `"eu": 999`, 1)
	got, err := play(t, line(3, "b", 1500)+line(0, "a", 1500)+line(1, "alone", 2500)+far)
	for _, want := range []string{
		`{"at":3,"mode":"duel","region":"eu","teams":[["b"],["a"]]}`,
		"1500-1800 2 0 1.50 s", "all 3 1 41.00 s 3.00 s 120.00 s 0 0 20 ms",
		`1 refused; the first: line 4: ticket "far": latency`, "1 expired like this: 1 of the 2 players",
	} {
		if err != nil || !strings.Contains(got, want) {
			t.Errorf("%q lacks %q (%v)", got, want, err)
		}
	}
}

func TestATraceSavedOnWindowsGivesTheSame(t *testing.T) {
	clean := line(0, "a", 1500) + line(1.5, "b", 1620)
	want, _ := play(t, clean)
	if got, err := play(t, "\ufeff\r\n"+strings.ReplaceAll(clean, "\n", " \r\n\r\n")); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestAFaultyTraceIsRefusedWithItsLine(t *testing.T) {
	good := line(0, "a", 1500)
	spoiled := func(from, to string) string { return good + "\n" + strings.Replace(line(1, "b", 1500), from, to, 1) }
	for trace, want := range map[string]string{
		"\n":                                   "no tickets",
		good + good:                            `line 2: id: "a" is also on line 1`,
		"[" + good:                             "line 1: each line must be one ticket",
		spoiled("rating", "ratng"):             `line 3: each line must be one ticket as a JSON object: json: unknown field "ratng"`,
		spoiled("1500", `"1500"`):              "line 3: players.rating: cannot be a JSON string",
		spoiled(`"at": 1, `, ""):               "line 3: at: must be a time",
		spoiled("duel", "dual"):                `line 3: mode: "dual" is not in the configuration`,
		spoiled("}}", "}} {}"):                 "line 3: there is more",
		strings.Replace(good, "eu", "mars", 1): `refuses every ticket; line 1: ticket "a": latency`,
	} {
		if _, err := play(t, trace); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheReportKeepsNamesAsTextAndNeedsNoOtherFile(t *testing.T) {
	c, err := config.Parse([]byte(`modes: {"<b>solo": {teams: {count: 1, size: 1}}}`))
	if err != nil {
		t.Fatal(err)
	}
	p := Population{Rate: 1, Duration: time.Minute, Peaks: []float64{0}, Parties: []float64{1}}
	var page strings.Builder
	if err := WriteReport(&page, []*Run{Play(c.Modes["<b>solo"], p.Generate(c.Modes["<b>solo"]))}); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"&lt;b&gt;solo": true, "<polyline": true, "<b>solo": false, "NaN": false, "http": false, "src=": false} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("%q in the page: %v", text, !want)
		}
	}
}
