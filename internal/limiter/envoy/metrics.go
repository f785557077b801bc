package envoy

import (
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	// overrideLabel is the label of every limit that a request supplies.
	overrideLabel = "(override)"
	// maxDetailedLabels and maxDetailedLabelBytes bound the labels that contain values from requests.
	maxDetailedLabels     = 1000
	maxDetailedLabelBytes = 256
)

type metrics struct {
	allowed, denied, shadowed, invalid, storeFailures prometheus.Observer
	hits                                              *prometheus.CounterVec

	mu             sync.Mutex
	detailedLabels map[[2]string]bool // by domain and label
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	durations := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "sentinel_envoy_request_duration_seconds", Help: "Duration of a call to Envoy's rate limit service.",
		Buckets: []float64{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1},
	}, []string{"result"})
	return &metrics{
		allowed: durations.WithLabelValues("ok"), denied: durations.WithLabelValues("over_limit"),
		shadowed: durations.WithLabelValues("shadowed"), invalid: durations.WithLabelValues("invalid"),
		storeFailures: durations.WithLabelValues("unavailable"),
		hits: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "sentinel_envoy_hits_total", Help: "Hits on the limits of Envoy's rate limit service.",
		}, []string{"domain", "rule", "result"}),
		detailedLabels: map[[2]string]bool{},
	}
}

// countHits records the hits of c, which has a limit in domain.
func (m *metrics) countHits(domain string, c *check) {
	result := "ok"
	switch {
	case c.isRefund():
		result = "refunded"
	case c.isDenied():
		result = "over_limit"
	case c.exceedsLimit():
		result = "shadowed"
	}
	m.hits.WithLabelValues(domain, m.selectLabel(domain, c), result).Add(float64(c.hits))
}

// selectLabel returns the label with the request's values if the rule enables it and it is within the
// bounds, and otherwise the rule's own label.
func (m *metrics) selectLabel(domain string, c *check) string {
	if !c.rule.hasDetailedMetric && !slices.ContainsFunc(c.rule.path, func(n *node) bool { return n.hasValueInMetrics }) {
		return c.rule.label
	}
	label := c.rule.formatLabel(c.descriptor.GetEntries())
	if len(label) > maxDetailedLabelBytes {
		return c.rule.label
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key := [2]string{domain, label}
	if !m.detailedLabels[key] && len(m.detailedLabels) == maxDetailedLabels {
		return c.rule.label
	}
	m.detailedLabels[key] = true
	return label
}

// formatLabel returns the path of r in the form key_value.key. If entries is not nil, its values replace
// those of the nodes that detailed_metric or value_to_metric selects.
func (r *rule) formatLabel(entries []*descriptorEntry) string {
	segments := make([]string, len(r.path))
	for i, n := range r.path {
		value := n.value
		if entries != nil && !n.sharesCounter && (r.hasDetailedMetric || n.hasValueInMetrics) {
			value = entries[i].GetValue()
		}
		segments[i] = n.key
		if value != "" {
			segments[i] += "_" + value
		}
	}
	return strings.Join(segments, ".")
}
