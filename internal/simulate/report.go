package simulate

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
)

//go:embed report.html
var reportText string

var reportPage = template.Must(template.New("report").Parse(reportText))

type section struct {
	Name, Headline string
	Figures        []figure
	Notes          []string
	Curves, Bars   []chart
	Targets, Bands table
}

type figure struct{ Name, Value string }

type table struct {
	Head []string
	Rows []row
}

type row struct {
	Label  string
	Cells  []string
	Marked bool
}

// WriteReport draws the runs on one self-contained HTML page. It plays each again for its Curve.
func WriteReport(w io.Writer, runs []*Run) error {
	var sections []section
	for _, r := range runs {
		sections = append(sections, r.section())
	}
	return reportPage.Execute(w, sections)
}

func (r *Run) section() section {
	all, curve, bands := r.Overall(), r.Curve(), r.ByBand()
	s := section{
		Name: r.Mode.Name, Headline: r.headline(), Notes: r.notes(),
		Targets: table{Head: slices.Concat([]string{"target_wait"}, columns)},
		Bands:   table{Head: slices.Concat([]string{"rating"}, columns)},
	}
	for i, cell := range all.cells()[1:] {
		s.Figures = append(s.Figures, figure{columns[i+1], cell})
	}
	own := slices.IndexFunc(curve, func(p Point) bool { return p.Target == r.Mode.Rules.TargetWait })
	for i, p := range curve {
		s.Targets.Rows = append(s.Targets.Rows, row{p.Target.String(), p.cells(), i == own})
	}
	s.Curves = []chart{
		lineChart("Quality against target wait", "rating points; lower is better", curve, own,
			measure{"spread", func(s *Stats) float64 { return s.Spread }, rating},
			measure{"team gap", func(s *Stats) float64 { return s.TeamGap }, rating}),
		lineChart("Wait against target wait", "seconds", curve, own,
			measure{"mean", func(s *Stats) float64 { return s.WaitMean }, seconds},
			measure{"99th percentile", func(s *Stats) float64 { return s.WaitP99 }, seconds}),
	}
	bands = append(bands, all)
	for i, band := range bands {
		s.Bands.Rows = append(s.Bands.Rows, row{band.Label, band.cells(), i == len(bands)-1})
	}
	s.Bars = []chart{
		barChart(bands, measure{"Mean wait", func(s *Stats) float64 { return s.WaitMean }, seconds}),
		barChart(bands, measure{"Spread", func(s *Stats) float64 { return s.Spread }, rating}),
		barChart(bands, measure{"Team gap", func(s *Stats) float64 { return s.TeamGap }, rating}),
	}
	if all.HasPing {
		s.Bars = append(s.Bars, barChart(bands, measure{"Ping", func(s *Stats) float64 { return s.Ping }, milliseconds}))
	}
	return s
}

type measure struct {
	name  string
	of    func(*Stats) float64
	spell func(float64) string
}

// chart is an SVG drawing, laid out in its own units.
type chart struct {
	Title, Unit    string
	Height         int
	XTicks, YTicks []mark
	Lines          []series
	Bars           []bar
	// Own is the x of the configured target wait.
	Own int
}

type mark struct {
	X, Y int
	Text string
}

type series struct {
	Name   string
	Points []mark
}

type bar struct {
	Y, Width     int
	Label, Value string
	Marked       bool
}

func lineChart(title, unit string, curve []Point, own int, measures ...measure) chart {
	const left, width, bottom, height = 44, 420, 204, 184
	c := chart{Title: title, Unit: unit}
	highest := 0.0
	for _, m := range measures {
		for i := range curve {
			highest = max(highest, m.of(&curve[i].Stats))
		}
	}
	xs, ys := ticks(curve[len(curve)-1].Target.Seconds()), ticks(highest)
	x := func(v float64) int { return left + int(math.Round(width*v/xs[len(xs)-1])) }
	y := func(v float64) int { return bottom - int(math.Round(height*v/ys[len(ys)-1])) }
	for _, v := range xs {
		c.XTicks = append(c.XTicks, mark{X: x(v), Text: fmt.Sprintf("%.6g s", v)})
	}
	for _, v := range ys {
		c.YTicks = append(c.YTicks, mark{Y: y(v), Text: fmt.Sprintf("%.6g", v)})
	}
	for _, m := range measures {
		line := series{Name: m.name}
		for _, p := range curve {
			v := m.of(&p.Stats)
			line.Points = append(line.Points, mark{x(p.Target.Seconds()), y(v), fmt.Sprintf("%s at target %v: %s", m.name, p.Target, m.spell(v))})
		}
		c.Lines = append(c.Lines, line)
	}
	c.Own = x(curve[own].Target.Seconds())
	return c
}

// ticks are round numbers from zero up to highest or just over.
func ticks(highest float64) []float64 {
	if highest <= 0 {
		return []float64{0, 1}
	}
	power := math.Pow(10, math.Floor(math.Log10(highest/6)))
	factors := []float64{1, 2, 5, 10, 20}
	step := power * factors[slices.IndexFunc(factors, func(f float64) bool { return 6*f*power >= highest })]
	values := []float64{0}
	for values[len(values)-1] < highest {
		values = append(values, step*float64(len(values)))
	}
	return values
}

func barChart(bands []Stats, m measure) chart {
	const width, pitch = 100, 24
	c := chart{Title: m.name, Height: pitch * len(bands)}
	highest := math.SmallestNonzeroFloat64
	for i := range bands {
		highest = max(highest, m.of(&bands[i]))
	}
	for i := range bands {
		v := m.of(&bands[i])
		c.Bars = append(c.Bars, bar{pitch * i, int(math.Round(width * v / highest)), bands[i].Label, m.spell(v), i == len(bands)-1})
	}
	return c
}
