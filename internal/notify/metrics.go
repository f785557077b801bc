package notify

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	results *prometheus.CounterVec
	delays  *prometheus.GaugeVec
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	return metrics{
		results: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "sentinel_notifications_total", Help: "Notifications that were delivered or dropped, and attempts that failed.",
		}, []string{"receiver", "result"}),
		delays: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "sentinel_notification_delay_seconds", Help: "Age of the notification that is being retried, at its last attempt, or 0.",
		}, []string{"receiver"}),
	}
}

// receiverMetrics are the series of one receiver.
type receiverMetrics struct {
	delivered, failed, dropped prometheus.Counter
	delay                      prometheus.Gauge
}

func (m metrics) selectReceiver(label string) receiverMetrics {
	return receiverMetrics{
		delivered: m.results.WithLabelValues(label, "delivered"), failed: m.results.WithLabelValues(label, "failed"),
		dropped: m.results.WithLabelValues(label, "dropped"), delay: m.delays.WithLabelValues(label),
	}
}
