// Package lab runs real brokers, proxies, slow links and metrelay's own programs on loopback, as an ordinary user.
// Tests, the demo, the benchmarks and the fault runs all stand on it. It needs Linux, and imports no product code,
// so any package's tests may use it.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// stopGrace is how long a program gets to obey SIGTERM.
const stopGrace = 20 * time.Second

// Process is a program that can be stopped, killed, frozen and started again. It never outlives its starter.
type Process struct {
	Name string
	Path string
	Args []string
	Env  []string // added to the starter's own
	Log  string   // the file that takes both outputs, of every run

	mu   sync.Mutex
	last *run
}

type run struct {
	pid  int
	done chan struct{}
	err  error // set before done closes
}

// Start runs the program, for the first time or after it has ended.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	defer log.Close()
	cmd := exec.Command(p.Path, p.Args...)
	// Servers keep no disk reserve unless asked to. A flag would stop a released program that lacks the setting.
	cmd.Env = slices.Concat([]string{"METRELAY_RESERVE_SIZE=0"}, os.Environ(), p.Env)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	r := &run{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			close(r.done)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	r.pid = cmd.Process.Pid
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = r
	return nil
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last
}

// PID is the id of the latest run.
func (p *Process) PID() int { return p.current().pid }

// Running reports whether the latest run has yet to end. A frozen process is running.
func (p *Process) Running() bool {
	r := p.current()
	return r != nil && !closed(r.done)
}

func (p *Process) signal(s syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(p.PID(), s) // It can only fail because the process has just ended.
	}
}

// Freeze halts the process with its sockets open, as a hung machine would.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	if p.Running() {
		p.signal(syscall.SIGKILL)
		<-p.current().done
	}
}

// Stop sends SIGTERM and returns nil if the process then exits with status 0.
func (p *Process) Stop() error {
	p.signal(syscall.SIGTERM)
	p.Thaw()
	defer p.Kill()
	return p.Wait(stopGrace)
}

// Wait returns nil if the process exits with status 0 within the limit. Another status is an *exec.ExitError.
func (p *Process) Wait(limit time.Duration) error {
	r := p.current()
	select {
	case <-r.done:
		if r.err != nil {
			return fmt.Errorf("%s: %w", p.Name, r.err)
		}
		return nil
	case <-time.After(limit):
		return fmt.Errorf("%s is still running after %s", p.Name, limit)
	}
}

// Output is all that the process has printed, over all its runs.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log) // No file means no output.
	return string(text)
}

// Tail is the end of Output, for an error message.
func (p *Process) Tail() string {
	lines := strings.Split(strings.TrimSpace(p.Output()), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// Await polls ready until it returns nil, and gives up early if the process ends.
func (p *Process) Await(ready func() error) error {
	var last error
	Poll(3*time.Minute, func() bool {
		last = ready()
		return last == nil || !p.Running()
	})
	if last != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.Name, last, p.Tail())
	}
	return nil
}

// Poll reports whether cond became true within the limit.
func Poll(limit time.Duration, cond func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
