package bench

import (
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/lab"
)

// Meter measures the share of the whole machine's CPU that groups of processes take.
type Meter struct {
	began  time.Time
	before map[int]time.Duration
}

// StartMeter notes what the processes have used so far. One that starts later counts from nothing.
func StartMeter(groups map[string][]int) Meter {
	m := Meter{began: time.Now(), before: map[int]time.Duration{}}
	for _, pids := range groups {
		for _, pid := range pids {
			m.before[pid] = cpuOf(pid)
		}
	}
	return m
}

// Shares returns the figure "CPU % <group>" for each group.
func (m Meter) Shares(groups map[string][]int) (figures []Figure) {
	available := time.Since(m.began).Seconds() * float64(runtime.NumCPU())
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		var used time.Duration
		for _, pid := range groups[name] {
			used += cpuOf(pid) - m.before[pid]
		}
		figures = append(figures, Figure{"CPU % " + name, 100 * used.Seconds() / available})
	}
	return figures
}

func cpuOf(pid int) time.Duration {
	usage, _ := lab.UsageOf(pid) // A process that has died fails the trial in a plainer way.
	return usage.CPU
}
