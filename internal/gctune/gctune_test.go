package gctune

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"
)

const mebibyte = 1 << 20

// buffer makes allocations escape to the heap.
var buffer []byte

func TestGarbageIsReleasedOnceWhenIdle(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	beforeLoad := readHeapSample()
	for range 32 {
		buffer = make([]byte, mebibyte)
	}
	afterLoad := readHeapSample()
	if shouldRelease(beforeLoad, afterLoad) {
		t.Errorf("shouldRelease(%+v, %+v) = true under load, expected false", beforeLoad, afterLoad)
	}
	idle := readHeapSample()
	if !shouldRelease(afterLoad, idle) {
		t.Errorf("shouldRelease(%+v, %+v) = false when idle, expected true", afterLoad, idle)
	}
	debug.FreeOSMemory()
	if released := readHeapSample(); shouldRelease(idle, released) {
		t.Errorf("shouldRelease(%+v, %+v) = true after a release, expected false", idle, released)
	}
}

func TestThresholdGrowsWithLiveHeap(t *testing.T) {
	for retainedBytes, expected := range map[uint64]bool{300 * mebibyte: false, 490 * mebibyte: false, 510 * mebibyte: true} {
		sample := heapSample{liveBytes: 400 * mebibyte, retainedBytes: retainedBytes}
		if actual := shouldRelease(sample, sample); actual != expected {
			t.Errorf("shouldRelease for %+v = %t, expected %t", sample, actual, expected)
		}
	}
}

func TestEnvironmentTakesPrecedence(t *testing.T) {
	t.Setenv("GOGC", "123")
	original := debug.SetGCPercent(123)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	Run(ctx)
	if percent := debug.SetGCPercent(original); percent != 123 {
		t.Errorf("GOGC = %d after Run, expected 123", percent)
	}
}

func TestGCPercentFollowsLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var tuner sync.WaitGroup
	defer tuner.Wait()
	defer cancel()
	tuner.Go(func() { Run(ctx) })

	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for _, step := range []struct{ liveMebibytes, expected uint64 }{{1, 400}, {10, 200}, {100, 50}, {20, 100}, {1, 400}} {
		buffer = make([]byte, step.liveMebibytes*mebibyte)
		for metrics.Read(percent); percent[0].Value.Uint64() != step.expected; metrics.Read(percent) {
			if ctx.Err() != nil {
				t.Fatalf("GOGC = %d with a live heap of %d MiB, expected %d", percent[0].Value.Uint64(), step.liveMebibytes, step.expected)
			}
			runtime.GC()
		}
	}
}
