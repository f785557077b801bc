//go:build drill

package soak_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sentinel/sentinel/e2e/harness"
)

// The indexes of the gauges in gauges and in a sample.
const (
	resident = iota
	liveHeap
	goroutines
	openFiles
)

var gauges = [...]struct {
	name, metric string
	unit         float64
	// tolerance is the growth, in unit, that is accepted under load.
	tolerance float64
}{
	resident:   {"Resident MB", "process_resident_memory_bytes", 1e6, 20},
	liveHeap:   {"Live heap MB", "go_memstats_next_gc_bytes", 1e6, 5},
	goroutines: {"Goroutines", "go_goroutines", 1, 2 * clients},
	openFiles:  {"Open files", "process_open_fds", 1, 2 * clients},
}

type sample [len(gauges)]float64

func (s *soak) takeSample() (r sample) {
	metrics := s.server.Do(http.MethodGet, "/metrics", harness.AdminToken, "")
	readMetric := func(name string) float64 {
		value, err := strconv.ParseFloat(metrics.GetMetric(name), 64)
		if err != nil {
			s.t.Errorf("metric %s is missing from /metrics: %.200s", name, metrics.Body)
		}
		return value
	}
	for i, gauge := range gauges {
		r[i] = readMetric(gauge.metric) / gauge.unit
	}
	r[liveHeap] /= 1 + readMetric("go_gc_gogc_percent")/100 // the next GC target exceeds the last live heap by GOGC percent
	return r
}

func computeMedian(samples []sample) (middle sample) {
	for i := range middle {
		var values []float64
		for _, r := range samples {
			values = append(values, r[i])
		}
		slices.Sort(values)
		middle[i] = values[len(values)/2]
	}
	return middle
}

func (r sample) exceedsResourceUsage(other sample) bool {
	return r[goroutines] > other[goroutines] || r[openFiles] > other[openFiles]
}

// waitForIdle waits until the goroutine and open file counts stop decreasing, and returns the last
// sample.
func (s *soak) waitForIdle() sample {
	s.operator.CloseIdleConnections() // otherwise Sentinel keeps the peak number of connections open
	for before := s.takeSample(); ; {
		time.Sleep(4 * time.Second) // exceeds the approval wait and the idle timeout of tool server connections
		now := s.takeSample()
		if !before.exceedsResourceUsage(now) {
			return now
		}
		before = now
	}
}

// waitForBaseline waits until the goroutine and open file counts are at most those of baseline, and
// returns the last sample.
func (s *soak) waitForBaseline(baseline sample) sample {
	now := s.waitForIdle()
	for deadline := time.Now().Add(20 * time.Second); now.exceedsResourceUsage(baseline) && time.Now().Before(deadline); now = s.takeSample() {
		time.Sleep(time.Second)
	}
	return now
}

func printHeading() {
	fmt.Print("\n| State | Calls |")
	for _, gauge := range gauges {
		fmt.Printf(" %s |", gauge.name)
	}
	fmt.Println("\n|---|---|" + strings.Repeat("---|", len(gauges)))
}

func (r sample) printRow(state string, calls int64) {
	fmt.Printf("| %s | %d | %.0f | %.1f | %.0f | %.0f |\n", state, calls, r[resident], r[liveHeap], r[goroutines], r[openFiles])
}

func checkNoGrowth(t *testing.T, measured []sample) {
	for i, gauge := range gauges {
		first, peak := measured[0][i], measured[0][i]
		for _, r := range measured {
			peak = max(peak, r[i])
		}
		if peak > first+gauge.tolerance {
			t.Errorf("%s grew from %.1f to %.1f after the warm-up", gauge.name, first, peak)
		}
	}
}

func checkNoLeak(t *testing.T, baseline, end sample) {
	if end.exceedsResourceUsage(baseline) {
		t.Errorf("got %.0f goroutines and %.0f open files, expected at most the baseline of %.0f and %.0f",
			end[goroutines], end[openFiles], baseline[goroutines], baseline[openFiles])
	}
}
