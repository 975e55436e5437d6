package telemetry

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// maxScrapes is how many are served at once. More get 503.
const maxScrapes = 8

// Metrics is one process's /metrics.
type Metrics struct {
	http.Handler
	registry *prometheus.Registry
}

// NewMetrics starts with the runtime's metrics, and the readiness that check reports.
func NewMetrics(check func() error, log *slog.Logger) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.add(func(s scrape) { s.gauge("muster_ready", "1 when /readyz answers 200.", oneIf(check() == nil)) })
	m.Handler = promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		ErrorHandling:       promhttp.ContinueOnError,
		ErrorLog:            slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	})
	return m
}

func (m *Metrics) add(read reader) { m.registry.MustRegister(read) }

// reader is a collector of what is read at the time of a scrape.
type reader func(scrape)

// Describe says nothing, so that registering a reader does not run it.
func (reader) Describe(chan<- *prometheus.Desc) {}

func (read reader) Collect(out chan<- prometheus.Metric) { read(scrape{out: out}) }

// scrape takes series, and gives each its labels.
type scrape struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s scrape) with(labels prometheus.Labels) scrape { return scrape{s.out, labels} }

func (s scrape) gauge(name, help string, value float64) {
	s.send(name, help, prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value uint64) {
	s.send(name, help, prometheus.CounterValue, float64(value))
}

func (s scrape) send(name, help string, kind prometheus.ValueType, value float64) {
	desc := prometheus.NewDesc(name, help, nil, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
