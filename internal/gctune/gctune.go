// Package gctune adapts the garbage collector to the size of the heap and to the load.
//
// A fixed GOGC either collects a small heap too often or multiplies a large one, and the runtime keeps the
// resulting memory resident after the load has ended.
package gctune

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// GOGC starts at maxGCPercent, and is halved down to minGCPercent until the heap grows by at most
// maxHeadroomBytes between collections. The steps are coarse because each change stops the world.
const (
	maxGCPercent     = 400
	minGCPercent     = 50
	maxHeadroomBytes = 32 << 20
)

// memoryLimitBytes is the default GOMEMLIMIT.
const memoryLimitBytes = 768 << 20

const (
	sampleInterval = 2 * time.Second
	// maxIdleAllocationBytes is the most that an idle process allocates in one sampleInterval. It corresponds
	// to a few hundred small tool calls per second.
	maxIdleAllocationBytes = 16 << 20
	// Memory is released once the reclaimable bytes exceed both minReclaimableBytes and the live heap divided
	// by liveHeapDivisor. The second bound keeps the cost of collections proportional to the allocated bytes.
	minReclaimableBytes = 8 << 20
	liveHeapDivisor     = 4
)

// heapSample is the state of the heap at one time.
type heapSample struct {
	allocatedBytes uint64 // since the process started
	liveBytes      uint64 // at the last collection
	retainedBytes  uint64 // live objects, garbage, and free pages that are still resident
}

func readHeapSample() heapSample {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return heapSample{
		allocatedBytes: samples[0].Value.Uint64(),
		liveBytes:      samples[1].Value.Uint64(),
		retainedBytes:  samples[2].Value.Uint64() + samples[3].Value.Uint64(),
	}
}

// SetDefaults sets the initial GOGC and the memory limit, each unless the environment sets it.
func SetDefaults() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(maxGCPercent)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimitBytes)
	}
}

// Run calls [SetDefaults], sets GOGC after each collection, and returns unused memory to the operating system while
// the process is idle. It blocks until ctx is cancelled, but returns immediately if the environment sets GOGC.
func Run(ctx context.Context) {
	SetDefaults()
	if os.Getenv("GOGC") != "" {
		return
	}
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	previous, percent := readHeapSample(), maxGCPercent
	collected := watchNextCollection()
	for {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			collected = watchNextCollection()
			if selected := selectGCPercent(readHeapSample().liveBytes); selected != percent {
				percent = selected
				debug.SetGCPercent(percent)
			}
		case <-ticker.C:
			current := readHeapSample()
			if shouldRelease(previous, current) {
				debug.FreeOSMemory()
			}
			previous = current
		}
	}
}

// watchNextCollection returns a channel that is closed after the next garbage collection.
func watchNextCollection() <-chan struct{} {
	collected := make(chan struct{})
	unreachable := new(*byte) // the runtime may batch a small object without pointers with a reachable one
	runtime.AddCleanup(unreachable, func(c chan struct{}) { close(c) }, collected)
	return collected
}

func selectGCPercent(liveBytes uint64) int {
	percent := maxGCPercent
	for percent > minGCPercent && liveBytes*uint64(percent)/100 > maxHeadroomBytes {
		percent /= 2
	}
	return percent
}

// shouldRelease reports whether the process was idle between the samples previous and current, and retains
// enough reclaimable memory to justify a collection.
func shouldRelease(previous, current heapSample) bool {
	isIdle := current.allocatedBytes-previous.allocatedBytes <= maxIdleAllocationBytes
	return isIdle && current.retainedBytes > current.liveBytes+max(minReclaimableBytes, current.liveBytes/liveHeapDivisor)
}
