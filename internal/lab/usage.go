package lab

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Usage is what a running process has cost so far.
type Usage struct {
	CPU                time.Duration
	Memory, PeakMemory int64 // resident bytes
}

// UsageOf reads a process's usage from /proc.
func UsageOf(pid int) (Usage, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Usage{}, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // The kernel wrote it.
		return n
	}
	// After the name come the state and ten more fields, then user and system time in hundredths of a second.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	u := Usage{CPU: time.Duration(number(fields[11])+number(fields[12])) * 10 * time.Millisecond}
	for line := range strings.Lines(string(status)) {
		switch f := strings.Fields(line); f[0] {
		case "VmRSS:":
			u.Memory = number(f[1]) << 10
		case "VmHWM:":
			u.PeakMemory = number(f[1]) << 10
		}
	}
	return u, nil
}
